//! Joining, and what a tunnel carries.

use crate::{as_owner, fails};
use acpd_testkit::hub::{self, through};
use acpd_testkit::{Daemon, Flow, Proxy, Reply, Signal, TOKEN, Transport, eventually, sequence};
use futures_util::future::join_all;
use serde_json::json;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[tokio::test]
async fn every_transport_prompts_asks_and_floods_through_the_hub() {
    let hub = hub::start().await;
    let (_daemon, laptop) = hub::host(&hub, "laptop").await;
    for transport in Transport::ALL {
        let mut client = laptop.acp(transport).await;
        let session = client.new_session().await;
        let large =
            json!([{"type": "text", "text": "c".repeat(3_000_000)}, {"type": "text", "text": "ask ;; echo done"}]);
        let prompt = client.request("session/prompt", json!({"sessionId": session, "prompt": large})).await;
        let question = client.permission().await;
        client.choose(&question, "allow").await;
        assert_eq!(client.stop_reason(&prompt).await, "end_turn");
        assert_eq!(sequence(&client.turn(&session, "flood 3000 1000").await), Vec::from_iter(0..3000), "{transport:?}");
    }
}

#[tokio::test]
async fn stalled_readers_hold_up_nobody_and_lose_nothing() {
    let hub = hub::start().await;
    let (_daemon, laptop) = hub::host(&hub, "laptop").await;
    let mut client = laptop.acp(Transport::WebSocket).await;
    let (session, mut stalled) = (client.new_session().await, Vec::new());
    for transport in [Transport::ALL; 3].concat() {
        stalled.push(laptop.acp(transport).await);
        stalled.last_mut().unwrap().resume(&session).await;
    }
    assert_eq!(sequence(&client.turn(&session, "flood 400 30000 ;; echo end").await), Vec::from_iter(0..400));
    for reader in &mut stalled[..3] {
        reader.until_text(&session, "end").await;
        assert_eq!(sequence(&reader.text(&session)), Vec::from_iter(0..400));
    }
}

#[tokio::test]
async fn calls_that_a_host_does_not_read_do_not_pile_up_in_the_hub() {
    let hub = hub::start().await;
    let (daemon, network) = (Daemon::start().await, Proxy::start(&hub).await);
    hub::join(&network.endpoint, &daemon, "laptop", &[]).await;
    let (laptop, before) = (through(&hub, "laptop"), hub.rss());
    network.set(Flow::Pass, Flow::Freeze);
    // Each caller hangs up unanswered, once the hub has served a later one.
    let head =
        format!("GET /hosts/laptop/acpd/me HTTP/1.1\r\nhost: {}\r\nauthorization: Bearer {TOKEN}", hub.address());
    let request = format!("{head}\r\nuser-agent: {}\r\n\r\n", "a".repeat(60_000));
    let mut peak = 0;
    for _ in 0..100 {
        let _callers = join_all([(); 20].map(|()| hub.send(&request))).await;
        hub.at(&hub.url).get("/acpd/hosts").await.expect(200);
        peak = peak.max(hub.rss().saturating_sub(before) >> 20);
    }
    assert!(peak < 64, "it grew by {peak} MiB");
    network.set(Flow::Pass, Flow::Pass);
    eventually("the host", async || laptop.get("/acpd/me").await.status == 200).await;
    // The room comes back, however many calls there are.
    for _ in 0..30 {
        join_all([(); 20].map(|()| laptop.get("/acpd/me"))).await.into_iter().for_each(|reply| drop(reply.expect(200)));
    }
}

#[tokio::test]
async fn a_host_comes_back_after_a_cut_and_after_either_end_was_killed() {
    let mut hub = hub::start().await;
    let (mut daemon, network) = (Daemon::start().await, Proxy::start(&hub).await);
    hub::join(&network.endpoint, &daemon, "laptop", &[]).await;
    let laptop = through(&hub, "laptop");
    let answers =
        async || eventually("the host", async || laptop.at(&laptop.url).get("/acpd/me").await.status == 200).await;
    network.cut();
    answers().await;
    hub.kill().await;
    hub.start_again().await;
    answers().await;
    daemon.kill().await;
    eventually("the hub to notice", async || hub.get("/acpd/hosts").await.json["hosts"][0]["online"] == false).await;
    let absent = laptop.at(&laptop.url).get("/acpd/me").await.expect(503);
    assert!(
        absent["code"] == "host_offline" && absent["error"].as_str().unwrap().contains("last seen at 20"),
        "{absent}"
    );
    daemon.start_again().await;
    answers().await;
}

