//! Agents that never answer, on a paused clock: every wait has its bound, and a healthy turn has none.

use crate::{HOUR, MINUTE, SECOND, assert_says};
use acpd_bridge::{Activity, Caller, Cancel, Choice, Settings, Setup};
use acpd_testkit::{Conversation, Embedded, stated, stated_time};
use serde_json::json;
use std::time::Duration;

async fn usual() -> Embedded {
    Embedded::start(Settings::default(), json!({})).await
}

/// Starts a turn that goes on with `script` whatever it is told, and gives its prompt's id.
async fn stuck_turn(session: &Conversation, script: &str) -> String {
    let prompt = session.send(&format!("deaf ;; echo begun ;; {script}"));
    session.until(|event| event.text() == Some("begun")).await;
    prompt
}

fn call_time() -> Duration {
    stated_time("An agent's start, a session's creation, an ordinary call")
}

fn cancel(session: &Conversation) {
    assert!(session.cancel(&Caller::owner(), &Cancel::Running).unwrap());
}

async fn ends(session: &Conversation, prompt: &str) -> usize {
    session.log().await.iter().filter(|event| event.ends(prompt)).count()
}

#[tokio::test(start_paused = true)]
async fn a_silent_two_hour_turn_completes_and_a_question_waits_as_long() {
    assert_eq!([stated("Turn"), stated("Wait for an answer to a request")], [0, 0]);
    let bridge = usual().await;
    let (working, asking) = (bridge.begin().await, bridge.begin().await);
    let (work, question) = (working.send("sleep 7200000 ;; echo done"), asking.send("ask"));
    let request = asking.until(|event| event.kind == "permission_request").await;
    bridge.pass(2 * HOUR + SECOND).await;
    assert_eq!(working.end_of(&work).await.data["stopReason"], "end_turn");
    assert!(bridge.agent.answers().is_empty());
    let allow = serde_json::from_str(r#"{"outcome":{"outcome":"selected","optionId":"allow"}}"#).unwrap();
    asking.vote(&Caller::owner(), request.data["requestId"].as_str().unwrap(), allow).unwrap();
    assert_eq!(asking.end_of(&question).await.data["stopReason"], "end_turn");
}

#[tokio::test(start_paused = true)]
async fn a_question_is_cancelled_at_the_deadline_that_the_operator_set_and_not_before() {
    let bridge = Embedded::start(Settings { permission_timeout: Some(MINUTE), ..Settings::default() }, json!({})).await;
    let session = bridge.begin().await;
    session.send("ask");
    session.until(|event| event.kind == "permission_request").await;
    bridge.pass(MINUTE - SECOND).await;
    assert!(bridge.agent.answers().is_empty());
    bridge.pass(2 * SECOND).await;
    assert_eq!(bridge.agent.answers()[0]["result"]["outcome"]["outcome"], "cancelled");
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_the_operator_set_ends_the_turn_once_and_not_before() {
    let bridge = Embedded::start(Settings { prompt_deadline: Some(MINUTE), ..Settings::default() }, json!({})).await;
    let session = bridge.begin().await;
    let (late, next) = (session.send("hang"), session.send("sleep 59000"));
    bridge.pass(MINUTE - SECOND).await;
    assert_eq!(ends(&session, &late).await, 0);
    bridge.pass(2 * SECOND).await;
    assert_eq!(ends(&session, &late).await, 1);
    bridge.pass(2 * MINUTE).await;
    assert_eq!(session.end_of(&late).await.data["code"], "prompt_deadline_exceeded");
    assert_eq!(session.end_of(&next).await.data["stopReason"], "end_turn");
    assert_eq!(ends(&session, &late).await, 1);
}

#[tokio::test(start_paused = true)]
async fn an_ignored_cancel_ends_the_turn_once_after_its_grace_and_the_next_prompt_runs() {
    let bridge = usual().await;
    let session = bridge.begin().await;
    let prompt = stuck_turn(&session, "ask ;; hang").await;
    session.until(|event| event.kind == "permission_request").await;
    cancel(&session);
    let next = session.send("recall");
    bridge.pass(5 * SECOND).await;
    assert_eq!(bridge.agent.answers()[0]["result"]["outcome"]["outcome"], "cancelled");
    // Cancelling again does not put the end off.
    cancel(&session);
    bridge.pass(stated_time("An ignored cancel") - 6 * SECOND).await;
    assert_eq!(ends(&session, &prompt).await, 0);
    bridge.pass(2 * SECOND).await;
    assert_eq!(ends(&session, &prompt).await, 1);
    assert_eq!(session.end_of(&prompt).await.data["stopReason"], "cancelled");
    assert_eq!(session.end_of(&next).await.data["stopReason"], "end_turn");
    bridge.pass(10 * MINUTE).await;
    assert_eq!((ends(&session, &prompt).await, bridge.stats().agent_starts), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn another_turn_in_a_stuck_process_may_finish_and_the_late_reply_counts_for_nothing() {
    let bridge = usual().await;
    let (stuck, other) = (bridge.begin().await, bridge.begin().await);
    let finishing = other.send("sleep 40000");
    let prompt = stuck_turn(&stuck, "sleep 20000 ;; echo late").await;
    cancel(&stuck);
    let next = stuck.send("echo next");
    bridge.pass(41 * SECOND).await;
    assert_eq!(other.end_of(&finishing).await.data["stopReason"], "end_turn");
    assert_eq!(stuck.end_of(&next).await.data["stopReason"], "end_turn");
    let log = stuck.log().await;
    assert_eq!(log.iter().filter_map(|event| event.text()).collect::<Vec<_>>(), ["begun", "next"]);
    assert_eq!(ends(&stuck, &prompt).await, 1);
    assert_eq!(other.turn("recall").await, r#"["sleep 40000"]"#);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_outlasts_the_restart_grace_fails_with_the_reason_and_its_session_returns() {
    let bridge = usual().await;
    let (stuck, other) = (bridge.begin().await, bridge.begin().await);
    let endless = other.send("hang");
    stuck_turn(&stuck, "hang").await;
    cancel(&stuck);
    bridge.pass(stated_time("An ignored cancel") + stated_time("Other turns of that agent") - SECOND).await;
    assert_eq!(ends(&other, &endless).await, 0);
    // Nobody new has to wait for that.
    assert_eq!(bridge.begin().await.turn("echo served").await, "served");
    bridge.pass(2 * SECOND).await;
    assert_eq!(ends(&other, &endless).await, 1);
    assert_says(&other.end_of(&endless).await.data["message"], "ignored a cancel");
    assert_eq!(other.turn("recall").await, r#"["hang"]"#);
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_no_longer_reads_is_replaced_after_a_cancel() {
    let bridge = usual().await;
    let (session, other) = (bridge.begin().await, bridge.begin().await);
    other.turn("echo before").await;
    session.turn("freeze").await;
    let prompt = session.send(&format!("echo {}", "x".repeat(1 << 20)));
    bridge.pass(SECOND).await;
    cancel(&session);
    bridge.pass(11 * SECOND).await;
    assert_eq!(ends(&session, &prompt).await, 1);
    assert_eq!(other.turn("recall").await, r#"["echo before"]"#);
    assert_eq!(session.turn("recall").await, r#"["freeze"]"#);
}

#[tokio::test(start_paused = true)]
async fn a_command_that_never_speaks_acp_times_out_and_is_killed() {
    let settings = Settings { preheat: false, ..Settings::default() };
    let bridge = Embedded::start(settings, json!({"start": "raw Welcome to the REPL ;; hang"})).await;
    let me = Caller::owner();
    let (created, ()) = tokio::join!(bridge.create(&me, Setup::default()), async {
        bridge.agent_receives("$start", 1).await;
        bridge.pass(call_time() - SECOND).await;
        assert_eq!(bridge.stats().agent_processes, 1);
        bridge.pass(2 * SECOND).await;
        assert_eq!(bridge.stats().agent_processes, 0);
    });
    assert_says(&created.err().unwrap(), "speaks ACP");
}

#[tokio::test(start_paused = true)]
async fn a_session_that_is_made_after_its_deadline_is_closed_and_frees_its_slot() {
    let settings = Settings { max_sessions: 1, ..Settings::default() };
    let hooks = json!({"session/new": ["deaf ;; sleep 90000"]});
    let bridge = Embedded::start(settings, json!({"sessionId": "s$N", "on": hooks})).await;
    let me = Caller::owner();
    let start = tokio::time::Instant::now();
    let creation = async { (bridge.create(&me, Setup::default()).await, start.elapsed()) };
    let ((created, waited), ()) = tokio::join!(creation, async {
        bridge.agent_receives("session/new", 1).await;
        bridge.pass(call_time() + SECOND).await;
    });
    assert_eq!(waited.as_secs(), call_time().as_secs());
    assert_eq!(created.err().unwrap().code(), "agent_timeout");
    assert_eq!(bridge.begin().await.id(), "s2");
    bridge.pass(30 * SECOND).await;
    assert_eq!(bridge.agent_receives("session/close", 1).await["params"]["sessionId"], "s1");
    assert!(bridge.session(&me, "s1").await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_restore_that_never_ends_fails_its_prompt_and_a_cancel_does_not_wait_for_it() {
    let bridge = Embedded::start(Settings::default(), json!({"on": {"session/resume": ["deaf ;; hang"]}})).await;
    let session = bridge.begin().await;
    session.turn("echo before").await;
    session.end_of(&session.send("exit 1")).await;
    let cancelled = session.send("echo never");
    bridge.agent_receives("session/resume", 1).await;
    cancel(&session);
    assert_eq!(session.end_of(&cancelled).await.data["stopReason"], "cancelled");
    let waiting = session.send("echo never");
    bridge.pass(stated_time("An agent's restoring of a session") - SECOND).await;
    assert_eq!(ends(&session, &waiting).await, 0);
    bridge.pass(2 * SECOND).await;
    assert_eq!(ends(&session, &waiting).await, 1);
    assert_eq!(session.end_of(&waiting).await.data["code"], "agent_timeout");
    assert_eq!(session.turn("recall").await, r#"["echo before","exit 1"]"#);
}

#[tokio::test(start_paused = true)]
async fn a_change_of_mode_that_is_never_answered_does_not_hold_prompts_for_ever() {
    let agent = json!({"modes": ["ask", "plan"], "on": {"session/set_mode": ["deaf ;; hang"]}});
    let bridge = Embedded::start(Settings::default(), agent).await;
    let session = bridge.begin().await;
    let change = tokio::spawn(session.choose(&Caller::owner(), Choice::Mode("plan".into())));
    let prompt = session.send("echo after");
    bridge.pass(call_time() - SECOND).await;
    assert!(!change.is_finished());
    bridge.pass(2 * SECOND).await;
    assert!(change.is_finished());
    assert_eq!(change.await.unwrap().unwrap_err().code(), "agent_timeout");
    assert_eq!(session.end_of(&prompt).await.data["stopReason"], "end_turn");
    assert_eq!(session.summary().state, Activity::Idle);
}

#[tokio::test(start_paused = true)]
async fn a_crash_loop_backs_off_and_a_good_turn_ends_it() {
    let bridge = usual().await;
    let session = bridge.begin().await;
    for _ in 0..100 {
        let prompt = session.send("stderr broken ;; exit 1");
        bridge.pass(SECOND).await;
        if ends(&session, &prompt).await == 1 {
            assert_says(&session.end_of(&prompt).await.data["message"], "broken");
        }
    }
    let starts = bridge.stats().agent_starts;
    assert!((5..20).contains(&starts), "{starts} starts in 100 s");
    assert_says(bridge.agent_statuses()[0].failure.as_ref().unwrap(), "code 1");

    bridge.pass(MINUTE).await;
    session.turn("echo well").await;
    assert_eq!(bridge.agent_statuses()[0].failure, None);
    session.end_of(&session.send("exit 1")).await;
    session.turn("echo at once").await;
}

#[tokio::test(start_paused = true)]
async fn a_session_that_is_being_restored_in_a_process_that_gets_stuck_still_runs_its_prompt() {
    let bridge = Embedded::start(Settings::default(), json!({"on": {"session/resume": ["sleep 20000"]}})).await;
    let (stuck, waking) = (bridge.begin().await, bridge.begin().await);
    waking.turn("forget").await;
    stuck_turn(&stuck, "hang").await;
    let prompt = waking.send("echo awake");
    bridge.agent_receives("session/resume", 1).await;
    cancel(&stuck);
    bridge.pass(30 * SECOND).await;
    assert_eq!(waking.end_of(&prompt).await.data["stopReason"], "end_turn");
}
