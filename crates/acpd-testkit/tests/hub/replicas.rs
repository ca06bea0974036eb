//! Two replicas of a hub on one PostgreSQL server, which must be installed.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use acpd_testkit::hub::{self, person, through};
use acpd_testkit::push::{self, browser_of, listen, told, unwatched};
use acpd_testkit::{Daemon, Endpoint, Postgres, Proxy, Transport, eventually, sequence};
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::json;
use std::time::Instant;

struct Cluster {
    /// The host's tunnel is here.
    near: Daemon,
    far: Daemon,
    host: Daemon,
    database: Postgres,
}

impl Cluster {
    async fn start() -> Cluster {
        let database = Postgres::start().await;
        let replica = || Daemon::builder().hub().args(["--database", &database.url]).start();
        let (near, far, host) = tokio::join!(replica(), replica(), Daemon::start());
        hub::join(&near, &host, "laptop", &[]).await;
        Cluster { near, far, host, database }
    }

    fn way(&self, caller: &Endpoint) -> Endpoint {
        through(caller, "laptop").with_workspace(&self.host.workspace)
    }
}

#[tokio::test]
async fn any_replica_serves_any_call_and_the_same_live_list() {
    let cluster = Cluster::start().await;
    let mut watcher = cluster.far.acp(Transport::WebSocket).await;
    watcher.ok("_acpd/session/watch", json!({})).await;
    for transport in Transport::ALL {
        let mut client = cluster.way(&cluster.far).acp(transport).await;
        let session = client.new_session().await;
        let large =
            json!([{"type": "text", "text": "c".repeat(1_000_000)}, {"type": "text", "text": "ask ;; echo \0"}]);
        let prompt = client.request("session/prompt", json!({"sessionId": session, "prompt": large})).await;
        let question = client.permission().await;
        let waits = |it: &serde_json::Value| it["sessionId"] == session && it["state"] == "waiting";
        watcher.wait("the request", |frame| waits(&frame["params"]["session"])).await;
        client.choose(&question, "allow").await;
        assert_eq!(client.stop_reason(&prompt).await, "end_turn");
        assert_eq!(sequence(&client.turn(&session, "flood 2000 1000").await), Vec::from_iter(0..2000));
    }
    let ann = person(&cluster.near, "ann", "viewer", &["laptop"]).await.at(&cluster.far.url);
    let mut list = ann.acp(Transport::WebSocket).await;
    let mut query =
        json!({"limit": 2, "agent": "script-agent", "title": "", "archived": false, "cwd": cluster.host.workspace});
    query["cursor"] = list.ok("_acpd/session/list", query.clone()).await["nextCursor"].take();
    assert_eq!(list.ok("_acpd/session/list", query).await["sessions"].as_array().unwrap().len(), 1);
    let id = hub::listed(&ann, |_| true).await[0]["sessionId"].take();
    assert_eq!(list.ok("_acpd/session/list", json!({"idPrefix": id})).await["sessions"][0]["sessionId"], id);
    assert_eq!(list.ok("_acpd/session/list", json!({"title": "absent"})).await["sessions"], json!([]));

    let link = String::from_utf8(cluster.host.run_as_owner(&["web", "--no-qr"]).await.stdout).unwrap();
    let phone = hub::open_link(&cluster.far, &link).await;
    phone.at(&cluster.near.url).get("/acpd/me").await.expect(200);
    let link = ann.post("/acpd/sign-in-codes", json!({})).await.expect(200);
    hub::open_link(&cluster.near, link["url"].as_str().unwrap()).await.get("/acpd/me").await.expect(200);
    assert!(cluster.far.get("/acpd/audit").await.text.contains("signIn"));
}

#[tokio::test]
async fn a_revocation_at_one_replica_ends_streams_at_all() {
    let cluster = Cluster::start().await;
    let ann = person(&cluster.near, "ann", "operator", &[]).await;
    for (caller, path) in [(&ann, "/acpd/tokens/ann"), (&cluster.near.endpoint, "/acpd/hosts/laptop")] {
        let mut near = cluster.way(caller).acp(Transport::WebSocket).await;
        let mut far = cluster.way(&caller.at(&cluster.far.url)).acp(Transport::Http1).await;
        far.new_session().await;
        let began = Instant::now();
        cluster.far.delete(path).await.expect(204);
        tokio::join!(near.ended(), far.ended());
        println!("DELETE {path} ended the streams in {:?}", began.elapsed());
    }
}

