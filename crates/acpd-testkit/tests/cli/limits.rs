//! What the commands say about a session that a usage limit has stopped, and about the prompts that wait in it.

use crate::{finish, run, spawn};
use acpd_testkit::{Daemon, within};
use std::io::Read;

/// Gives the id of a session with a held prompt, and with `later` for tomorrow.
async fn limited(later: &str) -> (Daemon, String) {
    let config = "[agents.first]\ncommand = [\"$AGENT\", \"$STORE\"]\n[agents.second]\ncommand = [\"$AGENT\"]";
    let daemon = Daemon::builder().config(config).agent_command(&[]).start().await;
    let id = run(&daemon, &["prompt", "-d", "--agent", "first", "--at", "1d", later]).await.ok().trim().to_owned();
    let first = spawn(&daemon, &["prompt", "-s", &id, "gate on ;; limit 3600000"]);
    daemon.agent_receives("session/prompt", 1).await;
    run(&daemon, &["prompt", "-d", "-s", &id, "echo held"]).await.ok();
    daemon.agent.open_gate("on");
    assert_eq!(finish(first).await.code, 4);
    (daemon, id)
}

#[tokio::test]
async fn a_hand_over_names_what_stays_and_has_no_turn_to_report() {
    let (daemon, id) = limited("echo later").await;
    let fork = run(&daemon, &["fork", &id, "--agent", "second"]).await;
    for words in ["2 waiting prompts stay".into(), format!("acpd queue {id}"), format!("acpd cancel --all {id}")] {
        assert!(fork.stderr.contains(&words), "{fork:?}");
    }
    let waited = run(&daemon, &["wait", fork.ok().trim()]).await;
    assert_eq!((waited.code, waited.stdout + &waited.stderr), (0, String::new()));
}

#[tokio::test]
async fn close_and_archive_print_the_prompts_that_they_discard() {
    let later = format!("echo {}\nthe end", "x".repeat(5000));
    for command in ["close", "archive"] {
        let (daemon, id) = limited(&later).await;
        let ran = run(&daemon, &[command, &id]).await;
        assert!(ran.stderr.contains(&later) && ran.stderr.contains("\necho held\n"), "{ran:?}");
        assert_eq!(ran.ok().lines().count(), 1);
        assert_eq!(run(&daemon, &["queue", &id, "--json"]).await.ok(), "[]\n");
    }
}

#[tokio::test]
async fn status_and_a_wait_that_gives_up_tell_of_held_prompts() {
    let (daemon, id) = limited("echo later").await;
    let status = run(&daemon, &["status"]).await.ok();
    assert!(status.contains(&format!("Limited    {id} (first): 1 queued, 1 later, usage limit until")), "{status}");
    let waited = run(&daemon, &["wait", &id, "--timeout", "2"]).await;
    assert!(waited.code == 124 && waited.stderr.contains("stay held"), "{waited:?}");
}

#[tokio::test]
async fn a_limit_is_told_once_and_on_a_line_of_its_own() {
    let daemon = crate::numbered_daemon().await;
    let words = "You have reached your usage limit";
    let script = format!("echo {words} ;; limit 3600000");
    for args in [&["prompt", &script][..], &["wait", "s1"], &["prompt", "-s", "s1", "limit 3600000"]] {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let mut child = daemon.command(args).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        assert_eq!(within("its end", child.wait()).await.unwrap().code(), Some(4));
        let mut said = String::new();
        reader.read_to_string(&mut said).unwrap();
        assert!(said.matches(words).count() == 1 && !said.contains("limitThe"), "{said}");
        for part in ["resets at", "acpd fork s1 --agent NAME", "--resume-after-limit"] {
            assert_eq!(said.matches(part).count(), 1, "{said}");
        }
    }
}

#[tokio::test]
async fn a_limit_is_not_called_an_internal_error() {
    let daemon = crate::numbered_daemon().await;
    let ran = run(&daemon, &["prompt", "fail -32003 Internal error: You have reached your usage limit"]).await;
    assert!(ran.stderr.contains("\nYou have reached your usage limit. The agent has not said when"), "{ran:?}");
}
