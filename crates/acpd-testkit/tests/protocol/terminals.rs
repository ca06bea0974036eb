use crate::{agent_calls, begin, join, offered_to_agent, session_with};
use acpd_testkit::process::is_running;
use acpd_testkit::{Acp, Daemon, TOKEN, eventually, stated};
use serde_json::{Value, json};
use std::fs;

const HOST: [&str; 2] = ["--terminal", "host"];

async fn create(client: &mut Acp, session: &str, params: Value) -> Value {
    agent_calls(client, session, "terminal/create", params).await.unwrap()
}

/// The answer to `terminal/output` once the command has exited.
async fn run(client: &mut Acp, session: &str, params: Value) -> Value {
    let terminal = create(client, session, params).await;
    let exit = agent_calls(client, session, "terminal/wait_for_exit", terminal.clone()).await.unwrap();
    let output = agent_calls(client, session, "terminal/output", terminal).await.unwrap();
    assert_eq!(output["exitStatus"], exit);
    output
}

/// Starts a command with a child that has left its Unix session and ignores SIGTERM. Gives that child's pid too.
async fn start_tree(daemon: &Daemon, client: &mut Acp, session: &str) -> (Value, u32) {
    let command = "setsid sh -c 'trap \"\" TERM HUP; echo $$ > pid; exec sleep 600' & echo started; sleep 600";
    let terminal = create(client, session, json!({"command": command})).await;
    let pid = || fs::read_to_string(daemon.workspace.join("pid")).ok()?.strip_suffix('\n')?.parse().ok();
    eventually("the child's pid", async || pid().is_some()).await;
    (terminal, pid().unwrap())
}

#[tokio::test]
async fn a_command_runs_in_the_workspace_without_the_token() {
    let daemon = Daemon::builder().args(HOST).env("ACPD_TOKEN", TOKEN).file("workspace/sub/a", "").start().await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    assert_eq!(offered_to_agent(&daemon)["terminal"], true);
    let params = json!({
        "command": "sh",
        "args": ["-c", "pwd; echo \"$1\" >&2; cat; env; exit 3", "sh", "a; b"],
        "env": [{"name": "GIVEN", "value": "yes"}],
        "cwd": daemon.workspace.join("sub"),
    });
    let result = run(&mut client, &session, params).await;
    let output = result["output"].as_str().unwrap();
    assert!(output.starts_with(&format!("{}/sub\na; b\n", daemon.workspace.display())), "{output}");
    assert!(output.contains("GIVEN=yes") && !output.contains(TOKEN), "{output}");
    assert_eq!((&result["exitStatus"]["exitCode"], &result["truncated"]), (&json!(3), &json!(false)));

    let outside = json!({"command": "touch ran", "cwd": daemon.root});
    let error = agent_calls(&mut client, &session, "terminal/create", outside).await.unwrap_err();
    assert!(error["data"]["errorKind"] == "path_outside_workspace" && !daemon.root.join("ran").exists());
    let absent = json!({"command": "no-such-program", "args": ["a"]});
    let error = agent_calls(&mut client, &session, "terminal/create", absent).await.unwrap_err();
    assert!(error["message"].as_str().unwrap().contains("no-such-program"), "{error}");
}

#[tokio::test]
async fn output_is_capped_at_a_character_boundary() {
    let (_daemon, mut client, session) = session_with(&HOST).await;
    let result = run(&mut client, &session, json!({"command": "printf €€€€", "outputByteLimit": 8})).await;
    assert_eq!((&result["output"], &result["truncated"]), (&json!("€€"), &json!(true)));

    let flood = json!({"command": "head -c 30000000 /dev/zero | tr '\\0' x; printf end", "outputByteLimit": 5});
    assert_eq!(run(&mut client, &session, flood).await["output"], "xxend");
    assert!(client.frames.iter().map(|frame| frame.bytes).sum::<usize>() < 4_000_000);
}

