//! What a client is shown of the forms that it does not understand. The updates have the shapes of Claude's and Codex's.

use crate::{begin, join, offered_to_agent, session_with, text_update, updates_script};
use acpd_testkit::{Acp, Daemon, Transport};
use serde_json::{Value, json};

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// The tool call as a client shows it, with its updates applied.
fn call(client: &Acp, session: &str, id: &str) -> Value {
    let updates = Vec::from_iter(client.updates(session).into_iter().filter(|update| update["toolCallId"] == id));
    assert_eq!(updates.iter().filter(|update| update["sessionUpdate"] == "tool_call").count(), 1, "{updates:?}");
    updates.into_iter().flat_map(|update| update.as_object().unwrap().clone()).collect()
}

fn content(call: &Value) -> String {
    call["content"].as_array().unwrap().iter().map(|part| part["content"]["text"].as_str().unwrap()).collect()
}

async fn export(daemon: &Daemon, session: &str) -> String {
    String::from_utf8(daemon.run(&["export", session]).await.stdout).unwrap()
}

fn command(id: &str) -> Value {
    json!({"sessionUpdate": "tool_call", "toolCallId": id, "title": "make", "kind": "execute", "status": "in_progress",
        "content": [{"type": "terminal", "terminalId": id}],
        "_meta": {"terminal_info": {"terminal_id": id}, "claudeCode": {"toolResponse": "kept"}}})
}

fn output(id: &str, key: &str, data: &str) -> Value {
    json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "_meta": {key: {"terminal_id": id, "data": data}}})
}

fn exit(id: &str) -> Value {
    json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": "completed",
        "_meta": {"terminal_exit": {"terminal_id": id, "exit_code": 0}, "claudeCode": {"toolName": "Bash"}}})
}

fn form(properties: Value) -> String {
    let schema = json!({"type": "object", "properties": properties});
    format!("request elicitation/create {}", json!({"mode": "form", "message": "Which?", "requestedSchema": schema}))
}

fn colours() -> Value {
    let choice = |name| json!({"const": name, "title": name, "description": format!("Paint it {name}")});
    json!({"type": "string", "title": "Colour", "oneOf": [choice("Red"), choice("Blue")]})
}

#[tokio::test]
async fn a_list_is_a_plan_and_a_written_plan_is_part_of_the_reply() {
    let (daemon, mut client, session) = session_with(&[]).await;
    let entries = json!([{"content": "Look", "status": "pending", "priority": "medium"}]);
    let plan = |plan| json!({"sessionUpdate": "plan_update", "plan": plan});
    let written = |content| plan(json!({"type": "markdown", "planId": "w", "content": content}));
    let list = plan(json!({"type": "items", "planId": "plan", "entries": entries}));
    let updates = [list, written("# The"), written("# The plan"), text_update("agent_message_chunk", "Done")];
    client.turn(&session, &updates_script(&updates)).await;
    for reader in [&mut join(&daemon, &session, json!({})).await, &mut client] {
        assert_eq!(reader.update(&session, "plan").await["entries"], entries);
        assert_eq!(reader.text(&session), "# The plan\n\nDone");
    }
    let exported = export(&daemon, &session).await;
    assert!(exported.contains("- [ ] Look") && exported.contains("### Plan\n\n# The plan"), "{exported}");
    let page = daemon.get(&format!("/session/{session}/transcript")).await.expect(200);
    assert!(page["events"].as_array().unwrap().iter().any(|event| event["data"]["entries"] == entries));

    client.turn(&session, &updates_script(&[json!({"sessionUpdate": "plan_removed", "planId": "plan"})])).await;
    assert_eq!(client.update(&session, "plan").await["entries"], json!([]));
}

