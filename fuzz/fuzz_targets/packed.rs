//! Packing keeps every byte of a log. After damage to the packed file no altered event is served, and each gap has a
//! mark. A forged block may hold anything, and every reading still ends.
//!
//! It takes in the log's own modules, since a bridge packs a log only after a delay.

#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../crates/acpd-bridge/src/budget/mod.rs"]
mod budget;
#[path = "../../crates/acpd-bridge/src/clock.rs"]
mod clock;
#[path = "../../crates/acpd-bridge/src/log/mod.rs"]
mod log;
#[path = "../../crates/acpd-bridge/src/seldom.rs"]
mod seldom;

use acpd_fuzz::SCRATCH;
use arbitrary::Arbitrary;
use budget::{Budget, Lines};
use log::{Event, Page, Writer, kind, read_log};
use serde_json::json;
use std::fs;
use std::io::Write;
use std::path::Path;

#[derive(Arbitrary, Debug)]
enum Step<'a> {
    Chunk(&'a str, u8),
    Image(u8),
    Commands(u8),
    Change(u8),
    Commit(u16),
    /// Any bytes, between two batches.
    Foreign(&'a [u8]),
    Pack,
}

#[derive(Arbitrary, Debug)]
enum Damage<'a> {
    Flip(u16, u8),
    Zero(u16, u8),
    Cut(u16),
    /// A block with a sound header, before one of the others. Its text has the length and the sum of `text`.
    Forge {
        before: u8,
        kind: u8,
        id: u64,
        text: &'a [u8],
        length: Option<u32>,
        payload: &'a [u8],
        compresses: bool,
    },
}

fn pack(writer: &mut Writer, path: &Path) {
    let printed = || {
        let mut lines = Vec::new();
        read_log(path, |sound| lines.write_all(sound)).map(|damage| (lines, damage.lost_events)).unwrap()
    };
    let (packing, before) = (writer.begin_packing(0, Some(&0)).unwrap(), printed());
    writer.finish_packing(packing.stage(&SCRATCH.join("scratch"), || Ok(())).unwrap()).unwrap();
    assert!(printed() == before);
}

/// Gives the events' data, unless the log has foreign bytes.
fn write(path: &Path, steps: &[Step]) -> Option<Vec<String>> {
    let (mut writer, mut page, mut events) =
        (Writer::create(path, Budget::default()).unwrap(), Page::default(), Vec::new());
    writer.commit(&mut page, 0, Some(&0), false).unwrap();
    let mut is_plain = true;
    for step in steps.iter().take(24).chain([&Step::Pack]) {
        let long = |seed: &u8| seed.to_string().repeat(17_000 / seed.to_string().len());
        let (data, at_ms) = match step {
            Step::Chunk(text, time) => (json!({"content": {"text": text}}).to_string(), *time),
            Step::Image(seed) => (format!(r#"{{"data":"{}"}}"#, long(seed)), 0),
            Step::Commands(seed) => {
                (format!(r#"{{"sessionUpdate":"available_commands_update","a":"{}"}}"#, long(seed)), 0)
            }
            Step::Change(change) => {
                page.push_change(change);
                continue;
            }
            Step::Commit(_) | Step::Foreign(_) | Step::Pack => {
                let read = if let Step::Commit(read) = step { *read } else { 0 };
                writer.commit(&mut page, read.into(), Some(&0), false).unwrap();
                if let Step::Foreign(bytes) = step {
                    let end = format!("\n{{\"checkpoint\":0}}\n{{\"commit\":{},\"read\":0}}\n", events.len());
                    fs::File::options()
                        .append(true)
                        .open(path)
                        .unwrap()
                        .write_all(&[bytes, end.as_bytes()].concat())
                        .unwrap();
                    (writer, is_plain) = (Writer::recover::<u8, u8>(path, Budget::default()).unwrap().0, false);
                } else if let Step::Pack = step {
                    pack(&mut writer, path);
                }
                continue;
            }
        };
        page.push(&Event {
            id: events.len() as u64 + 1,
            at_ms: at_ms.into(),
            kind: kind::UPDATE,
            data: &data,
            ..Event::default()
        });
        events.push(data);
    }
    is_plain.then_some(events)
}

fn apply(damage: &Damage, file: &mut Vec<u8>) {
    let place = |at: u16| usize::from(at) % (file.len() + 1);
    match *damage {
        Damage::Flip(at, bits) => {
            let at = place(at);
            file.get_mut(at).into_iter().for_each(|byte| *byte ^= bits);
        }
        Damage::Zero(at, length) => {
            let at = place(at);
            file[at..].iter_mut().take(length.into()).for_each(|byte| *byte = 0);
        }
        Damage::Cut(at) => file.truncate(place(at)),
        Damage::Forge { before, kind, id, text, length, payload, compresses } => {
            let payload = if compresses { zstd::bulk::compress(payload, 1).unwrap() } else { payload.into() };
            let mut block = [&b"\xffap2"[..], &[kind % 7, 1], &id.to_le_bytes()].concat();
            let numbers = [0, length.unwrap_or(text.len() as u32), payload.len() as u32, crc32fast::hash(text)];
            block.extend(numbers.into_iter().flat_map(u32::to_le_bytes));
            block.extend(crc32fast::hash(&block).to_le_bytes());
            let at = memchr::memmem::find_iter(file, b"\xffap2").nth(before.into()).unwrap_or(0);
            file.splice(at..at, block.into_iter().chain(payload));
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Damage>, Vec<Step>)| {
    let (path, (after, damage, steps)) = (SCRATCH.join("log.jsonl"), input);
    let _ = fs::remove_file(&path);
    log::release_shared(&path).unwrap();
    let events = write(&path, &steps).filter(|_| !damage.iter().any(|damage| matches!(damage, Damage::Forge { .. })));
    let mut file = fs::read(&path).unwrap();
    damage.iter().take(4).for_each(|damage| apply(damage, &mut file));
    fs::write(&path, file).unwrap();
    let found = read_log(&path, |_| Ok(()));
    let Ok((mut writer, _)) = Writer::recover::<u8, u8>(&path, Budget::default()) else {
        return assert!(!damage.is_empty() && !found.is_ok_and(|found| found.is_none()) || events.is_none());
    };
    let (mut position, mut is_whole) = (u64::from(after % 8), true);
    for page in writer.log().pages(position, u64::MAX, Lines::Any) {
        for event in page.unwrap().all() {
            let is_mark = event.kind == kind::WARNING;
            assert!(event.id == position + 1 || is_mark && event.id > position);
            assert!(is_mark || events.as_ref().is_none_or(|events| events[position as usize] == event.data));
            (position, is_whole) = (event.id, is_whole && !is_mark);
        }
    }
    if let Some(events) = events {
        is_whole &= writer.log().head().last_id == events.len() as u64;
        assert!(is_whole || !damage.is_empty() && !found.unwrap().is_none(), "a loss went unnoticed");
    }
    if !damage.is_empty() {
        pack(&mut writer, &path);
    }
});
