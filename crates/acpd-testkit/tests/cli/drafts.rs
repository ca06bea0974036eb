//! What is being typed in `acpd attach` when a question comes.

use crate::terminal::{CUE, Terminal};
use crate::{numbered_daemon, run};
use acpd_testkit::{Daemon, eventually};
use serde_json::json;

/// The turn goes on with `script` once the gate `on` is opened.
async fn typing(daemon: &Daemon, script: &str, env: &[(&str, &str)], draft: &str) -> Terminal {
    run(daemon, &["prompt", "-d", &format!("gate on ;; {script}")]).await.ok();
    let mut terminal = Terminal::start(daemon, &["attach"], env);
    terminal.after(if env.is_empty() { "Enter queues" } else { "> gate on" }, draft).await;
    terminal.after(&format!("\n{}{}", if env.is_empty() { "> " } else { "" }, draft.trim()), "").await;
    daemon.agent.open_gate("on");
    terminal
}

#[tokio::test]
async fn a_draft_answers_no_request_and_no_form_and_comes_back() {
    let daemon = numbered_daemon().await;
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]});
    let form = json!({"mode": "form", "message": "Set up", "requestedSchema": schema});
    let mut terminal = typing(&daemon, &format!("ask ;; request elicitation/create {form}"), &[], "1").await;
    terminal.at(CUE, "\r").await;
    terminal.after("was not sent", "").await;
    terminal.at(CUE, "2\r").await;
    assert_eq!(daemon.agent_is_answered(1).await["result"]["outcome"]["optionId"], "reject");
    terminal.at("name\nYour answer:", "Ann\r").await;
    assert_eq!(daemon.agent_is_answered(2).await["result"]["content"], json!({"name": "Ann"}));
    terminal.at("}\n> 1", " more\r").await;
    assert_eq!(daemon.agent_receives("session/prompt", 2).await["params"]["prompt"][0]["text"], "1 more");
}

#[tokio::test]
async fn keys_that_come_with_the_question_join_the_draft() {
    let daemon = numbered_daemon().await;
    let mut terminal = typing(&daemon, "ask", &[], "take ").await;
    terminal.after("1) Allow", "1\r").await;
    terminal.at(CUE, "").await;
    assert!(daemon.agent.answers().is_empty());
    run(&daemon, &["deny"]).await.ok();
    terminal.at("\"reject\"}}\n> take 1", "").await;
    assert_eq!(daemon.agent.received("session/prompt").len(), 1);
}

#[tokio::test]
async fn a_terminal_that_cannot_be_drawn_on_drops_the_draft() {
    let daemon = numbered_daemon().await;
    let mut terminal = typing(&daemon, "ask", &[("TERM", "dumb")], "1").await;
    terminal.at(CUE, "").await;
    let terminal = tokio::sync::Mutex::new(terminal);
    eventually("an empty line to be heard", async || {
        let mut terminal = terminal.lock().await;
        assert!(daemon.agent.answers().is_empty());
        // Lines that come too close together would count as one long paste.
        run(&daemon, &["ls"]).await.ok();
        terminal.after("", "\n").await;
        terminal.raw().contains("was not sent")
    })
    .await;
}
