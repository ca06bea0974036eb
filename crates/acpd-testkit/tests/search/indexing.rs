//! How the index keeps up, and how it is made again.

use crate::*;
use acpd_bridge::{Caller, Settings};
use acpd_testkit::disk::Kind;
use acpd_testkit::{Daemon, Disk, Embedded, Fault};
use acpd_wire::search::Search;
use std::fs;
use std::path::Path;
use std::time::Duration;

/// The clock stands still, so the search has waited for no timer.
#[tokio::test(start_paused = true)]
async fn a_message_is_found_by_the_first_search_after_its_end() {
    let bridge = Embedded::start(Settings::default(), json!({})).await;
    let session = bridge.begin().await;
    for word in ["gannet", "puffin"] {
        session.turn(&say(&[word])).await;
        let found = bridge.search(&Caller::owner(), Search { query: word.into(), ..Search::default() }).await.unwrap();
        assert_eq!((found.hits.len(), found.indexing), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn the_index_is_made_unasked_and_is_closed_when_it_is_not_used() {
    let bridge = Embedded::start(Settings::default(), json!({})).await;
    let has = |name: &str| bridge.workspace.with_file_name("data").join(name).exists();
    bridge.pass(Duration::from_secs(60)).await;
    assert!(!has("search.sqlite"));
    bridge.begin().await.turn(&say(&["gannet"])).await;
    bridge.pass(Duration::from_secs(30)).await;
    assert!(has("search.sqlite") && !has("search.sqlite-wal"));
    bridge.search(&Caller::owner(), Search { query: "gannet".into(), ..Search::default() }).await.unwrap();
    assert!(has("search.sqlite-wal"));
    bridge.pass(Duration::from_secs(30)).await;
    assert!(!has("search.sqlite-wal"));
}

#[tokio::test]
async fn results_say_so_until_the_stored_sessions_are_indexed() {
    let mut daemon = Disk::under(Daemon::builder()).start().await;
    for _ in 0..3 {
        session_saying(&daemon, "a gannet").await;
    }
    daemon.stop().await;
    let _ = fs::remove_file(daemon.data.join("search.sqlite"));
    let disk = Disk::of(&daemon);
    disk.fail(&Fault { path: "search.sqlite".into(), ..Fault::all(&[Kind::Write]) });
    daemon.start_again().await;
    let output = daemon.run(&["search", "gannet", "--json"]).await;
    assert_eq!(String::from_utf8_lossy(&output.stdout), "[]\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("3 sessions are still being indexed"), "{output:?}");
    disk.mend();
    assert_eq!(find(&mut daemon.acp(Transport::WebSocket).await, "gannet", "kind").await.len(), 3);
}

#[tokio::test]
async fn what_a_killed_daemon_had_not_indexed_is_found_once() {
    let mut daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    client.turn(&session, &say(&["first gannet"])).await;
    assert_eq!(find(&mut client, "gannet", "kind").await.len(), 1);
    client.turn(&session, &say(&["second gannet"])).await;
    daemon.kill().await;
    daemon.start_again().await;
    let found = find(&mut daemon.acp(Transport::WebSocket).await, "gannet", "snippet").await;
    assert_eq!(found, ["second gannet", "first gannet"]);
}

#[tokio::test]
async fn a_lost_or_damaged_index_is_made_again() {
    fn change(sql: &str, path: &Path) {
        rusqlite::Connection::open(path).unwrap().execute_batch(sql).unwrap();
    }
    let harms: [fn(&Path); 7] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, "").unwrap(),
        |path| fs::write(path, "not a database ".repeat(999)).unwrap(),
        |path| fs::File::options().write(true).open(path).unwrap().set_len(3000).unwrap(),
        |path| {
            change("UPDATE blocks SET packed = unhex(hex(substr(packed, 1, length(packed) - 4)) || '00000000')", path)
        },
        |path| change("DELETE FROM words_data WHERE id > 10", path),
        |path| change("UPDATE made SET by = 'another version'; DELETE FROM blocks", path),
    ];
    let mut daemon = Daemon::start().await;
    session_saying(&daemon, "a gannet").await;
    let (path, count) = (daemon.data.join("search.sqlite"), async |daemon: &Daemon| {
        find(&mut daemon.acp(Transport::WebSocket).await, "gannet", "kind").await.len()
    });
    assert_eq!(count(&daemon).await, 1);
    for (number, harm) in harms.into_iter().enumerate() {
        daemon.stop().await;
        harm(&path);
        daemon.start_again().await;
        assert_eq!(count(&daemon).await, 1, "harm {number}");
    }
    fs::remove_file(path).unwrap();
    assert_eq!(count(&daemon).await, 1);
}
