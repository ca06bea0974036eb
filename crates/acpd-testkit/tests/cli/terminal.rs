//! The commands on a real terminal: a pty, and an emulator that shows what a person would see.

use crate::{numbered_daemon, run, scrubbed, until_state};
use acpd_testkit::{Daemon, PATIENCE, Transport, within};
use insta::assert_snapshot;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

struct Terminal {
    pty: pty_process::Pty,
    child: tokio::process::Child,
    emulator: vt100::Parser,
    raw: Vec<u8>,
}

impl Terminal {
    fn start(daemon: &Daemon, args: &[&str], env: &[(&str, &str)]) -> Terminal {
        let (plain, (pty, pts)) = (daemon.command(args), pty_process::open().unwrap());
        let plain = plain.as_std();
        pty.resize(pty_process::Size::new(50, 120)).unwrap();
        let command = pty_process::Command::new(plain.get_program()).args(plain.get_args()).env_clear();
        let command = command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let child =
            command.envs(env.iter().copied()).current_dir(&daemon.workspace).kill_on_drop(true).spawn(pts).unwrap();
        let emulator = vt100::Parser::new(50.try_into().unwrap(), 120.try_into().unwrap(), 0);
        Terminal { pty, child, emulator, raw: Vec::new() }
    }

    fn screen(&self) -> String {
        self.emulator.screen().contents()
    }

    /// Says whether the terminal is still open.
    async fn read(&mut self) -> bool {
        let known = self.raw.len();
        let read = tokio::time::timeout(PATIENCE, self.pty.read_buf(&mut self.raw)).await;
        self.emulator.process(&self.raw[known..]);
        read.unwrap_or_else(|_| panic!("the terminal stays at:\n{}", self.screen())).is_ok_and(|length| length > 0)
    }

    /// Waits until the screen ends with `end`, and types.
    async fn at(&mut self, end: &str, keys: &str) {
        while !self.screen().trim_end().ends_with(end) {
            assert!(self.read().await, "{end:?} did not come:\n{}", self.screen());
        }
        self.pty.write_all(keys.as_bytes()).await.unwrap();
    }

    async fn exit(&mut self) -> Option<i32> {
        while self.read().await {}
        within("the command to end", self.child.wait()).await.unwrap().code()
    }
}

const CUE: &str = "y or n:";

fn ask_to_edit() -> String {
    let diff =
        json!({"type": "diff", "path": "src/a.rs", "oldText": "one\ntwo\nthree\n", "newText": "one\n2\nthree\n"});
    format!("ask {}", json!({"toolCall": {"title": "Edit a.rs", "content": [diff]}}))
}

#[tokio::test]
async fn prompt_asks_with_the_diff_or_the_command_in_view() {
    let daemon = numbered_daemon().await;
    let call = json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "Shell", "rawInput": {"directory": "/", "command": "make\nrm -r x"}});
    let script = format!(
        r#"echo First. ;; {} ;; update {call} ;; ask {{"toolCall":{{"toolCallId":"t","title":null}}}}"#,
        ask_to_edit()
    );
    let mut terminal = Terminal::start(&daemon, &["prompt", &script], &[]);
    terminal.at(CUE, "maybe\n").await;
    terminal.at(&format!("was not sent.\n  1) Allow\n  2) Reject\nAnswer with a number, {CUE}"), "y\n").await;
    terminal.at(&format!("directory: \"/\"\n  1) Allow\n  2) Reject\nAnswer with a number, {CUE}"), "2\n").await;
    assert_eq!(terminal.exit().await, Some(0));
    assert_snapshot!(terminal.screen());
}

/// The console's tests show the same requests.
#[tokio::test]
async fn a_question_and_an_approval_show_all_that_a_request_would_do() {
    let daemon = numbered_daemon().await;
    let cases: Vec<serde_json::Value> = serde_json::from_str(include_str!("requests.json")).unwrap();
    for case in cases.iter().filter(|case| case["terminal"].is_array()) {
        let before = case.get("update").map(|update| format!("update {update} ;; ")).unwrap_or_default();
        let script = format!("{before}request session/request_permission {}", case["params"]);
        let mut terminal = Terminal::start(&daemon, &["prompt", &script], &[]);
        terminal.at(CUE, "").await;
        let (asked, approved) = (terminal.screen(), run(&daemon, &["approve"]).await.ok());
        for text in case["terminal"].as_array().unwrap().iter().map(|text| text.as_str().unwrap()) {
            assert!(asked.contains(text) && approved.contains(text), "{}: {text:?}\n{asked}\n{approved}", case["name"]);
        }
        assert_eq!(terminal.exit().await, Some(0));
    }
}

