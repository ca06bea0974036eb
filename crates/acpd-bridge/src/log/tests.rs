use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::path::Path;

fn data(id: u64, size: usize) -> String {
    format!(r#"{{"n":{id},"text":"{}"}}"#, "é".repeat(size))
}

/// Commits a batch of events of the given sizes. The state is the number of batches, and each batch records a change.
fn append(writer: &mut Writer, sizes: &[usize], batch: u64, expected: &mut Vec<String>) {
    let mut page = Page::default();
    page.push_change(&batch);
    for &size in sizes {
        let id = expected.len() as u64 + 1;
        expected.push(data(id, size));
        page.push(&Event { id, kind: kind::UPDATE, data: &data(id, size), ..Event::default() });
    }
    writer.commit(&mut page, batch * 10, Some(&batch), false).unwrap();
}

async fn read_to_head(cursor: &mut Cursor, log: &Log) -> Vec<String> {
    let mut seen = Vec::new();
    while cursor.position() < log.head().last_id {
        seen.extend(cursor.next().await.unwrap().iter().map(|event| event.data.to_owned()));
    }
    seen
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn any_cursor_gets_exactly_what_follows_it_in_any_log_with_a_torn_tail(
        batches in prop::collection::vec(prop::collection::vec(prop_oneof![30 => 0..300usize, 1 => 0..200_000usize], 0..20), 2..16),
        tear in any::<prop::sample::Index>(),
        after in any::<prop::sample::Index>(),
    ) {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log.jsonl");
        let mut writer = Writer::create(&path, Budget::default()).unwrap();
        let (mut expected, mut commits) = (Vec::new(), Vec::new());
        for (n, sizes) in batches.iter().enumerate() {
            append(&mut writer, sizes, n as u64 + 1, &mut expected);
            commits.push(writer.log().head());
        }
        let length = commits[0].bytes + tear.index((writer.log().head().bytes - commits[0].bytes + 1) as usize) as u64;
        writer.log().view().0.cut(length).unwrap();
        let kept = commits.iter().filter(|head| head.bytes <= length).count() as u64;
        expected.truncate(commits[kept as usize - 1].last_id as usize);

        let (mut writer, found) = Writer::recover::<u64, u64>(&path, Budget::default()).unwrap();
        prop_assert_eq!(found.changes, (found.checkpoint + 1..=kept).collect::<Vec<_>>());
        prop_assert_eq!(found.read, kept * 10);
        let after = after.index(expected.len() + 1);
        let mut cursor = Cursor::new(writer.log().clone(), after as u64);
        append(&mut writer, &[1, 2], kept + 1, &mut expected);
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        prop_assert!(runtime.block_on(read_to_head(&mut cursor, writer.log())) == expected[after..]);
    }
}

fn pack(writer: &mut Writer, state: u64, dir: &Path) {
    let staged =
        writer.begin_packing(state * 10, Some(&state)).unwrap().stage(&dir.join("scratch"), || Ok(())).unwrap();
    writer.finish_packing(staged).unwrap();
}

fn text_of(log: &Log) -> Vec<u8> {
    let (file, end) = log.view();
    file.read(0, end).unwrap()
}

/// Bytes that look like lines in every way that the columns care about, and sometimes just fail to.
fn nearly_lines() -> impl Strategy<Value = Vec<u8>> {
    let parts = [
        r#"{"id":"#,
        r#","at":"#,
        r#"{"commit":"#,
        r#","read":"#,
        r#""text":""#,
        r#""data":""#,
        r#","sum":"00000000"}"#,
        r#"{"id":1,"at":2,"text":"a""#,
        r#"{"commit":1,"read":7"#,
        "0",
        "1",
        "01",
        "18446744073709551615",
        "18446744073709551616",
        "\"",
        "\\",
        "}",
        "} \n",
        "}\n",
        "\n",
        " ",
        "é",
    ];
    let part = prop_oneof![
        300 => prop::sample::select(parts.to_vec()).prop_map(|part| part.as_bytes().to_vec()),
        10 => any::<u8>().prop_map(|byte| vec![byte]),
        1 => (0..1_500_000usize).prop_map(|length| vec![b'x'; length]),
    ];
    prop::collection::vec(part, 0..200).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn packing_keeps_every_byte_however_often_it_is_done(stretches in prop::collection::vec(nearly_lines(), 1..4)) {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log.jsonl");
        let mut writer = Writer::create(&path, Budget::default()).unwrap();
        append(&mut writer, &[], 1, &mut Vec::new());
        for stretch in stretches {
            let lines = [&stretch[..], b"\n{\"checkpoint\":1}\n{\"commit\":0,\"read\":0}\n"].concat();
            writer.log().view().0.write(&lines, writer.log().head().bytes).unwrap();
            writer = Writer::recover::<u64, u64>(&path, Budget::default()).unwrap().0;
            let before = text_of(writer.log());
            pack(&mut writer, 1, dir.path());
            prop_assert!(text_of(writer.log()).starts_with(&before));
        }
    }

    #[test]
    fn a_cursor_reads_on_while_its_log_is_packed_and_written(
        rounds in prop::collection::vec(prop::collection::vec(prop_oneof![99 => 0..900usize, 1 => 0..400_000usize], 1..200), 2..4),
        after in any::<prop::sample::Index>(),
    ) {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log.jsonl");
        let (mut writer, mut expected, mut seen) = (Writer::create(&path, Budget::default()).unwrap(), Vec::new(), Vec::new());
        append(&mut writer, &rounds[0], 1, &mut expected);
        let after = after.index(expected.len());
        let mut pages = Pages { until: u64::MAX, page_bytes: 9000, ..writer.log().pages(after as u64, 0, Lines::Any) };
        for sizes in &rounds[1..] {
            seen.extend(pages.next().unwrap().unwrap().iter().map(|event| event.data.to_owned()));
            let staged = writer.begin_packing(0, Some(&1)).unwrap().stage(&dir.path().join("scratch"), || Ok(())).unwrap();
            append(&mut writer, sizes, 2, &mut expected);
            writer.finish_packing(staged).unwrap();
        }
        pages.until = expected.len() as u64;
        pages.for_each(|events| seen.extend(events.unwrap().iter().map(|event| event.data.to_owned())));
        prop_assert!(seen == expected[after..]);
        let (writer, _) = Writer::recover::<u64, u64>(&path, Budget::default()).unwrap();
        prop_assert!(served(writer.log(), after as u64).into_iter().map(|(_, data)| data).eq(expected.drain(after..).map(Some)));
    }
}

/// Each event's id and data. A mark of damage has no data.
fn served(log: &Arc<Log>, after: u64) -> Vec<(u64, Option<String>)> {
    let pages = Vec::from_iter(log.pages(after, u64::MAX, Lines::Any).map(Result::unwrap));
    let events = pages.iter().flat_map(Events::iter);
    events.map(|event| (event.id, (event.kind == kind::UPDATE).then(|| event.data.into()))).collect()
}

/// Checks that each event is served as it was or lies under a mark, and gives how many do.
fn count_lost(log: &Arc<Log>, mut after: u64, expected: &[String]) -> u64 {
    let mut lost = 0;
    for (id, data) in served(log, after) {
        match data {
            Some(data) => assert!(id == after + 1 && data == expected[after as usize], "event {id} after {after}"),
            None => lost += id - after,
        }
        after = id;
    }
    assert_eq!(after, expected.len() as u64);
    lost
}

#[test]
fn no_changed_byte_is_served_or_goes_unnoticed() {
    for is_packed in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log.jsonl");
        let (mut writer, mut expected) = (Writer::create(&path, Budget::default()).unwrap(), Vec::new());
        (1..=3).for_each(|batch| append(&mut writer, &[1, 2], batch, &mut expected));
        if is_packed {
            pack(&mut writer, 3, dir.path());
        }
        let (sound, text) = (std::fs::read(&path).unwrap(), text_of(writer.log()));
        for (at, change) in (0..sound.len()).flat_map(|at| [(at, sound[at] ^ 1), (at, b'\n'), (at, b' ')]) {
            let mut damaged = sound.clone();
            damaged[at] = change;
            std::fs::write(&path, &damaged).unwrap();
            let case = format!("byte {at} as {change} in {}", String::from_utf8_lossy(&damaged));
            let (writer, found) = Writer::recover::<u64, u64>(&path, Budget::default()).expect(&case);
            let lost = count_lost(writer.log(), 0, &expected);
            assert!(lost <= if is_packed { 6 } else { 2 }, "{case}");
            assert!(found.has_damage || found.changes == Vec::from_iter(found.checkpoint + 1..=3), "{case}");
            let damage = read_log(&path, |_| Ok(())).unwrap();
            assert!(damage.lost_events == lost && (damage.places > 0 || text_of(writer.log()) == text), "{case}");
        }
    }
}

