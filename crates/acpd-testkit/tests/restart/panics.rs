//! A panic in the daemon.

use crate::{Session, agents_end, allow, durable, stops_and_leaves_nothing};
use acpd_testkit::{Daemon, DaemonBuilder, Signal, eventually, sequence, stated};
use std::fs;

const MESSAGE: &str = "a fault for the test";

/// A packaged binary cannot be made to panic, so this is always the test daemon.
fn panicking(builder: DaemonBuilder) -> DaemonBuilder {
    builder.program(&[env!("CARGO_BIN_EXE_acpd-under-test")]).env("PANIC_ON_SIGUSR1", MESSAGE)
}

async fn panic_and_return(daemon: &mut Daemon) {
    let starts = |daemon: &Daemon| daemon.stdout().matches("acpd listening").count();
    let before = starts(daemon);
    daemon.signal(Signal::USR1);
    eventually("the daemon to return", async || starts(daemon) > before).await;
}

#[tokio::test]
async fn a_panic_restarts_the_same_binary_in_place_and_interrupts_no_turn() {
    // It has no adopt window, and its file is gone.
    let mut daemon = panicking(Daemon::builder()).program(&["$ROOT/link"]).stopped();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_acpd-under-test"), daemon.root.join("link")).unwrap();
    daemon.start_again().await;
    fs::remove_file(daemon.root.join("link")).unwrap();
    let (mut streaming, mut asking) = (Session::create(&daemon).await, Session::create(&daemon).await);
    let stream = streaming.prompt(&daemon, "pace 2000 2000").await;
    let ask = asking.prompt(&daemon, "ask").await;
    let request = asking.until_type(&daemon, "permission_request").await;
    panic_and_return(&mut daemon).await;

    assert_eq!(daemon.at(&daemon.url).get("/acpd/status").await.expect(200)["pid"], daemon.pid());
    let is_cause = |line: &str| line.contains("panic_on_signal.rs") && line.contains(MESSAGE);
    eventually("the cause in the log", async || daemon.stderr().lines().any(is_cause)).await;
    let vote = asking.path(&format!("/permission/{}", request["requestId"].as_str().unwrap()));
    asking.at(&daemon).post(&vote, allow()).await.expect(200);
    asking.completes(&daemon, &ask).await;
    streaming.completes(&daemon, &stream).await;
    assert_eq!(sequence(&streaming.text()), Vec::from_iter(0..2000));
    assert_eq!(daemon.agent.received("$start").len(), 1);
    stops_and_leaves_nothing(daemon).await;
}

#[tokio::test]
async fn a_daemon_that_keeps_panicking_exits_and_leaves_its_agents_to_the_adopt_window() {
    for has_window in [true, false] {
        let mut daemon = panicking(if has_window { durable() } else { Daemon::builder() }).start().await;
        let mut session = Session::create(&daemon).await;
        let prompt = session.prompt(&daemon, "gate go").await;
        for _ in 0..stated("Restarts after panics in a minute") {
            panic_and_return(&mut daemon).await;
        }
        daemon.signal(Signal::USR1);
        assert_eq!(daemon.exited().await.code(), Some(1));
        let last_words = daemon.stderr().lines().last().unwrap().to_owned();
        assert!(last_words.contains("gives up") && last_words.contains(MESSAGE), "{last_words}");
        if has_window {
            daemon.start_again().await;
            daemon.agent.open_gate("go");
            session.completes(&daemon, &prompt).await;
        } else {
            agents_end(&daemon).await;
        }
    }
}

#[tokio::test]
async fn a_panic_does_not_undo_a_stop() {
    let mut daemon = panicking(durable()).start().await;
    // This child holds the stop up until its SIGKILL.
    Session::create(&daemon).await.turn(&daemon, "stubborn").await;
    daemon.signal(Signal::TERM);
    eventually("the stop to begin", async || daemon.stderr().contains("Stopping")).await;
    daemon.signal(Signal::USR1);
    assert!(daemon.exited().await.success());
    assert!(daemon.stderr().contains(MESSAGE));
    agents_end(&daemon).await;
}
