//! What commands and signals meet while the daemon restarts.

use crate::{run, until_state};
use acpd_testkit::{Acp, Daemon, Signal, Transport, eventually, within};
use std::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// A reader that takes nothing, for which a restart waits two seconds after it has let go of the agents.
async fn stalled_reader(daemon: &Daemon) -> Acp {
    let mut stalled = daemon.acp(Transport::WebSocket).await;
    let session = stalled.new_session().await;
    stalled.prompt(&session, "flood 200 100000 ;; ask").await;
    until_state(daemon, "waiting", 1).await;
    stalled
}

#[tokio::test]
async fn a_signal_in_the_last_moment_stops_the_daemon_and_its_agents() {
    let mut daemon = Daemon::builder().args(["--adopt-window-ms", "600000"]).start().await;
    let _stalled = stalled_reader(&daemon).await;
    let mut socket = TcpStream::connect(daemon.address()).await.unwrap();
    let upgrade = format!(
        "GET /acp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
         sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
        acpd_testkit::TOKEN
    );
    socket.write_all(upgrade.as_bytes()).await.unwrap();
    within("the upgrade", socket.read_u8()).await.unwrap();
    daemon.post("/acpd/restart", serde_json::json!({})).await.expect(202);
    // WebSockets are closed last of all.
    let _ = within("the socket to close", socket.read_to_end(&mut Vec::new())).await;
    daemon.signal(Signal::TERM);
    assert!(daemon.exited().await.success());
    eventually("the agents to stop", async || daemon.processes().is_empty()).await;
}

#[tokio::test]
async fn the_daemon_counts_as_running_all_through_a_restart() {
    let daemon = Daemon::start().await;
    let before = File::open(daemon.data.join("daemon.json")).unwrap();
    let path = daemon.data.join("daemon.json");
    let next_in_line = tokio::task::spawn_blocking(move || {
        before.lock_shared().unwrap();
        File::open(path).unwrap().try_lock_shared().is_err()
    });
    run(&daemon, &["restart"]).await.ok();
    assert!(within("the old address to be let go", next_in_line).await.unwrap(), "it seemed to have stopped");
}

#[tokio::test]
async fn a_restart_moves_to_a_new_address_or_says_why_not_and_the_turn_goes_on() {
    let daemon =
        Daemon::builder().without("--port").config("port = 0").args(["--adopt-window-ms", "600000"]).start().await;
    let session = run(&daemon, &["prompt", "--detach", "gate on ;; echo done"]).await.ok();
    let restart = async |config: &str| {
        std::fs::write(daemon.root.join("acpd.toml"), config).unwrap();
        run(&daemon, &["restart", "--data-dir", "$ROOT/data"]).await
    };
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let refused = restart(&format!("port = {}", taken.local_addr().unwrap().port())).await;
    assert!(refused.code == 1 && refused.stderr.contains("serving again: cannot listen on"), "{refused:?}");
    run(&daemon, &["status"]).await.ok();

    let moved = restart("port = 0\nhostname = '127.0.0.2'").await.ok();
    assert!(moved.contains(&format!("http://127.0.0.2:{}", daemon.port())), "{moved}");
    daemon.agent.open_gate("on");
    assert_eq!(run(&daemon, &["wait", session.trim(), "--data-dir", "$ROOT/data"]).await.ok(), "done\n");
}
