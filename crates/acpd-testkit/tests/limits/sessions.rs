//! What one session holds.

use crate::*;
use acpd_testkit::{Sse, Webhook, eventually};
use futures_util::future::select_all;
use std::collections::HashSet;

#[tokio::test]
async fn titles_keys_and_client_ids_have_a_length() {
    let daemon = capped().start().await;
    let (session, _) = begin(&daemon).await;
    let rename = async |chars| {
        daemon.patch(&format!("{session}/metadata"), json!({"displayName": "é".repeat(chars)})).await.status
    };
    assert_eq!(around(stated("Characters of a title"), rename).await, [200, 400]);
    for (path, accepted) in [("/session".to_owned(), 200), (format!("{session}/prompt"), 202)] {
        let body = json!({"sessionScope": "thread", "prompt": say("end")["prompt"]});
        let keyed = async |bytes| {
            daemon.with_header("idempotency-key", &"k".repeat(bytes)).post(&path, body.clone()).await.status
        };
        assert_eq!(around(stated("Idempotency key"), keyed).await, [accepted, 400]);
    }
    let claim =
        async |bytes| daemon.with_header("x-qwen-client-id", &"c".repeat(bytes)).get("/capabilities").await.status;
    assert_eq!(around(stated("REST client id"), claim).await, [200, 400]);
}

#[tokio::test]
async fn one_prompt_too_many_is_refused_until_there_is_room() {
    let daemon = capped().start().await;
    let (session, _) = begin(&daemon).await;
    let prompt = async |_| daemon.post(&format!("{session}/prompt"), say("hang")).await.status;
    let limit = stated("Pending prompts of a session");
    for n in 1..limit {
        assert_eq!(prompt(n).await, 202);
    }
    assert_eq!(around(limit, &prompt).await, [202, 503]);
    daemon.post(&format!("{session}/cancel"), json!({})).await.expect(204);
    eventually("room", async || prompt(0).await == 202).await;
}

#[tokio::test]
async fn one_reader_too_many_is_refused_on_either_front() {
    let daemon = capped().start().await;
    let ((session, _), sockets) = (begin(&daemon).await, daemon.over(Transport::Http2));
    let mut readers = Vec::new();
    for _ in 0..stated("Readers of a session") {
        readers.push(sockets.events(&format!("{session}/events"), None).await);
    }
    let refused = Sse::of(sockets.request("GET", &format!("{session}/events"))).await.unwrap_err();
    assert!(refused.expect(429).to_string().contains("--max-readers-per-session"));
    let mut late = daemon.acp(Transport::WebSocket).await;
    assert_eq!(late.err("session/load", late.setup(session.strip_prefix("/session/"))).await["code"], -32004);
    daemon.post(&format!("{session}/prompt"), say("echo to all")).await.expect(202);
    readers.last_mut().unwrap().until_type("turn_complete").await;
}

#[tokio::test]
async fn the_oldest_key_is_forgotten() {
    let daemon = capped().args(["--max-pending-prompts-per-session", "0"]).start().await;
    let (session, _) = begin(&daemon).await;
    let send = async |key: usize| {
        let keyed = daemon.with_header("idempotency-key", &key.to_string());
        keyed.post(&format!("{session}/prompt"), say("end")).await.expect(202)["promptId"].take()
    };
    let (first, limit) = (send(1).await, stated("Prompts whose keys a session remembers"));
    for key in 2..limit {
        send(key).await;
    }
    let is_joined = around(limit, async |key| {
        send(key).await;
        send(1).await == first
    });
    assert_eq!(is_joined.await, [true, false]);
}

#[tokio::test]
async fn the_oldest_client_id_is_forgotten() {
    let daemon = capped().start().await;
    let ((session, oldest), mut clients) = (begin(&daemon).await, 1);
    let statuses = around(stated("REST client ids of one token in a session"), async |count| {
        for _ in std::mem::replace(&mut clients, count)..count {
            daemon.post(&format!("{session}/resume"), json!({})).await.expect(200);
        }
        daemon.with_header("x-qwen-client-id", &oldest).post(&format!("{session}/heartbeat"), json!({})).await.status
    });
    assert_eq!(statuses.await, [200, 400]);
}

/// Sends one more call than `limit` at once. That one is refused; the others succeed after `release`.
async fn all_but_one_wait(caller: &Endpoint, path: &str, body: Value, limit: usize, release: impl FnOnce()) {
    let calls = (0..=limit).map(|_| Box::pin(caller.post(path, body.clone())));
    let (first, _, others) = select_all(calls).await;
    assert!(first.expect(503).to_string().contains(&limit.to_string()));
    release();
    assert!(futures_util::future::join_all(others).await.iter().all(|reply| reply.status == 200));
}

#[tokio::test]
async fn changes_of_model_and_shell_commands_that_wait_are_bounded() {
    let agent = json!({"models": ["a"], "on": {"session/set_model": ["gate go"]}});
    let daemon = capped().agent(agent).args(["--enable-session-shell"]).start().await;
    let (session, client) = begin(&daemon).await;
    let caller = daemon.with_header("x-qwen-client-id", &client);
    let (path, limit) = (format!("{session}/model"), stated("Waiting changes of mode or model"));
    all_but_one_wait(&caller, &path, json!({"modelId": "a"}), limit, || daemon.agent.open_gate("go")).await;

    let (path, limit) = (format!("{session}/shell"), stated("Shell commands running in a session"));
    let release = || std::fs::write(daemon.workspace.join("go"), "").unwrap();
    all_but_one_wait(&caller, &path, json!({"command": "until [ -e go ]; do sleep 0.1; done"}), limit, release).await;
}

#[tokio::test]
async fn notifications_are_short_and_do_not_pile_up() {
    let webhook = Webhook::start().await;
    let daemon = capped().args(["--notify-url", &webhook.url, "--notify-details"]).start().await;
    let (session, _) = begin(&daemon).await;
    // Gives the body of a turn's post, which is left unanswered. Others that come meanwhile are second attempts.
    let mut waiting = HashSet::new();
    let mut post_of = async |script: String| {
        daemon.post(&format!("{session}/prompt"), say(&script)).await.expect(202);
        loop {
            let body = webhook.next().await.body;
            if waiting.insert(body.clone()) {
                break serde_json::from_str::<Value>(&body).unwrap();
            }
        }
    };
    let limit = stated("Characters of a post's `detail`");
    let kept = async |chars| text(&post_of(format!("fail 1 {}", "é".repeat(chars))).await["detail"]).chars().count();
    assert_eq!(around(limit, kept).await, [limit; 2]);

    for _ in 2..stated("Posts waiting for `--notify-url`") {
        post_of("end".into()).await;
    }
    daemon.post(&format!("{session}/prompt"), say("end")).await.expect(202);
    eventually("a warning", async || daemon.stderr().contains("a notification is dropped")).await;
}
