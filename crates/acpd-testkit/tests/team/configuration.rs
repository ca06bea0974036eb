//! Flags, variables and `acpd.toml`.

use crate::support::*;
use acpd_testkit::{Daemon, DaemonBuilder, Transport};
use serde_json::json;
use std::collections::BTreeSet;

const MANUAL: &str = include_str!("../../../../docs/configuration.md");

async fn public_url(builder: DaemonBuilder) -> String {
    builder.start().await.get("/acpd/status").await.expect(200)["url"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() {
    let file = || Daemon::builder().config("public-url = 'https://file.example'");
    let variable = || file().env("ACPD_PUBLIC_URL", "https://variable.example");
    assert_eq!(public_url(file().env("ACPD_PUBLIC_URL", "")).await, "https://file.example");
    assert_eq!(public_url(variable()).await, "https://variable.example");
    assert_eq!(public_url(variable().args(["--public-url", "https://flag.example"])).await, "https://flag.example");
}

#[tokio::test]
async fn a_higher_layer_replaces_lists_switches_and_rival_settings() {
    let daemon = Daemon::builder()
        .without("--token")
        .config("no-auth = true\nno-acp-http = true\nallow-host = ['file.example']")
        .file("token.txt", "\u{feff}from-a-file\r\n")
        .env("ACPD_TOKEN", "from-a-variable")
        .env("ACPD_NO_ACP_HTTP", "false")
        .env("ACPD_ALLOW_HOST", "a.example, b.example")
        .args(["--token-file", "$ROOT/token.txt"])
        .start()
        .await;
    daemon.with_token("from-a-variable").get("/acpd/me").await.expect(401);
    let owner = daemon.with_token("from-a-file");
    owner.with_header("host", "b.example").acp(Transport::WebSocket).await;
    owner.with_header("host", "file.example").get("/acpd/me").await.expect(403);
}

#[tokio::test]
async fn a_file_saved_on_windows_works_and_its_paths_start_beside_it() {
    let text = "\u{feff}# mine\r\n\r\nworkspace = ['one', '~/two']\r\nmax_sessions = 1_000\r\n\r\n\
                [agents.second]\r\ncommand = './agent.sh'\r\nargs = ['$STORE']\r\nenv = { MARK = 'two' }\r\nmode = 'plan'\r\n\
                [agents.first]\r\ncommand = ['$AGENT', '$STORE']\r\n";
    let builder = Daemon::builder().without("--workspace").agent_command(&[]).agent(json!({"modes": ["ask", "plan"]}));
    let builder =
        builder.file("one/.keep", "").file("home/two/.keep", "").file("agent.sh", "#!/bin/sh\nexec $AGENT \"$@\"");
    let daemon = builder.config(text).start().await;
    let status = daemon.get("/acpd/status").await.expect(200);
    assert_eq!(status["workspaces"], json!([daemon.root.join("one"), daemon.home.join("two")]));
    assert_eq!(status["agents"], json!(["second", "first"]));

    for (agent, has_mark, mode) in [("second", true, "plan"), ("first", false, "ask")] {
        let mut client =
            daemon.with_agent(agent).with_workspace(daemon.root.join("one")).acp(Transport::WebSocket).await;
        let session = client.new_session().await;
        assert_eq!(client.turn(&session, "env MARK").await == "two", has_mark);
        assert_eq!(client.turn_json(&session, "state").await["mode"], mode);
    }
}

#[tokio::test]
async fn a_fault_in_the_file_is_named_with_its_line_and_a_way_out() {
    for (text, parts) in [
        ("port = 1\r\n\r\nmax_sesions = 3", &["line 3", "did you mean `max-sessions`"][..]),
        ("\nweb-console = 1\npolicy = 'consensus'", &["line 2", "no setting"]),
        ("policy = 'consensus'", &["line 1", "did you mean `permission-policy`"]),
        ("\npermission-policy = 'concensus'", &["line 2", "did you mean `consensus`"]),
        ("\nagent = 'claud'", &["line 2", "did you mean `claude`"]),
        ("\nagent =\u{a0}'demo'", &["line 2", "no-break space"]),
        ("agent = “demo”", &["line 1", "curly quote"]),
        ("[agents.claude]\nenv = 'KEY=hush'", &["line 2", "expected a map"]),
        ("port = 70000", &["line 1", "65535"]),
        ("max-sessions = 'many'", &["line 1", "whole number"]),
        ("max-agents = 0", &["line 1", "max-agents"]),
        ("port = [1, 2]", &["line 1", "not a list"]),
        ("no-web = 'maybe'", &["line 1", "true or false"]),
        ("no-auth = true\ntoken = 'hush'", &["line 2", "--no-auth"]),
        ("port = 1\ntoken = \"hush", &["line 2"]),
        ("[server]\nport = 1", &["line 1", "[agents.NAME]"]),
        ("[agents.mine]\ncommand = 'a'\nagrs = []", &["line 3", "did you mean `args`"]),
        ("\n[agents.mine]\nargs = []", &["line 2", "needs a `command`"]),
        ("[agents.'a/b']\ncommand = 'a'", &["line 1", "name"]),
        ("[[rule]]\nkind = 'read'\neffect = 'alow'", &["line 3", "did you mean `allow`"]),
        ("[[rule]]\neffect = 'deny'\n\n[[rule]]\neffect = 'allow'", &["line 4", "needs a `kind`"]),
        ("[[rules]]\neffect = 'deny'", &["line 1", "[[rule]]"]),
    ] {
        let failure = Daemon::builder().config(text).failure().await;
        assert_has(&failure.stderr, &[&["acpd.toml"], parts].concat());
        assert!(!failure.stderr.contains("hush"));
    }
}

#[tokio::test]
async fn a_bad_flag_or_variable_is_named() {
    let flagged = |flags: &str| Daemon::builder().args(flags.split(' '));
    for (builder, parts) in [
        (Daemon::builder().env("ACPD_ISOLATION", "sesion"), ["ACPD_ISOLATION", "did you mean `session`"]),
        (Daemon::builder().env("QWEN_SERVE_PROMPT_DEADLINE_MS", "-1"), ["QWEN_SERVE_PROMPT_DEADLINE_MS", "whole"]),
        (flagged("--event-ring-size 1000001"), ["--event-ring-size", "1000000"]),
        (flagged("--compacted-replay-max-bytes 0"), ["--compacted-replay-max-bytes", "1.."]),
        (flagged("--max-sessions -1"), ["--max-sessions", "invalid value"]),
        (flagged("--initialize-timeout-ms 0"), ["--initialize-timeout-ms", "1.."]),
        (flagged("--mcp-budget-mode enforce"), ["enforce", "--mcp-client-budget"]),
        (flagged("--agent claud"), ["claud", "did you mean `claude`"]),
        (flagged("--workspace $ROOT/absent"), ["absent", "No such file"]),
        (flagged("--config $ROOT/absent.toml"), ["absent.toml", "No such file"]),
        (flagged("--notify-url ftp://a:b@localhost"), ["--notify-url", "https://"]),
        (flagged("--token "), ["token", "empty"]),
    ] {
        assert_has(builder.failure().await.stderr, &parts);
    }
    let daemon = Daemon::builder().env("ACPD_REQUIRE_ATUH", "1").start().await;
    assert_has(daemon.stderr(), &["did you mean ACPD_REQUIRE_AUTH"]);
}

#[tokio::test]
async fn a_workspaces_own_file_is_not_read() {
    let daemon = Daemon::builder().without("--token").file("workspace/acpd.toml", "no-auth = true").start().await;
    daemon.without_token().get("/acpd/me").await.expect(401);
}

#[tokio::test]
async fn the_command_line_of_qwen_serve_works() {
    let flags = "--http-bridge --web --require-auth --max-sessions 0 --max-pending-prompts-per-session 5 \
                 --max-connections 256 --event-ring-size 8000 --compacted-replay-max-bytes 4194304 \
                 --max-journal-events 10000 --max-journal-bytes 8388608 --initialize-timeout-ms 60000 \
                 --session-restore-timeout-ms 60000 --permission-response-timeout-ms 0 --prompt-deadline-ms 600000 \
                 --session-idle-timeout-ms 0 --session-reap-interval-ms 0 --channel-idle-timeout-ms 0 \
                 --writer-idle-timeout-ms 60000 --mcp-client-budget 3 --enable-session-shell";
    let qwens = || Daemon::builder().without("--token").env("QWEN_SERVER_TOKEN", " qwens\n").args(flags.split(' '));
    let daemon = qwens().start().await;
    assert_eq!(daemon.stderr().matches("--event-ring-size has no effect").count(), 1);
    let mut client = daemon.with_token("qwens").acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    let budget = client.turn(&session, "env QWEN_SERVE_MCP_CLIENT_BUDGET ;; env QWEN_SERVE_MCP_BUDGET_MODE").await;
    assert_eq!(budget, "3warn");

    let daemon = qwens().env("QWEN_SERVE_ACP_HTTP", "0").start().await;
    daemon.with_token("qwens").post("/acp", json!({})).await.expect(404);
}

#[tokio::test]
async fn the_manual_has_every_setting_with_its_default() {
    let help = stdout(
        Daemon::builder().stopped().command(&["serve", "--help"]).env("COLUMNS", "1000").output().await.unwrap(),
    );
    let default = |entry: &str| {
        let value = entry.split_once("[default: ")?.1.split_once(']')?.0;
        (!value.contains(' ')).then(|| value.to_owned())
    };
    let entries = help.split("\n      --").skip(1);
    let flags = Vec::from_iter(entries.map(|entry| (entry.split_whitespace().next().unwrap(), default(entry))));
    let rows = Vec::from_iter(MANUAL.lines().filter_map(|row| row.strip_prefix("| `--")?.split_once(['`', ' '])));
    assert!(flags.len() > 40);
    assert_eq!(BTreeSet::from_iter(rows.iter().map(|row| row.0)), BTreeSet::from_iter(flags.iter().map(|flag| flag.0)));
    for (flag, default) in flags {
        let stated = rows.iter().find(|row| row.0 == flag).unwrap().1.split('|').nth(1).unwrap();
        assert!(default.is_none_or(|default| stated.trim().trim_matches('`') == default), "--{flag}: {stated}");
    }
}

#[tokio::test]
async fn the_manuals_example_starts() {
    let example = MANUAL.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let builder = Daemon::builder().agent_command(&[]).args(["--no-preheat"]).config(example);
    let status = builder.start().await.get("/acpd/status").await.expect(200);
    assert_eq!(status["agents"], json!(["claude", "mine"]));
}
