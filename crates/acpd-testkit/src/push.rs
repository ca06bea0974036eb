//! A push service that tells browsers apart by their paths. The console's tests read the messages.

use crate::{Daemon, Endpoint, Reply, Webhook};
use serde_json::{Value, json};

/// The browser's key in the example of RFC 8291.
pub const KEY: &str = "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4";

/// Gives the service and its origin.
pub async fn service() -> (Webhook, String) {
    let service = Webhook::start().await;
    let origin = service.url.rsplit_once('/').unwrap().0.to_owned();
    (service, origin)
}

/// For a daemon or a hub on HTTPS that may post there.
pub fn flags(origin: &str) -> [&str; 6] {
    ["--public-url", "https://agents.example", "--allow-push-origin", origin, "--notify-delay-ms", "0"]
}

pub fn subscription(endpoint: &str) -> Value {
    json!({"endpoint": endpoint, "keys": {"p256dh": KEY, "auth": "BTBZMqHH6r4Tts7J_aSIgg"}})
}

pub async fn subscribe(browser: &Endpoint, subscription: &Value) -> Reply {
    Reply::of(browser.request("PUT", "/acpd/push").json(subscription)).await
}

/// Subscribes a browser whose posts go to `/NAME`.
pub async fn listen(browser: Endpoint, origin: &str, name: &str) -> Endpoint {
    subscribe(&browser, &subscription(&format!("{origin}/{name}"))).await.expect(204);
    browser
}

/// Takes the next posts, and gives their paths in the alphabet's order.
pub async fn told<const N: usize>(service: &Webhook) -> [String; N] {
    let mut paths = [const { String::new() }; N];
    for path in &mut paths {
        let post = service.next().await;
        path.clone_from(&post.path);
        post.answer(201).await;
    }
    paths.sort();
    paths
}

/// A browser that the holder of `maker` has signed in.
pub async fn browser_of(maker: &Endpoint) -> Endpoint {
    let code = maker.post("/acpd/sign-in-codes", json!({})).await.expect(200)["code"].clone();
    let signed_in = maker.without_token().post("/acpd/sign-in", json!({"code": code})).await.expect(200);
    maker.with_token(signed_in["token"].as_str().unwrap())
}

/// Starts a turn that nobody reads, and gives its session.
pub async fn unwatched(daemon: &Daemon, script: &str) -> String {
    let session = daemon.post("/session", json!({"sessionScope": "thread"})).await.expect(200)["sessionId"].take();
    let session = session.as_str().unwrap();
    let prompt = json!({"prompt": [{"type": "text", "text": script}]});
    daemon.post(&format!("/session/{session}/prompt"), prompt).await.expect(202);
    session.into()
}
