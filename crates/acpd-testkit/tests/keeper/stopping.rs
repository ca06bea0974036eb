//! Exits, and the end of the whole tree.

use crate::{ESCAPEE, Program, Site};
use acpd_bridge::agent::channel::{ChannelFactory, Launch, Stop};
use acpd_bridge::agent::process::ChildProcesses;
use acpd_testkit::process::{self, Process};
use acpd_testkit::{PATIENCE, Signal, eventually, stated_time, within};
use futures_util::future::join_all;
use std::time::{Duration, Instant};

#[tokio::test]
async fn an_exit_is_told_with_the_end_of_stderr_while_a_descendant_holds_the_pipes() {
    let site = Site::new();
    for factory in site.both() {
        let script = "sleep 600 & head -c 20000000 /dev/zero >&2; echo the cause >&2; echo last words; exit 3";
        let mut program = site.start(&*factory, script).await;
        let exit = program.exited().await;
        assert_eq!((exit.code, &exit.signal), (Some(3), &None));
        assert!(exit.stderr.ends_with("\0the cause\n") && exit.stderr.len() <= 4096);
        assert_eq!(program.rest().await, "last words\n");
        assert_eq!(program.stop(Stop::Immediate).await, exit);
        site.assert_empty();
    }
}

#[tokio::test]
async fn output_ends_with_the_program_though_a_descendant_floods_it() {
    let site = Site::new();
    for factory in site.both() {
        let mut program = site.start(&*factory, "yes & read go").await;
        program.line().await;
        program.send("go", None).await;
        program.exited().await;
        assert!(program.rest().await.len() < 2 << 20);
        program.stop(Stop::Immediate).await;
    }
}

#[tokio::test]
async fn a_graceful_stop_delivers_what_was_sent_and_then_closes_stdin() {
    let site = Site::new();
    for factory in site.both() {
        let mut program = site.start(&*factory, "cat; echo bye").await;
        program.send("cancel", None).await;
        assert_eq!(program.stop(Stop::Graceful).await.code, Some(0));
        assert_eq!(program.rest().await, "cancel\nbye\n");
        assert!(program.channel.input.send("late\n".into(), None).await.is_err());
    }
}

#[tokio::test]
async fn a_graceful_stop_escalates_and_reaches_every_descendant() {
    let cases = [
        ("exec sleep 600", (None, Some("SIGTERM"))),
        ("trap 'exit 7' TERM; kill -STOP $$; sleep 600", (Some(7), None)),
        ("trap '' TERM; sleep 600", (None, Some("SIGKILL"))),
        ("cat", (Some(0), None)),
    ];
    let stop = async |(ending, expected): (&str, _), factory: usize| {
        let site = Site::new();
        let mut program = site.start(&*site.both()[factory], &format!("{ESCAPEE}; {ending}")).await;
        let escapee = program.process().await;
        let exit = program.stop(Stop::Graceful).await;
        assert_eq!((exit.code, exit.signal.as_deref()), expected, "{ending}");
        assert!(!escapee.is_running());
        site.assert_empty();
    };
    join_all(cases.into_iter().flat_map(|case| [stop(case, 0), stop(case, 1)])).await;
}

#[tokio::test]
async fn an_immediate_stop_overtakes_a_graceful_one_while_stdin_is_full() {
    let site = Site::new();
    for factory in site.both() {
        let mut program = site.start(&*factory, "trap '' TERM; while :; do sleep 600 & sleep 0.05; done").await;
        program.fill_stdin(&"x".repeat(1 << 20)).await;
        program.channel.control.stop(Stop::Graceful);
        assert_eq!(program.stop(Stop::Immediate).await.signal.as_deref(), Some("SIGKILL"));
        site.assert_empty();
    }
}

#[tokio::test]
async fn the_keeper_reaps_orphans_and_is_itself_reaped() {
    let site = Site::new();
    let mut program = site.start(&site.keepers(), &format!("{ESCAPEE}; {ESCAPEE}; cat")).await;
    let (first, second, keeper) = (program.process().await, program.process().await, site.keeper());
    process::signal(first.pid, Signal::KILL);
    eventually("the orphan to be reaped", async || Process::find(first.pid).is_none()).await;
    program.stop(Stop::Immediate).await;
    assert!(Process::find(second.pid).is_none() && Process::find(keeper.pid).is_none());
}

