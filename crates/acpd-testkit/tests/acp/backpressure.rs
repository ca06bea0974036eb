//! No client and no session can hurt another, and memory does not follow the size of a turn.

use crate::{MIB, assert_says, assert_whole, begin, join};
use acpd_testkit::Transport::{Http1, Http2, WebSocket};
use acpd_testkit::{Acp, Daemon, Reply, sequence};

/// Reads `chunks` numbered chunks in order, keeping none.
async fn drain(client: &mut Acp, session: &str, chunks: u64) {
    let mut next = 0;
    while next < chunks {
        let frame = client.read().await.expect("an open connection");
        for number in sequence(frame.chunk(session, "agent_message_chunk").unwrap_or_default()) {
            assert_eq!(number, next);
            next += 1;
        }
    }
}

#[tokio::test]
async fn readers_that_stall_cost_no_memory_delay_nobody_and_miss_nothing() {
    let daemon = Daemon::start().await;
    let (mut fast, session) = begin(&daemon, WebSocket).await;
    let mut slow = [
        join(&daemon, WebSocket, &session).await,
        join(&daemon, Http1, &session).await,
        join(&daemon, Http2, &session).await,
    ];
    let before = daemon.rss();
    fast.prompt(&session, "flood 500 65536").await;
    drain(&mut fast, &session, 500).await;
    let grown = daemon.rss().saturating_sub(before) as usize;
    assert!(grown < 20 * MIB, "three readers 32 MiB behind cost {grown} bytes");
    for client in &mut slow {
        drain(client, &session, 500).await;
    }
}

#[tokio::test]
async fn a_session_stream_says_how_far_it_may_fall_behind_before_it_is_warned() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    let mut watcher = join(&daemon, WebSocket, &session).await;
    let wrong = client.http("GET", Some(&session)).header("accept", "text/event-stream");
    Reply::of(wrong.header("acp-qwen-max-queued", "15")).await.expect(400);

    let only_for_the_get = client.endpoint.with_header("acp-qwen-max-queued", "16");
    let plain = std::mem::replace(&mut client.endpoint, only_for_the_get);
    client.open_stream(Some(&session), None).await;
    client.endpoint = plain;
    // These are fewer events than the default allows. A stream counts as blocked after a second.
    client.prompt(&session, "flood 200 131072 ;; sleep 3000").await;
    watcher.notice("turn_complete").await;
    let warning = client.wait("a warning", |frame| frame["params"]["kind"] == "slow_client_warning").await;
    assert_eq!(warning["params"]["data"]["maxQueued"], 16);
}

#[tokio::test]
async fn memory_levels_off_in_one_long_turn_and_a_late_attach_stalls_nobody() {
    let daemon = Daemon::start().await;
    let (mut owner, session) = begin(&daemon, WebSocket).await;
    owner
        .prompt(&session, "flood 20000 256 ;; request _half ;; gate more ;; flood 60000 256 ;; request _all ;; hang")
        .await;
    daemon.agent_is_answered(1).await;
    let before = daemon.rss();
    daemon.agent.open_gate("more");
    daemon.agent_is_answered(2).await;

    let mut late = daemon.acp(WebSocket).await;
    let load = late.request("session/load", late.setup(Some(&session))).await;
    late.until_text(&session, "~0:").await;
    let (mut other, quiet) = begin(&daemon, Http1).await;
    assert_eq!(other.turn(&quiet, "echo served").await, "served");
    let grown = daemon.rss().saturating_sub(before) as usize;
    assert!(grown < 16 * MIB, "25 MiB more of log, and a stalled load of it, cost {grown} bytes");
    late.response(&load).await.unwrap();
    assert_eq!(sequence(&late.text(&session)).len(), 80_000);
}

#[tokio::test]
async fn a_session_that_floods_updates_and_requests_does_not_take_another_down() {
    let daemon = Daemon::start().await;
    let (mut loud, noisy) = begin(&daemon, WebSocket).await;
    let (mut other, quiet) = begin(&daemon, Http1).await;
    let flood = loud.prompt(&noisy, "repeat 300 post ask ;; flood 100000000 64").await;
    loud.until_text(&noisy, "~0:").await;
    assert_eq!(loud.count("session/request_permission"), 64);
    assert_whole(&other.turn(&quiet, "flood 3 64").await, 3);
    loud.cancel(&noisy).await;
    assert_eq!(loud.stop_reason(&flood).await, "cancelled");
    daemon.agent_is_answered(300).await;
    assert_eq!(daemon.agent.answers().len(), 300);
}

#[tokio::test]
async fn a_long_line_passes_and_an_endless_one_stops_that_agent_with_the_reason() {
    let daemon = Daemon::builder().args(["--max-line-bytes", &(5 * MIB).to_string()]).start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    assert_eq!(client.turn(&session, &format!("big {}", 4 * MIB)).await.len(), 4 * MIB);
    client.clear();
    let error = client.err("session/prompt", Acp::prompt_params(&session, "echo last words ;; fill 1000000000")).await;
    assert_says(&error, "--max-line-bytes");
    assert_eq!(client.text(&session), "last words");
    assert_eq!(client.turn(&session, "echo back").await, "back");
}

#[tokio::test]
async fn a_flood_on_stderr_neither_blocks_the_agent_nor_fills_the_daemon() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let before = daemon.rss();
    assert_eq!(client.turn(&session, "noise stderr 50000000").await, "after noise");
    assert!(daemon.rss() < before + 8 * MIB as u64 && daemon.stderr().len() < MIB);
}
