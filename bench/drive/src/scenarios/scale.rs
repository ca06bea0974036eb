//! Scenarios that are run at two sizes, to find what grows faster than its job.

use super::{SMALL_BYTES, await_turns, echo, open, outcome, round_trip, turn};
use crate::Options;
use crate::client::{Client, Dialect, MS, Result, clip};
use crate::meter::{Meter, add_percentiles};
use crate::sys::now;
use crate::tally::Tally;
use memchr::memmem;
use serde_json::{Value, json};
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// A turn of `mix` has twice as many events as marks.
const MARKS_PER_TURN: u64 = 500;
/// Under acpd's limit of 1,024 readers for a session.
const READERS_PER_SESSION: u64 = 500;

/// Every way to read a long session, while another client keeps prompting its own.
pub fn history(c: &mut Client, o: &Options) -> Result<Value> {
    let (marks, source) = (o.number("count", 100_000) / 2, open(c)?);
    record(c, source, marks)?;
    let (session, cwd) = (c.subs[source].session.clone(), c.cwd.clone());
    beside_a_quiet_session(c, &cwd, |c| {
        let (mut report, mut growth) = (json!({"ok": true}), 0f64);
        let mut time = |name: &str, read: &mut dyn FnMut() -> Result<u64>| -> Result<()> {
            let meter = Meter::start(o);
            report[format!("{name}_ms")] = json!(meter.ms_until(read().map_err(|why| format!("{name}: {why}"))?));
            growth = growth.max(meter.growth("VmHWM").unwrap_or(0.0));
            Ok(())
        };
        time("replay", &mut || c.replay(source, marks, SMALL_BYTES).and_then(|sub| all_marks(c, sub)))?;
        if c.dialect != Dialect::Rest {
            time("load", &mut || c.reload(source, marks, SMALL_BYTES).and_then(|sub| all_marks(c, sub)))?;
        } else {
            // A load over REST gives only the end of a long history.
            time("load", &mut || {
                let sub = c.reload(source, marks, SMALL_BYTES)?;
                let tally = &c.subs[sub].tally;
                tally.is_a_perfect_tail().then_some(tally.last_ns).ok_or("not the whole end of the history".into())
            })?;
            let last_mark = format!("{}:0:", marks - 1);
            let page = format!("/session/{session}/transcript?direction=backward");
            time("page", &mut || get(c, &page, &last_mark))?;
            for format in ["html", "md", "json", "jsonl"] {
                time(format, &mut || get(c, &format!("/session/{session}/export?format={format}"), &last_mark))?;
            }
        }
        report["peak_growth_mib"] = json!(growth);
        Ok(report)
    })
}

/// A quiet session's round trips while another session floods.
pub fn neighbour(c: &mut Client, o: &Options) -> Result<Value> {
    let (count, sub, cwd) = (o.number("count", 1_000_000), open(c)?, o.text("quiet-cwd", &c.cwd));
    beside_a_quiet_session(c, &cwd, |c| turn(c, o, &[sub], &format!("flood {count} 64"), count, 64))
}

/// What open connections cost while nothing happens. The default time is long enough for one heartbeat.
pub fn idle(c: &mut Client, o: &Options) -> Result<Value> {
    let count = o.number("count", 1000);
    let sessions = (0..count.div_ceil(READERS_PER_SESSION)).map(|_| open(c)).collect::<Result<Vec<_>>>()?;
    let opening = Meter::start(o);
    for n in 0..count {
        match c.dialect {
            Dialect::Rest => c.attach(&c.subs[sessions[(n / READERS_PER_SESSION) as usize]].session.clone())?,
            _ => c.connect()?,
        };
    }
    c.run_until(500 * MS, |_| false);
    let resting = Meter::start(o);
    c.run_until(o.number("seconds", 16) * 1000 * MS, |_| false);
    let mut report = resting.report(count, now());
    report["kib_each"] = json!(opening.growth("VmRSS").map(|mib| mib * 1024.0 / count as f64));
    report["ok"] = json!(!c.notes.iter().any(|(kind, ..)| kind.ends_with("closed")));
    echo(c, sessions[0])?;
    Ok(report)
}

/// Clients that connect, load a short session and vanish.
pub fn churn(c: &mut Client, o: &Options) -> Result<Value> {
    const MARKS: u64 = 50;
    let source = open(c)?;
    record(c, source, MARKS)?;
    let descriptors = |meter: &Meter| meter.server.map_or(0, |server| server.descriptors() as i64);
    let before = descriptors(&Meter::start(o));
    let mut report = repeat(c, o, |c, _| {
        let sub = c.reload(source, MARKS, SMALL_BYTES)?;
        all_marks(c, sub)?;
        c.vanish(sub);
        Ok(())
    })?;
    c.run_until(500 * MS, |_| false);
    report["descriptors_kept"] = json!(descriptors(&Meter::start(o)) - before);
    Ok(report)
}

/// Sessions that are created, prompted once and closed.
pub fn create(c: &mut Client, o: &Options) -> Result<Value> {
    let conn = c.connect()?;
    repeat(c, o, |c, n| {
        let sub = c.new_session(conn)?;
        round_trip(c, sub, &format!("echo task-{n}-of-many"), "task")?;
        c.close_session(sub)
    })
}

