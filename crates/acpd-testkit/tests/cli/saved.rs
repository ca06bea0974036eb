//! Files as people save them work like clean ones, or are refused with the cause.

use crate::{Ran, finish, run, spawn};
use acpd_testkit::{Daemon, TOKEN};
use tokio::io::AsyncWriteExt;

fn untidy(text: &str) -> [Vec<u8>; 4] {
    let windows = text.replace('\n', "\r\n");
    [format!("\u{feff}{windows}"), format!("\r\n\r\n{windows}\r\n"), text.trim_end().into(), windows].map(Vec::from)
}

/// With a byte order mark, as PowerShell writes, and without.
fn utf16(text: &str) -> [Vec<u8>; 2] {
    [&format!("\u{feff}{text}"), text].map(|text| text.encode_utf16().flat_map(u16::to_le_bytes).collect())
}

#[track_caller]
fn assert_names_the_encoding(ran: Ran, file: &str) {
    assert!(ran.code == 1 && ran.stderr.contains(file) && ran.stderr.contains("save it as UTF-8"), "{ran:?}");
}

#[tokio::test]
async fn a_token_file() {
    let daemon = Daemon::start().await;
    let status = async |bytes| {
        std::fs::write(daemon.workspace.join("token.txt"), bytes).unwrap();
        run(&daemon, &["status", "--token-file", "token.txt"]).await
    };
    for bytes in untidy(&format!("{TOKEN}\n")) {
        status(bytes).await.ok();
    }
    for bytes in utf16(TOKEN) {
        assert_names_the_encoding(status(bytes).await, "token.txt");
    }
}

#[tokio::test]
async fn a_configuration_with_a_rule() {
    let text = "# mine\nmax_sessions = 3\n[[rule]]\nname = \"never\"\neffect = \"deny\"\n";
    let saved = |bytes| {
        let daemon = Daemon::builder().config("").stopped();
        std::fs::write(daemon.root.join("acpd.toml"), bytes).unwrap();
        daemon
    };
    for mut daemon in untidy(text).map(saved) {
        daemon.start_again().await;
        let ran = run(&daemon, &["prompt", "ask"]).await;
        assert!(ran.stderr.contains(r#"the rule "never": Reject"#), "{ran:?}");
    }
    for daemon in utf16(text).map(saved) {
        assert_names_the_encoding(run(&daemon, &["serve", "--config", "$ROOT/acpd.toml"]).await, "acpd.toml");
    }
}

#[tokio::test]
async fn a_prompt_on_stdin_and_an_attachment() {
    let daemon = Daemon::start().await;
    let prompt = async |bytes: &[u8]| {
        let mut child = spawn(&daemon, &["prompt", "-"]);
        child.stdin.take().unwrap().write_all(bytes).await.unwrap();
        finish(child).await
    };
    for bytes in untidy("echo é\n") {
        assert_eq!(prompt(&bytes).await.ok(), "é\n");
    }
    for bytes in utf16("echo a\n") {
        assert_names_the_encoding(prompt(&bytes).await, "stdin");
        for file in ["notes.md", "data.json"] {
            std::fs::write(daemon.workspace.join(file), &bytes).unwrap();
            assert_names_the_encoding(run(&daemon, &["prompt", "-f", file, "echo a"]).await, file);
        }
    }
}

#[tokio::test]
async fn variables_from_a_file_with_crlf() {
    let builder = Daemon::builder().without("--data-dir").env("ACPD_DATA_DIR", "$ROOT/data\r");
    let daemon = builder.env("ACPD_MAX_SESSIONS", "3\r").env("ACPD_PUBLIC_URL", "\r").start().await;
    assert!(daemon.data.join("daemon.json").exists());
    run(&daemon, &["status"]).await.ok();
}

#[tokio::test]
async fn a_key_in_both_spellings_and_a_file_with_no_end_are_refused() {
    let twice = Daemon::builder().config("max-sessions = 1\nmax_sessions = 2").failure().await;
    assert!(twice.stderr.contains("line 2: `max-sessions` is set twice"), "{twice:?}");
    let endless = run(&Daemon::builder().stopped(), &["prompt", "-f", "/dev/zero", "echo a"]).await;
    assert!(endless.stderr.contains("/dev/zero: it is larger than 256 MiB"), "{endless:?}");
}
