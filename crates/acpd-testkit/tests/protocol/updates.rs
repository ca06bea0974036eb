//! Who is sent which kind of update, what history keeps of it, and media.

use crate::{begin, join, offered_to_agent, session_with, text_update, updates_script};
use acpd_testkit::{Acp, Daemon};
use serde_json::{Value, json};

fn plan(id: &str, content: &str) -> Value {
    json!({"sessionUpdate": "plan_update", "plan": {"type": "markdown", "planId": id, "content": content}})
}

fn of_kind<'a>(client: &'a Acp, session: &str, kind: &str) -> Vec<&'a Value> {
    client.updates(session).into_iter().filter(|update| update["sessionUpdate"] == kind).collect()
}

#[tokio::test]
async fn a_richer_kind_goes_only_to_the_client_that_asked_for_it() {
    let text = json!({"type": "text", "text": "x"});
    let gated = [
        (json!({"plan": {}}), vec![plan("p", "x"), json!({"sessionUpdate": "plan_removed", "planId": "q"})]),
        (
            json!({"session": {"notices": {}}}),
            vec![json!({"sessionUpdate": "notice", "severity": "info", "title": "x"})],
        ),
        (
            json!({"session": {"compaction": {}}}),
            vec![
                json!({"sessionUpdate": "compaction_update", "compactionId": "c", "status": "in_progress"}),
                json!({"sessionUpdate": "compaction_summary_chunk", "compactionId": "c", "content": text}),
            ],
        ),
        (
            json!({"subagents": {}}),
            vec![
                json!({"sessionUpdate": "subagent_update", "sessionId": "child"}),
                json!({"sessionUpdate": "session_message", "messageId": "m"}),
                json!({"sessionUpdate": "session_message_chunk", "messageId": "m", "content": text}),
            ],
        ),
        (
            json!({"session": {"promptSuggestions": {}}}),
            vec![json!({"sessionUpdate": "prompt_suggestions_update", "suggestions": []})],
        ),
        (json!({"session": {"cursors": {}}}), vec![json!({"sessionUpdate": "cursor_update", "cursorId": "k"})]),
    ];
    let all: Vec<_> = gated.iter().flat_map(|(_, updates)| updates.clone()).collect();
    let seen = |client: &Acp, session: &str| -> Vec<Value> {
        let is_gated = |update: &&Value| all.iter().any(|one| one["sessionUpdate"] == update["sessionUpdate"]);
        client.updates(session).into_iter().filter(is_gated).cloned().collect()
    };

    let (daemon, mut plain, session) = session_with(&[]).await;
    let offered = offered_to_agent(&daemon);
    assert!(
        [&offered["plan"], &offered["session"]["notices"], &offered["session"]["compaction"]]
            .iter()
            .all(|it| it.is_object())
    );
    let mut watchers = Vec::new();
    for (capabilities, _) in &gated {
        watchers.push(join(&daemon, &session, capabilities.clone()).await);
    }
    let unknown = json!({"sessionUpdate": "of_tomorrow", "n": 1});
    plain.turn(&session, &format!("{} ;; update {unknown} ;; echo over", updates_script(&all))).await;
    for (mut watcher, (_, wanted)) in watchers.into_iter().zip(&gated) {
        watcher.until_text(&session, "over").await;
        assert_eq!(seen(&watcher, &session), *wanted);
    }
    for reader in [plain, join(&daemon, &session, json!({})).await] {
        assert!(seen(&reader, &session).is_empty());
        assert_eq!(of_kind(&reader, &session, "of_tomorrow"), [&unknown]);
    }
}

#[tokio::test]
async fn history_keeps_the_last_plans_and_the_folded_compaction_but_no_notice() {
    let (daemon, mut client, session) = session_with(&[]).await;
    let chunk = |text: &str| json!({"sessionUpdate": "compaction_summary_chunk", "compactionId": "c", "content": {"type": "text", "text": text}});
    let compaction = |status| json!({"sessionUpdate": "compaction_update", "compactionId": "c", "status": status});
    let usage = |used: u64| json!({"sessionUpdate": "usage_update", "used": used, "size": 9});
    let updates = [
        plan("kept", "draft"),
        plan("dropped", "x"),
        usage(1),
        compaction("in_progress"),
        chunk("a sum"),
        chunk("mary"),
        text_update("agent_message_chunk", "between"),
        compaction("completed"),
        json!({"sessionUpdate": "notice", "severity": "info", "title": "passing"}),
        plan("kept", "final"),
        json!({"sessionUpdate": "plan_removed", "planId": "dropped"}),
        usage(2),
    ];
    client.turn(&session, &updates_script(&updates)).await;

    let mut later = join(&daemon, &session, json!({"plan": {}, "session": {"notices": {}, "compaction": {}}})).await;
    later.turn(&session, "echo next").await;
    assert_eq!(of_kind(&later, &session, "plan_update"), [&plan("kept", "final")]);
    assert_eq!(of_kind(&later, &session, "usage_update"), [&usage(2)]);
    assert!(of_kind(&later, &session, "notice").is_empty());
    let compactions = of_kind(&later, &session, "compaction_update");
    assert_eq!(compactions.iter().map(|update| &update["status"]).collect::<Vec<_>>(), ["completed"]);
    let chunks = of_kind(&later, &session, "compaction_summary_chunk").into_iter().map(|chunk| &chunk["content"]);
    let blocks = compactions[0]["summary"].as_array().into_iter().flatten().chain(chunks);
    assert_eq!(blocks.filter_map(|block| block["text"].as_str()).collect::<String>(), "a summary");
}

#[tokio::test]
async fn images_and_audio_pass_whole_in_both_directions() {
    let media = json!({"agentCapabilities": {"promptCapabilities": {"image": true, "audio": true}}});
    let daemon = Daemon::builder().agent(json!({"initialize": media})).start().await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    assert_eq!(client.initialized["agentCapabilities"]["promptCapabilities"], json!({"image": true, "audio": true}));
    let mut watcher = join(&daemon, &session, json!({})).await;
    let block = |kind: &str, bytes: usize| json!({"type": kind, "mimeType": format!("{kind}/x"), "data": "QUJD".repeat(bytes / 4)});
    let (image, audio, reply) = (block("image", 3_000_000), block("audio", 100_000), block("image", 200_000));
    let script = updates_script(&[json!({"sessionUpdate": "agent_message_chunk", "content": reply})]);
    let prompt = json!([image, audio, {"type": "text", "text": script}]);
    client.ok("session/prompt", json!({"sessionId": session, "prompt": prompt})).await;
    assert!(daemon.agent.received("session/prompt")[0]["params"]["prompt"] == prompt);

    for reader in [&mut watcher, &mut join(&daemon, &session, json!({})).await] {
        assert!(reader.update(&session, "user_message_chunk").await["content"] == image);
        assert!(reader.update(&session, "user_message_chunk").await["content"] == audio);
        assert!(reader.update(&session, "agent_message_chunk").await["content"] == reply);
    }
}
