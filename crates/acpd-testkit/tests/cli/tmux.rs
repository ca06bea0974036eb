//! `acpd attach` in tmux, typed into while a reply streams.
#![allow(clippy::unwrap_used)]

use acpd_testkit::{Daemon, PATIENCE, acpd_binary, eventually};
use std::path::PathBuf;
use std::process::Command;

/// A server of its own, with one window.
struct Tmux {
    socket: PathBuf,
}

impl Tmux {
    /// The shell stays after `acpd attach` has ended, to show the terminal as that left it.
    fn attach(daemon: &Daemon, columns: &str, rows: &str) -> Tmux {
        let tmux = Tmux { socket: daemon.root.join("tmux") };
        let settings = daemon.root.join("tmux.conf");
        std::fs::write(&settings, "set -g history-limit 50000\nset -g status off\n").unwrap();
        let script =
            format!("{} attach; echo ended $?; stty -a | grep -o ' -*icanon'; read _", acpd_binary().display());
        let mut server = tmux.command();
        let plain = daemon.command(&[]);
        server.env_clear().envs(plain.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
        server.current_dir(&daemon.workspace).arg("-f").arg(settings);
        assert!(server.args(["new-session", "-d", "-x", columns, "-y", rows, &script]).status().unwrap().success());
        tmux
    }

    fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command.arg("-u").arg("-S").arg(&self.socket);
        command
    }

    fn run(&self, args: &[&str]) -> String {
        let output = self.command().args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// A `;` at the end of an argument would end tmux's command.
    fn write(&self, text: &str) {
        self.run(&["send-keys", "-l", "--", &text.strip_suffix(';').map_or(text.into(), |rest| format!("{rest}\\;"))]);
    }

    fn press(&self, key: &str) {
        self.run(&["send-keys", key]);
    }

    /// With all that has scrolled away, and with wrapped lines joined.
    fn lines(&self) -> Vec<String> {
        let screen = self.run(&["capture-pane", "-p", "-J", "-S", "-"]);
        screen.trim_end().lines().map(|line| line.trim_end().to_owned()).collect()
    }

    async fn until(&self, what: &str, is_so: impl Fn(&[String]) -> bool) {
        let waited = tokio::time::timeout(PATIENCE / 2, eventually(what, async || is_so(&self.lines()))).await;
        assert!(waited.is_ok(), "{what:?} did not come:\n{}", self.lines().join("\n"));
    }

    async fn until_line(&self, line: &str) {
        self.until(line, |lines| lines.iter().any(|shown| shown == line)).await;
    }

    async fn until_idle(&self) {
        self.until("an empty cue", |lines| lines.last().is_some_and(|last| last == ">")).await;
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}

async fn daemon_with_a_session() -> Daemon {
    let daemon = Daemon::start().await;
    assert!(daemon.run(&["prompt", "echo Hello."]).await.status.success());
    daemon
}

async fn text_of_prompt(daemon: &Daemon, count: usize) -> String {
    daemon.agent_receives("session/prompt", count).await["params"]["prompt"][0]["text"].as_str().unwrap().into()
}

#[tokio::test]
async fn what_is_typed_during_a_stream_and_the_stream_both_stay_whole() {
    let daemon = daemon_with_a_session().await;
    let tmux = Tmux::attach(&daemon, "60", "12");
    tmux.until_idle().await;
    // Each word is typed while the part of the stream that was let go just before it is arriving.
    let words = [
        "echo",
        " typed",
        " while",
        " the",
        " 日本語",
        " reply",
        " streams,",
        " and",
        " long",
        " enough to wrap past the edge",
    ];
    let parts = (0..words.len()).map(|part| format!("gate g{part} ;; pace 20 100 ;; echo <{part}>\n ;; "));
    let script = String::from_iter(parts) + "echo The end.";
    assert!(daemon.run(&["prompt", "-c", "-d", &script]).await.status.success());
    let mut typed = String::from("> ");
    for (part, word) in words.iter().enumerate() {
        daemon.agent.open_gate(&format!("g{part}"));
        tmux.until("the stream", |lines| lines.concat().matches('~').count() > part * 20).await;
        word.chars().for_each(|key| tmux.write(&key.to_string()));
        typed += word;
        tmux.until_line(&typed).await;
    }
    tmux.until("the turn's end", |lines| lines.ends_with(&["The end.".into(), typed.clone()])).await;
    let (lines, reply) = (tmux.lines(), String::from_utf8(daemon.run(&["ls", "--json"]).await.stdout).unwrap());
    let session = serde_json::from_str::<serde_json::Value>(&reply).unwrap()[0]["sessionId"].take();
    let reply = String::from_utf8(daemon.run(&["wait", session.as_str().unwrap()]).await.stdout).unwrap();
    let first = lines.iter().position(|line| line.starts_with('~')).unwrap();
    let squeezed = |text: &str| String::from_iter(text.split_whitespace());
    assert_eq!(squeezed(&lines[first..lines.len() - 1].concat()), squeezed(&reply));

    tmux.press("Enter");
    assert_eq!(text_of_prompt(&daemon, 3).await, words.concat());
    tmux.until_line(&words.concat()["echo ".len()..]).await;
    tmux.until_idle().await;
    tmux.press("C-d");
    tmux.until("a sound terminal", |lines| lines.ends_with(&["ended 0".into(), " icanon".into()])).await;
}

#[tokio::test]
async fn a_prompt_has_several_lines_and_is_recalled_and_commands_are_completed() {
    let daemon = daemon_with_a_session().await;
    let commands = r#"update {"sessionUpdate":"available_commands_update","availableCommands":[{"name":"review","description":"Look it over"},{"name":"revert","description":"Take it back"}]}"#;
    assert!(daemon.run(&["prompt", "-c", commands]).await.status.success());
    let tmux = Tmux::attach(&daemon, "100", "30");
    tmux.until_idle().await;
    tmux.write("echo one");
    tmux.press("M-Enter");
    tmux.run(&["set-buffer", "two\nthree"]);
    tmux.run(&["paste-buffer", "-p"]);
    tmux.until_line("  three").await;
    tmux.press("Enter");
    assert_eq!(text_of_prompt(&daemon, 3).await, "echo one\ntwo\nthree");
    tmux.until_line("three").await;
    tmux.until_idle().await;
    tmux.press("Up");
    tmux.press("Enter");
    assert_eq!(text_of_prompt(&daemon, 4).await, "echo one\ntwo\nthree");
    tmux.until_idle().await;

    let offers = |lines: &[String], menu: &[&str]| {
        let under_the_line = Vec::from_iter(lines.iter().rev().take_while(|line| !line.starts_with("> /rev")));
        under_the_line.len() == menu.len() && menu.iter().all(|it| under_the_line.iter().any(|line| line.contains(it)))
    };
    tmux.write("/rev");
    tmux.press("Tab");
    tmux.until("the menu", |lines| offers(lines, &["Look it over", "Take it back"])).await;
    tmux.write("i");
    tmux.until("one choice", |lines| offers(lines, &["Look it over"])).await;
    tmux.press("Enter");
    tmux.until_line("> /review").await;
    tmux.press("Enter");
    assert_eq!(text_of_prompt(&daemon, 5).await, "/review");
}
