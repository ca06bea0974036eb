//! What acpd itself does for a confined session is confined with it.

use crate::{begin, in_repository, ok, setup, sh};
use acpd_testkit::{Acp, Daemon, Transport};
use serde_json::{Value, json};

const SECRET: &str = "mkdir home/.ssh; echo secret >home/.ssh/id";

async fn terminal(client: &mut Acp, session: &str, create: Value) -> String {
    let rest = r#"request terminal/wait_for_exit {"terminalId":"$terminalId"} ;; request terminal/output {"terminalId":"$terminalId"}"#;
    client.turn(session, &format!("request terminal/create {create} ;; {rest}")).await
}

#[tokio::test]
async fn a_terminal_is_confined_even_where_a_client_offers_its_own() {
    for served_by in ["host", "client"] {
        let daemon = in_repository(Daemon::builder().args(["--terminal", served_by, "--fs", served_by]), SECRET).await;
        let mut client = daemon.acp(Transport::WebSocket).await;
        let session = client.ok("session/new", setup(&daemon, json!({"sandbox": true}))).await["sessionId"].take();
        let session = session.as_str().unwrap();
        client.turn(session, "run echo shared >/tmp/note").await;
        let said = terminal(&mut client, session, json!({"command": "cat /tmp/note ~/.ssh/id"})).await;
        assert!(said.contains("shared") && said.contains("No such file") && !said.contains("secret"), "{said}");

        // The loader of a program outside would write this file.
        let (log, debug) = (daemon.root.join("loader"), json!({"name": "LD_DEBUG", "value": "files"}));
        let env = json!([debug, {"name": "LD_DEBUG_OUTPUT", "value": log}]);
        terminal(&mut client, session, json!({"command": "true", "env": env})).await;
        assert_eq!(sh(&daemon.root, "ls | grep loader || true"), "");
        let smuggled = json!([{"name": "A", "value": "a\0--bind\0/\0/outer"}]);
        assert!(terminal(&mut client, session, json!({"command": "ls /outer", "env": smuggled})).await.contains("NUL"));

        sh(&daemon.workspace, "ln -s .git/hooks link");
        for path in [".git/hooks/pre-commit", ".claude/settings.json", "link/pre-commit", ".mcp.json"] {
            let said = client.turn(session, &format!("write $CWD/{path} planted")).await;
            assert!(said.contains("read-only"), "{path}: {said}");
        }
        assert_eq!(client.turn(session, "write $CWD/b text").await, "result {}");
    }
}

#[tokio::test]
async fn the_shell_and_a_worktrees_set_up_and_hooks_are_confined() {
    let probe = "cat ~/.ssh/id >>seen 2>/dev/null || echo confined >>seen";
    let hooks = format!(
        "{SECRET}; echo seen >workspace/.git/info/exclude; for hook in post-checkout pre-commit post-merge; do
         printf '#!/bin/sh\\n{probe}\\n' >workspace/.git/hooks/$hook; chmod +x workspace/.git/hooks/$hook; done"
    );
    let daemon =
        in_repository(Daemon::builder().args(["--enable-session-shell", "--worktree-setup", probe]), &hooks).await;
    let (mut client, session) = begin(&daemon, json!({"sandbox": true, "worktree": {}})).await;
    client.turn(&session, "run echo 21 >>$CWD/a").await;
    client.ok("_qwen/session/shell", json!({"sessionId": session, "command": probe})).await;
    ok(&daemon, &["merge", &session]).await;
    assert_eq!(
        client.turn(&session, "run cat $CWD/seen").await.trim(),
        format!("exit 0 {}", ["confined"; 4].join("\n"))
    );
    assert_eq!(sh(&daemon.workspace, "tail -1 a; ls"), "21\na\n");
}
