//! Both pipes under real `kill -9`s. The daemon is this test binary again, and the agent is `cat`.

use crate::{Site, options};
use acpd_bridge::agent::channel::{ChannelFactory, Once, Stop};
use acpd_bridge::agent::process::Keepers;
use acpd_testkit::within;
use bytes::{Buf, BytesMut};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

const ROLE: &str = "KEEPER_SUITE_DAEMON";
const KILLS: u64 = 300;

/// Mostly short, now and then megabytes, and different at every position.
fn message(number: u64) -> String {
    let words = if number % 97 == 96 { 300_000 } else { number * 7919 % 1500 };
    format!("{number:09},").repeat(words as usize + 1) + "\n"
}

/// What a daemon has "logged": how many lines, and the offset after them.
fn progress(log: &File) -> (u64, u64) {
    let mut fields = [0; 16];
    log.read_exact_at(&mut fields, 0).unwrap();
    let mut fields = &fields[..];
    (fields.get_u64(), fields.get_u64())
}

/// Sends again all that it has not seen come back, and checks that each line comes back once and in order.
async fn be_the_daemon(run: &Path) {
    let log = File::options().read(true).write(true).open(run.join("log")).unwrap();
    let (mut lines, logged) = progress(&log);
    let channel = Keepers::new(options(run)).adopt().await.pop().unwrap();
    let (mut input, mut output) = (channel.input, channel.output);
    tokio::spawn(async move {
        for number in lines.. {
            input.send(message(number).into(), Some(Once { lane: "lane".into(), number })).await.unwrap();
        }
    });
    let (mut offset, mut buffer, mut expected) = (output.start(), BytesMut::new(), message(lines));
    assert!(offset <= logged);
    loop {
        buffer.reserve(100_000);
        assert!(output.read(&mut buffer).await.unwrap() > 0);
        let seen_before = buffer.len().min(logged.saturating_sub(offset) as usize);
        buffer.advance(seen_before);
        offset += seen_before as u64;
        while buffer.len() >= expected.len() {
            assert!(buffer.split_to(expected.len()) == expected.as_bytes(), "line {lines} is wrong");
            (lines, offset) = (lines + 1, offset + expected.len() as u64);
            log.write_all_at([lines.to_be_bytes(), offset.to_be_bytes()].as_flattened(), 0).unwrap();
            output.release(offset);
            expected = message(lines);
        }
    }
}

#[tokio::test]
async fn nothing_is_lost_or_doubled_wherever_the_daemon_dies() {
    if let Some(run) = std::env::var_os(ROLE) {
        return be_the_daemon(run.as_ref()).await;
    }
    let site = Site::new();
    drop(site.start(&site.keepers(), "exec cat").await);
    fs::write(site.run.join("log"), [0; 16]).unwrap();
    let log = File::open(site.run.join("log")).unwrap();
    for kill in 0..KILLS {
        let mut daemon = Command::new(std::env::current_exe().unwrap());
        daemon.args(["nothing_is_lost_or_doubled_wherever_the_daemon_dies", "--nocapture"]).env(ROLE, &site.run);
        let before = progress(&log);
        let mut daemon = daemon.current_dir(site.root.path()).stdout(Stdio::null()).spawn().unwrap();
        // Every third one dies as it starts or recovers.
        within("progress", async {
            while kill % 3 != 2 && progress(&log) == before && daemon.try_wait().unwrap().is_none() {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        })
        .await;
        std::thread::sleep(Duration::from_micros(kill * 7919 % 6000));
        daemon.kill().unwrap();
        assert_eq!(daemon.wait().unwrap().signal(), Some(9), "the daemon found a fault");
    }
    let (_, logged) = progress(&log);
    let mut last = site.adopt().await;
    while last.offset < logged {
        last.line().await;
    }
    assert_eq!(last.offset, logged);
    last.stop(Stop::Immediate).await;
}