#[tokio::test]
async fn ctrl_c_at_the_question_cancels_the_turn() {
    let daemon = numbered_daemon().await;
    let mut terminal = Terminal::start(&daemon, &["prompt", "ask"], &[]);
    terminal.at(CUE, "\x03").await;
    assert_eq!(terminal.exit().await, Some(130));
    assert_eq!(daemon.agent_is_answered(1).await["result"]["outcome"]["outcome"], "cancelled");
}

#[tokio::test]
async fn attach_shows_history_takes_prompts_and_answers_and_leaves_the_turn_running() {
    let daemon = numbered_daemon().await;
    run(&daemon, &["prompt", "echo An old reply."]).await.ok();
    run(&daemon, &["prompt", "-c", "-d", &ask_to_edit()]).await.ok();
    until_state(&daemon, "waiting", 1).await;
    let mut terminal = Terminal::start(&daemon, &["attach"], &[]);
    terminal.at(CUE, "1\n").await;
    terminal.at("\n>", "ask\n").await;
    terminal.at(CUE, "").await;
    run(&daemon, &["deny"]).await.ok();
    terminal.at("\n>", "y\n").await;
    terminal.at("as a prompt.\n>", "echo Stuck. ;; hang\n").await;
    terminal.at("\nStuck.", "/cancel\n").await;
    terminal.at("\n>", "echo Working. ;; gate on ;; echo Done.\n").await;
    terminal.at("\nWorking.", "\x04").await;
    assert_eq!(terminal.exit().await, Some(0));
    assert_snapshot!(scrubbed(&daemon, &terminal.screen()));
    daemon.agent.open_gate("on");
    assert_eq!(run(&daemon, &["wait", "s1"]).await.ok(), "Working.Done.\n");
}

#[tokio::test]
async fn attach_follows_others_and_ends_with_the_session() {
    let daemon = numbered_daemon().await;
    let mut other = daemon.acp(Transport::WebSocket).await;
    let session = other.new_session().await;
    let mut terminal = Terminal::start(&daemon, &["attach", "s1"], &[]);
    terminal.at("\n>", "").await;
    other.turn(&session, "echo From elsewhere.").await;
    other.ok("_acpd/session/end", json!({"sessionId": session})).await;
    assert_eq!(terminal.exit().await, Some(0));
    assert_snapshot!(scrubbed(&daemon, &terminal.screen()));
}

#[tokio::test]
async fn control_characters_from_an_agent_never_reach_the_terminal() {
    let daemon = numbered_daemon().await;
    let hostile = "x\u{1b}]0;owned\u{7}\u{9b}2J\u{8}";
    let diff = json!({"type": "diff", "path": hostile, "newText": hostile});
    let steps = [
        format!("update {}", json!({"sessionUpdate": "session_info_update", "title": hostile})),
        format!("update {}", json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": hostile})),
        format!("echo {hostile}"),
        format!("ask {}", json!({"toolCall": {"title": hostile, "rawInput": {"command": hostile}, "content": [diff]}})),
        format!("fail -32603 {hostile}"),
    ];
    for (args, end, keys) in [
        (&["prompt", &steps.join(" ;; ")][..], CUE, "y\n"),
        (&["attach"], "\n>", "\x04"),
        (&["wait", "s1"], "", ""),
        (&["ls"], "", ""),
        (&["ls", "--json"], "", ""),
        (&["export", "s1"], "", ""),
        (&["export", "s1", "--format", "jsonl"], "", ""),
    ] {
        let mut terminal = Terminal::start(&daemon, args, &[("NO_COLOR", "1")]);
        terminal.at(end, keys).await;
        terminal.exit().await;
        let raw = String::from_utf8(terminal.raw).unwrap();
        assert!(raw.contains("owned") && !raw.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{8}']), "{args:?}: {raw:?}");
    }
    let mut coloured = Terminal::start(&daemon, &["ls"], &[]);
    coloured.exit().await;
    assert!(coloured.raw.starts_with(b"\x1b[1mID"));
}

#[tokio::test]
async fn pasted_lines_are_one_prompt_and_a_line_that_the_terminal_cut_is_not_sent() {
    let daemon = numbered_daemon().await;
    run(&daemon, &["prompt", "echo a"]).await.ok();
    let mut terminal = Terminal::start(&daemon, &["attach"], &[]);
    terminal.at("\n>", &format!("echo {}\n", "x".repeat(4200))).await;
    terminal.at("s1 -`.\n>", "echo one\ntwo\n").await;
    let prompt = daemon.agent_receives("session/prompt", 2).await;
    assert_eq!(prompt["params"]["prompt"][0]["text"], "echo one\ntwo");
}