#[tokio::test]
async fn a_code_works_once_expires_and_ends_with_its_maker() {
    let hub = hub::start().await;
    let join = async |code: &str| hub.without_token().post("/acpd/join", json!({"code": code, "role": "viewer"})).await;
    let code = hub::invite(&hub, "laptop").await;
    let replies = join_all([(); 4].map(|()| join(&code))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 200).count(), 1);
    hub.post("/acpd/invitations", json!({"name": "laptop"})).await.expect(409);
    hub.post("/acpd/invitations", json!({"name": "Lap top"})).await.expect(400);
    hub.delete("/acpd/hosts/laptop").await.expect(204);
    join(&code).await.expect(401);

    let expired = hub.post("/acpd/invitations", json!({"name": "late", "expiresInMs": 0})).await.expect(200);
    join(expired["code"].as_str().unwrap()).await.expect(401);
    let orphan = hub::invite(&hub::person(&hub, "ann", "admin", &[]).await, "orphan").await;
    hub.delete("/acpd/tokens/ann").await.expect(204);
    join(&orphan).await.expect(401);
    let for_a_browser = hub.post("/acpd/sign-in-codes", json!({})).await.expect(200);
    join(for_a_browser["code"].as_str().unwrap()).await.expect(401);
}

#[tokio::test]
async fn a_second_tunnel_replaces_the_first_and_is_audited() {
    let hub = hub::start().await;
    let (first, laptop) = hub::host(&hub, "laptop").await;
    let mut client = laptop.acp(Transport::WebSocket).await;
    let stolen = std::fs::read_to_string(first.data.join("hub.json")).unwrap();
    let _second = Daemon::builder().file("data/hub.json", &stolen).start().await;
    client.ended().await;
    assert!(hub.get("/acpd/audit").await.text.contains("replaceTunnel"));
}

#[tokio::test]
async fn a_hub_elsewhere_must_have_https() {
    let daemon = Daemon::start().await;
    // The name is reserved, and the daemon refuses it before any look-up.
    fails(daemon.run_as_owner(&["hub", "join", "http://hub.invalid", "code"]).await, "plain HTTP");
}

#[tokio::test]
async fn a_host_dials_through_its_https_proxy() {
    let made = rcgen::generate_simple_self_signed(["hub.invalid".to_owned(), "127.0.0.1".to_owned()]).unwrap();
    let hub =
        Daemon::builder().hub().file("cert.pem", &made.cert.pem()).file("key.pem", &made.signing_key.serialize_pem());
    let hub = hub.args(["--tls-cert", "$ROOT/cert.pem", "--tls-key", "$ROOT/key.pem", "--allow-host", "hub.invalid"]);
    let (hub, proxy) = (hub.start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (proxy_url, target) = (format!("http://{}", proxy.local_addr().unwrap()), hub.address());
    // Only this proxy knows where the name leads.
    tokio::spawn(async move {
        loop {
            let (mut host, mut line) = (BufReader::new(proxy.accept().await.unwrap().0), String::new());
            while !line.ends_with("\r\n\r\n") {
                host.read_line(&mut line).await.unwrap();
            }
            assert!(line.starts_with("CONNECT hub.invalid:443 "), "{line}");
            host.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut hub = TcpStream::connect(&target).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut host, &mut hub).await });
        }
    });
    let daemon = Daemon::builder().env("HTTPS_PROXY", &proxy_url).file("ca.pem", &made.cert.pem()).start().await;
    let code = as_owner(&hub, &["hub", "invite", "laptop"]).await;
    as_owner(&daemon, &["hub", "join", "hub.invalid", &code, "--ca-cert", "$ROOT/ca.pem"]).await;
    assert_eq!(as_owner(&hub, &["prompt", "echo reached"]).await, "reached");
}

