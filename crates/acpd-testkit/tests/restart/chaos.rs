//! Kills the daemon again and again while sessions stream, ask, queue and are steered, and while their logs are
//! packed. Then it counts everything.
//!
//! `CHAOS_KILLS` sets the number of kills, and `CHAOS_SEED` the scripts and the pauses between kills.

use crate::load::steerer::Steerer;
use crate::load::{Run, editor, rest, setting};
use crate::packing::{eager, is_packed};
use crate::stops_and_leaves_nothing;
use acpd_testkit::{Daemon, script_agent_binary};
use futures_util::future::join_all;
use std::process::Stdio;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Starts a daemon and kills it without waiting for it to listen.
async fn kill_in_recovery(daemon: &Daemon, after: Duration) {
    let (port, agent) = (daemon.port().to_string(), script_agent_binary());
    let mut command = daemon.command(&["serve", "--port", &port, "--data-dir", "$ROOT/data"]);
    command.args(["--session-reap-interval-ms", "40", "--"]);
    command.args([&agent, daemon.agent.directory()]).stdout(Stdio::null());
    let stderr = std::fs::File::options().append(true).open(daemon.root.join("stderr")).unwrap();
    let mut child = command.stderr(stderr).spawn().unwrap();
    sleep(after).await;
    assert_eq!(child.try_wait().unwrap(), None, "the daemon could not start");
    child.kill().await.unwrap();
}

async fn kill(run: &Run, daemon: &mut Daemon, kills: u64) {
    let mut start_up = Duration::from_millis(50);
    for kill in 0..kills {
        if kill % 4 == 1 {
            kill_in_recovery(daemon, start_up.mul_f64(run.random(kill, 120) as f64 / 100.0)).await;
        } else {
            if kill % 20 == 0 {
                run.await_progress().await;
            }
            sleep(Duration::from_millis(run.random(kill, 80))).await;
            daemon.kill().await;
        }
        if (kill + 1) % 4 != 1 || kill + 1 == kills {
            let began = Instant::now();
            daemon.start_again().await;
            start_up = began.elapsed();
        }
    }
    run.finish();
}

#[tokio::test]
async fn nothing_is_lost_doubled_or_reordered_however_often_the_daemon_is_killed() {
    let run = Run::new(setting("CHAOS_SEED", 1), Duration::ZERO, 20);
    let mut daemon = eager().agent(serde_json::json!({"steering": true})).start().await;
    let mut steerer = Steerer::begin(&run, &daemon).await;
    let endpoint = daemon.endpoint.clone();
    let editors = ["editor", "other-editor"].map(|name| editor::drive(&run, name, daemon.command(&["connect"])));
    let residents = ["script", "other-script"].map(|name| rest::stay(&run, name, &endpoint));
    let names = ["editor", "other-editor", "script", "other-script", "visitor", "steerer"];
    names.into_iter().for_each(|name| run.note_progress(name));
    tokio::join!(
        join_all(editors),
        join_all(residents),
        rest::visit(&run, "visitor", &endpoint),
        steerer.drive("steerer"),
        kill(&run, &mut daemon, setting("CHAOS_KILLS", 40))
    );
    run.audit_the_agent(&daemon, Some(&steerer.session));
    steerer.audit(&daemon, &daemon.agent).await;
    assert_eq!(daemon.agent.received("$start").len(), 1);
    let logs = acpd_bridge::DataDir::logs_in(&daemon.data).unwrap();
    for (session, log) in &logs {
        assert!(acpd_bridge::read_log(log, |_| Ok(())).unwrap().is_none(), "{session} is damaged");
    }
    let packed = logs.iter().filter(|(_, log)| is_packed(&std::fs::read(log).unwrap())).count();
    println!("{packed} of {} logs were packed", logs.len());
    assert!(packed > 0);
    stops_and_leaves_nothing(daemon).await;
}
