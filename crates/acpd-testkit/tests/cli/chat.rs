//! `acpd attach` on a terminal.

use crate::terminal::{CUE, Terminal, ask_to_edit};
use crate::{numbered_daemon, run, scrubbed, until_state};
use acpd_testkit::{Daemon, Transport};
use insta::assert_snapshot;
use serde_json::json;
use std::os::unix::fs::PermissionsExt;

const IDLE: &str = "\n>";
const WORKING: &str = "/steer TEXT · /cancel";

async fn attached(daemon: &Daemon) -> Terminal {
    run(daemon, &["prompt", "echo a"]).await.ok();
    let mut terminal = Terminal::start(daemon, &["attach"], &[]);
    terminal.at(IDLE, "").await;
    terminal
}

#[tokio::test]
async fn it_shows_history_takes_prompts_and_answers_and_leaves_the_turn_running() {
    let daemon = numbered_daemon().await;
    run(&daemon, &["prompt", "echo An old reply."]).await.ok();
    run(&daemon, &["prompt", "-c", "-d", &ask_to_edit()]).await.ok();
    until_state(&daemon, "waiting", 1).await;
    let mut terminal = Terminal::start(&daemon, &["attach"], &[]);
    terminal.at(CUE, "1\r").await;
    terminal.at("\"allow\"}}\n>", "ask\r").await;
    terminal.at(CUE, "").await;
    run(&daemon, &["deny"]).await.ok();
    terminal.at("\"reject\"}}\n>", "y\r").await;
    terminal.at("as a prompt.\n>", "echo Stuck. ;; hang\r").await;
    terminal.after("\nStuck.", "/cancel\r").await;
    terminal.at("cancelled\n>", "echo Working. ;; gate on ;; echo Done.\r").await;
    terminal.after("\nWorking.", "\x04").await;
    assert_eq!(terminal.exit().await, Some(0));
    assert_snapshot!(scrubbed(&daemon, &terminal.screen()));
    daemon.agent.open_gate("on");
    assert_eq!(run(&daemon, &["wait", "s1"]).await.ok(), "Working.Done.\n");
}

#[tokio::test]
async fn it_follows_others_and_ends_with_the_session() {
    let daemon = numbered_daemon().await;
    let mut other = daemon.acp(Transport::WebSocket).await;
    let session = other.new_session().await;
    let mut terminal = Terminal::start(&daemon, &["attach", "s1"], &[]);
    terminal.at(IDLE, "").await;
    other.turn(&session, "echo From elsewhere.").await;
    other.ok("_acpd/session/end", json!({"sessionId": session})).await;
    assert_eq!(terminal.exit().await, Some(0));
    assert_snapshot!(scrubbed(&daemon, &terminal.screen()));
}

#[tokio::test]
async fn a_long_paste_is_one_prompt_and_is_in_the_next_runs_history() {
    let daemon = numbered_daemon().await;
    let (mut terminal, text) = (attached(&daemon).await, format!("echo {}\ntwo", "x".repeat(4200)));
    terminal.at(IDLE, &format!("\x1b[200~{text}\x1b[201~\r")).await;
    terminal.at("x\ntwo\n>", "dropped").await;
    terminal.at("> dropped", "\x03").await;
    terminal.at("> dropped\n>", "\x03").await;
    assert_eq!(terminal.exit().await, Some(0));
    let mut terminal = Terminal::start(&daemon, &["attach"], &[]);
    terminal.at(IDLE, "\x1b[A\r").await;
    terminal.after("x\n  two\nx", "").await;
    for count in [2, 3] {
        assert_eq!(daemon.agent_receives("session/prompt", count).await["params"]["prompt"][0]["text"], text);
    }
}

#[tokio::test]
async fn a_terminal_that_cannot_be_drawn_on_joins_pasted_lines_and_sends_none_that_it_cut() {
    let daemon = numbered_daemon().await;
    run(&daemon, &["prompt", "echo a"]).await.ok();
    let mut terminal = Terminal::start(&daemon, &["attach"], &[("TERM", "dumb")]);
    terminal.at(IDLE, &format!("echo {}\n", "x".repeat(4200))).await;
    terminal.at("s1 -`.\n>", "echo one\ntwo\n").await;
    let prompt = daemon.agent_receives("session/prompt", 2).await;
    assert_eq!(prompt["params"]["prompt"][0]["text"], "echo one\ntwo");
}

