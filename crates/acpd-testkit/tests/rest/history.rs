//! Load, transcript pages and exports.

use crate::*;
use acpd_testkit::{eventually, sequence};

const TOOL: &str = r#"update {"sessionUpdate":"tool_call","toolCallId":"t","title":"Read <b>","kind":"read"} ;; update {"sessionUpdate":"tool_call_update","toolCallId":"t","status":"completed","content":[{"type":"content","content":{"type":"text","text":"```\nfound"}}]}"#;

fn replayed<'a>(loaded: &'a Value, list: &str) -> Vec<&'a str> {
    loaded[list].as_array().unwrap().iter().map(name).collect()
}

#[tokio::test]
async fn a_load_folds_the_past_and_its_cursor_goes_on_from_the_unfinished_turn() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    talk.turn(&format!("echo a ;; echo b ;; {TOOL}")).await;
    let running = talk.prompt("echo c ;; echo d ;; gate on ;; echo e").await;
    talk.events(Some(0)).await.until(|event| event.json["data"]["update"]["content"]["text"] == "d").await;

    let loaded = daemon.post(&talk.path("/load"), json!({})).await.expect(200);
    assert_eq!(
        replayed(&loaded, "compactedReplay"),
        ["user_message_chunk", "agent_message_chunk", "tool_call", "turn_complete"]
    );
    assert_eq!(replayed(&loaded, "liveJournal"), ["user_message_chunk", "agent_message_chunk"]);
    assert_eq!(loaded["compactedReplay"][2]["data"]["update"]["status"], "completed");
    assert_eq!(loaded["liveJournal"][1]["data"]["update"]["content"]["text"], "cd");
    assert_eq!(
        (&loaded["hasActivePrompt"], &loaded["promptTerminals"][0]["terminal"]),
        (&json!(true), &json!("completed"))
    );
    daemon.agent.open_gate("on");
    assert_eq!(said(&talk.events(loaded["lastEventId"].as_u64()).await.until(ends(&running)).await), "e");
}

#[tokio::test]
async fn a_long_history_is_cut_at_its_start_but_an_open_request_is_kept() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    talk.prompt("post ask ;; flood 800 10000 ;; collect").await;
    let load = async |body: Value| talk.post("/load", body).await;
    eventually("the flood's end", async || {
        talk.get("/transcript?direction=backward&limit=1").await.text.contains("~799:")
    })
    .await;
    let reply = load(json!({})).await;
    assert!(reply.text.len() < 6 << 20);
    let loaded = reply.expect(200);
    assert_eq!(replayed(&loaded, "compactedReplay"), ["history_truncated"]);
    assert_eq!(replayed(&loaded, "liveJournal").last(), Some(&"permission_request"));
    let cut = &loaded["liveJournal"][0];
    assert_eq!([&cut["type"], &cut["data"]["scope"]], ["history_truncated", "live_journal"]);
    let first_kept = sequence(&loaded["liveJournal"].to_string())[0];
    let before = talk.get(&format!("/transcript?beforeRecordId={}", text(&loaded["historyAnchorRecordId"]))).await;
    assert_eq!(sequence(&before.text).last(), Some(&(first_kept - 1)));
    refused(talk.get("/transcript?beforeRecordId=0b9c6f0e").await, 400, "invalid_transcript_cursor");
    let page = load(json!({"historyPageSize": 1})).await.expect(200);
    assert_eq!((replayed(&page, "liveJournal").len(), &page["historyHasMore"]), (2, &json!(true)));
}

#[tokio::test]
async fn pages_in_either_direction_hold_the_whole_history_once() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    for first in [0, 20, 40] {
        talk.turn(&format!("mix 20 {first}")).await;
    }
    talk.close().await.expect(204);
    for start in ["", "direction=backward"] {
        let (mut pages, mut query) = (Vec::new(), Some(start.to_owned()));
        while let Some(from) = query {
            let page = talk.get(&format!("/transcript?limit=7&{from}")).await.expect(200);
            let events = page["events"].as_array().unwrap();
            assert!(events.len() <= 7 && events.iter().all(|event| event["id"].is_null()));
            assert_eq!(page["hasMore"], page["nextCursor"].is_string());
            let texts = events.iter().filter(|event| event["data"]["sessionUpdate"] == "agent_message_chunk");
            pages.insert(
                if start.is_empty() { pages.len() } else { 0 },
                texts.map(|event| text(&event["data"]["content"]["text"])).collect::<String>(),
            );
            query = page["nextCursor"].as_str().map(|cursor| format!("cursor={cursor}"));
        }
        assert_eq!(sequence(&pages.concat()), (0..60).collect::<Vec<_>>());
    }
    assert_eq!(refused(talk.get("/transcript?limit=501").await, 400, "invalid_transcript_limit")["maxLimit"], 500);
    for cursor in ["x", "after-99999", "until--1"] {
        refused(talk.get(&format!("/transcript?cursor={cursor}")).await, 400, "invalid_transcript_cursor");
    }
}

