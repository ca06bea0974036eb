//! Input and output while one daemon stays.

use crate::Site;
use acpd_bridge::agent::channel::Stop;
use acpd_testkit::{eventually, process};
use futures_util::FutureExt;
use std::fs;
use std::time::Duration;

fn spool_bytes(keeper: u32) -> u64 {
    let descriptors = fs::read_dir(format!("/proc/{keeper}/fd")).unwrap().flatten().map(|entry| entry.path());
    let spool = descriptors.filter(|fd| fs::read_link(fd).is_ok_and(|file| file.to_string_lossy().contains("spool")));
    spool.map(|fd| fs::metadata(fd).unwrap().len()).sum()
}

#[tokio::test]
async fn a_line_is_dropped_unless_its_number_is_new_in_its_lane() {
    let site = Site::new();
    for factory in site.both() {
        let mut program = site.start(&*factory, "cat").await;
        for (lane, number) in [("a", 0), ("a", 0), ("a", 5), ("b", 2), ("a", 4), ("a", 5), ("b", 3)] {
            program.send(&format!("{lane}{number}"), Some((lane, number))).await;
        }
        program.send("plain", None).await;
        program.send("plain", None).await;
        program.stop(Stop::Graceful).await;
        assert_eq!(program.rest().await, "a0\na5\nb2\nb3\nplain\nplain\n");
    }
}

#[tokio::test]
async fn a_dropped_send_never_leaves_half_a_line() {
    let site = Site::new();
    for factory in site.both() {
        let mut program = site.start(&*factory, "echo $$; kill -STOP $$; exec awk '{ print length }'").await;
        let shell = program.process().await;
        let sent = program.fill_stdin(&"x".repeat(1 << 20)).await;
        process::signal(shell.pid, acpd_testkit::Signal::CONT);
        program.send("end", None).await;
        program.stop(Stop::Graceful).await;
        assert_eq!(program.rest().await, "1048576\n".repeat(sent + 1) + "3\n");
    }
}

#[tokio::test]
async fn a_flood_reuses_the_spool() {
    let site = Site::new();
    let mut program = site.start(&site.keepers(), "exec yes $(head -c 9999 /dev/zero | tr '\\0' x)").await;
    for _ in 0..5000 {
        assert_eq!(program.line().await.len(), 9999);
        program.release();
    }
    assert!((1..2 << 20).contains(&spool_bytes(site.keeper().pid)));
    program.stop(Stop::Immediate).await;
}

#[tokio::test]
async fn the_memory_that_huge_lines_took_is_given_back() {
    let site = Site::new();
    let mut program = site.start(&site.keepers(), "cat").await;
    let keeper = site.keeper().pid;
    let before = process::rss(keeper);
    for _ in 0..3 {
        program.send(&"x".repeat(20 << 20), None).await;
        assert_eq!(program.line().await.len(), 20 << 20);
        assert!(spool_bytes(keeper) > 20 << 20);
        program.release();
    }
    eventually("the memory to come back", async || {
        assert!(tokio::time::timeout(Duration::from_millis(50), program.fill()).await.is_err());
        spool_bytes(keeper) < 100 && process::rss(keeper) < before + (4 << 20)
    })
    .await;
    program.send("still here", None).await;
    assert_eq!(program.line().await, "still here");
    program.stop(Stop::Graceful).await;
}

#[tokio::test]
async fn reading_lets_other_tasks_run() {
    let site = Site::new();
    for factory in site.both() {
        let mut program = site.start(&*factory, "head -c 4000 /dev/zero").await;
        program.exited().await;
        let mut read_a_byte = || program.channel.output.read(&mut bytes::BytesMut::with_capacity(1)).now_or_never();
        let without_yielding = std::iter::from_fn(|| read_a_byte()?.ok()).take(4000).count();
        assert!((1..1000).contains(&without_yielding), "{without_yielding}");
        program.stop(Stop::Graceful).await;
    }
}
