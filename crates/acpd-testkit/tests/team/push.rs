//! Who is told by Web Push, and where it may go. The console's tests read the messages.

use crate::support::*;
use acpd_testkit::push::{self, KEY, subscribe, subscription, told};
use acpd_testkit::{Daemon, Transport, Webhook, eventually};
use serde_json::json;

/// A daemon on HTTPS, and a push service that it may post to, with its origin.
async fn pushing() -> (Daemon, Webhook, String) {
    let (service, origin) = push::service().await;
    (Daemon::builder().args(push::flags(&origin)).start().await, service, origin)
}

#[tokio::test]
async fn each_browser_is_told_only_of_what_it_may_see_and_answer() {
    let (daemon, service, origin) = pushing().await;
    let mut owner = daemon.acp(Transport::WebSocket).await;
    let shared = unwatched(&daemon, "gate go ;; ask").await;
    let link = owner.ok("_acpd/share/create", json!({"sessionId": shared, "role": "approver"})).await;
    let viewer = browser_of(&person(&daemon, "viewer", "viewer").await).await;
    for (name, browser) in
        [("admin", browser_of(&daemon).await), ("guest", guest(&daemon, &link).await), ("viewer", viewer)]
    {
        subscribe(&browser, &subscription(&format!("{origin}/{name}"))).await.expect(204);
    }
    unwatched(&daemon, "ask").await;
    assert_eq!(told(&service).await, ["/admin"]);
    daemon.agent.open_gate("go");
    assert_eq!(told(&service).await, ["/admin", "/guest"]);
    unwatched(&daemon, "echo done").await;
    assert_eq!(told(&service).await, ["/admin", "/viewer"]);
    unwatched(&daemon, "ask").await;
    assert_eq!(told(&service).await, ["/admin"]);
}

#[tokio::test]
async fn a_subscription_outlasts_a_restart_but_not_its_credential_or_its_service() {
    let (mut daemon, service, origin) = pushing().await;
    let mut browsers = Vec::new();
    for name in ["gone", "kept", "off", "revoked", "signed-out"] {
        browsers.push(browser_of(&person(&daemon, name, "approver").await).await);
        subscribe(browsers.last().unwrap(), &subscription(&format!("{origin}/{name}"))).await.expect(204);
    }
    let key = browsers[1].get("/acpd/push").await.expect(200);
    browsers[2].delete("/acpd/push").await.expect(204);
    browsers[4].post("/acpd/sign-out", json!({})).await.expect(204);
    daemon.restart().await;
    assert_eq!(browsers[1].get("/acpd/push").await.expect(200), key);

    unwatched(&daemon, "ask").await;
    let posts = [service.next().await, service.next().await, service.next().await];
    daemon.delete("/acpd/tokens/revoked").await.expect(204);
    for post in posts {
        assert_eq!(post.headers["urgency"], "high");
        let status = if post.path == "/gone" { 410 } else { 503 };
        post.answer(status).await;
    }
    assert_eq!(told(&service).await, ["/kept"]);
    eventually("a warning", async || daemon.stderr().contains("410 Gone")).await;
    for _ in 0..2 {
        unwatched(&daemon, "echo done").await;
        assert_eq!(told(&service).await, ["/kept"]);
    }
    assert!(!daemon.stderr().contains(&origin), "{}", daemon.stderr());
}

#[tokio::test]
async fn only_a_browser_on_https_subscribes_and_only_at_a_public_or_named_service() {
    let (daemon, _service, origin) = pushing().await;
    let (browser, other) = (browser_of(&daemon).await, Webhook::start().await);
    let secure = other.url.replace("http:", "https:");
    let elsewhere = ["localhost", "2130706433", "[::ffff:127.0.0.1]"].map(|name| secure.replace("127.0.0.1", name));
    for endpoint in elsewhere.iter().chain([&other.url, &secure]) {
        assert_has(subscribe(&browser, &subscription(endpoint)).await.expect(400), &["--allow-push-origin"]);
    }
    let long = json!(format!("{origin}/{}", "a".repeat(4096)));
    for (field, value, cause) in [
        ("/endpoint", json!("nowhere"), "endpoint"),
        ("/endpoint", long, "at most"),
        ("/keys/p256dh", json!(KEY.replace("BCVx", "BCVy")), "p256dh"),
        ("/keys/auth", json!("short"), "auth"),
    ] {
        let mut wrong = subscription(&origin);
        *wrong.pointer_mut(field).unwrap() = value;
        assert_has(subscribe(&browser, &wrong).await.expect(400), &[cause]);
    }
    assert_has(subscribe(&daemon, &subscription(&origin)).await.expect(400), &["Only a browser"]);

    let plain = Daemon::builder().args(["--allow-push-origin", &origin]).start().await;
    let browser = browser_of(&plain).await;
    assert_eq!(browser.get("/acpd/push").await.expect(200), json!({"key": null}));
    assert_has(subscribe(&browser, &subscription(&origin)).await.expect(400), &["HTTPS"]);
}