#[tokio::test]
async fn leaving_and_revoking_end_the_host_and_all_that_came_through_it() {
    let hub = hub::start().await;
    for name in ["leaves", "revoked"] {
        let (daemon, way) = hub::host(&hub, name).await;
        let mut client = way.acp(Transport::WebSocket).await;
        client.new_session().await;
        let phone = hub::open_link(&hub, &as_owner(&daemon, &["web", "--no-qr"]).await).await;
        let mut guest = phone.acp(Transport::WebSocket).await;
        match name {
            "leaves" => drop(as_owner(&daemon, &["hub", "leave"]).await),
            _ => drop(as_owner(&hub, &["hub", "revoke", name]).await),
        }
        client.ended().await;
        guest.ended().await;
        phone.get("/acpd/me").await.expect(401);
        Reply::of(way.request("GET", "/health")).await.expect(404);
        hub::listed(&hub, <[_]>::is_empty).await;
        if name == "revoked" {
            let status = async || as_owner(&daemon, &["status"]).await;
            eventually("the host to say why", async || status().await.contains("no longer knows this host")).await;
        }
    }
}

#[tokio::test]
async fn a_host_that_wakes_from_a_suspend_does_not_wait_for_its_dead_socket() {
    let hub = hub::start().await;
    let (mut daemon, network) = (Daemon::start().await, Proxy::start(&hub).await);
    hub::join(&network.endpoint, &daemon, "laptop", &[]).await;
    // To the daemon, the clock jumps. The time is what is under test, so there is no event to wait for.
    acpd_testkit::process::suspend(daemon.pid()).await;
    tokio::time::sleep(Duration::from_millis(12_500)).await;
    let before = network.connections();
    daemon.signal(Signal::CONT);
    eventually("a new tunnel", async || network.connections() > before).await;
    eventually("the reason", async || daemon.stderr().contains("this machine was suspended")).await;
    eventually("the host", async || through(&hub, "laptop").get("/acpd/me").await.status == 200).await;
}

#[tokio::test]
#[ignore = "it waits half a minute for pings"]
async fn both_ends_give_up_a_tunnel_that_has_gone_silent() {
    let hub = hub::start().await;
    let (daemon, network) = (Daemon::start().await, Proxy::start(&hub).await);
    hub::join(&network.endpoint, &daemon, "laptop", &[]).await;
    network.set(Flow::Freeze, Flow::Freeze);
    eventually("the hub to notice", async || hub.get("/acpd/hosts").await.json["hosts"][0]["online"] == false).await;
    eventually("the host to notice", async || daemon.stderr().contains("the hub does not answer")).await;
    network.cut();
    eventually("the host", async || through(&hub, "laptop").get("/acpd/me").await.status == 200).await;
}

#[tokio::test]
async fn a_call_to_a_host_that_has_gone_silent_is_told_when_that_was_last_seen() {
    let hub = hub::start().await;
    let (daemon, network) = (Daemon::start().await, Proxy::start(&hub).await);
    hub::join(&network.endpoint, &daemon, "laptop", &[]).await;
    network.set(Flow::Freeze, Flow::Freeze);
    let absent = through(&hub, "laptop").get("/acpd/me").await.expect(503);
    assert!(absent["error"].as_str().unwrap().contains("last seen at 20"), "{absent}");
}

#[tokio::test]
async fn a_link_that_a_revoked_person_made_stays_shut_when_its_host_comes_back() {
    let hub = hub::start().await;
    let (mut daemon, _) = hub::host(&hub, "laptop").await;
    let ann = hub::person(&hub, "ann", "operator", &[]).await;
    let made = through(&ann, "laptop").post("/acpd/sign-in-codes", json!({})).await.expect(200);
    let browser = hub::open_link(&hub, made["url"].as_str().unwrap()).await;
    browser.get("/acpd/me").await.expect(200);
    daemon.stop().await;
    as_owner(&hub, &["token", "revoke", "ann"]).await;
    let refused = eventually("the link's refusal", async || {
        let status = browser.get("/acpd/me").await.status;
        assert_ne!(status, 200);
        status == 401
    });
    tokio::join!(refused, daemon.start_again());
}
