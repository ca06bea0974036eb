//! An agent that is slow to exit holds up only the start that needs its place.

use acpd_testkit::process::{self, Process};
use acpd_testkit::{Daemon, Signal, Store, Transport, within};
use futures_util::future::{FutureExt, select};
use serde_json::json;

#[tokio::test]
async fn at_the_limit_of_agents_other_starts_go_on_while_one_is_slow_to_exit() {
    let script = "trap '' TERM; $AGENT $STORE; [ ! -e slow ] || sleep 600";
    let builder = Daemon::builder().agent_command(&["sh", "-c", script]).args(["--max-agents", "2", "--no-preheat"]);
    let files = ["a/slow", "b/file", "c/file", "d/file"];
    let daemon =
        files.iter().fold(builder, |builder, file| builder.file(&format!("workspace/{file}"), "")).start().await;
    let create = async |directory: &str| {
        let body = json!({"sessionScope": "thread", "cwd": daemon.workspace.join(directory)});
        daemon.post("/session", body).await.expect(200)["sessionId"].clone()
    };
    let mut client = daemon.acp(Transport::WebSocket).await;
    for directory in ["a", "b"] {
        client.ok("_acpd/session/end", json!({"sessionId": create(directory).await})).await;
    }
    let is_in_a = |start: &serde_json::Value| start["params"]["cwd"] == json!(daemon.workspace.join("a"));
    let agent = daemon.agent.received("$start").into_iter().find(is_in_a).unwrap()["pid"].clone();
    let slow = Process::find(Process::find(agent.as_u64().unwrap() as u32).unwrap().parent).unwrap();

    // Two starts want the two places. Either may get the one that is free first.
    let has_ended = |store: &Store| store.received("$eof").into_iter().find(|end| end["pid"] == agent);
    let later = async {
        within("the slow agent to be stopped", daemon.agent.until(has_ended)).await;
        create("d").await
    };
    let (_, other) = select(create("c").boxed_local(), later.boxed_local()).await.factor_first();
    assert!(slow.is_running(), "both starts waited for the slow agent");
    process::descendants(slow.pid).iter().for_each(|sleeper| process::signal(sleeper.pid, Signal::KILL));
    other.await;
}
