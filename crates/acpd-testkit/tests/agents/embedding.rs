//! What only a program that embeds the bridge can ask for, or get wrong.

use crate::assert_says;
use acpd_bridge::catalog::{AuditKind, AuditRecord};
use acpd_bridge::{AgentSpec, Bridge, Caller, NewPrompt, Person, Role, Settings, Setup};
use acpd_testkit::Embedded;
use serde_json::json;
use std::os::unix::fs::PermissionsExt;

#[tokio::test(start_paused = true)]
async fn a_session_is_announced_in_the_mode_of_its_set_up_or_not_at_all() {
    let bridge = Embedded::start(Settings::default(), json!({"modes": ["default", "plan"]})).await;
    let (me, mut creations) = (Caller::owner(), bridge.watch_creations(&Caller::owner()));
    let in_mode = |mode: &str| Setup { mode: Some(mode.into()), ..Setup::default() };
    assert_says(&bridge.create(&me, in_mode("other")).await.err().unwrap(), "it offers default, plan");
    bridge.agent_receives("session/close", 1).await;
    assert!(futures_util::FutureExt::now_or_never(creations.recv()).is_none() && bridge.live_sessions(&me).is_empty());

    let session = bridge.default_session(&me, in_mode("plan")).await.unwrap().session;
    assert_eq!(session.view().options.mode.unwrap(), "plan");
    assert!(bridge.default_session(&me, in_mode("default")).await.unwrap().joined);
    assert_eq!(session.view().options.mode.unwrap(), "default");
}

#[tokio::test(start_paused = true)]
async fn a_client_id_that_would_damage_the_log_is_refused() {
    let bridge = Embedded::start(Settings::default(), json!({})).await;
    let session = bridge.begin().await;
    for id in ["a\"b", "a\\", "a\nb"] {
        let refused = session.prompt(&Caller::owner().with_client(Some(id.into())), NewPrompt::text("end"));
        assert_says(&refused.unwrap_err(), "A client id");
    }
}

#[tokio::test]
async fn a_shared_directory_and_two_agents_of_one_name_are_refused() {
    let scratch = tempfile::tempdir().unwrap();
    let agent = || AgentSpec::from_command(vec!["agent".into()]);
    let builder = || Bridge::builder(scratch.path()).workspace(scratch.path()).agent(agent());
    assert_says(&builder().agent(agent()).start().await.err().unwrap(), "Two agents are named");

    std::fs::set_permissions(&scratch, PermissionsExt::from_mode(0o1777)).unwrap();
    assert_says(&builder().start().await.err().unwrap(), "other users share it");
    assert_eq!(std::fs::metadata(&scratch).unwrap().permissions().mode() & 0o7777, 0o1777);
}

#[tokio::test(start_paused = true)]
async fn the_audit_hook_gets_each_record_as_it_happens() {
    let (sender, records) = std::sync::mpsc::channel();
    let hook = move |record: &AuditRecord| sender.send((record.kind, record.session.clone())).unwrap_or_default();
    let bridge = Embedded::start_with(json!({}), |builder| builder.on_audit(hook)).await;
    let session = bridge.begin().await;
    session.send("hang");
    let viewer = Caller { person: Person::new(Some("val".into()), Role::Viewer), ..Caller::owner() };
    session.close(&viewer).unwrap_err();
    let expected =
        [AuditKind::Session, AuditKind::Prompt, AuditKind::Refusal].map(|kind| (kind, Some(session.id().clone())));
    assert_eq!(records.try_iter().collect::<Vec<_>>(), expected);
}
