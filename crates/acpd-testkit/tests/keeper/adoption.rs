//! One daemon after another. Dropping a channel is, to its keeper, the daemon's death.

use crate::{ESCAPEE, Site, options};
use acpd_bridge::agent::channel::{ChannelFactory, Stop};
use acpd_bridge::agent::process::{KeeperOptions, Keepers};
use acpd_testkit::process::{self, Process};
use acpd_testkit::{Signal, eventually, within};
use std::fs;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

#[tokio::test]
async fn the_next_daemon_gets_the_note_the_unreleased_output_and_the_lanes() {
    let site = Site::new();
    let mut first = site.start(&site.keepers(), "cat").await;
    first.send("logged", Some(("lane", 1))).await;
    first.line().await;
    first.release();
    first.send("read", Some(("lane", 2))).await;
    first.line().await;
    first.send("unread", Some(("lane", 3))).await;
    first.channel.control.set_note("old".into());
    first.channel.control.set_note("new\nnote".into());
    let id = first.channel.id.clone();
    drop(first);

    let mut second = site.adopt().await;
    assert_eq!((&second.channel.id, second.channel.note.as_deref()), (&id, Some("new\nnote")));
    second.send("unread", Some(("lane", 3))).await;
    second.send("fresh", Some(("lane", 4))).await;
    let keeper = site.keeper();
    second.stop(Stop::Graceful).await;
    assert_eq!((second.offset, second.rest().await.as_str()), (7, "read\nunread\nfresh\n"));
    assert!(Process::find(keeper.pid).is_none());
    site.assert_empty();
}

#[tokio::test]
async fn a_line_that_the_daemon_was_still_sending_never_arrives() {
    let site = Site::new();
    let mut first = site.start(&site.keepers(), "echo $$; kill -STOP $$; exec awk '{ print length }'").await;
    let shell = first.process().await;
    let sent = first.fill_stdin(&"x".repeat(1 << 20)).await;
    drop(first);
    let mut second = site.adopt().await;
    process::signal(shell.pid, Signal::CONT);
    second.send("end", None).await;
    second.stop(Stop::Graceful).await;
    assert_eq!(second.rest().await, format!("{}\n{}3\n", shell.pid, "1048576\n".repeat(sent)));
}

#[tokio::test]
async fn a_program_that_exited_meanwhile_is_adopted_with_its_last_output() {
    let site = Site::new();
    let script = "echo $$; until [ -e go ]; do sleep 0.01; done; echo last words; echo the cause >&2; exit 3";
    let shell = site.start(&site.keepers(), script).await.process().await;
    fs::write(site.root.path().join("go"), "").unwrap();
    eventually("the exit", async || Process::find(shell.pid).is_none()).await;
    let mut program = site.adopt().await;
    assert_eq!(program.rest().await, format!("{}\nlast words\n", shell.pid));
    let exit = program.stop(Stop::Graceful).await;
    assert_eq!((exit.code, exit.stderr.as_str()), (Some(3), "the cause\n"));
    site.assert_empty();
}

#[tokio::test]
async fn the_tree_is_stopped_when_the_window_ends() {
    for window in [0, 50] {
        let site = Site::new();
        let keepers = Keepers::new(KeeperOptions { adopt_window: Duration::from_millis(window), ..options(&site.run) });
        drop(site.start(&keepers, "cat; touch closed").await);
        eventually("the keeper to end", async || site.processes().is_empty() && site.files() == 0).await;
        assert!(site.root.path().join("closed").exists());
    }
}

#[tokio::test]
async fn an_announced_successor_is_awaited_even_with_no_window() {
    let site = Site::new();
    let keepers = Keepers::new(KeeperOptions { adopt_window: Duration::ZERO, ..options(&site.run) });
    let first = site.start(&keepers, "cat").await;
    keepers.announce_successor();
    drop(first);
    let mut second = site.adopt().await;
    second.send("alive", None).await;
    assert_eq!(second.line().await, "alive");
    drop(second);
    eventually("the keeper to end", async || site.processes().is_empty()).await;
}

#[tokio::test]
async fn a_keeper_that_is_stopping_killed_or_frozen_is_cleared_away() {
    let clear = async |signal: Option<Signal>| {
        let site = Site::new();
        let adopt_window = Duration::from_secs(if signal.is_some() { 600 } else { 0 });
        let keepers = Keepers::new(KeeperOptions { adopt_window, ..options(&site.run) });
        site.start(&keepers, &format!("{ESCAPEE}; cat")).await.process().await;
        // The link's task closes the connection.
        tokio::task::yield_now().await;
        signal.inspect(|signal| process::signal(site.keeper().pid, *signal));
        assert!(within("the adoption", site.keepers().adopt()).await.is_empty());
        site.assert_empty();
    };
    tokio::join!(clear(None), clear(Some(Signal::KILL)), clear(Some(Signal::STOP)));
}

#[tokio::test]
async fn a_daemon_on_a_copy_of_the_directory_leaves_the_originals_programs_alone() {
    let (site, copy) = (Site::new(), tempfile::tempdir().unwrap());
    let mut program = site.start(&site.keepers(), "cat").await;
    assert!(std::process::Command::new("cp").arg("-a").args([&site.run, copy.path()]).status().unwrap().success());
    assert_eq!(fs::read_dir(copy.path().join("run")).unwrap().count(), 1);
    assert!(Keepers::new(options(&copy.path().join("run"))).adopt().await.is_empty());
    program.send("alive", None).await;
    assert_eq!(program.line().await, "alive");
    program.stop(Stop::Graceful).await;
}

#[tokio::test]
async fn a_keeper_of_another_version_is_told_to_stop_and_the_pid_it_gives_is_not_signalled() {
    let dir = tempfile::tempdir().unwrap();
    let mut bystander = tokio::process::Command::new("sleep").arg("600").kill_on_drop(true).spawn().unwrap();
    let listener = tokio::net::UnixListener::bind(dir.path().join("future.keeper")).unwrap();
    let keeper = async {
        let mut daemon = BufReader::new(listener.accept().await.unwrap().0);
        let greeting = format!("{{\"version\":2,\"pid\":{},\"parent\":1}}\n\"Unheard of\"\n", bystander.id().unwrap());
        daemon.write_all(greeting.as_bytes()).await.unwrap();
        daemon.lines().next_line().await.unwrap()
    };
    let keepers = Keepers::new(options(dir.path()));
    let (order, adopted) = within("the adoption", async { tokio::join!(keeper, keepers.adopt()) }).await;
    assert_eq!((order.as_deref(), adopted.len()), (Some(r#"{"Stop":"Graceful"}"#), 0));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    assert!(bystander.try_wait().unwrap().is_none());
}
