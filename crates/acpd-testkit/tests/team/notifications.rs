//! What `--notify-url` is told.

use crate::support::*;
use acpd_testkit::{Daemon, Transport, Webhook, eventually};

async fn notifying(flags: &[&str]) -> (Daemon, Webhook) {
    let webhook = Webhook::start().await;
    let builder = Daemon::builder().args(["--notify-url", &webhook.url, "--notify-delay-ms", "0"]);
    (builder.args(flags).start().await, webhook)
}

#[tokio::test]
async fn a_request_and_an_unwatched_end_are_posted_with_nothing_that_was_said() {
    let (daemon, webhook) = notifying(&["--public-url", "https://agents.example"]).await;
    let mut watcher = daemon.acp(Transport::WebSocket).await;
    let watched = watcher.new_session().await;
    watcher.turn(&watched, "echo seen").await;
    for (script, event) in [
        (r#"ask {"toolCall":{"title":"private"}}"#, "waiting"),
        ("echo private", "finished"),
        ("fail 1 private", "failed"),
    ] {
        let session = unwatched(&daemon, script).await;
        let message = webhook.next().await.answer(204).await;
        assert_eq!([&message["event"], &message["sessionId"]], [event, &session]);
        assert_eq!(message["url"], format!("https://agents.example/#session={session}"));
        assert!(!message.to_string().contains("private"), "{message}");
    }
}

#[tokio::test]
async fn details_go_to_ntfy_in_the_body_alone() {
    let (daemon, webhook) = notifying(&["--notify-format", "ntfy", "--notify-details"]).await;
    unwatched(&daemon, r#"ask {"toolCall":{"title":"rm\r\nPriority: min"}}"#).await;
    let post = webhook.next().await;
    assert_eq!([&post.headers["priority"], &post.headers["title"]], ["high", "acpd"]);
    assert!(post.body.ends_with("is waiting for an answer\nrm\r\nPriority: min"), "{}", post.body);
}

#[tokio::test]
async fn a_passing_failure_is_tried_again_and_a_redirect_is_not_followed() {
    let (daemon, webhook) = notifying(&[]).await;
    unwatched(&daemon, "echo").await;
    assert_eq!(webhook.next().await.answer(503).await, webhook.next().await.answer(307).await);
    eventually("a warning", async || daemon.stderr().contains("did not take a notification")).await;
    assert_has(daemon.stderr(), &["307"]);
    assert!(!daemon.stderr().contains("secret-topic"));
}

#[tokio::test]
async fn a_request_that_has_been_answered_is_not_posted_again() {
    let (daemon, webhook) = notifying(&[]).await;
    let asking = unwatched(&daemon, "ask ;; hang").await;
    let post = webhook.next().await;
    stdout(daemon.run(&["approve", &asking]).await);
    assert_eq!(post.answer(503).await["event"], "waiting");
    // The retry of a later post is due after that of the first.
    let later = unwatched(&daemon, "echo").await;
    for status in [503, 204] {
        assert_eq!(webhook.next().await.answer(status).await["sessionId"], later);
    }
}
