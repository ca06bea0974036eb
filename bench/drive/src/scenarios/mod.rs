//! The scenarios, and the steps that they share. Each is bounded in count and in time, and returns one JSON object.

mod scale;
mod streaming;
mod transport;

use crate::Options;
use crate::client::{Client, MS, Result, clip};
use crate::meter::{Meter, add_percentiles};
use crate::sys::now;
use crate::tally::Tally;
use serde_json::{Value, json};

const TURN_TIMEOUT: u64 = 120_000 * MS;
/// Silence that counts as a hang: before the turn has ended, and after.
const SILENCE: u64 = 5_000 * MS;
const SILENCE_AFTER_END: u64 = 700 * MS;
/// The size of the chunks of `pace` and `mix`.
const SMALL_BYTES: u64 = 64;

pub fn by_name(name: &str) -> Option<fn(&mut Client, &Options) -> Result<Value>> {
    Some(match name {
        "ready" => streaming::ready,
        "flood" => streaming::flood,
        "mix" => streaming::mix,
        "pace" => streaming::pace,
        "rtt" => streaming::rtt,
        "sessions" => streaming::sessions,
        "stall" => streaming::stall,
        "big" => streaming::big,
        "transport" => transport::flood,
        "history" => scale::history,
        "neighbour" => scale::neighbour,
        "idle" => scale::idle,
        "churn" => scale::churn,
        "create" => scale::create,
        "listing" => scale::listing,
        "files" => scale::files,
        _ => return None,
    })
}

/// Waits until the prompts of `owners` have ended and `readers` have everything, or nothing more comes.
fn await_turns(c: &mut Client, owners: &[usize], readers: &[usize]) {
    let start = now();
    c.run_until(TURN_TIMEOUT, |c| {
        let silence = now() - c.last_message_ns.max(start);
        if owners.iter().any(|&s| c.subs[s].outcome.is_none()) {
            return silence > SILENCE;
        }
        silence > SILENCE_AFTER_END || readers.iter().all(|&s| c.subs[s].dead || c.subs[s].tally.missing() == 0)
    });
}

fn outcome(c: &Client, sub: usize) -> &str {
    c.subs[sub].outcome.as_deref().unwrap_or("hang")
}

/// Delivery, integrity and resource use. Updates are counted once per reader.
fn summarize(c: &Client, meter: &Meter, owners: &[usize], readers: &[usize]) -> Value {
    let tallies = || readers.iter().map(|&s| &c.subs[s].tally);
    let sum = |field: fn(&Tally) -> u64| tallies().map(field).sum::<u64>();
    let ends = tallies().map(|t| t.last_ns).chain(owners.iter().map(|&s| c.subs[s].outcome_ns));
    let mut report = meter.report(sum(|t| t.unique), ends.max().unwrap_or(0));
    let bad = owners.iter().map(|&s| outcome(c, s)).find(|&o| o != "end_turn");
    report["ok"] = json!(bad.is_none() && tallies().all(Tally::is_perfect));
    report["outcome"] = json!(bad.unwrap_or("end_turn"));
    report["received"] = json!(sum(|t| t.unique));
    report["frames"] = json!(sum(|t| t.frames));
    report["lost"] = json!(sum(Tally::missing));
    report["dup"] = json!(sum(|t| t.dup));
    report["reorder"] = json!(sum(|t| t.reorder));
    report["corrupt"] = json!(sum(|t| t.corrupt));
    report["reconnects"] = json!(readers.iter().map(|&s| c.subs[s].reconnects).sum::<u64>());
    add_percentiles(&mut report, tallies().flat_map(|t| t.latencies_ns.iter().copied()).collect());
    report
}

/// Runs one turn, prompted by the first of `readers`.
fn turn(c: &mut Client, o: &Options, readers: &[usize], text: &str, count: u64, bytes: u64) -> Result<Value> {
    readers.iter().for_each(|&s| c.expect(s, count, bytes));
    let meter = Meter::start(o);
    c.prompt(readers[0], text)?;
    await_turns(c, &readers[..1], readers);
    Ok(summarize(c, &meter, &readers[..1], readers))
}

/// One `echo` turn; returns its round trip in ns.
fn echo(c: &mut Client, sub: usize) -> Result<u64> {
    round_trip(c, sub, "echo ping", "ping")
}

fn round_trip(c: &mut Client, sub: usize, prompt: &str, reply: &str) -> Result<u64> {
    c.expect(sub, 0, 0);
    let start = now();
    c.prompt(sub, prompt)?;
    c.run_until(TURN_TIMEOUT, |c| c.subs[sub].outcome.is_some());
    match (outcome(c, sub), c.subs[sub].text.as_str()) {
        ("end_turn", text) if text.contains(reply) => Ok(c.subs[sub].outcome_ns - start),
        ("end_turn", text) => Err(clip(&format!("turn ended with text {text:?}"))),
        (outcome, _) => Err(outcome.into()),
    }
}

fn open(c: &mut Client) -> Result<usize> {
    let conn = c.connect()?;
    c.new_session(conn)
}

/// Lets a JIT compile the paths under test, in a session of its own.
fn warm_up(c: &mut Client, o: &Options, conn: usize) -> Result<()> {
    let sub = c.new_session(conn)?;
    for _ in 0..20 {
        echo(c, sub)?;
    }
    for _ in 0..30 {
        if turn(c, o, &[sub], "flood 100 64", 100, 64)?["ok"] != true {
            return Err(format!("warm-up failed: {}", outcome(c, sub)));
        }
    }
    // A connection with a single subscriber needs no routing, which keeps drive cheap.
    c.forget(sub);
    Ok(())
}

fn open_warm(c: &mut Client, o: &Options) -> Result<usize> {
    let conn = c.connect()?;
    warm_up(c, o, conn)?;
    c.new_session(conn)
}
