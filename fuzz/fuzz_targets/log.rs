//! A log that was cut or has zeroed stretches serves, from any cursor, each event that is intact and committed, and
//! no altered one, and marks each gap. A log with other damage opens or is refused, and every way of reading it comes to an end.

#![no_main]

use acpd_bridge::export::Format;
use acpd_bridge::{Caller, Session};
use acpd_fuzz::{converse, events, forget, log_of, numbered_turns, with_bridge};
use arbitrary::Arbitrary;
use futures_util::StreamExt;
use serde_json::Value;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

#[derive(Arbitrary, Debug)]
enum Damage {
    Cut(Place),
    Zero(Place, u16),
    Write(Place, Vec<u8>),
}

/// A byte of a line, so that a mutation easily hits the start of one.
#[derive(Arbitrary, Debug)]
struct Place(u8, u8);

struct Sound {
    id: String,
    log: Vec<u8>,
    events: Vec<(u64, String)>,
    /// The lines that share a checksum, each with the line break before them.
    runs: Vec<(Range<usize>, Vec<Value>)>,
}

static SOUND: LazyLock<Sound> = LazyLock::new(|| {
    with_bridge(async |bridge| {
        let session = converse(bridge, &numbered_turns()).await;
        let (id, events) = (session.id().to_string(), events(&session, 0).await);
        let log = std::fs::read(log_of(&id)).unwrap();
        forget(bridge, &id).await;
        let sound = Sound { id, runs: runs(&log), log, events };
        let intact = intact_events(&sound, &sound.log).map(|ids| ids.len());
        assert_eq!(intact, Some(sound.events.len()), "the format has changed");
        sound
    })
});

fn lines(log: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    log.split_inclusive(|&byte| byte == b'\n')
}

fn damaged(sound: &[u8], damage: &[Damage]) -> Vec<u8> {
    let mut log = sound.to_vec();
    for damage in damage {
        let (Damage::Cut(place) | Damage::Zero(place, _) | Damage::Write(place, _)) = damage;
        let at =
            (lines(sound).take(place.0.into()).map(<[u8]>::len).sum::<usize>() + usize::from(place.1)).min(log.len());
        match damage {
            Damage::Cut(_) => log.truncate(at),
            Damage::Zero(_, length) => log[at..].iter_mut().take((*length).into()).for_each(|byte| *byte = 0),
            Damage::Write(_, bytes) => log[at..].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new),
        }
    }
    log
}

/// Reads the format of `docs/storage.md` naively.
fn runs(log: &[u8]) -> Vec<(Range<usize>, Vec<Value>)> {
    let (mut runs, mut records, mut start, mut end) = (Vec::new(), Vec::new(), 0, 0);
    for line in lines(log) {
        records.push(serde_json::from_slice(line).unwrap());
        end += line.len();
        if !line.ends_with(b" \n") {
            runs.push((std::mem::replace(&mut start, end - 1)..end, std::mem::take(&mut records)));
        }
    }
    runs
}

/// It is `None` unless the log has all that a session needs.
fn intact_events(sound: &Sound, log: &[u8]) -> Option<Vec<u64>> {
    let intact = sound.runs.iter().filter(|(place, _)| log.get(place.clone()) == sound.log.get(place.clone()));
    let records = Vec::from_iter(intact.flat_map(|(_, records)| records));
    let committed = &records[..records.iter().rposition(|record| record.get("commit").is_some())?];
    let is_born = committed.iter().any(|record| record["change"]["unborn"] == false);
    let has_state = committed.iter().any(|record| record.get("checkpoint").is_some());
    (is_born && has_state).then(|| committed.iter().filter_map(|record| record["id"].as_u64()).collect())
}

async fn read_in_every_way(session: &Session) {
    events(session, 0).await;
    let (transcript, mut until) = (session.transcript(), session.last_event_id());
    for _ in 0..3 {
        let page = transcript.until(until).last_page(20).await.unwrap();
        assert!(page.after < until || until == 0);
        until = page.after;
    }
    session.export(Format::JsonLines).for_each(async |piece| drop(piece.unwrap())).await;
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Damage>)| {
    let (sound, (after, damage)) = (&*SOUND, input);
    let log = damaged(&sound.log, &damage);
    let intact =
        intact_events(sound, &log).filter(|_| !damage.iter().any(|damage| matches!(damage, Damage::Write(..))));
    std::fs::write(log_of(&sound.id), &log).unwrap();
    with_bridge(async |bridge| {
        match (bridge.stored_session(&Caller::owner(), &sound.id).await, intact) {
            (Ok(session), Some(intact)) => {
                let served = events(&session, 0).await;
                assert!(served.is_sorted_by(|a, b| a.0 < b.0));
                let kept: HashSet<_> = served
                    .iter()
                    .filter(|event| sound.events.get(event.0 as usize - 1) == Some(event))
                    .map(|event| event.0)
                    .collect();
                assert_eq!(intact.iter().find(|id| !kept.contains(id)), None, "an intact event is missing");
                let is_mark = |data: &str| data.contains("log_damaged");
                let mut steps = [0].into_iter().chain(served.iter().map(|event| event.0)).zip(&served);
                assert!(steps.all(|(before, (id, data))| *id == before + 1 || is_mark(data)), "a gap has no mark");
                // Recovery may end a turn that the damage left open.
                let mut others = served.iter().filter(|event| !kept.contains(&event.0) && !is_mark(&event.1));
                assert_eq!(others.find(|event| Some(&event.0) <= intact.last()), None, "an event is altered");
                // It may still be doing so, so a second reading may be longer. A mark counts from the cursor.
                let following = |events: Vec<(u64, String)>| {
                    let later = events.into_iter().filter(|event| event.0 > after.into());
                    Vec::from_iter(later.map(|(id, data)| (id, Some(data).filter(|data| !is_mark(data)))))
                };
                let again = events(&session, after.into()).await;
                assert!(again.first().is_none_or(|event| event.0 > after.into()));
                assert!(following(again).starts_with(&following(served)));
                read_in_every_way(&session).await;
            }
            (Ok(session), None) => read_in_every_way(&session).await,
            (Err(error), intact) => assert!(intact.is_none(), "{error}"),
        }
        forget(bridge, &sound.id).await;
    });
});
