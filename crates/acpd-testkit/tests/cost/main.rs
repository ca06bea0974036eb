//! No input is costly: in memory, on the disk, or for other clients. The daemon runs under a cap of 512 MiB.

#![allow(clippy::unwrap_used)]

mod growth;
mod readers;
mod shapes;
mod sweep;
mod voters;

use acpd_testkit::{Daemon, DaemonBuilder, Endpoint, Transport, process};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const MIB: usize = 1024 * 1024;

fn capped() -> DaemonBuilder {
    Daemon::builder().memory_cap(512 * MIB as u64)
}

fn peak(daemon: &Daemon) -> usize {
    process::peak_rss(daemon.pid()) as usize
}

async fn person(daemon: &Endpoint, name: &str, role: &str) -> Endpoint {
    let made = daemon.post("/acpd/tokens", json!({"name": name, "role": role})).await.expect(201);
    daemon.over(Transport::Http1).with_token(made["token"].as_str().unwrap())
}

/// The id of a new session.
async fn begin(daemon: &Endpoint) -> String {
    daemon.post("/session", json!({"sessionScope": "thread"})).await.expect(200)["sessionId"].as_str().unwrap().into()
}

fn say(script: &str) -> Value {
    json!({"prompt": [{"type": "text", "text": script}]})
}

/// Waits until the session has no prompt left.
async fn idle(daemon: &Endpoint, session: &str) {
    let path = format!("/session/{session}/pending-prompts");
    acpd_testkit::eventually("the turn's end", async || {
        daemon.get(&path).await.expect(200)["pendingPrompts"] == json!([])
    })
    .await;
}

/// Does `work`, and gives the longest wait for `/health` meanwhile. That is only printed, since tests are never timed.
async fn longest_wait(daemon: &Endpoint, work: impl Future<Output = ()>) -> Duration {
    use std::io::{Read, Write};
    use std::sync::mpsc::{RecvTimeoutError, channel};
    let (mut socket, (stop, stopped)) = (std::net::TcpStream::connect(daemon.address()).unwrap(), channel::<()>());
    // A connection that shows no token is closed after 30 seconds.
    let request =
        format!("GET /health HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n\r\n", acpd_testkit::TOKEN);
    // On a thread of its own, so that the test's own parsing does not count.
    let prober = std::thread::spawn(move || {
        let mut longest = Duration::ZERO;
        while stopped.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
            let asked = Instant::now();
            socket.write_all(request.as_bytes()).unwrap();
            assert!(socket.read(&mut [0; 4096]).unwrap() > 0, "the daemon has gone");
            longest = longest.max(asked.elapsed());
        }
        longest
    });
    work.await;
    drop(stop);
    prober.join().unwrap()
}
