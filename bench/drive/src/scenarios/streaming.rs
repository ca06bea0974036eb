//! Scenarios about live turns, which every server can run.

use super::{SMALL_BYTES, await_turns, echo, open, open_warm, outcome, round_trip, summarize, turn, warm_up};
use crate::Options;
use crate::client::{Client, MS, Result};
use crate::meter::{Meter, add_percentiles};
use crate::sys::now;
use serde_json::{Value, json};

/// One session with `--subscribers` readers.
fn audience(c: &mut Client, o: &Options) -> Result<Vec<usize>> {
    let mut readers = vec![open_warm(c, o)?];
    let session = c.subs[readers[0]].session.clone();
    let wanted = o.number("subscribers", 1) as usize;
    if wanted < 2 {
        return Ok(readers);
    }
    readers.push(c.attach(&session)?);
    let shared = |c: &mut Client| turn(c, o, &readers, "flood 1 64", 1, 64).map(|report| report["lost"] == 0);
    // Over WebSocket, qwen serve starts a session's updates only at the next request that names it.
    let load_twice = !shared(c)?;
    if load_twice {
        c.load(readers[1])?;
        if !shared(c)? {
            return Err("unsupported: a second client loads the session but gets none of its updates".into());
        }
        c.note("load twice", "updates arrived only after a second session/load");
    }
    while readers.len() < wanted {
        readers.push(c.attach(&session)?);
        if load_twice {
            c.load(readers[readers.len() - 1])?;
        }
    }
    c.run_until(300 * MS, |_| false); // a replay of the check above must not count as a duplicate
    Ok(readers)
}

/// The time of the first reply, and the server's size once it has stopped using CPU.
pub fn ready(c: &mut Client, o: &Options) -> Result<Value> {
    let sub = open(c)?;
    echo(c, sub)?;
    let replied = now();
    for _ in 0..33 {
        let meter = Meter::start(o);
        c.run_until(150 * MS, |_| false);
        if meter.cpu_ns().is_none_or(|used| used < 10.0 * MS as f64) {
            break;
        }
    }
    let idle = Meter::start(o);
    let pss = idle.server.map(|server| server.memory_mib("Pss:"));
    Ok(json!({"ok": true, "monotonic_ns": replied, "idle_rss_mib": idle.rss, "idle_pss_mib": pss}))
}

pub fn flood(c: &mut Client, o: &Options) -> Result<Value> {
    let (count, bytes) = (o.number("count", 200_000), o.number("bytes", 64).max(32));
    let readers = audience(c, o)?;
    let mut report = turn(c, o, &readers, &format!("flood {count} {bytes}"), count, bytes)?;
    report["text_mb_per_s"] = json!(report["updates_per_s"].as_f64().map(|n| n * bytes as f64 / 1e6));
    Ok(report)
}

/// The updates in `--recording`, one between every two marks.
pub fn mix(c: &mut Client, o: &Options) -> Result<Value> {
    let (marks, sub) = (o.number("count", 100_000) / 2, open_warm(c, o)?);
    c.expect(sub, marks, SMALL_BYTES);
    let meter = Meter::start(o);
    c.prompt(sub, &format!("play {marks} {}", o.text("recording", "")))?;
    await_turns(c, &[sub], &[sub]);
    let mut report = meter.report(2 * c.subs[sub].tally.unique, c.subs[sub].outcome_ns);
    report["ok"] = json!(outcome(c, sub) == "end_turn" && c.subs[sub].tally.is_perfect());
    Ok(report)
}

pub fn pace(c: &mut Client, o: &Options) -> Result<Value> {
    let (count, rate) = (o.number("count", 2000), o.number("rate", 1000));
    let readers = audience(c, o)?;
    turn(c, o, &readers, &format!("pace {count} {rate}"), count, SMALL_BYTES)
}

