//! Steering, the queue, later prompts, usage limits and forks, from the commands.

use crate::terminal::{CUE, Terminal};
use crate::{finish, run, spawn, until_state};
use acpd_testkit::{Daemon, DaemonBuilder, eventually, within};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

const ZONE: &str = "<+0530>-5:30";

/// The time of day there, for milliseconds since 1970.
fn in_zone(ms: &Value) -> String {
    let minutes = ms.as_u64().unwrap() / 60_000 + 330;
    format!("{:02}:{:02}", minutes / 60 % 24, minutes % 60)
}

fn steering(can: bool) -> DaemonBuilder {
    Daemon::builder().agent(json!({"sessionId": "s$N", "steering": can}))
}

async fn json_of(daemon: &Daemon, args: &[&str]) -> Value {
    serde_json::from_str(&run(daemon, args).await.ok()).unwrap()
}

async fn queued(daemon: &Daemon, field: &str) -> Vec<String> {
    let prompts = json_of(daemon, &["queue", "s1", "--json"]).await;
    prompts.as_array().unwrap().iter().map(|prompt| prompt[field].as_str().unwrap().into()).collect()
}

async fn send(daemon: &Daemon, args: &[&str]) {
    run(daemon, &[&["prompt", "-d", "-s", "s1"], args].concat()).await.ok();
}

/// A session `s1` whose turn has said "before" and waits at the gate `on`.
async fn in_a_turn(daemon: &Daemon) -> tokio::process::Child {
    let first = spawn(daemon, &["prompt", "echo before ;; gate on ;; echo after"]);
    daemon.agent_receives("session/prompt", 1).await;
    first
}

