//! `acpd search`.

use crate::*;
use acpd_testkit::Daemon;

const TWO_AGENTS: &str = r#"
agents.first = { command = "$AGENT", args = ["$STORE"] }
agents.second = { command = "$AGENT", args = ["$STORE"] }
"#;

#[tokio::test]
async fn the_command_filters_and_prints_hits_with_control_characters_spelt_out() {
    let builder = Daemon::builder().config(TWO_AGENTS).agent_command(&[]);
    let daemon = builder.file("workspace/a/b/x", "").file("workspace/ab/x", "").start().await;
    let deep = session_saying(&daemon.with_workspace(daemon.workspace.join("a/b")), "a lynx\u{1b}[2J\nruns").await;
    let beside = session_saying(&daemon.with_workspace(daemon.workspace.join("ab")), "a lynx sleeps").await;
    let other = session_saying(&daemon.with_agent("second"), "a lynx eats").await;
    search(&mut begin(&daemon).await.0, json!({"query": ""})).await;

    let sessions = async |args: &[&str]| {
        let output = daemon.run(&[&["search", "--json"], args].concat()).await;
        let hits: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        Vec::from_iter(hits.iter().map(|hit| hit["sessionId"].as_str().unwrap().to_owned()))
    };
    assert_eq!(sessions(&["lynx"]).await, [&*other, &beside, &deep]);
    assert_eq!(sessions(&["lynx", "--limit", "1"]).await, [&*other]);
    assert_eq!(sessions(&["lynx", "--agent", "first"]).await, [&*beside, &deep]);
    assert_eq!(sessions(&["lynx", "--cwd", "a"]).await, [&*deep]);
    assert_eq!(sessions(&["sleeps", "lynx"]).await, [&*beside]);
    assert!(sessions(&["puma"]).await.is_empty());

    let shown = String::from_utf8(daemon.run_as_owner(&["search", "runs"]).await.stdout).unwrap();
    assert!(shown.starts_with(&deep) && shown.contains("reply") && shown.ends_with("[2J runs\n"), "{shown}");
    assert!(!shown.contains('\u{1b}'));
    let nothing = daemon.run(&["search", "puma"]).await;
    assert_eq!(
        (nothing.status.code(), &*nothing.stdout, &*nothing.stderr),
        (Some(0), &b""[..], &b"Nothing matches.\n"[..])
    );
}
