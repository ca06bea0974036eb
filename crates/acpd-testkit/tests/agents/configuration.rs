//! Where a setting comes from, and what a mistake in one costs.

use crate::{assert_says, begin};
use acpd_testkit::{Daemon, DaemonBuilder};
use serde_json::json;

/// The mode that a session starts in, which shows which `mode` setting won.
async fn mode(builder: DaemonBuilder) -> String {
    let daemon = builder.agent(json!({"modes": ["default", "file", "variable", "flag"]})).start().await;
    let (mut client, session) = begin(&daemon).await;
    client.turn_json(&session, "state").await["mode"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file_which_beats_the_default() {
    let file = || Daemon::builder().config("mode = 'file'");
    assert_eq!(mode(Daemon::builder()).await, "default");
    assert_eq!(mode(file()).await, "file");
    assert_eq!(mode(file().env("ACPD_MODE", "variable")).await, "variable");
    assert_eq!(mode(file().env("ACPD_MODE", "variable").args(["--mode", "flag"])).await, "flag");
}

#[tokio::test]
async fn the_users_file_is_read_even_as_windows_saves_it_and_a_workspaces_never() {
    let windows = "\u{feff}# Mine\r\n\r\nmode = \"file\"\r\n";
    assert_eq!(mode(Daemon::builder().file("home/.config/acpd/acpd.toml", windows)).await, "file");
    assert_eq!(mode(Daemon::builder().file("workspace/acpd.toml", windows)).await, "default");
}

#[tokio::test]
async fn a_mistake_is_an_error_with_its_line_and_a_suggestion() {
    for (text, suggestion) in [
        ("\nmax-agentz = 3", "max-agents"),
        ("\nisolation = 'sesion'", "session"),
        ("\nmax-agents = 'many'", "max-agents"),
        ("[agents.mine]\ncomand = 'x'", "`command`"),
        ("\nagent = 'claud'", "claude"),
    ] {
        let failure = Daemon::builder().config(text).failure().await;
        assert!(!failure.status.success());
        assert_says(&failure.stderr, "line 2");
        assert_says(&failure.stderr, suggestion);
    }
    assert_says(&Daemon::builder().env("ACPD_MAX_AGENTS", "many").failure().await.stderr, "ACPD_MAX_AGENTS");
}