#[tokio::test]
async fn a_subagent_is_a_tool_call_and_its_own_calls_are_the_roots() {
    let (daemon, mut client, root) = session_with(&[]).await;
    let own = |update: Value| format!("update {update}");
    let child = |update: Value| format!("notify session/update {}", json!({"sessionId": "child", "update": update}));
    let message = |id, from, to, said| {
        json!({"sessionUpdate": "session_message", "messageId": id, "senderSessionId": from, "recipientSessionId": to,
            "content": [text(said)]})
    };
    let diff = json!([{"type": "diff", "path": "/a", "oldText": null, "newText": "new"}]);
    let steps = [
        own(
            json!({"sessionUpdate": "subagent_update", "sessionId": "child", "title": "Help", "state": {"state": "running"}}),
        ),
        own(message("m", "$SESSION", "child", "Write it")),
        child(message("m", "$SESSION", "child", "Write it")),
        child(json!({"sessionUpdate": "current_mode_update", "currentModeId": "childs"})),
        child(json!({"sessionUpdate": "tool_call", "toolCallId": "w", "title": "Write", "content": diff})),
        child(json!({"sessionUpdate": "tool_call_update", "toolCallId": "w", "status": "completed"})),
        child(text_update("agent_message_chunk", "Writ")),
        child(text_update("agent_message_chunk", "ten")),
        own(
            json!({"sessionUpdate": "subagent_update", "sessionId": "child", "state": {"state": "idle", "stopReason": "end_turn"}}),
        ),
        own(message("m:reply", "child", "$SESSION", "Written")),
    ];
    assert_eq!(client.turn(&root, &steps.join(" ;; ")).await, "");
    for reader in [client, join(&daemon, &root, json!({})).await] {
        let parent = call(&reader, &root, "subagent:child");
        assert_eq!((&parent["title"], &parent["status"]), (&json!("Help"), &json!("completed")));
        assert_eq!(content(&parent), "Write it\n\nWritten");
        assert_eq!(call(&reader, &root, "w")["content"], diff);
        assert!(reader.updates(&root).iter().all(|update| update["currentModeId"] != "childs"));
    }
    assert!(export(&daemon, &root).await.contains("### Message between agents\n\nWrite it"));
}

#[tokio::test]
async fn a_compaction_is_a_tool_call() {
    let (daemon, mut client, session) = session_with(&[]).await;
    let updates = [
        json!({"sessionUpdate": "compaction_update", "compactionId": "c", "status": "in_progress"}),
        json!({"sessionUpdate": "compaction_summary_chunk", "compactionId": "c", "content": text("draft")}),
        json!({"sessionUpdate": "compaction_update", "compactionId": "c", "status": "completed", "summary": [text("So far")]}),
    ];
    client.turn(&session, &updates_script(&updates)).await;
    for reader in [client, join(&daemon, &session, json!({})).await] {
        let call = call(&reader, &session, "c");
        assert_eq!((&call["title"], &call["status"]), (&json!("Compact conversation"), &json!("completed")));
        assert_eq!(content(&call), "So far");
    }
}

#[tokio::test]
async fn the_reason_why_a_hook_blocked_a_prompt_is_shown_everywhere() {
    let (daemon, mut client, session) = session_with(&[]).await;
    let notice = json!({"sessionUpdate": "notice", "severity": "warning", "title": "Blocked:", "description": "a\nb"});
    let (script, quoted) = (updates_script(&[notice]), "\n\n> **Blocked:** a\n> b\n\n");
    assert_eq!(client.turn(&session, &script).await, quoted);
    assert_eq!(join(&daemon, &session, json!({"session": {"notices": {}}})).await.text(&session), quoted);
    assert!(export(&daemon, &session).await.contains("> Blocked: a b"));
    for args in [&["prompt", "-s", &session, &script][..], &["wait", &session]] {
        let ran = daemon.run(args).await;
        assert!(ran.stdout.is_empty() && String::from_utf8_lossy(&ran.stderr).contains("Blocked: a\nb"), "{ran:?}");
    }
}

#[tokio::test]
async fn each_client_gets_all_of_a_commands_output_in_its_own_form() {
    let (daemon, mut plain, session) = session_with(&[]).await;
    let offered = offered_to_agent(&daemon);
    assert!(offered["_meta"]["terminal_output"] == true && offered["session"]["promptSuggestions"].is_null());
    let keys = ["terminal_output", "terminal_output_delta"];
    let mut watchers = Vec::new();
    for key in keys {
        watchers.push(join(&daemon, &session, json!({"_meta": {key: true}})).await);
    }
    let updates = [command("t"), output("t", keys[0], "one\n"), output("t", keys[1], "two\n"), exit("t")];
    plain.turn(&session, &format!("{} ;; echo over", updates_script(&updates))).await;
    for reader in [plain, join(&daemon, &session, json!({})).await] {
        assert_eq!(content(&call(&reader, &session, "t")), "```console\none\ntwo\n```");
    }
    for (mut watcher, key) in watchers.into_iter().zip(keys) {
        watcher.until_text(&session, "over").await;
        let later = join(&daemon, &session, json!({"_meta": {key: true}})).await;
        assert_eq!(
            call(&later, &session, "t")["_meta"]["claudeCode"],
            json!({"toolResponse": "kept", "toolName": "Bash"})
        );
        for reader in [watcher, later] {
            let pieces =
                reader.updates(&session).into_iter().filter_map(|update| update["_meta"][key]["data"].as_str());
            assert_eq!(pieces.collect::<String>(), "one\ntwo\n");
            assert_eq!(call(&reader, &session, "t")["content"][0]["type"], "terminal");
        }
    }
    assert!(export(&daemon, &session).await.contains("```console\none\ntwo\n```"));
}

