//! What a client can pile up in a session or in front of an agent is bounded.

use crate::assert_says;
use acpd_bridge::agent::Peer;
use acpd_bridge::{Caller, Cancel, Choice, Isolation, NewPrompt, Settings, Setup};
use acpd_testkit::{Embedded, stated};
use acpd_wire::{Json, Object, RpcError};
use futures_util::future::BoxFuture;
use serde_json::json;
use std::sync::Arc;

const MIB: usize = 1024 * 1024;

#[tokio::test(start_paused = true)]
async fn a_client_that_outruns_the_agent_is_refused_and_the_agent_lives() {
    let bridge = Embedded::start(Settings::default(), json!({})).await;
    let session = bridge.begin().await;
    session.turn("end ;; freeze").await;
    let params = Object::default().with("padding", "x".repeat(MIB - 1024));
    let notify = || session.notify(&Caller::owner(), "_noise", params.clone(), None);
    let taken = (0..300).filter(|_| notify().is_ok()).count();
    // The line that is being written no longer waits.
    let fit = stated("Input that an agent has yet to read") / MIB;
    assert!((fit..=fit + 1).contains(&taken), "{taken}");
    assert_eq!(session.forward(&Caller::owner(), "_noise", params.clone(), None).await.unwrap_err().code(), "busy");
    bridge.pass(crate::MINUTE).await;
    assert_eq!((bridge.stats().agent_processes, bridge.stats().agent_crashes), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_set_up_is_bounded_in_bytes_and_in_directories() {
    let bridge = Embedded::start(Settings::default(), json!({})).await;
    let create = async |key, value| {
        let setup = Setup { params: Object::default().with(key, value), ..Setup::default() };
        bridge.create(&Caller::owner(), setup).await.map(drop)
    };
    let limit = stated("Params of new, load, resume or fork");
    let padding = |bytes: usize| json!("x".repeat(bytes - r#"padding"""#.len()));
    create("padding", padding(limit)).await.unwrap();
    assert_says(&create("padding", padding(limit + 1)).await.unwrap_err(), &format!("at most {limit} bytes"));
    let limit = stated("`additionalDirectories`");
    let directories = |count| json!(vec![&bridge.workspace; count]);
    create("additionalDirectories", directories(limit)).await.unwrap();
    assert_says(
        &create("additionalDirectories", directories(limit + 1)).await.unwrap_err(),
        &format!("at most {limit}"),
    );
}

#[tokio::test(start_paused = true)]
async fn at_most_64_changes_of_mode_wait() {
    let bridge = Embedded::start(Settings::default(), json!({"modes": ["a"]})).await;
    let session = bridge.begin().await;
    let changes: Vec<_> = (0..65).map(|_| session.choose(&Caller::owner(), Choice::Mode("a".into()))).collect();
    let outcomes = futures_util::future::join_all(changes).await;
    assert!(outcomes[..64].iter().all(Result::is_ok));
    assert_eq!(outcomes[64].as_ref().unwrap_err().code(), "busy");
}

#[tokio::test(start_paused = true)]
async fn the_senders_of_withdrawn_prompts_are_let_go_while_the_turn_runs() {
    struct Sender;
    impl Peer for Sender {
        fn can(&self, _: &str, _: &Json) -> bool {
            false
        }

        fn call(&self, method: &str, _: Json) -> BoxFuture<'static, Result<Json, RpcError>> {
            Box::pin(std::future::ready(Err(RpcError::method_not_found(method))))
        }
    }
    let bridge = Embedded::start(Settings::default(), json!({})).await;
    let (session, me, sender) = (bridge.begin().await, Caller::owner(), Arc::new(Sender));
    session.send("hang");
    for _ in 0..100 {
        let queued = session.prompt(&me, NewPrompt { peer: Some(sender.clone()), ..NewPrompt::text("end") }).unwrap();
        session.cancel(&me, &Cancel::Prompt(queued.prompt_id)).unwrap();
    }
    assert!(Arc::strong_count(&sender) <= 2);
}

#[tokio::test(start_paused = true)]
async fn a_summary_has_only_the_start_of_a_long_failure() {
    let bridge = Embedded::start(Settings::default(), json!({})).await;
    let session = bridge.begin().await;
    let limit = stated("Characters of a failure in a session's summary");
    for length in [limit, limit + 1] {
        let end = session.end_of(&session.send(&format!("fail -32603 {}", "é".repeat(length)))).await;
        assert_eq!(end.data["message"].as_str().unwrap().chars().count(), length);
        assert_eq!(session.summary().failure.unwrap().message.chars().count(), limit);
    }
}

#[tokio::test(start_paused = true)]
async fn busy_sessions_and_their_processes_are_bounded() {
    let cases = [
        (Settings::default(), stated("Awake sessions"), "Settings::max_sessions"),
        (
            Settings { isolation: Isolation::Session, max_sessions: 0, ..Settings::default() },
            64,
            "Settings::max_agents",
        ),
    ];
    for (settings, limit, flag) in cases {
        let bridge = Embedded::start(settings, json!({})).await;
        for _ in 0..limit {
            bridge.begin().await.send("hang");
        }
        assert_says(&bridge.create(&Caller::owner(), Setup::default()).await.err().unwrap(), flag);
    }
}

#[tokio::test(start_paused = true)]
async fn the_processes_of_busy_workspaces_are_bounded() {
    let (limit, scratch) = (stated("Agent processes"), tempfile::tempdir().unwrap());
    let directories = Vec::from_iter((0..limit).map(|n| scratch.path().canonicalize().unwrap().join(n.to_string())));
    directories.iter().for_each(|directory| std::fs::create_dir(directory).unwrap());
    let bridge =
        Embedded::start_with(json!({}), |builder| directories.iter().fold(builder, |all, one| all.workspace(one)))
            .await;
    let me = Caller::owner();
    for directory in directories {
        let created = bridge.create(&me, Setup { cwd: Some(directory), ..Setup::default() }).await.unwrap();
        created.session.prompt(&me, NewPrompt::text("hang")).unwrap();
    }
    let one_more = Setup { cwd: Some(bridge.workspace.clone()), ..Setup::default() };
    assert_says(&bridge.create(&me, one_more).await.err().unwrap(), "Settings::max_agents");
}
