//! A signal to the daemon ends its turns on the record, and leaves nothing running.

use crate::{agent_pid, assert_says, begin};
use acpd_bridge::{Caller, NewPrompt, Settings, Stop};
use acpd_testkit::Transport::Http1;
use acpd_testkit::{Daemon, Embedded, Signal, eventually, process};
use serde_json::json;

#[tokio::test]
async fn an_interrupted_turn_and_the_prompt_behind_it_are_on_the_record_and_are_not_run_again() {
    for signal in [Signal::TERM, Signal::INT, Signal::KILL] {
        let mut daemon = Daemon::start().await;
        let (mut client, session) = begin(&daemon).await;
        let prompts =
            [client.prompt(&session, "echo begun ;; hang").await, client.prompt(&session, "echo queued").await];
        client.until_text(&session, "begun").await;
        client.notice("pending_prompt_added").await;
        daemon.signal(signal);
        if signal != Signal::KILL {
            for prompt in &prompts {
                assert_says(&client.response(prompt).await.unwrap_err(), "daemon_shutdown");
            }
        }
        assert_eq!(daemon.exited().await.success(), signal != Signal::KILL);
        eventually("the agent to end", async || daemon.processes().is_empty()).await;

        daemon.start_again().await;
        let mut later = daemon.acp(Http1).await;
        later.load(&session).await;
        later.notice("turn_error").await;
        later.turn(&session, "end").await;
        let recalled = later.turn_json(&session, "recall").await;
        let ran = |text: &str| recalled.as_array().unwrap().iter().filter(|prompt| *prompt == text).count();
        let ends = later.frames.iter().filter(|frame| frame["params"]["kind"] == "turn_error").count();
        assert_eq!((ran("echo begun ;; hang"), ran("echo queued") + ends), (1, 2), "{signal:?}: {:#?}", later.frames);
    }
}

#[tokio::test]
async fn a_second_signal_kills_an_agent_that_will_not_stop() {
    let mut daemon =
        Daemon::builder().agent_command(&["sh", "-c", "trap '' TERM; $AGENT $STORE; sleep 600"]).start().await;
    let (mut client, session) = begin(&daemon).await;
    client.turn(&session, "stubborn setsid").await;
    daemon.signal(Signal::TERM);
    daemon.agent_receives("$eof", 1).await;
    assert!(process::is_running(daemon.pid()));
    daemon.signal(Signal::INT);
    daemon.exited().await;
    eventually("the tree to end", async || daemon.processes().is_empty()).await;
}

#[tokio::test]
async fn a_process_that_is_stopping_takes_no_new_session() {
    let builder = Daemon::builder().agent_command(&["sh", "-c", "$AGENT $STORE; sleep 600"]);
    let daemon = builder.args(["--channel-idle-timeout-ms", "1", "--no-preheat"]).start().await;
    let (mut client, first) = begin(&daemon).await;
    let stopping = agent_pid(&mut client, &first).await;
    client.ok("session/delete", json!({"sessionId": first})).await;
    let has_ended = || daemon.agent.received("$eof").iter().any(|end| end["pid"] == stopping);
    eventually("its stdin to close", async || has_ended()).await;
    let second = client.new_session().await;
    assert_ne!(agent_pid(&mut client, &second).await, stopping);
}

#[tokio::test(start_paused = true)]
async fn an_embedder_can_shut_down_either_way_and_nothing_is_admitted_afterwards() {
    for how in [Stop::Graceful, Stop::Immediate] {
        let bridge = Embedded::start(Settings::default(), json!({})).await;
        let session = bridge.begin().await;
        let prompts = [session.send("ask"), session.send("echo queued")];
        session.until(|event| event.kind == "permission_request").await;
        bridge.shutdown(how).await;
        for prompt in &prompts {
            assert_eq!(session.end_of(prompt).await.data["code"], "daemon_shutdown");
        }
        assert_eq!((bridge.stats().agent_processes, bridge.stats().open_requests), (0, 0));
        assert_eq!(
            session.prompt(&Caller::owner(), NewPrompt::text("echo late")).unwrap_err().code(),
            "daemon_shutdown"
        );
    }
}
