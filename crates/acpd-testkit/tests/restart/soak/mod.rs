//! Paced, mixed load on every front: first through restarts, and then on one daemon, whose use of everything must
//! level off and, once the clients have left, come back down. `docs/testing.md` has the settings.

mod gauges;

use crate::load::{CRASHER, Run, acp, console, editor, rest, setting};
use crate::{durable, stops_and_leaves_nothing};
use acpd_testkit::{Daemon, PATIENCE, Transport};
use futures_util::future::join_all;
use gauges::Sample;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// In a shorter run the caches are still filling at its end.
const LEVELS_OFF_WITHIN: Duration = Duration::from_secs(300);

/// Short waits, so that sessions sleep, agents stop and clients are given up many times in a run.
const FLAGS: &str = "--no-preheat --session-idle-timeout-ms 2500 --session-reap-interval-ms 500 \
                     --channel-idle-timeout-ms 500 --stall-timeout-ms 12000";

/// The kills come first, so that the daemon that stays has come through every `acpd restart`.
async fn interrupt(run: &Run, daemon: &mut Daemon, length: Duration, each: u32) {
    for outage in 0..2 * each {
        sleep(length / (2 * each)).await;
        if outage < each {
            daemon.kill().await;
            daemon.start_again().await;
        } else {
            let restart = daemon.run(&["restart"]).await;
            assert!(restart.status.success(), "{}", String::from_utf8_lossy(&restart.stderr));
        }
    }
    run.await_progress().await;
    daemon.endpoint = daemon.at(&daemon.url);
}

async fn watch(run: &Run, daemon: &Daemon, length: Duration) -> Vec<Sample> {
    let count = length.as_secs().clamp(8, 1000) as u32;
    let (mut samples, mut ticks) = (Vec::new(), tokio::time::interval(length / count));
    for _ in 0..count {
        ticks.tick().await;
        samples.push(gauges::sample(daemon).await);
    }
    run.finish();
    samples
}

/// The first sample in which nothing is left over, or else the last.
async fn settle(daemon: &Daemon, new: Sample) -> Sample {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let sample = gauges::sample(daemon).await;
        if gauges::left_over(new, sample).is_empty() || Instant::now() > deadline {
            return sample;
        }
        sleep(Duration::from_millis(200)).await;
    }
}

#[tokio::test]
async fn under_mixed_load_nothing_is_lost_and_nothing_piles_up() {
    let length = Duration::from_secs(setting("SOAK_SECONDS", 4));
    let pause = setting("SOAK_PAUSE_MS", (length.as_secs() * 25).min(2000));
    let run = Run::new(setting("SOAK_SEED", 1), Duration::from_millis(pause), 200);
    let mut daemon = durable().args(FLAGS.split_whitespace()).file("workspace/crashes/.keep", "").start().await;
    let (endpoint, new) = (daemon.endpoint.clone(), gauges::sample(&daemon).await);
    // A directory of its own gives it a process of its own.
    let crashing = endpoint.with_workspace(endpoint.workspace.join("crashes"));
    let connect = |transport| editor::drive(&run, transport, daemon.command(&["connect", "--transport", transport]));
    let editors = ["websocket", "http"].map(connect);
    let outages = (length.as_secs() as u32 / 60).max(1);

    let stages = async {
        interrupt(&run, &mut daemon, length / 4, outages).await;
        let (samples, ..) = tokio::join!(
            watch(&run, &daemon, length * 3 / 4),
            join_all(Transport::ALL.map(|transport| acp::visit(&run, &endpoint, transport))),
            acp::lag(&run, &endpoint),
            console::visit(&run, &endpoint),
        );
        samples
    };
    let (samples, ..) = tokio::join!(
        Box::pin(stages),
        join_all(editors),
        rest::stay(&run, "script", &endpoint),
        rest::stay(&run, CRASHER, &crashing),
        rest::visit(&run, "visitor", &endpoint),
    );
    drop((endpoint, crashing));
    let at_rest = settle(&daemon, new).await;

    println!("{} s, with kill -9 and acpd restart {outages} times each", length.as_secs());
    gauges::print(new, &samples, at_rest);
    run.audit_the_agent(&daemon, None);
    assert_eq!(gauges::left_over(new, at_rest), [""; 0], "left over once the clients had gone");
    if length >= LEVELS_OFF_WITHIN {
        assert_eq!(gauges::rising(&samples), [""; 0], "still rising");
    }
    assert!(!daemon.stderr().contains("panicked"), "{}", daemon.stderr());
    stops_and_leaves_nothing(daemon).await;
}
