//! A data directory that something else has damaged or claimed.

use crate::{Session, durable, is_turn_end};
use acpd_testkit::{Daemon, Endpoint, Transport, eventually, sequence};
use serde_json::json;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

pub fn log(daemon: &Daemon, session: &Session) -> PathBuf {
    daemon.data.join(format!("sessions/{}.jsonl", session.id))
}

pub fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entry = |path: PathBuf| match path.is_dir() {
        true => contents(&path),
        false => [(path.clone(), fs::read(&path).unwrap_or_default())].into(),
    };
    fs::read_dir(dir).unwrap().flat_map(|found| entry(found.unwrap().path())).collect()
}

fn is_kept(daemon: &Daemon, bytes: &str) -> bool {
    contents(&daemon.data).values().any(|content| String::from_utf8_lossy(content).contains(bytes))
}

pub async fn listed(daemon: &Endpoint) -> Vec<String> {
    let path = format!("/workspace/{}/sessions", daemon.workspace.to_str().unwrap().replace('/', "%2F"));
    let page = daemon.get(&path).await.expect(200);
    page["sessions"].as_array().unwrap().iter().map(|row| row["sessionId"].as_str().unwrap().into()).collect()
}

async fn is_reported(daemon: &Daemon, words: &str) {
    eventually(&format!("a report of {words}"), async || daemon.stderr().contains(words)).await;
}

#[tokio::test]
async fn a_torn_tail_is_cut_and_the_turn_goes_on() {
    let mut daemon = durable().start().await;
    let mut session = Session::create(&daemon).await;
    let prompt = session.prompt(&daemon, "echo before ;; gate go ;; echo after").await;
    session.until_text(&daemon, "before").await;
    daemon.kill().await;
    let text = fs::read_to_string(log(&daemon, &session)).unwrap();
    let event = text.lines().rfind(|line| line.contains("before")).unwrap();
    write!(File::options().append(true).open(log(&daemon, &session)).unwrap(), "{event}\n{}", &event[..20]).unwrap();
    daemon.start_again().await;
    daemon.agent.open_gate("go");
    session.completes(&daemon, &prompt).await;

    session.events.clear();
    session.completes(&daemon, &prompt).await;
    assert_eq!(session.text(), "beforeafter");
}

#[tokio::test]
async fn any_one_damaged_line_costs_only_what_shares_its_checksum() {
    let mut daemon = Daemon::builder().args(["--no-preheat"]).start().await;
    let mut session = Session::create(&daemon).await;
    session.turn(&daemon, "flood 3 64").await;
    session.turn(&daemon, "echo second").await;
    daemon.stop().await;
    let (path, written) = (log(&daemon, &session), contents(&daemon.data));
    let lines: Vec<_> = written[&path].split_inclusive(|byte| *byte == b'\n').collect();

    for (number, line) in lines.iter().enumerate() {
        written.iter().for_each(|(path, content)| fs::write(path, content).unwrap());
        let damage = [b"\xff\0damage".iter().cycle().take(line.len() - 1).copied().collect(), vec![b'\n']].concat();
        fs::write(&path, [&lines[..number].concat(), &damage[..], &lines[number + 1..].concat()].concat()).unwrap();
        daemon.start_again().await;
        let context = String::from_utf8_lossy(line);
        let loaded = daemon.post(&session.path("/load"), json!({})).await;
        assert_eq!(loaded.status, 200, "{} without {context}", loaded.text);
        // The chunks of a flood share a checksum.
        let is_lost = |text: &str| context.contains(text) || text.starts_with('~') && context.contains("\"~");
        let kept = ["~0:", "~1:", "~2:", "\"second\""].map(|text| loaded.text.contains(text) || is_lost(text));
        assert!(loaded.text.contains("log_damaged") || !context.starts_with("{\"id\""), "without {context}");
        assert_eq!(kept, [true; 4], "without {context}");

        let prompt = json!({"prompt": [{"type": "text", "text": "echo third"}]});
        let admitted = daemon.post(&session.path("/prompt"), prompt).await.expect(202);
        let mut stream = daemon.events(&session.path("/events"), admitted["lastEventId"].as_u64()).await;
        let end = stream.until(|event| is_turn_end(&event.json)).await.pop().unwrap().json;
        assert_eq!(end["data"]["stopReason"], "end_turn", "{end} without {context}");
        assert!(is_kept(&daemon, "\0damage"), "{context}");
        daemon.stop().await;
    }
    is_reported(&daemon, "damaged").await;
}

#[tokio::test]
async fn a_damaged_file_costs_only_its_session() {
    for garbage in ["", "\0\0\0 not a log"] {
        let mut daemon = durable().start().await;
        let (mut lost, mut sound) = (Session::create(&daemon).await, Session::create(&daemon).await);
        lost.prompt(&daemon, "echo begun ;; gate go ;; ask").await;
        lost.until_text(&daemon, "begun").await;
        let prompt = sound.prompt(&daemon, "gate go ;; echo sound").await;
        daemon.kill().await;
        fs::write(log(&daemon, &lost), garbage).unwrap();
        daemon.start_again().await;
        daemon.agent.open_gate("go");

        sound.completes(&daemon, &prompt).await;
        assert!(daemon.post(&lost.path("/load"), json!({})).await.status >= 400);
        assert!(is_kept(&daemon, garbage));
        // The agent is not left waiting on a session that nobody can see.
        daemon.agent_is_answered(1).await;
        if !garbage.is_empty() {
            is_reported(&daemon, &lost.id).await;
        }
    }
}

