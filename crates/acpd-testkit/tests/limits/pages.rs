//! Pages of history and of sessions, and the fields of REST calls.

use crate::*;

#[tokio::test]
async fn a_load_is_whole_up_to_its_limit_and_says_when_it_is_not() {
    let daemon = capped().start().await;
    let (mut client, session) = begin_acp(&daemon).await;
    let (limit, chunk) = (stated("History in a REST load"), 64 << 10);
    let mut grow_and_load = async |bytes: usize| {
        client.turn(&session, &format!("flood {} {chunk}", bytes / chunk)).await;
        let mut loaded = daemon.post(&format!("/session/{session}/load"), json!({})).await.expect(200);
        (loaded["compactedReplay"][0]["type"].take(), loaded["historyHasMore"] == true)
    };
    assert_eq!(grow_and_load(limit - chunk).await, (json!("session_update"), false));
    assert_eq!(grow_and_load((1 << 20) + 3 * chunk).await, (json!("history_truncated"), true));
}

#[tokio::test]
async fn a_page_of_history_is_bounded() {
    let daemon = capped().start().await;
    let (mut client, session) = begin_acp(&daemon).await;
    let limit = stated("Entries of `_acpd/session/history`");
    client.turn(&session, &format!(r#"cork ;; repeat {limit} update {{"sessionUpdate":"x"}}"#)).await;
    let page = async |asked| {
        length(&client.ok("_acpd/session/history", json!({"sessionId": session, "limit": asked})).await["entries"])
    };
    assert_eq!(around(limit, page).await, [limit; 2]);

    let limit = stated("Entries of a transcript page");
    let page = async |asked| daemon.get(&format!("/session/{session}/transcript?limit={asked}")).await;
    let [full, refused] = around(limit, page).await;
    assert_eq!((length(&full.expect(200)["events"]), refused.status), (limit, 400));
}

#[tokio::test]
async fn a_page_of_sessions_is_bounded() {
    let daemon = capped().args(["--max-sessions", "0"]).start().await;
    let limit = stated("Sessions in a page of `_acpd/session/list`");
    for _ in 0..=limit {
        begin(&daemon).await;
    }
    let shape = |page: Value| (length(&page["sessions"]), page["nextCursor"].is_string());
    let mut client = daemon.acp(Transport::WebSocket).await;
    let page = async |asked| shape(client.ok("_acpd/session/list", json!({"limit": asked})).await);
    assert_eq!(around(limit, page).await, [(limit, true); 2]);

    let (limit, workspace) =
        (stated("Sessions in a page of the REST list"), daemon.workspace.to_str().unwrap().replace('/', "%2F"));
    let page =
        async |asked| shape(daemon.get(&format!("/workspace/{workspace}/sessions?size={asked}")).await.expect(200));
    assert_eq!(around(limit, page).await, [(limit, true); 2]);
}

#[tokio::test]
async fn the_fields_of_a_rest_call_are_bounded() {
    let answered = ["session/btw", "workspace/agents/generate", "workspace/generation/start", "workspace/mcp/restart"];
    let results = Value::from_iter(answered.map(|method| (format!("qwen/control/{method}"), json!({}))));
    let daemon = capped()
        .agent(json!({"initialize": {"agentInfo": {"name": "qwen-code"}}, "modes": ["default"], "results": results}))
        .start()
        .await;
    let (session, _) = begin(&daemon).await;
    let question = stated("Characters of a side question or a subagent's description");
    for (path, field, limit) in [
        (&*format!("{session}/btw"), "question", question),
        ("/workspace/agents/generate", "description", question),
        ("/workspace/generate", "prompt", stated("Characters of a prompt to `/workspace/generate`")),
    ] {
        let post = async |chars| daemon.post(path, json!({field: "é".repeat(chars)})).await.status;
        assert_eq!(around(limit, post).await, [200, 400], "{path}");
    }
    for route in ["/workspace/mcp/$/restart", "/workspace/tools/$/enable"] {
        let post =
            async |chars| daemon.post(&route.replace('$', &"n".repeat(chars)), json!({"enabled": true})).await.status;
        assert_eq!(around(stated("Characters of a tool's or an MCP server's name"), post).await, [200, 400], "{route}");
    }
    for (method, start, limit) in [
        ("POST", "/workspace/acp/preheat?timeoutMs=", stated("`timeoutMs` of a preheat")),
        ("GET", &format!("{session}/events?maxQueued="), stated("`maxQueued` of a stream")),
    ] {
        let call = async |number| daemon.request(method, &format!("{start}{number}")).send().await.unwrap().status();
        assert_eq!(around(limit, call).await, [200, 400], "{start}");
    }
}