#[tokio::test]
async fn the_tree_of_a_killed_keeper_is_cleared_away() {
    let site = Site::new();
    let mut program = site.start(&site.keepers(), &format!("{ESCAPEE}; cat")).await;
    program.process().await;
    process::signal(site.keeper().pid, Signal::KILL);
    assert!(program.exited().await.to_string().contains("keeper"));
    assert_eq!(program.rest().await, "");
    site.assert_empty();
}

#[tokio::test]
async fn a_frozen_keeper_cannot_hold_up_a_stop() {
    let site = Site::new();
    let mut program = site.start(&site.keepers(), &format!("{ESCAPEE}; cat")).await;
    program.process().await;
    process::signal(site.keeper().pid, Signal::STOP);
    (0..1000).for_each(|_| program.channel.control.set_note("n".repeat(4096)));
    program.stop(Stop::Immediate).await;
    site.assert_empty();
}

#[tokio::test]
async fn sigterm_to_a_keeper_is_a_graceful_stop() {
    let site = Site::new();
    let program = site.start(&site.keepers(), "cat").await;
    process::signal(site.keeper().pid, Signal::TERM);
    assert_eq!(program.exited().await.code, Some(0));
    within("the end of the tree", program.channel.control.gone()).await;
    site.assert_empty();
}

#[tokio::test]
async fn a_terminal_has_no_input_and_one_output_and_ends_with_the_daemon() {
    let site = Site::new();
    for factory in site.both() {
        let launch = Launch { terminal: true, ..site.shell("cat; echo out; echo err >&2; exec sleep 600") };
        let mut program = Program::new(factory.open(launch).await.unwrap());
        assert_eq!([program.line().await, program.line().await], ["out", "err"]);
        drop(program);
        eventually("the command to end", async || site.processes().is_empty() && site.files() == 0).await;
    }
}

#[tokio::test]
async fn plain_children_end_with_their_runtime() {
    let site = Site::new();
    let launch = site.shell("exec sleep 600");
    let embedder = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(ChildProcesses::new().open(launch)).unwrap()
    };
    let _channel = std::thread::spawn(embedder).join().unwrap();
    eventually("the program to end", async || site.processes().is_empty()).await;
}

/// Like `eventually`, on a paused clock, which stands still while a blocking task runs.
async fn with_the_clock_still(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::task::spawn_blocking(|| std::thread::sleep(Duration::from_millis(5))).await.unwrap();
    }
}

#[tokio::test]
async fn sigterm_and_sigkill_come_at_their_times_and_not_before() {
    let (site, margin) = (Site::new(), Duration::from_millis(100));
    let traps = "trap 'echo term >>log' TERM; trap 'echo alive >>log' USR1";
    let script = format!("{traps}; echo $$; cat; echo closed >>log; while :; do sleep 0.05; done");
    // This keeper is a task, so it has the test's clock.
    let mut program = site.start(&ChildProcesses::new(), &script).await;
    let shell = program.process().await;
    let log = || std::fs::read_to_string(site.root.path().join("log")).unwrap_or_default();
    let logs = async |lines: &str| with_the_clock_still(lines, || log() == lines).await;
    let (terminate, kill) = (stated_time("An agent's exit after its stdin closes"), Duration::from_secs(10));

    tokio::time::pause();
    program.channel.control.stop(Stop::Graceful);
    logs("closed\n").await;
    tokio::time::advance(terminate - margin).await;
    process::signal(shell.pid, Signal::USR1);
    logs("closed\nalive\n").await;
    tokio::time::advance(2 * margin).await;
    logs("closed\nalive\nterm\n").await;
    tokio::time::advance(kill - terminate - 2 * margin).await;
    process::signal(shell.pid, Signal::USR1);
    logs("closed\nalive\nterm\nalive\n").await;
    tokio::time::advance(2 * margin).await;
    with_the_clock_still("SIGKILL", || !shell.is_running()).await;
}
