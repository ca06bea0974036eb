//! With no URL and no daemon, `acpd connect` starts one.

use crate::editor::Editor;
use crate::{run, run_in};
use acpd_testkit::{Daemon, Signal, process};
use serde_json::Value;

/// A scratch home with a configuration, and nothing running.
fn home(command: &str) -> Daemon {
    let config = format!("port = 0\n[agents.script]\ncommand = [{command}]\n");
    Daemon::builder().file("home/.config/acpd/acpd.toml", &config).file("second/file", "").stopped()
}

async fn status(daemon: &Daemon) -> Value {
    serde_json::from_str(&run(daemon, &["status", "--json"]).await.ok()).unwrap()
}

#[tokio::test]
async fn editors_share_one_daemon_that_outlives_them_and_gains_their_directories() {
    let daemon = home(r#""$AGENT", "$STORE""#);
    let (mut first, mut second) = tokio::join!(Editor::start(&daemon, &[]), Editor::start(&daemon, &[]));
    let session = first.new_session().await;
    first.prompt(&session, "echo begun ;; gate on ;; echo !").await;
    first.until_text(&session, "begun").await;
    for descendant in process::descendants(first.child.id().unwrap()) {
        process::signal(descendant.pid, Signal::KILL);
    }
    first.child.kill().await.unwrap();

    second.cwd = daemon.root.join("second");
    second.new_session().await;
    assert_eq!(status(&daemon).await["workspaces"], serde_json::json!([daemon.workspace, second.cwd]));
    daemon.agent.open_gate("on");
    assert_eq!(run(&daemon, &["wait", &session]).await.ok(), "begun!\n");
}

#[tokio::test]
async fn it_is_started_again_when_the_editor_next_needs_it() {
    let daemon = home(r#""$AGENT", "$STORE""#);
    let mut editor = Editor::start(&daemon, &[]).await;
    let session = editor.new_session().await;
    editor.turn(&session, "echo one").await;
    run(&daemon, &["stop"]).await.ok();
    editor.logs("reconnecting").await;
    assert_eq!(run(&daemon, &["status"]).await.code, 3);
    assert_eq!(editor.turn(&session, "recall").await, r#"["echo one"]"#);
}

#[tokio::test]
async fn a_daemon_that_someone_started_gains_no_directory() {
    let daemon = Daemon::builder().file("second/file", "").start().await;
    let mut editor = Editor::start(&daemon, &["--data-dir", "$ROOT/data"]).await;
    editor.cwd = daemon.root.join("second");
    assert_eq!(
        editor.call("session/new", editor.setup(None)).await.unwrap_err()["data"]["errorKind"],
        "workspace_mismatch"
    );
}

#[tokio::test]
async fn the_editor_is_told_why_none_could_be_started() {
    let daemon = home(r#""$AGENT""#);
    let mut editor = Editor::spawn(daemon.command(&["connect", "--agent", "nobody"]), &daemon.workspace);
    let error = editor.initialize().await.unwrap_err().to_string();
    assert!(error.contains("cannot start a daemon") && error.contains("nobody"), "{error}");
}

#[tokio::test]
async fn it_keeps_every_editors_directory_whoever_starts_it_again() {
    let daemon = home(r#""$AGENT", "$STORE""#);
    let editor_in = async |directory: &str| {
        let (mut command, directory) = (daemon.command(&["connect"]), daemon.root.join(directory));
        command.current_dir(&directory);
        let mut editor = Editor::spawn(command, &directory);
        editor.initialize().await.unwrap();
        let session = editor.new_session().await;
        editor.turn(&session, "echo one").await;
        (editor, session)
    };
    let (mut first, in_first) = editor_in("workspace").await;
    let (mut second, in_second) = editor_in("second").await;
    first.close().await;
    let both = serde_json::json!([second.cwd, first.cwd]);

    run(&daemon, &["stop"]).await.ok();
    second.logs("reconnecting").await;
    second.turn(&in_second, "echo two").await;
    assert_eq!(status(&daemon).await["workspaces"], both);
    second.close().await;

    // A new editor finds the same data directory, although the last daemon was started elsewhere.
    run(&daemon, &["stop"]).await.ok();
    editor_in("workspace").await;
    assert_eq!(run(&daemon, &["prompt", "-s", &in_first, "recall"]).await.ok(), "[\"echo one\"]\n");
    assert_eq!(run_in(&daemon, "second", &["wait", &in_second]).await.ok(), "two\n");

    run(&daemon, &["workspace", "rm", "$ROOT/second"]).await.ok();
    run(&daemon, &["stop"]).await.ok();
    editor_in("workspace").await;
    assert_eq!(status(&daemon).await["workspaces"], serde_json::json!([first.cwd]));
}

/// An editor with its own variables, and a session in `directory`.
async fn editor_with(daemon: &Daemon, directory: &str, project: &str) -> (Editor, String) {
    let (mut command, directory) = (daemon.command(&["connect"]), daemon.root.join(directory));
    command.current_dir(&directory).env("PROJECT", project).env(format!("ONLY_{project}"), format!("hush-{project}"));
    let mut editor = Editor::spawn(command, &directory);
    editor.initialize().await.unwrap();
    let session = editor.new_session().await;
    (editor, session)
}

const SHOW: &str = "run echo $PROJECT $ONLY_one $ONLY_two $ONLY_three";

#[tokio::test]
async fn each_workspace_has_the_environment_of_the_editor_that_last_opened_it() {
    let config = "port = 0\nterminal = 'host'\n[agents.script]\ncommand = ['$AGENT', '$STORE']\n";
    let daemon = Daemon::builder().file("home/.config/acpd/acpd.toml", config).file("second/file", "");
    let daemon = daemon.file("third/file", "").stopped();
    let (mut first, in_first) = editor_with(&daemon, "workspace", "one").await;
    let (mut second, in_second) = editor_with(&daemon, "second", "two").await;
    assert_eq!(first.turn(&in_first, SHOW).await.trim(), "exit 0 one hush-one");
    assert_eq!(second.turn(&in_second, SHOW).await.trim(), "exit 0 two hush-two");
    assert_eq!(daemon.agent.received("$start").len(), 2, "an agent was started only to be replaced");
    let terminal = r#"request terminal/create {"command":"env"} ;; request terminal/wait_for_exit {"terminalId":"$terminalId"} ;; request terminal/output {"terminalId":"$terminalId"}"#;
    let seen = second.turn(&in_second, terminal).await;
    assert!(seen.contains("hush-two") && !seen.contains("hush-one"), "{seen}");

    // A workspace that no editor has opened gets nothing of the editor that started the daemon.
    run(&daemon, &["workspace", "add", "$ROOT/third"]).await.ok();
    assert_eq!(run_in(&daemon, "third", &["prompt", SHOW]).await.ok().trim(), "exit 0");

    let (mut third, in_third) = editor_with(&daemon, "workspace", "three").await;
    assert_eq!(third.turn(&in_third, SHOW).await.trim(), "exit 0 three hush-three");
    assert_eq!(first.turn(&in_first, SHOW).await.trim(), "exit 0 three hush-three");
}

#[tokio::test]
async fn an_environment_outlasts_a_restart_comes_back_with_its_editor_and_is_never_stored() {
    let config = "port = 0\nisolation = 'session'\n[agents.script]\ncommand = ['$AGENT', '$STORE']\n";
    let daemon = Daemon::builder().file("home/.config/acpd/acpd.toml", config).file("second/file", "").stopped();
    let (mut first, _) = editor_with(&daemon, "workspace", "one").await;
    let (mut second, in_second) = editor_with(&daemon, "second", "two").await;
    first.close().await;
    run(&daemon, &["restart"]).await.ok();
    let project = async |directory| run_in(&daemon, directory, &["prompt", "run echo $PROJECT"]).await.ok();
    assert_eq!(project("workspace").await.trim(), "exit 0 one");

    run(&daemon, &["stop"]).await.ok();
    assert_eq!(second.turn(&in_second, "run echo $PROJECT").await.trim(), "exit 0 two");
    assert_eq!(project("workspace").await.trim(), "exit 0");
    let mut search = std::process::Command::new("grep");
    let found = search.args(["-rlE", "-D", "skip", "hush-(one|two)"]).arg(&daemon.home).output().unwrap();
    assert_eq!((found.status.code(), String::from_utf8_lossy(&found.stdout)), (Some(1), "".into()));
}

#[tokio::test]
async fn no_token_may_give_an_environment_and_a_daemon_that_someone_started_keeps_its_own() {
    let daemon = Daemon::builder().env("OWN", "kept").start().await;
    let body = serde_json::json!({"path": daemon.workspace, "variables": {"OWN": "given"}, "replace": true});
    let refused = acpd_testkit::Reply::of(daemon.request("PUT", "/acpd/environment").json(&body)).await;
    assert!(refused.status == 403 && refused.text.contains("socket"), "{refused:?}");
    let mut command = daemon.owners_command(&["connect"]);
    command.env("OWN", "editor's");
    let mut editor = Editor::spawn(command, &daemon.workspace);
    editor.initialize().await.unwrap();
    let session = editor.new_session().await;
    assert_eq!(editor.turn(&session, "env OWN").await, "kept");
}

#[tokio::test]
async fn a_session_is_not_given_up_for_want_of_its_editors_environment() {
    // The agent keeps its sessions where a variable says.
    let command = "['sh', '-c', 'mkdir -p $ROOT/store$PROJECT; exec $AGENT $ROOT/store$PROJECT']";
    let config = format!("port = 0\ndata-dir = '$ROOT/data'\n[agents.script]\ncommand = {command}\n");
    let daemon = Daemon::builder().file("home/.config/acpd/acpd.toml", &config).file("second/file", "").stopped();
    let (mut first, session) = editor_with(&daemon, "workspace", "one").await;
    first.turn(&session, "echo kept").await;
    first.close().await;
    run(&daemon, &["stop"]).await.ok();
    let _other = editor_with(&daemon, "second", "two").await;
    let refused = run(&daemon, &["prompt", "--session", &session, "recall"]).await;
    assert!(refused.stderr.contains("open its directory in your editor"), "{}", refused.stderr);
    let _again = editor_with(&daemon, "workspace", "one").await;
    assert_eq!(run(&daemon, &["prompt", "--session", &session, "recall"]).await.ok(), "[\"echo kept\"]\n");
}
