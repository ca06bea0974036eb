//! A deleted session's text leaves every file.

use crate::*;
use acpd_testkit::{Daemon, within};
use std::fs;
use std::path::{Path, PathBuf};

/// No other term begins like one of these, so the index stores each one whole.
const SECRETS: [&str; 3] = ["qqtitle7", "xxprompt7", "zzreply7"];

fn files_with(word: &str, directory: &Path) -> Vec<PathBuf> {
    let has_it = |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains(word);
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(
            |path| if path.is_dir() { files_with(word, &path) } else { Vec::from_iter(has_it(&path).then_some(path)) },
        )
        .collect()
}

/// Deletes a session whose words are in the catalog and the index, between two that stay.
async fn with_deleted_session() -> Daemon {
    let daemon = Daemon::start().await;
    session_saying(&daemon, "kept before").await;
    let (mut client, session) = begin(&daemon).await;
    client.turn(&session, &format!("echo {}", SECRETS[1])).await;
    client.turn(&session, &say(&["zzre", "ply7"])).await;
    assert!(daemon.run(&["rename", &session, SECRETS[0]]).await.status.success());
    session_saying(&daemon, "kept after").await;
    for secret in SECRETS {
        assert!(!find(&mut client, secret, "kind").await.is_empty());
    }
    for (secret, file) in SECRETS.into_iter().zip(["catalog", "catalog", "search"]) {
        assert!(format!("{:?}", files_with(secret, &daemon.data)).contains(file), "{secret}");
    }
    assert!(daemon.run(&["rm", "--yes", &session]).await.status.success());
    for secret in SECRETS {
        assert!(find(&mut client, secret, "kind").await.is_empty());
    }
    daemon
}

fn is_clean(daemon: &Daemon) -> bool {
    SECRETS.iter().all(|secret| files_with(secret, &daemon.data).is_empty())
}

/// The index's copy of the text is compressed, so it is counted and not searched.
async fn assert_only_the_others_are_left(daemon: &Daemon) {
    assert_eq!(find(&mut daemon.acp(Transport::WebSocket).await, "kept", "kind").await.len(), 2);
    let index = rusqlite::Connection::open(daemon.data.join("search.sqlite")).unwrap();
    assert_eq!(index.query_row("SELECT count(DISTINCT session) FROM blocks", [], |row| row.get(0)), Ok(2));
}

/// The wait gives up after a minute.
#[tokio::test]
async fn it_is_gone_within_a_minute_even_if_the_daemon_is_killed_meanwhile() {
    let forget = async |is_killed| {
        let mut daemon = with_deleted_session().await;
        if is_killed {
            daemon.kill().await;
            daemon.start_again().await;
        }
        let mut looks = tokio::time::interval(std::time::Duration::from_millis(200));
        within("the text to go", async {
            while !is_clean(&daemon) {
                looks.tick().await;
            }
        })
        .await;
        assert_only_the_others_are_left(&daemon).await;
    };
    tokio::join!(forget(false), forget(true));
}

#[tokio::test]
async fn it_is_gone_when_the_daemon_has_stopped() {
    let mut daemon = with_deleted_session().await;
    daemon.stop().await;
    assert!(is_clean(&daemon));
    daemon.start_again().await;
    assert_only_the_others_are_left(&daemon).await;
}