fn prompts_sent(daemon: &Daemon) -> Vec<String> {
    let sent = daemon.agent.received("session/prompt").into_iter();
    sent.map(|prompt| prompt["params"]["prompt"][0]["text"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn a_steer_joins_the_turn_and_everyone_gets_the_rest_of_the_reply() {
    let daemon = steering(true).start().await;
    let first = in_a_turn(&daemon).await;
    let steer = spawn(&daemon, &["prompt", "-s", "s1", "--steer", "go left"]);
    eventually("the steer", async || run(&daemon, &["export", "s1"]).await.ok().contains("go left")).await;
    daemon.agent.open_gate("on");
    let (first, steer) = (finish(first).await.ok(), finish(steer).await.ok());
    assert!(first.starts_with("before") && first.ends_with("after\n"), "{first}");
    assert!(!steer.contains("before") && steer.ends_with("after\n"), "{steer}");
    assert_eq!(run(&daemon, &["wait", "s1"]).await.ok(), first);
    assert_eq!(prompts_sent(&daemon).len(), 1);
}

#[tokio::test]
async fn a_steer_that_the_agent_cannot_take_is_said_to_be_queued_and_an_interrupt_passes_the_queue() {
    let daemon = steering(false).start().await;
    let first = in_a_turn(&daemon).await;
    send(&daemon, &["echo last"]).await;
    let detached = run(&daemon, &["prompt", "-d", "-s", "s1", "--steer", "echo detached"]).await;
    let steer = spawn(&daemon, &["prompt", "-s", "s1", "--steer", "echo steered"]);
    eventually("the steer", async || queued(&daemon, "text").await.len() == 3).await;
    assert_eq!(run(&daemon, &["prompt", "-s", "s1", "--interrupt", "echo now"]).await.ok(), "now\n");
    let first = finish(first).await;
    assert!(first.code == 130 && !first.stderr.contains("runs next"), "{first:?}");
    let steer = finish(steer).await;
    for said in [&steer.stderr, &detached.stderr] {
        assert!(said.contains("runs next"), "{said}");
    }
    assert_eq!(steer.ok(), "steered\n");
    assert_eq!(run(&daemon, &["wait", "s1"]).await.ok(), "last\n");
    assert_eq!(prompts_sent(&daemon)[1], "echo now");
}

#[tokio::test]
async fn waiting_prompts_are_listed_edited_moved_and_removed() {
    let daemon = steering(false).file("workspace/notes.md", "echo the file").start().await;
    let _first = in_a_turn(&daemon).await;
    for args in [&["echo a"][..], &["echo b"], &["echo c", "--file", "notes.md"]] {
        send(&daemon, args).await;
    }
    let table = run(&daemon, &["queue", "s1"]).await.ok();
    let ids = Vec::from_iter(table.lines().skip(1).filter_map(|row| row.split(' ').next()));
    assert!(run(&daemon, &["ls"]).await.ok().ends_with("  3 queued\n"));
    for change in
        [&["--remove", ids[0]][..], &["--first", ids[2]], &["--edit", ids[2], "- a list"], &["--edit", ids[1], "hang"]]
    {
        run(&daemon, &[&["queue", "s1"], change].concat()).await.ok();
    }
    assert_eq!(queued(&daemon, "text").await, ["- a list", "hang"]);
    daemon.agent.open_gate("on");
    let with_file = daemon.agent_receives("session/prompt", 2).await["params"]["prompt"].take();
    assert!(with_file[0]["text"] == "- a list" && with_file[1]["text"].as_str().unwrap().ends_with("echo the file"));
    daemon.agent_receives("session/prompt", 3).await;
    for (id, complaint) in [(ids[1], "started"), (ids[0], "no waiting prompt")] {
        let refused = run(&daemon, &["queue", "s1", "--edit", id, "too late"]).await;
        assert!(refused.code == 1 && refused.stderr.contains(complaint), "{refused:?}");
    }
}

#[tokio::test]
async fn a_later_prompt_holds_up_nothing_and_runs_at_its_time_unless_all_are_cancelled() {
    let daemon = steering(false).env("TZ", ZONE).start().await;
    for bad in [&["--at", "2020-01-01T00:00:00Z"][..], &["--at", "400d"], &["--at", "soon"], &["--at", "1h", "--steer"]]
    {
        assert_eq!(run(&daemon, &[&["prompt", "echo a"], bad].concat()).await.code, 2);
    }
    assert_eq!(json_of(&daemon, &["ls", "--json"]).await, json!([]));
    run(&daemon, &["prompt", "-d", "--at", "30d", "echo never"]).await.ok();
    let time = in_zone(&json_of(&daemon, &["queue", "s1", "--json"]).await[0]["notBefore"]);
    assert!(run(&daemon, &["queue", "s1"]).await.ok().contains(&time));
    let soon = run(&daemon, &["prompt", "-s", "s1", "--at", "2s", "echo soon"]).await;
    assert!(soon.stderr.contains("waiting until"), "{soon:?}");
    assert_eq!(run(&daemon, &["wait", "s1"]).await.ok(), "soon\n");
    assert!(run(&daemon, &["ls"]).await.ok().ends_with("  1 later\n"));
    assert_eq!(run(&daemon, &["cancel", "s1"]).await.ok(), "");
    assert_eq!(run(&daemon, &["cancel", "--all", "s1"]).await.ok(), "Cancelled 1 prompt\n");
    assert_eq!((queued(&daemon, "text").await.len(), prompts_sent(&daemon)), (0, vec!["echo soon".into()]));
}

#[tokio::test]
async fn a_usage_limit_is_told_with_its_reset_in_the_callers_zone() {
    let daemon = steering(false).env("TZ", ZONE).start().await;
    let first = spawn(&daemon, &["prompt", "gate on ;; limit 3600000"]);
    daemon.agent_receives("session/prompt", 1).await;
    send(&daemon, &["echo held"]).await;
    daemon.agent.open_gate("on");
    let first = finish(first).await;
    let summary = json_of(&daemon, &["ls", "--json"]).await[0].take();
    let reset = &summary["failure"]["usageLimit"]["resetsAt"];
    let (time, held_until) = (in_zone(reset), in_zone(&summary["heldUntil"]));
    let tells = |text: &str| assert!(text.contains("usage limit") && text.contains(&time), "{time}: {text}");
    assert_eq!(first.code, 4);
    tells(&first.stderr);
    tells(&run(&daemon, &["ls", "--state", "limited"]).await.ok());
    assert!(run(&daemon, &["queue", "s1"]).await.ok().contains(&held_until));
    let mut waiting = spawn(&daemon, &["wait", "s1"]);
    let mut said = BufReader::new(waiting.stderr.take().unwrap()).lines();
    let said = within("a note", said.next_line()).await.unwrap().unwrap();
    assert!(said.contains("usage limit") && said.contains(&held_until), "{said}");
    waiting.kill().await.unwrap();
    tells(&run(&daemon, &["attach", "s1"]).await.ok());

    assert_eq!(run(&daemon, &["cancel", "--all", "s1"]).await.ok(), "Cancelled 1 prompt\n");
    let waited = run(&daemon, &["wait", "s1", "--json"]).await;
    tells(&waited.stderr);
    assert_eq!(serde_json::from_str::<Value>(&waited.stdout).unwrap()["error"]["usageLimit"]["resetsAt"], *reset);
}

#[tokio::test]
async fn a_session_carries_on_after_a_limit_if_its_prompt_or_the_daemon_says_so() {
    let flag: &[&str] = &["--resume-after-limit"];
    for (serve, prompt, waiting) in [(flag, &[][..], 1), (&[], flag, 1), (&[], &[], 0)] {
        let daemon = steering(false).args(serve).start().await;
        assert_eq!(run(&daemon, &[&["prompt", "limit 3600000"], prompt].concat()).await.code, 4);
        assert_eq!(queued(&daemon, "text").await.len(), waiting, "{serve:?} {prompt:?}");
    }
}

#[tokio::test]
async fn a_rejection_takes_a_message_from_deny_and_from_the_chat() {
    let daemon = steering(false).start().await;
    run(&daemon, &["prompt", "-d", "ask"]).await.ok();
    until_state(&daemon, "waiting", 1).await;
    assert_eq!(run(&daemon, &["deny", "--message", " "]).await.code, 2);
    run(&daemon, &["deny", "--message", "echo Again. ;; ask"]).await.ok();
    daemon.agent_receives("session/prompt", 2).await;
    let mut terminal = Terminal::start(&daemon, &["attach"], &[]);
    terminal.at(CUE, "7\r").await;
    terminal.after("was not sent", "").await;
    terminal.at(CUE, "echo Not that.\r").await;
    terminal.at("\nNot that.\n>", "").await;
    let screen = terminal.screen();
    assert!(screen.contains("You rejected the request.") && !screen.contains("queued: echo Not"), "{screen}");
    let rejected = json!({"outcome": "selected", "optionId": "reject"});
    assert_eq!(Vec::from_iter(daemon.agent.answers().iter().map(|it| &it["result"]["outcome"])), [&rejected; 2]);
    assert_eq!(prompts_sent(&daemon), ["ask", "echo Again. ;; ask", "echo Not that."]);
}

#[tokio::test]
async fn the_chat_steers_and_works_on_the_queue() {
    let daemon = steering(true).start().await;
    let _first = in_a_turn(&daemon).await;
    let mut terminal = Terminal::start(&daemon, &["attach"], &[]);
    terminal.after("\nbefore", "echo one\r").await;
    terminal.after("queued: echo one", "echo two\r").await;
    terminal.after("queued: echo two", "echo three\r").await;
    terminal.after("queued: echo three", "/steer go left\r").await;
    terminal.after("\n> go left", "/queue\r").await;
    let ids = queued(&daemon, "promptId").await;
    terminal.after("echo three\n>\n", &format!("/queue remove {}\r", ids[0])).await;
    terminal.after("was removed", &format!("/queue first {}\r", ids[2])).await;
    terminal.after("runs next", &format!("/queue edit {}\r", ids[1])).await;
    terminal.after(&format!("{} echo two", ids[1]), " more\r").await;
    terminal.after("is changed", "/interrupt echo now\r").await;
    terminal.at("\ntwo more\n>", "").await;
    assert_eq!(prompts_sent(&daemon)[1..], ["echo now", "echo three", "echo two more"]);
    assert_eq!(terminal.screen().matches("The turn ended: cancelled").count(), 1, "{}", terminal.screen());
}

#[tokio::test]
async fn a_fork_goes_to_another_agent_with_a_recap() {
    let config = "[agents.first]\ncommand = [\"$AGENT\"]\n[agents.second]\ncommand = [\"$AGENT\"]";
    let daemon = Daemon::builder().config(config).agent_command(&[]).start().await;
    let source = run(&daemon, &["prompt", "-d", "echo the first request"]).await.ok();
    run(&daemon, &["wait", source.trim()]).await.ok();
    let refused = run(&daemon, &["fork", source.trim(), "--agent", "third"]).await;
    assert!(refused.code == 1 && refused.stderr.contains("third"), "{refused:?}");
    let fork = run(&daemon, &["fork", source.trim(), "--agent", "second"]).await.ok();
    let list = json_of(&daemon, &["ls", "--json"]).await;
    assert_eq!(list.as_array().unwrap().len(), 2);
    let summary = [&list[0]["sessionId"], &list[0]["agent"], &list[0]["forkedFrom"]];
    assert_eq!(summary, [fork.trim(), "second", source.trim()]);
    assert!(run(&daemon, &["prompt", "-s", fork.trim(), "state"]).await.ok().contains("the first request"));
    let mut terminal = Terminal::start(&daemon, &["attach", fork.trim()], &[]);
    terminal.after(&format!("a fork of {}", source.trim()), "").await;
    terminal.at("\n>", "/recap\r").await;
    terminal.at("The user's new message follows.]\n\n\n>", "").await;
}

#[tokio::test]
async fn a_steer_and_an_interrupt_need_a_session() {
    let daemon = steering(true).start().await;
    for flag in ["--steer", "--interrupt"] {
        let refused = run(&daemon, &["prompt", flag, "echo a"]).await;
        assert!(refused.code == 2 && refused.stderr.contains("--session"), "{refused:?}");
    }
    run(&daemon, &["prompt", "echo a"]).await.ok();
    assert_eq!(run(&daemon, &["prompt", "-c", "--steer", "echo b"]).await.ok(), "b\n");
}
