//! Prompts that wait: changed by people, sent for later, or held for a usage limit.

use crate::{begin, details, prompt_with, prompts_at_agent};
use acpd_testkit::{Daemon, Webhook};
use serde_json::{Value, json};

const HOUR_MS: u64 = 60 * 60 * 1000;

fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

#[tokio::test]
async fn waiting_prompts_can_be_edited_moved_and_removed_and_a_running_one_cannot() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    let mut sent = Vec::new();
    for text in ["gate go", "echo a", "echo b", "echo c"] {
        sent.push(client.prompt(&session, text).await);
    }
    let prompts = details(&mut client, &session).await["prompts"].clone();
    let about = |n: usize| json!({"sessionId": session, "promptId": prompts[n]["promptId"], "text": "echo edited"});
    for method in ["_acpd/queue/edit", "_acpd/queue/first", "_acpd/queue/remove"] {
        assert!(client.err(method, about(0)).await["message"].as_str().unwrap().contains("has started"));
    }
    client.ok("_acpd/queue/edit", about(1)).await;
    assert!(client.notice("pending_prompt_changed").await.to_string().contains("echo edited"));
    assert_eq!(client.ok("_acpd/queue/get", about(1)).await["text"], "echo edited");
    client.ok("_acpd/queue/remove", about(2)).await;
    client.ok("_acpd/queue/first", about(3)).await;
    assert_eq!(client.stop_reason(&sent[2]).await, "cancelled");
    daemon.agent.open_gate("go");
    client.stop_reason(&sent[1]).await;
    assert_eq!(prompts_at_agent(&daemon), ["gate go", "echo c", "echo edited"]);
}

#[tokio::test]
async fn a_later_prompt_holds_up_no_other_and_survives_a_cancel_and_a_stop() {
    let mut daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    for (meta, cause) in [
        (json!({"notBefore": now_ms() / 1000}), "has passed"),
        (json!({"notBefore": now_ms() * 1000}), "more than a year"),
        (json!({"notBefore": now_ms() + HOUR_MS, "delivery": "steer"}), "neither steer"),
        (json!({"delivery": "shout"}), "`delivery` is wrong"),
    ] {
        let refused = prompt_with(&mut client, &session, "echo never", meta).await;
        assert!(client.response(&refused).await.unwrap_err()["message"].as_str().unwrap().contains(cause));
    }
    prompt_with(&mut client, &session, "echo later", json!({"notBefore": now_ms() + HOUR_MS})).await;
    client.cancel(&session).await;
    client.turn(&session, "echo now").await;
    daemon.stop().await;
    daemon.start_again().await;

    let (mut client, _) = begin(&daemon, json!({})).await;
    let shown = details(&mut client, &session).await;
    let summary = &shown["session"];
    assert_eq!(json!([summary["state"], summary["pendingPrompts"], summary["laterPrompts"]]), json!(["asleep", 0, 1]));
    let due = now_ms() + 1000;
    let soon = prompt_with(&mut client, &session, "echo soon", json!({"notBefore": due})).await;
    client.stop_reason(&soon).await;
    assert!(now_ms() >= due);
    assert_eq!(prompts_at_agent(&daemon), ["echo now", "echo soon"]);
}

#[tokio::test]
async fn only_its_sender_edits_a_prompt_and_it_goes_with_their_token() {
    let daemon = Daemon::start().await;
    let (mut owner, session) = begin(&daemon, json!({})).await;
    let token = daemon.run(&["token", "create", "ann", "--role", "operator"]).await.stdout;
    let mut ann =
        daemon.with_token(str::from_utf8(&token).unwrap().trim()).acp(acpd_testkit::Transport::WebSocket).await;
    prompt_with(&mut ann, &session, "echo later", json!({"notBefore": now_ms() + HOUR_MS})).await;
    let prompt = details(&mut ann, &session).await["prompts"][0]["promptId"].clone();
    let edit = json!({"sessionId": session, "promptId": prompt, "text": "echo other"});
    assert_eq!(owner.err("_acpd/queue/edit", edit.clone()).await["data"]["errorKind"], "forbidden");
    for (client, may_edit) in [(&mut owner, false), (&mut ann, true)] {
        assert_eq!(details(client, &session).await["prompts"][0]["mayEdit"], may_edit);
    }
    ann.ok("_acpd/queue/edit", edit).await;
    assert!(daemon.run(&["token", "revoke", "ann"]).await.status.success());
    assert_eq!(details(&mut owner, &session).await["prompts"], json!([]));
}

#[tokio::test]
async fn eight_prompts_in_four_sessions_outlast_a_limit_and_a_restart() {
    let webhook = Webhook::start().await;
    let mut daemon = Daemon::builder().args(["--notify-url", &webhook.url]).start().await;
    let (mut client, first) = begin(&daemon, json!({})).await;
    let mut sessions = vec![first];
    for _ in 0..3 {
        sessions.push(client.new_session().await);
    }
    for (n, session) in sessions.iter().enumerate() {
        client.prompt(session, if n == 0 { "gate limit ;; limit 3000" } else { "gate others" }).await;
        for m in 0..2 {
            client.prompt(session, &format!("echo {n}.{m}")).await;
        }
        client.ok("session/close", json!({"sessionId": session})).await;
    }
    let told = async |count| {
        let mut posts = Vec::<Value>::new();
        for _ in 0..count {
            posts.push(webhook.next().await.answer(200).await);
        }
        posts
    };
    daemon.agent.open_gate("limit");
    let stopped = told(1).await.remove(0);
    daemon.agent.open_gate("others");
    assert!(
        told(3).await.iter().chain([&stopped]).all(|post| post["event"] == "limited" && post["resetsAt"].is_string())
    );
    let reset =
        details(&mut client, &sessions[0]).await["session"]["failure"]["usageLimit"]["resetsAt"].as_u64().unwrap();
    daemon.stop().await;
    daemon.start_again().await;

    daemon.agent_receives("session/prompt", 5).await;
    assert!(now_ms() >= reset);
    let events = told(8).await.into_iter().map(|post| post["event"].clone());
    assert_eq!(events.filter(|event| event == "resumed").count(), 4);
    let mut ran = prompts_at_agent(&daemon).split_off(4);
    ran.sort_by_key(|text| text[..6].to_owned());
    assert_eq!(ran, Vec::from_iter((0..8).map(|n| format!("echo {}.{}", n / 2, n % 2))));
}

#[tokio::test]
async fn a_new_prompt_passes_held_ones_and_its_success_frees_them_in_every_session() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    let limited = client.prompt(&session, &format!("gate go ;; limit {HOUR_MS}")).await;
    let held = client.prompt(&session, "echo held").await;
    let other = client.new_session().await;
    daemon.agent.open_gate("go");
    assert_eq!(client.response(&limited).await.unwrap_err()["code"], -32003);
    let shown = details(&mut client, &session).await;
    assert_eq!(shown["session"]["state"], "idle");
    assert!(shown["prompts"][0]["heldUntil"].as_u64().unwrap() > now_ms() + HOUR_MS / 2);
    client.turn(&other, "echo works").await;
    assert_eq!(client.stop_reason(&held).await, "end_turn");
    assert_eq!(prompts_at_agent(&daemon)[1..], ["echo works", "echo held"]);
}