#[tokio::test]
async fn a_killed_terminal_can_still_be_read_and_a_released_one_is_gone() {
    let (daemon, mut client, session) = session_with(&HOST).await;
    let (terminal, pid) = start_tree(&daemon, &mut client, &session).await;
    let mut call = async |method| agent_calls(&mut client, &session, method, terminal.clone()).await;
    eventually("output", async || call("terminal/output").await.unwrap()["output"] == "started\n").await;
    assert!(call("terminal/output").await.unwrap()["exitStatus"].is_null());
    call("terminal/kill").await.unwrap();
    assert!(!is_running(pid));
    assert_eq!(call("terminal/wait_for_exit").await.unwrap(), json!({"exitCode": null, "signal": "SIGKILL"}));
    assert_eq!(call("terminal/output").await.unwrap()["output"], "started\n");
    call("terminal/release").await.unwrap();
    assert_eq!(call("terminal/output").await.unwrap_err()["code"], -32002);
}

#[tokio::test]
async fn no_descendant_outlives_release_the_session_its_agent_or_the_daemon() {
    for ending in ["release", "delete", "crash", "stop", "kill"] {
        let (mut daemon, mut client, session) = session_with(&HOST).await;
        let (terminal, pid) = start_tree(&daemon, &mut client, &session).await;
        match ending {
            "release" => drop(agent_calls(&mut client, &session, "terminal/release", terminal).await.unwrap()),
            "delete" => drop(client.ok("session/delete", json!({"sessionId": session})).await),
            "crash" => drop(client.err("session/prompt", Acp::prompt_params(&session, "exit 1")).await),
            "stop" => assert!(daemon.stop().await.success()),
            _ => daemon.kill().await,
        }
        assert!(!(matches!(ending, "release" | "stop") && is_running(pid)), "{ending}");
        eventually(ending, async || !is_running(pid)).await;
    }
}

#[tokio::test]
async fn a_terminal_belongs_to_its_session_and_survives_a_mere_close() {
    let (daemon, mut client, session) = session_with(&HOST).await;
    let (terminal, pid) = start_tree(&daemon, &mut client, &session).await;
    let other = client.new_session().await;
    assert!(agent_calls(&mut client, &other, "terminal/kill", terminal.clone()).await.is_err());
    client.ok("session/close", json!({"sessionId": session})).await;
    let mut later = join(&daemon, &session, json!({})).await;
    assert!(agent_calls(&mut later, &session, "terminal/output", terminal).await.unwrap()["exitStatus"].is_null());
    assert!(is_running(pid));
}

#[tokio::test]
async fn the_terminals_of_a_session_are_bounded() {
    let (_daemon, mut client, session) = session_with(&HOST).await;
    let limit = stated("Terminals of a session on the host");
    let script = format!(r#"repeat {} post request terminal/create {{"command":"true"}} ;; collect"#, limit + 1);
    let text = client.turn(&session, &script).await;
    assert_eq!(
        (text.matches("terminalId").count(), text.matches(&format!("at most {limit}")).count()),
        (limit, 1),
        "{text}"
    );
}

#[tokio::test]
async fn watchers_and_later_readers_see_the_output_in_the_tool_call() {
    let (mut daemon, mut client, session) = session_with(&HOST).await;
    let mut watcher = join(&daemon, &session, json!({})).await;
    let content = json!([{"type": "terminal", "terminalId": "$terminalId"}]);
    let script = [
        r#"request terminal/create {"command":"echo early | rev; until [ -e go ]; do sleep 0.01; done; echo late | rev"}"#.into(),
        format!("update {}", json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "run", "content": content})),
        r#"request terminal/wait_for_exit {"terminalId":"$terminalId"}"#.into(),
        r#"request terminal/release {"terminalId":"$terminalId"}"#.into(),
        r#"update {"sessionUpdate":"tool_call_update","toolCallId":"t","status":"completed"}"#.into(),
    ];
    let prompt = client.prompt(&session, &script.join(" ;; ")).await;
    let shows = |update: &Value, text: &str| update["toolCallId"] == "t" && update.to_string().contains(text);
    watcher.wait("live output", |frame| frame.update(&session).is_some_and(|update| shows(update, "ylrae"))).await;
    fs::write(daemon.workspace.join("go"), "").unwrap();
    watcher.wait("more output", |frame| frame.update(&session).is_some_and(|update| shows(update, "etal"))).await;
    client.stop_reason(&prompt).await;

    daemon.restart().await;
    let call = join(&daemon, &session, json!({})).await.update(&session, "tool_call").await;
    assert!(shows(&call, r"ylrae\netal") && call["status"] == "completed", "{call}");
}
