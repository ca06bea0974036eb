//! `acpd connect` where a directory is named through a symbolic link.

use crate::editor::Editor;
use acpd_testkit::Daemon;
use serde_json::{Value, json};

fn tool_call(root: &str) -> Value {
    let path = format!("{root}/a.rs");
    let diff = json!({"type": "diff", "path": path, "newText": ""});
    json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "Edit", "locations": [{"path": path}], "content": [diff]})
}

async fn assert_shows_call_in(editor: &mut Editor, root: &str) {
    let frame = editor.wait("a tool call", |frame| frame["params"]["update"]["toolCallId"] == "t").await;
    for field in ["locations", "content"] {
        assert_eq!(frame["params"]["update"][field], tool_call(root)[field]);
    }
}

#[tokio::test]
async fn paths_come_back_as_the_editor_spelt_them() {
    let daemon = Daemon::builder().args(["--fs", "client"]).file("workspace/sub/a.rs", "").start().await;
    let link = daemon.root.join("link");
    std::os::unix::fs::symlink(&daemon.workspace, &link).unwrap();
    let (link, map) = (link.to_str().unwrap(), ["--map", "/laptop/app=$ROOT/link"]);
    // Only with its data directory is the daemon known to be on this machine.
    for machine in [&[][..], &["--data-dir", "$ROOT/data"], &["--transport", "http"]] {
        for (map, cwd) in [(&[][..], link), (&map, "/laptop/app"), (&map, "/laptop/app/sub")] {
            let start = async || {
                let mut editor = Editor::start(&daemon, &[machine, map].concat()).await;
                editor.cwd = cwd.into();
                editor
            };
            let mut editor = start().await;
            let session = editor.new_session().await;
            let prompt = editor.prompt(&session, &format!("update {} ;; read $CWD/a.rs", tool_call("$CWD"))).await;
            assert_shows_call_in(&mut editor, cwd).await;
            let read = editor.incoming("fs/read_text_file").await;
            assert_eq!(read["params"]["path"], format!("{cwd}/a.rs"));
            editor.send(json!({"id": read["id"], "result": {"content": ""}})).await;
            assert_eq!(editor.stop_reason(&prompt).await, "end_turn");
            assert!(editor.frames.iter().all(|frame| frame["result"].get("sessions").is_none()));

            let listed = start().await.call("session/list", json!({"cwd": cwd})).await.unwrap();
            assert_eq!(listed["sessions"][0]["cwd"], cwd);
            let mut editor = start().await;
            editor.call("session/load", editor.setup(Some(&session))).await.unwrap();
            assert_shows_call_in(&mut editor, cwd).await;
        }
    }
}
