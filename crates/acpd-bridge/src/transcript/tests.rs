use super::*;
use crate::budget::Budget;
use crate::log::{Event, Page, Writer, kind};
use acpd_wire::TextChunk;
use serde_json::{Value, json};

fn chunk(text: &str) -> Value {
    json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}})
}

fn transcript(updates: &[Value], latest: Latest) -> Transcript {
    let dir = tempfile::tempdir().unwrap();
    let (mut writer, mut page) = (Writer::create(&dir.path().join("log"), Budget::default()).unwrap(), Page::default());
    for (update, id) in updates.iter().zip(1..) {
        page.push(&Event { id, kind: kind::UPDATE, data: &update.to_string(), ..Event::default() });
    }
    writer.commit(&mut page, 0, Some(&()), false).unwrap();
    Transcript::new(writer.log().clone(), "test", latest, updates.len() as u64)
}

fn entries(page: &TranscriptPage) -> Vec<(u64, Value)> {
    page.entries.iter().map(|entry| (entry.id, serde_json::from_str(entry.data).unwrap())).collect()
}

#[tokio::test]
async fn text_merges_tool_calls_fold_and_only_the_latest_snapshot_stays() {
    let usage = |used| json!({"sessionUpdate": "usage_update", "used": used});
    let unknown = json!({"sessionUpdate": "brand_new"});
    let mut tagged = chunk("e");
    tagged["messageId"] = json!("other");
    let updates = [
        chunk("a\"\n"),
        usage(1),
        chunk("b"),
        json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "ls", "status": "pending"}),
        chunk("c"),
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "t", "title": null, "status": "completed"}),
        unknown.clone(),
        chunk("d"),
        tagged.clone(),
        usage(2),
    ];
    let latest = Latest { snapshots: [("usage_update".into(), 10)].into(), title: None };
    let call = json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "ls", "status": "completed"});
    assert_eq!(
        entries(&transcript(&updates, latest).page_after(0, 100).await.unwrap()),
        [(3, chunk("a\"\nb")), (6, call), (5, chunk("c")), (7, unknown), (8, chunk("d")), (9, tagged), (10, usage(2))]
    );
}

#[tokio::test]
async fn pages_in_either_direction_cover_the_history_once() {
    let update = |n: usize| match n % 70 {
        0 => json!({"sessionUpdate": "tool_call", "toolCallId": n.to_string()}),
        _ => chunk(&format!("{n:0200} ")),
    };
    let updates: Vec<_> = (0..8000).map(update).collect();
    let expected: String = updates.iter().filter_map(|update| update["content"]["text"].as_str()).collect();
    let text = |page: &TranscriptPage| {
        page.entries.iter().filter_map(|entry| TextChunk::parse(entry.data)?.decode()).collect::<String>()
    };
    let transcript = transcript(&updates, Latest::default());
    for limit in [7, 10_000] {
        let (mut forwards, mut after) = (String::new(), 0);
        while after < transcript.last_event_id() {
            let page = transcript.page_after(after, limit).await.unwrap();
            assert!(page.entries.iter().count() <= limit);
            (forwards, after) = (forwards + &text(&page), page.until);
        }
        let (mut backwards, mut until) = (String::new(), transcript.last_event_id());
        while until > 0 {
            let page = transcript.until(until).last_page(limit).await.unwrap();
            assert!(page.entries.iter().count() <= limit && page.after < until);
            (backwards, until) = (text(&page) + &backwards, page.after);
        }
        assert!(forwards == expected && backwards == expected);
    }
}

#[tokio::test]
async fn a_chunk_that_only_begins_and_ends_like_the_last_is_not_merged() {
    let mut annotated = chunk("b");
    annotated["content"]["note"] = json!("c");
    let updates = [chunk("a\\"), chunk("\""), annotated.clone()];
    let page = transcript(&updates, Latest::default()).page_after(0, 100).await.unwrap();
    assert_eq!(entries(&page), [(2, chunk("a\\\"")), (3, annotated)]);
}
