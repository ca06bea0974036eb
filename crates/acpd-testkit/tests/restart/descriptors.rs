//! A daemon that runs out of descriptors.

use crate::{Session, durable, keepers, stops_and_leaves_nothing};
use acpd_testkit::{Daemon, Reply, Sse, acpd_binary, stated};
use futures_util::future::join_all;
use serde_json::{Value, json};

const LIMIT: usize = 256;

/// A daemon under the limit, with a turn that runs until [`carries_on`] lets it end.
async fn limited(args: &[&str]) -> (Daemon, Session, Value) {
    let (wrapper, binary) = (format!("ulimit -n {LIMIT}; exec \"$@\""), acpd_binary());
    let builder = durable().program(&["sh", "-c", &wrapper, "sh", binary.to_str().unwrap()]);
    let daemon = builder.args(["--max-sessions", "0", "--max-agents", "1000"]).args(args).start().await;
    let mut session = Session::create(&daemon).await;
    let prompt = session.prompt(&daemon, "echo before ;; gate go ;; echo after").await;
    session.until_text(&daemon, "before").await;
    (daemon, session, prompt)
}

async fn try_create(daemon: &Daemon) -> Reply {
    daemon.at(&daemon.url).post("/session", json!({"sessionScope": "thread"})).await
}

/// Creates sessions, `at_once` at a time, until one is refused.
async fn create_until_refused(daemon: &Daemon, at_once: usize) -> Reply {
    for _ in 0..LIMIT {
        let replies = join_all((0..at_once).map(|_| try_create(daemon))).await;
        if let Some(refused) = replies.into_iter().find(|reply| reply.status != 200) {
            return refused;
        }
    }
    panic!("no session was refused");
}

/// Opens streams until one is refused.
async fn stream_until_refused(daemon: &Daemon, session: &Session) -> Vec<Sse> {
    let mut streams = Vec::new();
    loop {
        match Sse::of(session.at(daemon).request("GET", &session.path("/events"))).await {
            Ok(stream) => streams.push(stream),
            Err(refused) => {
                assert_names_the_limit(&refused);
                assert_eq!(refused.expect(503)["code"], "connection_limit_exceeded");
                return streams;
            }
        }
    }
}

#[track_caller]
fn assert_names_the_limit(refused: &Reply) {
    assert!(refused.text.contains("ulimit -Hn"), "{refused:?}");
}

/// Checks that the daemon still answers and restarts, and that the running turn and every agent outlive that.
async fn carries_on(daemon: Daemon, mut session: Session, prompt: Value) {
    let callers =
        Vec::from_iter((0..30).flat_map(|_| [daemon.at(&daemon.url), daemon.at(&daemon.url).without_token()]));
    join_all(callers.iter().map(async |caller| caller.get("/health").await.expect(200))).await;
    let running = keepers(&daemon);
    let restart = daemon.run(&["restart"]).await;
    assert!(restart.status.success(), "{restart:?}");
    assert!(running.iter().all(|keeper| keeper.is_running()));
    daemon.agent.open_gate("go");
    session.completes(&daemon, &prompt).await;
    assert_eq!(session.text(), "beforeafter");
    assert!(!daemon.stderr().contains("Too many open files"), "{}", daemon.stderr());
    stops_and_leaves_nothing(daemon).await;
}

#[tokio::test]
async fn agents_and_then_streams_leave_room_to_answer_and_restart() {
    let (daemon, session, prompt) = limited(&["--isolation", "session"]).await;
    assert_names_the_limit(&create_until_refused(&daemon, 1).await);
    let streams = stream_until_refused(&daemon, &session).await;
    assert!(!streams.is_empty(), "agents left no room for clients");
    assert!(daemon.descriptors() <= LIMIT - stated("Descriptors in each reserve, under a limit of 256"));
    carries_on(daemon, session, prompt).await;
}

#[tokio::test]
async fn a_burst_of_starts_leaves_room_to_answer_and_restart() {
    let (daemon, session, prompt) = limited(&["--isolation", "session"]).await;
    assert_names_the_limit(&create_until_refused(&daemon, 50).await);
    carries_on(daemon, session, prompt).await;
}

#[tokio::test]
async fn streams_and_idle_strangers_leave_room_to_answer_and_restart() {
    let (daemon, session, prompt) = limited(&[]).await;
    let _streams = stream_until_refused(&daemon, &session).await;
    let _strangers = join_all((0..LIMIT).map(|_| daemon.send(""))).await;
    carries_on(daemon, session, prompt).await;
}

#[tokio::test]
async fn terminals_leave_room_to_answer_and_restart() {
    let (daemon, mut session, prompt) = limited(&["--terminal", "host"]).await;
    let (terminal, mut text) = (json!({"command": "sleep", "args": ["600"]}), String::new());
    while !text.contains("error") {
        let mut other = Session::create(&daemon).await;
        other.turn(&daemon, &format!("repeat 30 request terminal/create {terminal}")).await;
        text = other.text();
    }
    assert!(text.contains("ulimit -Hn"), "{text}");
    daemon.at(&daemon.url).get("/health").await.expect(200);
    assert!(daemon.run(&["restart"]).await.status.success());
    daemon.agent.open_gate("go");
    session.completes(&daemon, &prompt).await;
}

#[tokio::test]
async fn a_session_that_has_no_room_for_its_agent_or_its_log_gets_503() {
    for args in [&["--isolation", "session"][..], &[]] {
        let (daemon, session, prompt) = limited(args).await;
        let refused = create_until_refused(&daemon, 1).await;
        assert_names_the_limit(&refused);
        assert_eq!(refused.expect(503)["code"], "descriptor_limit_exceeded");
        carries_on(daemon, session, prompt).await;
    }
}