#[tokio::test]
async fn each_export_has_the_conversation_and_none_has_the_set_up() {
    let daemon = Daemon::start().await;
    let mut editor = daemon.acp(acpd_testkit::Transport::WebSocket).await;
    let server = json!({"type": "http", "name": "m", "url": "http://localhost/hush-hush", "headers": []});
    let made = editor.ok("session/new", json!({"cwd": daemon.workspace, "mcpServers": [server]})).await;
    let talk = Talk::join(&daemon, &text(&made["sessionId"])).await;
    assert_eq!(talk.get("/export?format=json").await.expect(200)["messages"], json!([]));
    talk.turn(&format!("echo **bo ;; echo ld** ;; {TOOL} ;; fail -32603 it broke")).await;

    let export = async |format: &str| {
        let reply = talk.get(&format!("/export?format={format}")).await;
        assert!(reply.header("content-disposition").unwrap().ends_with(&format!("{}.{format}\"", talk.id)));
        assert!(reply.text.contains("The turn failed: it broke") && !reply.text.contains("hush-hush"));
        reply
    };
    assert!(export("html").await.text.contains("<strong>bold</strong>"));
    let markdown = export("md").await.text;
    assert!(
        markdown.contains("## Assistant\n\n**bold**\n\n### Tool: Read \\<b\\> (completed)\n\n````\n```\nfound\n````"),
        "{markdown}"
    );
    let messages = export("json").await.json["messages"].take();
    let types: Vec<_> = messages.as_array().unwrap().iter().map(|message| text(&message["type"])).collect();
    assert_eq!(types, ["user", "assistant", "tool_call", "system"]);
    let lines = export("jsonl").await.text;
    assert_eq!(
        lines.lines().skip(1).map(|line| serde_json::from_str::<Value>(line).unwrap()).collect::<Value>(),
        messages
    );
    refused(talk.get("/export?format=pdf").await, 400, "invalid_export_format");
}

#[tokio::test]
async fn an_exported_decision_shows_what_was_asked() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let admitted = talk.prompt(r#"ask {"toolCall":{"title":"Run tests","rawInput":{"command":"make check"}}}"#).await;
    let request = next(&mut talk.events(Some(0)).await, "permission_request").await;
    talk.post(&format!("/permission/{}", text(&request["requestId"])), select("allow")).await.expect(200);
    talk.outcome(&admitted).await;
    for format in ["html", "md", "json", "jsonl"] {
        let export = talk.get(&format!("/export?format={format}")).await.text;
        // The prompt and the title name the command too, but before the decision.
        let (before, after) = export.split_once("Permission for Run tests: Allow").unwrap();
        let record = before.lines().last().unwrap();
        assert!(if format.starts_with("json") { record } else { after }.contains("make check"), "{export}");
    }
}

#[tokio::test]
async fn markup_in_an_html_export_stays_text_and_nothing_is_fetched() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let hostile = "x </title><script>a()</script> <img src=x onerror=b()> [c](javascript:c()) ![d](https://d.example/d.png) \
                   ![e](data:image/svg+xml;base64,AAAA) <javascript:f()> [fine](https://fine.example/)";
    talk.endpoint.patch(&talk.path("/metadata"), json!({"displayName": hostile})).await.expect(200);
    talk.turn(&format!("echo {hostile}\n\n<script>g()</script> ;; {TOOL}")).await;
    let page = talk.get("/export").await.text;
    assert!(page.contains("default-src 'none'") && page.contains("&lt;script&gt;a()"));
    for live in ["<script", "<img", "<b>", "href=\"javascript"] {
        assert!(!page.contains(live), "{live} in {page}");
    }
    assert_eq!((page.matches("</title>").count(), page.matches("<a href=\"https://fine.example/\">").count()), (1, 1));
}

#[tokio::test]
async fn an_export_holds_whole_what_is_too_large_for_a_frame() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let image = json!({"type": "image", "mimeType": "image/png", "data": "A".repeat(17_000_000)});
    let admitted =
        talk.post("/prompt", json!({"prompt": [image, say("flood 300 10000")["prompt"][0]]})).await.expect(202);
    assert!(talk.outcome(&admitted).await.iter().any(|event| event.data.contains("omittedBytes")));
    let messages = talk.get("/export?format=json").await.expect(200)["messages"].take();
    assert!(messages[0]["message"]["parts"][0] == image);
    let replies = messages.as_array().unwrap().iter().filter(|message| message["type"] == "assistant");
    let reply: String = replies.map(|message| text(&message["message"]["parts"][0]["text"])).collect();
    assert_eq!(sequence(&reply), (0..300).collect::<Vec<_>>());
}