#[tokio::test]
async fn a_client_that_resumes_during_a_command_keeps_its_earlier_output() {
    let (daemon, mut client, session) = session_with(&[]).await;
    let start = updates_script(&[command("t"), output("t", "terminal_output", "one\n")]);
    let end = updates_script(&[output("t", "terminal_output", "two\n"), exit("t")]);
    client.prompt(&session, &format!("{start} ;; echo begun ;; gate g ;; {end} ;; echo over")).await;
    client.until_text(&session, "begun").await;
    let mut resumed = daemon.acp(Transport::WebSocket).await;
    resumed.resume(&session).await;
    daemon.agent.open_gate("g");
    assert_eq!(content(&resumed.update(&session, "tool_call_update").await), "```console\none\ntwo\n```");
}

#[tokio::test]
async fn a_simple_choice_is_a_permission_request_for_a_client_without_forms() {
    let (daemon, mut client, session) = session_with(&[]).await;
    let script = form(json!({"question_0": colours(), "question_0_custom": {"type": "string", "title": "Other"}}));
    let prompt = client.prompt(&session, &script).await;
    let request = client.permission().await;
    let options = request["params"]["options"].as_array().unwrap();
    assert_eq!(Vec::from_iter(options.iter().map(|option| &option["name"])), ["Red", "Blue", "Do not answer"]);
    assert!(content(&request["params"]["toolCall"]).contains("Blue: Paint it Blue"));
    client.choose(&request, options[1]["optionId"].as_str().unwrap()).await;
    client.stop_reason(&prompt).await;
    assert_eq!(daemon.agent.answers()[0]["result"], json!({"action": "accept", "content": {"question_0": "Blue"}}));

    let ran = daemon.run(&["prompt", "-s", &session, "--on-permission", "deny", &script]).await;
    assert!(ran.status.success(), "{ran:?}");
    assert_eq!(daemon.agent.answers()[1]["result"], json!({"action": "decline"}));
}

#[tokio::test]
async fn any_other_question_is_told_in_the_reply_with_how_to_answer_it() {
    let (daemon, mut client, session) = session_with(&[]).await;
    client.prompt(&session, &form(json!({"question_0": colours(), "question_1": colours()}))).await;
    client.update(&session, "agent_message_chunk").await;
    let mut later = join(&daemon, &session, json!({})).await;
    later.update(&session, "agent_message_chunk").await;
    for reader in [client, later] {
        let text = reader.text(&session);
        assert!(["Which?", "Red: Paint it Red", "acpd web"].iter().all(|words| text.contains(words)), "{text}");
    }
}

#[tokio::test]
async fn an_errors_cause_is_taken_from_its_data() {
    let (daemon, _client, session) = session_with(&[]).await;
    let error = json!({"code": -32603, "message": "Internal error", "data": {"message": "Out of credit"}});
    let script = format!(r#"raw {{"jsonrpc":"2.0","id":$ID,"error":{error}}} ;; hang"#);
    let ran = daemon.run(&["prompt", "-s", &session, &script]).await;
    assert!(String::from_utf8_lossy(&ran.stderr).contains("Out of credit"), "{ran:?}");
    assert!(export(&daemon, &session).await.contains("The turn failed: Out of credit"));
}

#[tokio::test]
async fn a_list_of_sessions_leaves_out_what_is_absent() {
    let daemon = Daemon::start().await;
    let (mut client, _) = begin(&daemon, json!({})).await;
    let list = client.ok("session/list", json!({})).await;
    assert!(list["sessions"][0].is_object() && !list.to_string().contains(":null"), "{list}");
}

#[tokio::test]
async fn a_client_that_hears_only_during_its_prompt_is_then_told_what_goes_on() {
    let (daemon, mut first, session) = session_with(&[]).await;
    first.prompt(&session, "ask ;; echo theirs").await;
    first.permission().await;
    let mut neovim = Acp::open(&daemon, Transport::WebSocket).await.unwrap();
    neovim.ok("initialize", json!({"protocolVersion": 1, "clientInfo": {"name": "CodeCompanion.nvim"}})).await;
    neovim.load(&session).await;
    let dropped = neovim.permission().await;
    let prompt = neovim.prompt(&session, "echo mine").await;
    let again = neovim.permission().await;
    assert_eq!(again["params"]["toolCall"], dropped["params"]["toolCall"]);
    // `acpd connect` would pass a request with a `requestId` on only once.
    assert!(again["params"]["_meta"]["qwen"]["requestId"].is_null());
    neovim.choose(&again, "allow").await;
    neovim.stop_reason(&prompt).await;
    let text = neovim.text(&session);
    let places = ["Another turn", "theirs\n", "Your turn", "mine"].map(|words| text.find(words).unwrap());
    assert!(places.is_sorted(), "{text}");
}