#[test]
fn zeroes_that_begin_in_an_event_lose_no_change_unnoticed() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("log.jsonl");
    let mut writer = Writer::create(&path, Budget::default()).unwrap();
    (1..=9).for_each(|batch| append(&mut writer, &[1, 2], batch, &mut Vec::new()));
    let (sound, mut noticed) = (std::fs::read(&path).unwrap(), 0);
    for event in memchr::memmem::find_iter(&sound[..sound.len() / 2], b"\n{\"id\":") {
        let mut damaged = sound.clone();
        damaged[event + 12..][..400].fill(0);
        std::fs::write(&path, &damaged).unwrap();
        // With its only checkpoint gone, the log is refused.
        let Ok((_, found)) = Writer::recover::<u64, u64>(&path, Budget::default()) else { continue };
        assert!(found.has_damage || found.changes == Vec::from_iter(found.checkpoint + 1..=9), "at {event}");
        noticed += u32::from(found.has_damage);
    }
    assert!(noticed > 0);
}

#[test]
fn damage_costs_the_same_few_events_from_every_cursor() {
    for is_packed in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log.jsonl");
        let (mut writer, mut expected) = (Writer::create(&path, Budget::default()).unwrap(), Vec::new());
        (1..=30).for_each(|batch| append(&mut writer, &[200; 100], batch, &mut expected));
        append(&mut writer, &[300_000, 1, 300_000, 1], 31, &mut expected);
        if is_packed {
            pack(&mut writer, 31, dir.path());
        }
        let mut bytes = std::fs::read(&path).unwrap();
        let mut change = |from: &str, to: &str| {
            let at = memchr::memmem::find(&bytes, from.as_bytes()).unwrap();
            bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
        };
        if is_packed {
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
        } else {
            // Ids that have become lower mislead a bisection, and a long line's is read without its sum.
            (2..30).for_each(|batch| change(&format!(r#"{{"id":{batch}01,"#), r#"{"id":10"#));
            change(r#"{"id":3001,"#, r#"{"id":9"#);
        }
        std::fs::write(&path, bytes).unwrap();
        let log = Writer::recover::<u64, u64>(&path, Budget::default()).unwrap().0.log().clone();
        let all = served(&log, 0);
        assert!((1..700).contains(&count_lost(&log, 0, &expected)));
        for (place, (id, _)) in all.iter().enumerate().step_by(37).filter(|(place, _)| place + 1 < all.len()) {
            let next = log.pages(*id, u64::MAX, Lines::Any).next().unwrap().unwrap();
            assert_eq!(next.iter().next().map(|event| event.id), Some(all[place + 1].0));
        }
    }
}

#[test]
fn a_refused_command_leaves_the_updates_before_it_as_they_were() {
    let (mut page, mut plain) = (Page::default(), Page::default());
    for page in [&mut page, &mut plain] {
        page.push(&Event { id: 1, kind: kind::UPDATE, data: "{}", ..Event::default() });
    }
    let mark = page.mark();
    page.push_change(&1);
    page.truncate(mark);
    [&mut page, &mut plain].into_iter().for_each(|page| page.push_change(&2));
    assert_eq!(page.text, plain.text);
}
