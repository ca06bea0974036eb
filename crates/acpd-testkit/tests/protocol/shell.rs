use crate::{join, session_with};
use acpd_testkit::process::is_running;
use acpd_testkit::{Frame, eventually};
use serde_json::json;

const SHELL: &str = "_qwen/session/shell";
const ON: [&str; 1] = ["--enable-session-shell"];

#[tokio::test]
async fn the_shell_is_off_unless_it_is_switched_on() {
    let (daemon, mut client, session) = session_with(&[]).await;
    let error = client.err(SHELL, json!({"sessionId": session, "command": "touch ran"})).await;
    assert!(error.to_string().contains("--enable-session-shell"), "{error}");
    let refusal = daemon.post(&format!("/session/{session}/shell"), json!({"command": "touch ran"})).await.expect(403);
    assert!(refusal["code"] == "session_shell_disabled" && !daemon.workspace.join("ran").exists());
}

#[tokio::test]
async fn a_command_is_shown_to_watchers_of_both_dialects_and_audited() {
    let (daemon, mut client, session) = session_with(&ON).await;
    let mut watcher = join(&daemon, &session, json!({})).await;
    let mut events = daemon.events(&format!("/session/{session}/events"), None).await;
    let (command, output) = ("pwd; echo é >&2; exit 2", format!("{}\né\n", daemon.workspace.display()));
    let result = client.ok(SHELL, json!({"sessionId": session, "command": command})).await;
    assert_eq!(result, json!({"exitCode": 2, "output": output, "aborted": false}));

    assert_eq!(watcher.notice("user_shell_command").await["command"], command);
    assert_eq!(watcher.notice("user_shell_result").await["exitCode"], 2);
    // ACP has no such kind, and the official clients reject what they do not know.
    assert!(watcher.updates(&session).iter().all(|update| update["sessionUpdate"] != "shell_output"));
    let events = events.until_type("user_shell_result").await;
    let streamed: String = events.iter().filter_map(|event| event.json["data"]["update"]["output"].as_str()).collect();
    assert_eq!(streamed, output);
    let audit = String::from_utf8(daemon.run(&["audit", "--session", &session, "--json"]).await.stdout).unwrap();
    assert!(audit.contains(command), "{audit}");
}

#[tokio::test]
async fn a_cancelled_command_leaves_no_process() {
    for cancel in ["$/cancel_request", "session/cancel", "session/delete"] {
        let (daemon, mut client, session) = session_with(&ON).await;
        let command = "setsid sleep 600 & echo $! > pid; wait";
        let id = client.request(SHELL, json!({"sessionId": session, "command": command})).await;
        let pid = || std::fs::read_to_string(daemon.workspace.join("pid")).ok()?.strip_suffix('\n')?.parse().ok();
        eventually("the pid", async || pid().is_some()).await;
        match cancel {
            "$/cancel_request" => client.notify(cancel, json!({"requestId": id})).await,
            "session/cancel" => client.cancel(&session).await,
            _ => drop(client.ok(cancel, json!({"sessionId": session})).await),
        }
        let answer: Frame = client.wait(cancel, |frame| frame.is_response_to(&id)).await;
        assert!(answer["result"]["aborted"] == true || answer["error"].is_object(), "{cancel}: {answer:?}");
        if cancel != "session/delete" {
            assert_eq!(client.notice("user_shell_result").await["aborted"], true, "{cancel}");
        }
        eventually(cancel, async || !is_running(pid().unwrap())).await;
    }
}
