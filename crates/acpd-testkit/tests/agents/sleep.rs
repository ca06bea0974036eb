//! Idle sessions sleep and idle processes exit, on a paused clock, and nobody notices.

use crate::{HOUR, MINUTE, SECOND};
use acpd_bridge::{Activity, Caller, Choice, Settings, Setup};
use acpd_testkit::{Conversation, Embedded, stated_time};
use serde_json::{Value, json};
use std::time::Duration;

#[tokio::test(start_paused = true)]
async fn idle_sessions_sleep_and_wake_with_their_context_while_busy_and_waiting_ones_stay() {
    let bridge = Embedded::start(Settings::default(), json!({})).await;
    let mut idle = Vec::new();
    for n in 0..50 {
        idle.push(bridge.begin().await);
        idle[n].turn(&format!("echo {n}")).await;
    }
    let (busy, waiting) = (bridge.begin().await, bridge.begin().await);
    busy.send("hang");
    waiting.turn("end ;; ask").await;
    bridge.pass(stated_time("Idle time of a session") - SECOND).await;
    assert!(idle.iter().all(|session| session.summary().state == Activity::Idle));
    let head = idle[7].last_event_id();
    // Idle sessions are looked for once a minute.
    bridge.pass(MINUTE + 2 * SECOND).await;
    assert!(idle.iter().all(|session| session.summary().state == Activity::Asleep));
    assert_eq!([busy.summary().state, waiting.summary().state], [Activity::Running, Activity::Waiting]);
    assert_eq!(bridge.agent.received("session/close").len(), 50);

    assert_eq!(idle[7].last_event_id(), head);
    assert_eq!(idle[7].turn("recall").await, r#"["echo 7"]"#);
    assert_eq!(idle[7].last_event_id(), 2 * head);
    assert_eq!(bridge.stats().agent_starts, 1);
}

#[tokio::test(start_paused = true)]
async fn a_process_exits_a_minute_after_its_last_session_sleeps_even_if_it_cannot_close_sessions() {
    for can in [json!(["resume", "close"]), json!(["load"])] {
        let settings = Settings { reap_interval: SECOND, ..Settings::default() };
        let bridge = Embedded::start(settings, json!({"can": can})).await;
        let session = bridge.begin().await;
        session.turn("echo before").await;
        let _watching = session.read(&Caller::owner(), 0).unwrap();
        bridge
            .pass(stated_time("Idle time of a session") + stated_time("An agent with no awake session") - SECOND)
            .await;
        assert_eq!((session.summary().state, bridge.stats().agent_processes), (Activity::Asleep, 1));
        bridge.pass(3 * SECOND).await;
        assert_eq!(bridge.stats().agent_processes, 0);
        assert_eq!(session.turn("recall").await, r#"["echo before"]"#);
        assert_eq!(bridge.stats().agent_crashes, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_that_could_not_be_restored_stays_awake() {
    let bridge = Embedded::start(Settings::default(), json!({"can": []})).await;
    let session = bridge.begin().await;
    session.turn("echo before").await;
    bridge.pass(24 * HOUR).await;
    assert_eq!(session.summary().state, Activity::Idle);
    assert_eq!(session.turn("recall").await, r#"["echo before"]"#);
}

#[tokio::test(start_paused = true)]
async fn updates_outside_a_turn_put_sleep_off() {
    let bridge = Embedded::start(Settings::default(), json!({})).await;
    let session = bridge.begin().await;
    session.turn("end ;; sleep 1500000 ;; echo afterthought").await;
    bridge.pass(50 * MINUTE).await;
    assert_eq!(session.summary().state, Activity::Idle);
    bridge.pass(7 * MINUTE).await;
    assert_eq!(session.summary().state, Activity::Asleep);
    assert_eq!(session.log().await.last().unwrap().text(), Some("afterthought"));
}

#[tokio::test(start_paused = true)]
async fn waking_brings_back_the_latest_model_and_mode_whoever_chose_them() {
    let option = |id: &str, values: [&str; 3]| {
        let options = values.map(|value| json!({"value": value, "name": value}));
        json!({"id": id, "category": id, "name": id, "type": "select", "currentValue": values[0], "options": options})
    };
    let (modes, models) = (["ask", "auto", "plan"], ["small", "medium", "large"]);
    for agent in [
        json!({"modes": modes, "models": models}),
        json!({"configOptions": [option("mode", modes), option("model", models)]}),
    ] {
        let bridge = Embedded::start(Settings::default(), agent).await;
        let session = bridge.begin().await;
        session.choose(&Caller::owner(), Choice::Model("large".into())).await.unwrap();
        session.choose(&Caller::owner(), Choice::Mode("auto".into())).await.unwrap();
        session.turn("mode plan").await;
        bridge.pass(HOUR).await;
        assert_eq!(bridge.stats().agent_processes, 0);
        let state: Value = serde_json::from_str(&session.turn("state").await).unwrap();
        assert_eq!([&state["mode"], &state["model"]], ["plan", "large"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_preheated_process_waits_half_an_hour_for_its_first_session() {
    let bridge = Embedded::start(Settings::default(), json!({})).await;
    bridge.agent_receives("initialize", 1).await;
    bridge.pass(30 * MINUTE - SECOND).await;
    assert_eq!(bridge.stats().agent_processes, 1);
    bridge.pass(2 * SECOND).await;
    assert_eq!(bridge.stats().agent_processes, 0);
}

#[tokio::test(start_paused = true)]
async fn a_prompt_at_any_moment_around_sleep_and_exit_is_served() {
    let settings = Settings {
        session_idle_timeout: Some(4 * SECOND),
        reap_interval: SECOND,
        channel_idle_timeout: 2 * SECOND,
        ..Settings::default()
    };
    let bridge = Embedded::start(settings, json!({})).await;
    let session = bridge.begin().await;
    for half_seconds in 0..20 {
        assert_eq!(session.turn("echo served").await, "served");
        bridge.pass(half_seconds * SECOND / 2).await;
    }
    assert_eq!(session.turn("recall").await.matches("served").count(), 20);
    assert!(bridge.stats().agent_starts > 1);
}

#[tokio::test(start_paused = true)]
async fn a_draft_that_nobody_uses_is_deleted_once_it_is_old() {
    assert_eq!(Settings::default().draft_life, stated_time("An editor's unused session"));
    // Its age goes by the wall clock, which a test cannot move.
    for (draft_life, is_young) in [(Settings::default().draft_life, true), (Duration::ZERO, false)] {
        let bridge = Embedded::start(Settings { draft_life, ..Settings::default() }, json!({})).await;
        let (me, mut ids) = (Caller::owner(), Vec::new());
        for (is_draft, is_used) in [(true, false), (true, true), (false, false)] {
            let session = bridge.create(&me, Setup { is_draft, ..Setup::default() }).await.unwrap().session;
            ids.push(session.id().clone());
            if is_used {
                Conversation(session).turn("echo used").await;
            }
        }
        bridge.pass(49 * HOUR).await;
        for (id, is_kept) in ids.iter().zip([is_young, true, true]) {
            assert_eq!(bridge.session(&me, id).await.is_ok(), is_kept);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_subagent_that_outlives_the_turn_keeps_its_session_awake() {
    let bridge = Embedded::start(Settings::default(), json!({})).await;
    let session = bridge.begin().await;
    let is = |state| {
        format!(
            "update {}",
            json!({"sessionUpdate": "subagent_update", "sessionId": "child", "state": {"state": state}})
        )
    };
    session.turn(&format!("{} ;; end ;; sleep 7200000 ;; {}", is("running"), is("idle"))).await;
    bridge.pass(2 * HOUR - MINUTE).await;
    assert_eq!(session.summary().state, Activity::Idle);
    bridge.pass(HOUR).await;
    assert_eq!(session.summary().state, Activity::Asleep);
    assert!(session.log().await.iter().all(|event| event.kind != "session_warning"));
}