pub fn big(c: &mut Client, o: &Options) -> Result<Value> {
    let bytes = o.number("bytes", 15_000_000).max(32);
    let sub = open_warm(c, o)?;
    let before = Meter::start(o);
    let mut report = turn(c, o, &[sub], &format!("big {bytes}"), 1, bytes)?;
    c.run_until(2000 * MS, |_| false);
    report["rss_kept_mib"] = json!(before.growth("VmRSS"));
    Ok(report)
}

/// Whole turns, one after another: an echo, or with `--vote 1` a permission request and its answer.
pub fn rtt(c: &mut Client, o: &Options) -> Result<Value> {
    let (prompt, reply) = if o.number("vote", 0) == 1 { ("ask", "allow") } else { ("echo ping", "ping") };
    let sub = open_warm(c, o)?;
    let (meter, mut times) = (Meter::start(o), Vec::new());
    while (times.len() as u64) < o.number("count", 1000) && now() - meter.start < 2000 * MS {
        times.push(round_trip(c, sub, prompt, reply)?);
    }
    let mut report = meter.report(times.len() as u64, now());
    report["ok"] = json!(true);
    report["received"] = json!(times.len());
    add_percentiles(&mut report, times);
    Ok(report)
}

/// Many sessions on one connection, so that every server runs a single agent process.
pub fn sessions(c: &mut Client, o: &Options) -> Result<Value> {
    let (count, rate) = (o.number("count", 150), o.number("rate", 50).max(1));
    let conn = c.connect()?;
    warm_up(c, o, conn)?;
    let subs = (0..o.number("sessions", 200)).map(|_| c.new_session(conn)).collect::<Result<Vec<_>>>()?;
    let meter = Meter::start(o);
    for &sub in &subs {
        c.expect(sub, count, SMALL_BYTES);
        c.prompt(sub, &format!("pace {count} {rate}"))?;
        // Spread the sessions over one period instead of having them tick together.
        c.run_until(1000 * MS / rate / subs.len() as u64, |_| false);
    }
    await_turns(c, &subs, &subs);
    Ok(summarize(c, &meter, &subs, &subs))
}

/// A reader stops reading during a flood while another client keeps prompting its own session.
pub fn stall(c: &mut Client, o: &Options) -> Result<Value> {
    let (count, bytes) = (o.number("count", 48_829), o.number("bytes", 4096).max(32));
    let conn = c.connect()?;
    warm_up(c, o, conn)?;
    let slow = c.new_session(conn)?;
    let other = open(c)?;
    c.expect(slow, count, bytes);
    c.set_reading(slow, false);
    let meter = Meter::start(o);
    c.prompt(slow, &format!("flood {count} {bytes}"))?;
    let end = meter.start + o.number("seconds", 4) * 1000 * MS;
    let (mut worst, mut failure, mut pending) = (0, None, None);
    let mut collect = |c: &Client, sent: u64| match outcome(c, other) {
        "end_turn" => worst = worst.max(c.subs[other].outcome_ns - sent),
        why => failure = Some(why.to_owned()),
    };
    while now() < end {
        if pending.is_none() {
            c.expect(other, 0, 0);
            pending = Some(now());
            c.prompt(other, "echo ping")?;
        }
        c.run_until(50 * MS, |_| false);
        if let Some(sent) = pending.take_if(|_| c.subs[other].outcome.is_some()) {
            collect(c, sent);
        }
    }
    let growth = meter.growth("VmHWM");
    c.set_reading(slow, true);
    let resumed = now();
    c.run_until(100 * MS, |_| false); // an error response may have set the outcome already
    await_turns(c, &[slow], &[slow]);
    if let Some(sent) = pending {
        await_turns(c, &[other], &[]);
        collect(c, sent);
    }
    let mut report = summarize(c, &meter, &[slow], &[slow]);
    report["stall_rss_growth_mib"] = json!(growth);
    report["drain_ms"] = json!(c.subs[slow].tally.last_ns.saturating_sub(resumed) as f64 / 1e6);
    report["other_worst_ms"] = json!(failure.is_none().then_some(worst as f64 / 1e6));
    report["other_failure"] = json!(failure);
    Ok(report)
}