#[tokio::test]
async fn a_lost_or_corrupt_catalog_is_rebuilt_and_opens_no_door() {
    for corrupt in [false, true] {
        let mut daemon = durable().start().await;
        let mut sessions = [Session::create(&daemon).await, Session::create(&daemon).await];
        let deleted = Session::create(&daemon).await;
        daemon.acp(Transport::WebSocket).await.ok("session/delete", json!({"sessionId": deleted.id})).await;
        sessions[0].turn(&daemon, "echo closed").await;
        daemon.delete(&sessions[0].path("")).await.expect(204);
        let prompt = sessions[1].prompt(&daemon, "gate go").await;
        let made = daemon.post("/acpd/tokens", json!({"name": "guest", "role": "admin"})).await.json;
        let guest = made["token"].as_str().unwrap();
        assert!(daemon.delete("/acpd/tokens/guest").await.status < 300);
        daemon.kill().await;
        for suffix in ["", "-wal", "-shm"] {
            let _ = fs::remove_file(daemon.data.join(format!("catalog.sqlite{suffix}")));
        }
        if corrupt {
            fs::write(daemon.data.join("catalog.sqlite"), "not a database ".repeat(1000)).unwrap();
        }
        daemon.start_again().await;

        let (mut found, mut expected) = (listed(&daemon).await, sessions.each_ref().map(|session| session.id.clone()));
        found.sort();
        expected.sort();
        assert_eq!(found, expected);
        for stranger in [daemon.without_token(), daemon.with_token(guest)] {
            stranger.get(&sessions[1].path("/status")).await.expect(401);
        }
        daemon.agent.open_gate("go");
        sessions[1].completes(&daemon, &prompt).await;
        assert_eq!(is_kept(&daemon, "not a database"), corrupt);
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched_and_its_agents_keep_waiting() {
    let mut daemon = durable().start().await;
    let mut session = Session::create(&daemon).await;
    let prompt = session.prompt(&daemon, "gate go").await;
    daemon.kill().await;
    let (path, ours) = (daemon.data.join("format"), fs::read(daemon.data.join("format")).unwrap());
    fs::write(&path, "99\n").unwrap();
    let before = contents(&daemon.data);
    let failure = daemon.try_start_again().await.unwrap_err();
    assert!(failure.stderr.contains("format 99"), "{}", failure.stderr);
    assert!(contents(&daemon.data) == before);

    fs::write(path, ours).unwrap();
    daemon.start_again().await;
    daemon.agent.open_gate("go");
    session.completes(&daemon, &prompt).await;
}

#[tokio::test]
async fn a_second_daemon_is_refused_with_the_first_ones_address() {
    let daemon = durable().start().await;
    let mut session = Session::create(&daemon).await;
    let prompt = session.prompt(&daemon, "gate go").await;
    let failure = durable().args(["--data-dir", daemon.data.to_str().unwrap()]).failure().await;
    assert!(failure.stderr.contains(&daemon.url), "{}", failure.stderr);
    daemon.agent.open_gate("go");
    session.completes(&daemon, &prompt).await;
}

#[tokio::test]
async fn a_cursor_from_before_a_power_cut_is_told_to_resync() {
    let mut daemon = Daemon::start().await;
    let mut session = Session::create(&daemon).await;
    session.turn(&daemon, "echo synced").await;
    let synced = fs::read(log(&daemon, &session)).unwrap();
    session.turn(&daemon, "echo lost").await;
    daemon.kill().await;
    crate::agents_end(&daemon).await;
    fs::write(log(&daemon, &session), synced).unwrap();
    let boot = acpd_bridge::agent::process::boot_id().unwrap();
    let continuity = daemon.data.join("continuity.json");
    fs::write(&continuity, fs::read_to_string(&continuity).unwrap().replace(&boot, "an earlier boot")).unwrap();
    daemon.start_again().await;

    // The new events take the ids of the lost ones, so only the epoch can tell.
    let admitted = session.prompt(&daemon, "flood 20 64").await;
    let mut fresh = daemon.events(&session.path("/events"), Some(0)).await;
    let events = fresh.until(|event| is_turn_end(&event.json) && event.json["data"]["promptId"] == admitted).await;
    assert_eq!(sequence(&events.iter().map(|event| &*event.data).collect::<String>()).len(), 20);
    assert_eq!(session.subscribe(&daemon).await.next().await.unwrap().json["type"], "state_resync_required");
}

/// Counted in what start-up reads, since a clock would measure the machine's load.
#[tokio::test]
async fn recovery_costs_the_same_with_many_closed_sessions_and_a_long_log() {
    if !acpd_testkit::process::can_inspect_daemons() {
        return;
    }
    let mut daemon = durable().start().await;
    let mut session = Session::create(&daemon).await;
    let mut costs = Vec::new();
    for (closed, chunks) in [(1, 1), (200, 1000)] {
        for _ in 0..closed {
            daemon.delete(&Session::create(&daemon).await.path("")).await.expect(204);
        }
        let marker = format!("after {chunks}");
        let prompt = session.prompt(&daemon, &format!("flood {chunks} 40000 ;; echo {marker} ;; gate {chunks}")).await;
        session.until_text(&daemon, &marker).await;
        daemon.kill().await;
        daemon.start_again().await;
        let counters = fs::read_to_string(format!("/proc/{}/io", daemon.pid())).unwrap();
        costs.push(counters.lines().find_map(|line| line.strip_prefix("rchar: ")?.parse::<u64>().ok()).unwrap());
        daemon.agent.open_gate(&chunks.to_string());
        session.completes(&daemon, &prompt).await;
    }
    // The log has grown by 40 MB. SQLite reads its write-ahead log, of up to 4 MiB.
    assert!(costs[1] < costs[0] + (12 << 20), "{costs:?}");
    // The markers go in the background, once the catalog is synced.
    let markers = || fs::read_dir(daemon.data.join("open")).unwrap().count();
    acpd_testkit::eventually("the closed sessions' markers to go", async || markers() <= 1).await;
}
