//! The commands on a real terminal: a pty, and an emulator that shows what a person would see.

use crate::{numbered_daemon, run};
use acpd_testkit::{Daemon, PATIENCE, within};
use insta::assert_snapshot;
use serde_json::json;
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Mutex, watch};

pub struct Terminal {
    keys: Arc<Mutex<pty_process::OwnedWritePty>>,
    child: tokio::process::Child,
    /// What is on the screen, and all that was written to it.
    shown: watch::Receiver<(String, Vec<u8>)>,
}

/// Runs beside the test, since a line editor waits to be told where the cursor is.
async fn emulate(
    mut output: pty_process::OwnedReadPty,
    keys: Arc<Mutex<pty_process::OwnedWritePty>>,
    shown: watch::Sender<(String, Vec<u8>)>,
) {
    let mut emulator = vt100::Parser::new(50.try_into().unwrap(), 120.try_into().unwrap(), 0);
    let mut raw = Vec::new();
    while let Ok(length @ 1..) = output.read_buf(&mut raw).await {
        for end in raw.len() - length + 1..=raw.len() {
            emulator.process(&raw[end - 1..end]);
            if raw[..end].ends_with(b"\x1b[6n") {
                let (row, column) = emulator.screen().cursor_position();
                let _ = keys.lock().await.write_all(format!("\x1b[{};{}R", row + 1, column + 1).as_bytes()).await;
            }
        }
        let screen = Vec::from_iter(emulator.screen().contents().lines().map(str::trim_end)).join("\n");
        shown.send_replace((screen, raw.clone()));
    }
}

impl Terminal {
    pub fn start(daemon: &Daemon, args: &[&str], env: &[(&str, &str)]) -> Terminal {
        let (plain, (pty, pts)) = (daemon.command(args), pty_process::open().unwrap());
        let plain = plain.as_std();
        pty.resize(pty_process::Size::new(50, 120)).unwrap();
        let command = pty_process::Command::new(plain.get_program()).args(plain.get_args()).env_clear();
        let command = command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let child =
            command.envs(env.iter().copied()).current_dir(&daemon.workspace).kill_on_drop(true).spawn(pts).unwrap();
        let ((output, keys), (show, shown)) = (pty.into_split(), watch::channel(Default::default()));
        let keys = Arc::new(Mutex::new(keys));
        tokio::spawn(emulate(output, keys.clone(), show));
        Terminal { keys, child, shown }
    }

    pub fn screen(&self) -> String {
        self.shown.borrow().0.clone()
    }

    /// All that the command has written, even if it showed only for a moment.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.shown.borrow().1).into()
    }

    async fn type_when(&mut self, text: &str, is_there: impl Fn(&str) -> bool, keys: &str) {
        let waited = tokio::time::timeout(PATIENCE, self.shown.wait_for(|(screen, _)| is_there(screen)));
        let has_come = waited.await.is_ok_and(|open| open.is_ok());
        assert!(has_come, "{text:?} did not come:\n{}", self.screen());
        self.keys.lock().await.write_all(keys.as_bytes()).await.unwrap();
    }

    /// Waits until the screen ends with `end`, and types.
    pub async fn at(&mut self, end: &str, keys: &str) {
        self.type_when(end, |screen| screen.trim_end().ends_with(end), keys).await;
    }

    /// Waits until `text` is anywhere on the screen, and types.
    pub async fn after(&mut self, text: &str, keys: &str) {
        self.type_when(text, |screen| screen.contains(text), keys).await;
    }

    pub async fn exit(&mut self) -> Option<i32> {
        let _ = within("the terminal to close", self.shown.wait_for(|_| false)).await;
        within("the command to end", self.child.wait()).await.unwrap().code()
    }
}

pub const CUE: &str = "y or n:";

pub fn ask_to_edit() -> String {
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
        terminal.at(case["cue"].as_str().unwrap_or(CUE), "").await;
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
        let mut raw = terminal.raw();
        if args == ["attach"] {
            // The line editor has sequences of its own, of which none begins as the agent's does.
            raw = raw.replace("\x1b[", "").replace("\x1b7", "").replace("\x1b8", "");
        }
        assert!(raw.contains("owned") && !raw.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{8}']), "{args:?}: {raw:?}");
    }
    let mut coloured = Terminal::start(&daemon, &["ls"], &[]);
    coloured.exit().await;
    assert!(coloured.raw().starts_with("\x1b[1mID"));
}