/// The first page of the sessions that `create` left, a search for the oldest, and the whole of `acpd ls`.
pub fn listing(c: &mut Client, o: &Options) -> Result<Value> {
    let page = format!("/workspace/{}/sessions?size=20", c.cwd.replace('/', "%2F"));
    let mut acp = Client::new(Dialect::AcpWs, c.port, c.cwd.clone(), Vec::new());
    let conn = acp.connect()?;
    let mut ls = Command::new(o.text("acpd", "acpd"));
    ls.args(["ls", "--url", &format!("http://127.0.0.1:{}", c.port)]);
    Ok(json!({
        "ok": true,
        "list_ms": median_ms(|| get(c, &page, "sessionId"))?,
        "search_ms": median_ms(|| {
            let found = acp.call(conn, None, "_acpd/session/list", json!({"title": "task-0-of"}))?;
            containing(found.to_string().as_bytes(), "task-0-of-many").map(|()| now())
        })?,
        "ls_ms": median_ms(|| containing(&ls.output().map_err(|e| e.to_string())?.stdout, "of-many").map(|()| now()))?,
    }))
}

pub fn files(c: &mut Client, _: &Options) -> Result<Value> {
    Ok(json!({
        "ok": true,
        "read_ms": median_ms(|| get(c, "/file?path=tree/0/needle.md", "the needle"))?,
        "list_ms": median_ms(|| get(c, "/list?path=tree/0", "needle.md"))?,
        "glob_ms": median_ms(|| get(c, "/glob?pattern=**/*.md", "needle.md"))?,
    }))
}

/// Fills a session with turns of mixed traffic that hold `marks` marks in all.
fn record(c: &mut Client, sub: usize, marks: u64) -> Result<()> {
    c.expect(sub, marks, SMALL_BYTES);
    for first in (0..marks).step_by(MARKS_PER_TURN as usize) {
        c.subs[sub].outcome = None;
        c.prompt(sub, &format!("mix {} {first}", MARKS_PER_TURN.min(marks - first)))?;
        await_turns(c, &[sub], &[]);
        if outcome(c, sub) != "end_turn" {
            return Err(format!("recording: {}", outcome(c, sub)));
        }
    }
    all_marks(c, sub).map(drop)
}

/// The time at which the last mark came.
fn all_marks(c: &mut Client, sub: usize) -> Result<u64> {
    await_turns(c, &[], &[sub]);
    let tally @ Tally { unique, dup, reorder, corrupt, .. } = &c.subs[sub].tally;
    let faults = || format!("{unique} marks, {} lost, {dup} doubled, {reorder} late, {corrupt} cut", tally.missing());
    tally.is_perfect().then_some(tally.last_ns).ok_or_else(faults)
}

/// The time at which the body, which must hold `expected`, was whole.
fn get(c: &mut Client, path: &str, expected: &str) -> Result<u64> {
    containing(&c.fetch("GET", path)?, expected).map(|()| c.last_message_ns)
}

fn containing(text: &[u8], expected: &str) -> Result<()> {
    let complaint = || clip(&format!("no {expected:?} in {}", String::from_utf8_lossy(text)));
    memmem::rfind(text, expected.as_bytes()).map(drop).ok_or_else(complaint)
}

/// Of nine runs of `request`, which gives the time at which it was done.
fn median_ms(mut request: impl FnMut() -> Result<u64>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..9 {
        let start = now();
        times.push(request()? - start);
    }
    times.sort_unstable();
    Ok(times[times.len() / 2] as f64 / 1e6)
}

/// Times `--count` runs of `cycle`.
fn repeat(c: &mut Client, o: &Options, mut cycle: impl FnMut(&mut Client, u64) -> Result<()>) -> Result<Value> {
    let (meter, mut times) = (Meter::start(o), Vec::new());
    for n in 0..o.number("count", 1000) {
        let start = now();
        cycle(c, n)?;
        times.push(now() - start);
    }
    let mut report = meter.report(times.len() as u64, now());
    report["ok"] = json!(true);
    add_percentiles(&mut report, times);
    Ok(report)
}

/// Adds to `work`'s report the round trips of a session in `cwd` that is prompted meanwhile. That client has a thread
/// of its own, so that it never waits for this one.
fn beside_a_quiet_session(c: &mut Client, cwd: &str, work: impl FnOnce(&mut Client) -> Result<Value>) -> Result<Value> {
    let mut quiet = Client::new(c.dialect, c.port, cwd.into(), Vec::new());
    let sub = open(&mut quiet)?;
    echo(&mut quiet, sub)?;
    let (working, done) = mpsc::channel::<()>();
    let prompter = thread::spawn(move || -> Result<Vec<u64>> {
        let mut times = Vec::new();
        while done.recv_timeout(Duration::from_millis(2)) == Err(mpsc::RecvTimeoutError::Timeout) {
            times.push(echo(&mut quiet, sub)?);
        }
        Ok(times)
    });
    let mut report = work(c)?;
    drop(working);
    add_percentiles(&mut report, prompter.join().map_err(|_| "the quiet client panicked")??);
    Ok(report)
}
