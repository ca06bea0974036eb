//! `acpd prompt` and the chat choose a mode or a model alike.

use crate::run;
use crate::terminal::Terminal;
use acpd_testkit::Daemon;
use serde_json::json;

#[tokio::test]
async fn a_model_is_chosen_from_the_option_or_from_the_list() {
    let values = json!([{"value": "small", "name": "Small"}, {"value": "large", "name": "Large"}]);
    let option = json!({"id": "brain", "name": "Model", "category": "model", "type": "select", "currentValue": "small", "options": values});
    let agent = json!({"models": ["small[low]", "large[high]"], "configOptions": [option]});
    let daemon = Daemon::builder().agent(agent).start().await;
    run(&daemon, &["prompt", "--model", "large", "echo a"]).await.ok();
    assert_eq!(daemon.agent_receives("session/set_config_option", 1).await["params"]["value"], "large");
    run(&daemon, &["prompt", "--model", "large[high]", "echo a"]).await.ok();
    assert_eq!(daemon.agent_receives("session/set_model", 1).await["params"]["modelId"], "large[high]");
}

#[tokio::test]
async fn a_value_that_is_not_listed_is_told_with_the_choices() {
    let agent =
        json!({"modes": ["ask", "plan"], "models": ["small", "large"], "on": {"session/set_model": "result {}"}});
    let daemon = Daemon::builder().agent(agent).start().await;
    let caveat = "but does not list it. It lists small, large.";
    let taken = run(&daemon, &["prompt", "--model", "nope", "echo a"]).await;
    assert!(taken.code == 0 && taken.stderr.contains(caveat), "{taken:?}");
    let refused = run(&daemon, &["prompt", "--mode", "nope", "echo a"]).await;
    assert!(refused.code != 0 && refused.stderr.contains("plan"), "{refused:?}");
    let mut terminal = Terminal::start(&daemon, &["attach"], &[]);
    terminal.at("\n>", "/model other\r").await;
    terminal.after(caveat, "/mode nope\r").await;
    terminal.after(refused.stderr.trim().trim_start_matches("acpd: "), "").await;
}