#[tokio::test]
async fn a_revocation_does_not_wait_for_a_replicas_slow_calls() {
    let cluster = Cluster::start().await;
    let ann = person(&cluster.near, "ann", "operator", &[]).await;
    let mut client = cluster.way(&ann).acp(Transport::WebSocket).await;
    let _lock = cluster.database.lock("audit").await;
    let mut slow = FuturesUnordered::from_iter((0..24).map(|_| cluster.near.get("/acpd/audit")));
    let revocation = async {
        cluster.database.await_locks("audit", "NOT granted", 8).await;
        // Its answer waits for the audit trail too, but it has taken effect by then.
        let _ = cluster.far.request("DELETE", "/acpd/tokens/ann").send().await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        reply = slow.next() => panic!("the stream outlasted a slow call: {reply:?}"),
        _ = client.ended() => {}
        () = revocation => {}
    }
}

#[tokio::test]
async fn streams_outlast_the_database_and_are_checked_when_it_is_back() {
    let mut cluster = Cluster::start().await;
    let ann = person(&cluster.near, "ann", "operator", &[]).await.at(&cluster.far.url);
    let mut client = cluster.way(&ann).acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    cluster.database.kill().await;
    assert_eq!(client.turn(&session, "echo meanwhile").await, "meanwhile");
    for refused in [cluster.way(&ann).get("/acpd/me").await, cluster.near.delete("/acpd/tokens/ann").await] {
        assert_eq!(refused.expect(503)["code"], "database_unavailable");
    }
    cluster.far.without_token().get("/health").await.expect(200);

    cluster.database.start_again().await;
    hub::listed(&cluster.far, |all| all.first().is_some_and(|it| it["title"] == "echo meanwhile")).await;
    assert_eq!(client.turn(&session, "echo afterwards").await, "afterwards");
    eventually("the revocation", async || cluster.near.delete("/acpd/tokens/ann").await.status == 204).await;
    client.ended().await;
}

#[tokio::test]
async fn a_dead_replicas_hosts_count_as_offline() {
    let mut cluster = Cluster::start().await;
    cluster.near.kill().await;
    assert_eq!(cluster.way(&cluster.far).get("/acpd/me").await.expect(503)["code"], "host_offline");
    let is_online = async |hub: &Daemon| hub.get("/acpd/hosts").await.json["hosts"][0]["online"] == true;
    eventually("the host to count as offline", async || !is_online(&cluster.far).await).await;
}

#[tokio::test]
async fn what_passes_between_replicas_holds_no_token_and_opens_nothing_else() {
    let mut cluster = Cluster::start().await;
    let wire = Proxy::start(&cluster.near).await;
    cluster.near.args.extend(["--replica-url".into(), wire.url.clone()]);
    cluster.near.restart().await;
    eventually("a relayed call", async || cluster.way(&cluster.far).get("/acpd/me").await.status == 200).await;
    let sent = wire.sent();
    assert!(!sent.contains(acpd_testkit::TOKEN), "{sent}");
    let ticket = sent.rsplit_once("Bearer ").unwrap().1.lines().next().unwrap();
    cluster.far.with_token(ticket).get("/acpd/relay").await.expect(401);
    cluster.near.with_token(ticket).get("/acpd/hosts").await.expect(401);
    cluster.near.with_token(ticket).delete("/acpd/relay").await.expect(401);
    cluster.near.with_token(&format!("{}A", &ticket[..ticket.len() - 9])).get("/acpd/relay").await.expect(401);
}

#[tokio::test]
async fn a_notice_is_pushed_once_by_whichever_replica_has_the_tunnel() {
    let (database, (service, origin)) = (Postgres::start().await, push::service().await);
    let replica = || Daemon::builder().hub().args(["--database", &database.url]).args(push::flags(&origin)).start();
    let (mut near, far, host) = tokio::join!(replica(), replica(), Daemon::start());
    hub::join(&near, &host, "laptop", &[]).await;
    let ann = listen(browser_of(&person(&far, "ann", "approver", &["laptop"]).await).await, &origin, "ann").await;
    let link = String::from_utf8(host.run_as_owner(&["web", "--no-qr"]).await.stdout).unwrap();
    listen(hub::open_link(&far, &link).await, &origin, "phone").await;
    assert_eq!(ann.get("/acpd/push").await.expect(200), ann.at(&near.url).get("/acpd/push").await.expect(200));
    unwatched(&host, "ask").await;
    assert_eq!(told(&service).await, ["/ann", "/phone"]);

    // Another replica comes up at the address that the host dials.
    near.restart().await;
    far.delete("/acpd/tokens/ann").await.expect(204);
    let working = unwatched(&host, "gate go").await;
    hub::listed(&far, |all| all.iter().any(|it| it["sessionId"] == working && it["state"] == "running")).await;
    host.agent.open_gate("go");
    let post = service.next().await;
    assert_eq!((post.path.as_str(), post.headers["urgency"].as_str()), ("/phone", "normal"));
    far.delete("/acpd/hosts/laptop").await.expect(204);
}