#[tokio::test]
async fn the_mode_and_the_model_are_listed_and_switched() {
    let daemon = Daemon::builder().agent(json!({"modes": ["ask", "plan"], "models": ["small", "large"]})).start().await;
    let mut terminal = attached(&daemon).await;
    terminal.at(IDLE, "/help\r").await;
    terminal.at("to the agent.\n>", "/mode pl\t\r").await;
    terminal.at("is now plan.\n>", "/mode\r").await;
    terminal.after("\n* plan", "/model large\r").await;
    terminal.at("is now large.\n>", "state\r").await;
    terminal.after(r#""mode":"plan","model":"large""#, "//model\r").await;
    assert_eq!(daemon.agent_receives("session/prompt", 3).await["params"]["prompt"][0]["text"], "/model");
}

#[tokio::test]
async fn a_form_is_filled_in_and_its_secret_is_neither_shown_nor_kept() {
    let daemon = numbered_daemon().await;
    let mut terminal = attached(&daemon).await;
    let fields = json!({
        "db": {"type": "string", "title": "Database", "enum": ["sqlite", "pg"]},
        "port": {"type": "integer", "maximum": 65535, "default": 5432},
        "key": {"type": "string", "format": "password"},
        "note": {"type": "string"},
    });
    let schema = json!({"type": "object", "properties": fields, "required": ["db", "key"]});
    let ask = format!(
        "request elicitation/create {}",
        json!({"mode": "form", "message": "Set up", "requestedSchema": schema})
    );
    run(&daemon, &["prompt", "-c", "-d", &[ask.as_str(); 3].join(" ;; ")]).await.ok();
    terminal.at("2) pg\nA number:", "2\r").await;
    terminal.at("port\nA whole number, or Enter for 5432:", "70000\r").await;
    terminal.at("at most 65535.\nport\nA whole number, or Enter for 5432:", "\r").await;
    terminal.at("key\nYour answer:", "hunter2").await;
    terminal.at("Your answer: *******", "\r").await;
    terminal.at("note\nYour answer, or Enter to skip:", "\r").await;
    assert!(!terminal.raw().contains("hunter2"));
    let content = json!({"db": "pg", "port": 5432, "key": "hunter2"});
    assert_eq!(daemon.agent_is_answered(1).await["result"], json!({"action": "accept", "content": content}));
    terminal.at("2) pg\nA number:", "/deny\r").await;
    assert_eq!(daemon.agent_is_answered(2).await["result"], json!({"action": "decline"}));

    // Half a secret must not become a prompt when someone else settles the form.
    terminal.after("A number: /deny", "").await;
    terminal.at("2) pg\nA number:", "1\r").await;
    terminal.at("or Enter for 5432:", "1\r").await;
    terminal.at("key\nYour answer:", "swordf").await;
    terminal.at("Your answer: ******", "").await;
    run(&daemon, &["deny"]).await.ok();
    terminal.at("\"decline\"}\n>", "echo last\r").await;
    terminal.at("\nlast\n>", "\x04").await;
    assert_eq!(terminal.exit().await, Some(0));
    assert!(!terminal.raw().contains("swordf"));
    let history = daemon.root.join("home/.local/state/acpd/history");
    assert_eq!(std::fs::read_to_string(&history).unwrap(), "echo last\n");
    assert_eq!(history.metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[tokio::test]
async fn qwens_questions_are_answered_by_number_or_in_words() {
    let daemon = numbered_daemon().await;
    let mut terminal = attached(&daemon).await;
    let options = json!([{"label": "Red"}, {"label": "Blue", "description": "Like the sky"}]);
    let questions = json!([{"question": "Walls?", "options": options}, {"question": "Doors?", "options": options, "multiSelect": true}]);
    let ask = format!("ask {}", json!({"toolCall": {"_meta": {"qwenQuestions": questions}}}));
    run(&daemon, &["prompt", "-c", "-d", &ask]).await.ok();
    terminal.at("Walls?\n  1) Red\n  2) Blue: Like the sky\nA number, or your own words:", "2\r").await;
    terminal.at("Numbers, with commas, or your own words:", "1, mauve\r").await;
    let outcome = json!({"outcome": "selected", "optionId": "allow"});
    let answer = json!({"outcome": outcome, "answers": {"0": "Blue", "1": "Red, mauve"}});
    assert_eq!(daemon.agent_is_answered(1).await["result"], answer);
}

#[tokio::test]
async fn one_who_may_not_vote_sees_the_request_and_who_decides() {
    let daemon = Daemon::builder().args(["--permission-policy", "designated"]).start().await;
    let token = async |name| run(&daemon, &["token", "create", name, "--role", "operator"]).await.ok();
    let (ann, bob) = (token("ann").await, token("bob").await);
    run(&daemon, &["prompt", "-d", &format!("{0} ;; {0}", ask_to_edit()), "--token", ann.trim()]).await.ok();
    until_state(&daemon, "waiting", 1).await;
    let mut terminal = Terminal::start(&daemon, &["attach"], &[("ACPD_TOKEN", bob.trim())]);
    let notice =
        format!("   three\nOnly ann, who sent the prompt, may answer.\n>\nworking · Enter queues a prompt · {WORKING}");
    terminal.at(&notice, "").await;
    run(&daemon, &["approve", "--token", ann.trim()]).await.ok();
    terminal.after("Answered elsewhere: Allow, by ann", "").await;
    terminal.at(&notice, "").await;
    assert!(!terminal.screen().contains(CUE));
}

#[tokio::test]
async fn a_tab_with_no_match_shows_nothing_and_quit_and_exit_leave() {
    let daemon = numbered_daemon().await;
    for command in ["/quit\r", "/exit\r"] {
        let mut terminal = attached(&daemon).await;
        terminal.at(IDLE, "/zz\t").await;
        terminal.after("> /zz", "z").await;
        terminal.after("> /zzz", "\x15").await;
        terminal.at(IDLE, command).await;
        assert_eq!(terminal.exit().await, Some(0));
        assert!(!terminal.raw().contains("NO RECORDS"));
    }
    assert_eq!(daemon.agent.received("session/prompt").len(), 2);
}
