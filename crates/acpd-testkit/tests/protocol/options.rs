//! Config options: booleans for the clients that take them, and what is put back after the agent restarts.

use crate::{begin, join, offered_to_agent};
use acpd_testkit::{Acp, Daemon};
use serde_json::{Value, json};

fn fast(on: bool) -> Value {
    json!({"id": "fast", "name": "Fast", "type": "boolean", "currentValue": on, "_meta": {"own": 1}})
}

fn select(id: &str, current: &str) -> Value {
    let options = json!([{"value": "a", "name": "A"}, {"value": "b", "name": "B"}]);
    json!({"id": id, "name": id, "type": "select", "currentValue": current, "options": options})
}

fn list_update(options: Value) -> String {
    format!("update {}", json!({"sessionUpdate": "config_option_update", "configOptions": options}))
}

async fn set(client: &mut Acp, session: &str, id: &str, value: Value) -> Value {
    let params = json!({"sessionId": session, "configId": id, "value": value});
    client.ok("session/set_config_option", params).await["configOptions"][0].clone()
}

async fn next_option(client: &mut Acp, session: &str) -> Value {
    client.update(session, "config_option_update").await["configOptions"][0].clone()
}

async fn restart_agent(client: &mut Acp, session: &str) {
    client.err("session/prompt", Acp::prompt_params(session, "exit 1")).await;
}

#[tokio::test]
async fn a_boolean_option_is_a_boolean_to_clients_that_take_one_and_a_choice_to_the_others() {
    let daemon = Daemon::builder().agent(json!({"configOptions": [fast(false)]})).start().await;
    let (mut plain, session) = begin(&daemon, json!({})).await;
    let mut able = join(&daemon, &session, json!({"session": {"configOptions": {"boolean": {}}}})).await;
    assert!(offered_to_agent(&daemon)["session"]["configOptions"]["boolean"].is_object());
    assert_eq!(able.resume(&session).await["configOptions"][0], fast(false));
    let shown = plain.resume(&session).await["configOptions"][0].clone();
    assert_eq!([&shown["type"], &shown["currentValue"], &shown["options"][0]["value"]], ["select", "off", "on"]);

    assert_eq!(set(&mut plain, &session, "fast", json!("on")).await["currentValue"], "on");
    let sent = daemon.agent_receives("session/set_config_option", 1).await["params"].clone();
    assert_eq!((&sent["type"], &sent["value"]), (&json!("boolean"), &json!(true)));
    assert_eq!(set(&mut able, &session, "fast", json!(false)).await, fast(false));
    able.turn(&session, &list_update(json!([fast(true)]))).await;
    for (on, word) in [(true, "on"), (false, "off"), (true, "on")] {
        assert_eq!(next_option(&mut able, &session).await, fast(on));
        assert_eq!(next_option(&mut plain, &session).await["currentValue"], word);
    }

    restart_agent(&mut able, &session).await;
    assert_eq!(able.turn_json(&session, "state").await["options"]["fast"], true);
}

#[tokio::test]
async fn the_model_is_put_back_before_other_options_and_one_that_is_gone_is_not() {
    let options = json!([select("effort", "a"), select("model", "a"), select("gone", "a")]);
    let daemon = Daemon::builder().agent(json!({"configOptions": options})).start().await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    for id in ["gone", "effort", "model"] {
        set(&mut client, &session, id, json!("b")).await;
    }
    client.turn(&session, &list_update(json!([select("effort", "b"), select("model", "b")]))).await;
    restart_agent(&mut client, &session).await;
    client.turn(&session, "end").await;
    let sent = daemon.agent.received("session/set_config_option");
    assert_eq!(sent[3..].iter().map(|call| &call["params"]["configId"]).collect::<Vec<_>>(), ["model", "effort"]);
}

#[tokio::test]
async fn thousands_of_options_pass_whole_and_stall_nobody() {
    let mut options: Vec<_> = (0..3000).map(|id| json!({"id": id.to_string(), "currentValue": "a"})).collect();
    options.push(select("mode", "b"));
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    client.turn(&session, &list_update(json!(options))).await;
    assert_eq!(client.resume(&session).await["configOptions"], json!(options));
    assert_eq!(client.notice("approval_mode_changed").await["next"], "b");
}

#[tokio::test]
async fn an_option_that_the_agent_does_not_take_back_shows_the_value_that_it_has() {
    let on = json!({"session/set_config_option": ["", "fail -32602 no longer"]});
    let daemon = Daemon::builder().agent(json!({"configOptions": [select("effort", "a")], "on": on})).start().await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    set(&mut client, &session, "effort", json!("b")).await;
    restart_agent(&mut client, &session).await;
    client.turn(&session, "end").await;
    assert_eq!(client.notice("session_warning").await["code"], "setting_lost");
    assert_eq!(client.resume(&session).await["configOptions"][0]["currentValue"], "a");
}
