use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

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
        writer.log().file.set_len(length).unwrap();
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

#[tokio::test]
async fn a_damaged_line_costs_only_itself() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("log.jsonl");
    let (mut writer, mut expected) = (Writer::create(&path, Budget::default()).unwrap(), Vec::new());
    append(&mut writer, &[1, 1, 1], 1, &mut expected);
    let second = std::fs::read_to_string(&path).unwrap().find(r#"{"id":2"#).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&writer.log().file, b"\0\xff\0", second as u64).unwrap();

    let (writer, _) = Writer::recover::<u64, u64>(&path, Budget::default()).unwrap();
    expected.remove(1);
    assert_eq!(read_to_head(&mut Cursor::new(writer.log().clone(), 0), writer.log()).await, expected);
}
