//! The property: whichever call fails while a log is packed, and if the daemon is killed there, the log keeps its text.

use acpd_testkit::disk::{Kind, Verdict};
use acpd_testkit::{Daemon, Disk, Fault, eventually};
use serde_json::json;
use std::fs;
use std::path::Path;

fn text_of(log: &Path) -> Vec<u8> {
    let mut text = Vec::new();
    let damage = acpd_bridge::read_log(log, |lines| std::io::Write::write_all(&mut text, lines)).unwrap();
    assert!(damage.is_none(), "{damage}");
    text
}

#[tokio::test]
async fn a_full_disk_or_a_kill_at_any_step_of_packing_loses_nothing() {
    let mut daemon = Disk::under(Daemon::builder().args(["--no-preheat"])).start().await;
    let made = daemon.post("/session", json!({})).await.expect(200);
    let session = made["sessionId"].as_str().unwrap();
    let mut events = daemon.events(&format!("/session/{session}/events"), None).await;
    let prompt = json!({"prompt": [{"type": "text", "text": "echo first ;; commands ;; big 600000"}]});
    daemon.post(&format!("/session/{session}/prompt"), prompt).await.expect(202);
    events.until_type("turn_complete").await;
    daemon.stop().await;
    let (log, disk) = (daemon.data.join(format!("sessions/{session}.jsonl")), Disk::of(&daemon));
    let (plain, is_packed) = (fs::read(&log).unwrap(), async || fs::read(&log).unwrap().starts_with(b"\xff"));
    daemon.args.extend(["--session-reap-interval-ms", "20"].map(Into::into));

    // The copy and the list of commands are written under scratch names, and then moved among the sessions.
    for (path, least_points) in [("scratch", 8), ("sessions/", 4)] {
        for point in 0.. {
            fs::write(&log, &plain).unwrap();
            let _ = fs::remove_dir_all(daemon.data.join("sessions/shared"));
            // With a marker, start-up tells the catalog that the log is plain.
            fs::write(daemon.data.join(format!("open/{session}.jsonl")), "").unwrap();
            let fault = Fault::all(&[Kind::Write, Kind::Tidy, Kind::Sync]);
            disk.fail(&Fault { path: path.into(), after: point, share: Some(0.5), ..fault });
            daemon.start_again().await;
            let has_failed = || disk.calls().iter().any(|call| call.verdict == Verdict::Fail);
            eventually("a failure or the end", async || has_failed() || is_packed().await).await;
            daemon.kill().await;
            assert!(text_of(&log).starts_with(&plain), "after {:?}", disk.calls());
            if !has_failed() {
                assert!(point >= least_points, "{:?}", disk.calls());
                break;
            }
        }
    }

    // Once there is room, the same daemon packs the log, and no scratch file is left.
    fs::write(&log, &plain).unwrap();
    fs::write(daemon.data.join(format!("open/{session}.jsonl")), "").unwrap();
    disk.fail(&Fault { path: "scratch".into(), after: 2, ..Fault::all(&[Kind::Write]) });
    daemon.start_again().await;
    eventually("the report", async || disk.calls().len() > 2 && daemon.stderr().contains("could not be packed")).await;
    disk.mend();
    eventually("the log to be packed", is_packed).await;
    assert!(text_of(&log).starts_with(&plain));
    eventually("the scratch files to go", async || fs::read_dir(daemon.data.join("open")).unwrap().count() == 0).await;
}
