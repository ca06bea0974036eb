//! Whom a hub tells by Web Push, and how often.

use crate::as_owner;
use acpd_testkit::hub::{self, person};
use acpd_testkit::push::{self, browser_of, listen, told, unwatched};
use acpd_testkit::{Daemon, Endpoint, Proxy, Webhook, eventually};
use serde_json::json;

pub async fn pushing() -> (Daemon, Webhook, String) {
    let (service, origin) = push::service().await;
    (Daemon::builder().hub().args(push::flags(&origin)).start().await, service, origin)
}

async fn guest(hub: &Endpoint, host: &Daemon, command: &[&str]) -> Endpoint {
    hub::open_link(hub, &as_owner(host, command).await).await
}

pub fn subscriptions(hub: &Daemon) -> i64 {
    let database = rusqlite::Connection::open(hub.data.join("hub.sqlite")).unwrap();
    database.query_row("SELECT count(*) FROM subscriptions", [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn each_browser_hears_only_of_its_hosts_and_sessions_and_only_while_it_may() {
    let (hub, service, origin) = pushing().await;
    let (laptop, build, capped) = tokio::join!(Daemon::start(), Daemon::start(), Daemon::start());
    hub::join(&hub, &laptop, "laptop", &[]).await;
    hub::join(&hub, &build, "laptop-2", &[]).await;
    hub::join(&hub, &capped, "capped", &["--role", "viewer"]).await;
    let shared = unwatched(&laptop, "gate go ;; ask").await;
    for (name, role, hosts) in
        [("ann", "admin", &[][..]), ("bob", "approver", &["laptop-2"]), ("viv", "viewer", &["laptop"])]
    {
        listen(browser_of(&person(&hub, name, role, hosts).await).await, &origin, name).await;
    }
    let phone = listen(guest(&hub, &laptop, &["web", "--no-qr"]).await, &origin, "phone").await;
    listen(guest(&hub, &laptop, &["share", &shared, "--role", "approver"]).await, &origin, "shared").await;
    listen(guest(&hub, &capped, &["web", "--no-qr"]).await, &origin, "capped").await;
    push::subscribe(&hub, &push::subscription(&origin)).await.expect(400);

    unwatched(&laptop, "ask").await;
    assert_eq!(told(&service).await, ["/ann", "/phone"]);
    laptop.agent.open_gate("go");
    assert_eq!(told(&service).await, ["/ann", "/phone", "/shared"]);
    unwatched(&laptop, "echo done").await;
    assert_eq!(told(&service).await, ["/ann", "/phone", "/viv"]);
    unwatched(&capped, "ask").await;
    unwatched(&capped, "echo done").await;
    assert_eq!(told(&service).await, ["/ann", "/capped"]);
    unwatched(&build, "ask").await;
    assert_eq!(told(&service).await, ["/ann", "/bob"]);

    phone.post("/acpd/sign-out", json!({})).await.expect(204);
    hub.delete("/acpd/tokens/ann").await.expect(204);
    for _ in 0..2 {
        unwatched(&laptop, "echo done").await;
        assert_eq!(told(&service).await, ["/viv"]);
    }
    hub.delete("/acpd/hosts/laptop").await.expect(204);
    hub.delete("/acpd/hosts/capped").await.expect(204);
    assert_eq!(subscriptions(&hub), 2);
    unwatched(&build, "ask").await;
    service.next().await.answer(410).await;
    eventually("the subscription to end", async || subscriptions(&hub) == 1).await;
}

#[tokio::test]
async fn a_new_tunnel_repeats_nothing_and_tells_what_happened_meanwhile() {
    let (mut hub, service, origin) = pushing().await;
    let (wire, laptop) = (Proxy::start(&hub).await, Daemon::start().await);
    hub::join(&hub.at(&wire.url), &laptop, "laptop", &[]).await;
    listen(browser_of(&hub).await, &origin, "admin").await;
    unwatched(&laptop, "ask").await;
    let first = service.next().await;
    let mut topics = vec![first.headers["topic"].clone()];
    first.answer(201).await;
    let working = unwatched(&laptop, "gate go").await;
    hub::listed(&hub, |all| all.iter().any(|it| it["sessionId"] == working && it["state"] == "running")).await;

    wire.set_offline(true);
    wire.cut();
    hub.restart().await;
    laptop.agent.open_gate("go");
    as_owner(&laptop, &["wait", &working]).await;
    wire.set_offline(false);
    for urgency in ["normal", "high", "high"] {
        let post = service.next().await;
        assert_eq!((post.headers["urgency"].as_str(), topics.contains(&post.headers["topic"])), (urgency, false));
        topics.push(post.headers["topic"].clone());
        post.answer(201).await;
        wire.cut();
        unwatched(&laptop, "ask").await;
    }
}
