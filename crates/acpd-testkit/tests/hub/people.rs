//! Who may do what through a hub.

use crate::as_owner;
use acpd_testkit::hub::{self, person, through};
use acpd_testkit::{Daemon, Reply, Transport, eventually};
use serde_json::{Value, json};

#[tokio::test]
async fn a_host_sees_a_person_by_name_capped_at_its_role_and_never_as_local() {
    let hub = hub::start().await;
    let daemon = Daemon::builder().args(["--permission-policy", "local-only"]).start().await;
    hub::join(&hub, &daemon, "laptop", &[]).await;
    let ann = through(&person(&hub, "ann", "admin", &[]).await, "laptop").with_workspace(&daemon.workspace);
    assert_eq!(ann.get("/acpd/me").await.expect(200), json!({"name": "ann@hub", "role": "operator"}));
    ann.get("/acpd/tokens").await.expect(403);
    let mut client = ann.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    client.prompt(&session, "ask").await;
    client.permission().await;
    let id = &client.ok("_acpd/session/get", json!({"sessionId": session})).await["requests"][0]["requestId"];
    let vote = json!({"outcome": {"outcome": "selected", "optionId": "allow"}});
    ann.post(&format!("/session/{session}/permission/{}", id.as_str().unwrap()), vote).await.expect(403);
    assert!(as_owner(&daemon, &["audit"]).await.contains("ann@hub"));
}

#[tokio::test]
async fn no_header_and_no_other_secret_says_who_is_calling() {
    let hub = hub::start().await;
    let (daemon, _) = hub::host(&hub, "laptop").await;
    let forged = json!({"visitor": {"id": "x", "name": "boss", "role": "admin", "isBrowser": false}}).to_string();
    let bob = through(&person(&hub, "bob", "viewer", &[]).await, "laptop");
    let me = bob.with_header("acpd-caller", &forged).get("/acpd/me").await.expect(200);
    assert_eq!(me, json!({"name": "bob@hub", "role": "viewer"}));
    bob.with_header("acpd-caller", "\"hub\"").get("/acpd/hub/reports").await.expect(404);
    bob.without_token().with_header("acpd-caller", &forged).get("/acpd/me").await.expect(401);
    daemon.without_token().with_header("acpd-caller", &forged).get("/acpd/me").await.expect(401);
    hub.with_header("acpd-caller", &forged).get("/acpd/relay").await.expect(401);

    let stored: Value = serde_json::from_slice(&std::fs::read(daemon.data.join("hub.json")).unwrap()).unwrap();
    let credential = stored["credential"].as_str().unwrap();
    for secret in [credential.to_owned(), format!("{credential}@laptop")] {
        hub.with_token(&secret).get("/hosts/laptop/acpd/me").await.expect(401);
        hub.with_token(&secret).get("/acpd/hosts").await.expect(401);
    }
    daemon.with_token(credential).get("/acpd/me").await.expect(401);
}

#[tokio::test]
async fn a_host_that_a_person_may_not_use_is_like_an_unknown_one() {
    let hub = hub::start().await;
    let ((_own, laptop), (_other, server)) = (hub::host(&hub, "laptop").await, hub::host(&hub, "server").await);
    let ann = person(&hub, "ann", "admin", &["laptop"]).await;
    let mut watcher = ann.acp(Transport::WebSocket).await;
    watcher.ok("_acpd/session/watch", json!({})).await;
    for way in [&server, &laptop] {
        let mut client = way.acp(Transport::WebSocket).await;
        let session = client.new_session().await;
        client.turn(&session, "echo hi").await;
        hub::listed(&hub, |all| all.iter().any(|it| it["sessionId"] == session && it["title"].is_string())).await;
    }
    watcher.wait("news", |frame| frame["params"]["session"]["host"] == "laptop").await;
    assert!(watcher.frames.iter().all(|frame| !frame.message.to_string().contains("server")));
    assert_eq!(hub::listed(&ann, |_| true).await.len(), 1);
    assert_eq!(ann.get("/acpd/hosts").await.json["hosts"].as_array().unwrap().len(), 1);
    let refusal = async |name| through(&ann, name).get("/health").await.expect(404).to_string().replace(name, "");
    assert_eq!(refusal("server").await, refusal("nowhere").await);
}

#[tokio::test]
async fn only_an_admin_of_all_hosts_manages_the_hub() {
    let hub = hub::start().await;
    let callers = [person(&hub, "ann", "admin", &["laptop"]).await, person(&hub, "bob", "operator", &[]).await];
    let routes = "GET /acpd/tokens,POST /acpd/tokens,DELETE /acpd/tokens/ann,POST /acpd/invitations,\
                  DELETE /acpd/hosts/laptop,GET /acpd/audit,POST /acpd/stop";
    for (method, path) in routes.split(',').filter_map(|route| route.split_once(' ')) {
        for caller in &callers {
            Reply::of(caller.request(method, path)).await.expect(403);
        }
        Reply::of(hub.without_token().request(method, path)).await.expect(401);
    }
}

#[tokio::test]
async fn revoking_a_person_ends_their_streams_browsers_and_links() {
    let hub = hub::start().await;
    let (daemon, _) = hub::host(&hub, "laptop").await;
    let ann = person(&hub, "ann", "operator", &[]).await.with_workspace(&daemon.workspace);
    let link = ann.post("/acpd/sign-in-codes", json!({})).await.expect(200);
    let browser = hub::open_link(&ann, link["url"].as_str().unwrap()).await;
    assert_eq!(browser.get("/acpd/me").await.expect(200)["isHub"], true);
    browser.post("/acpd/sign-in-codes", json!({})).await.expect(403);
    let mut socket = through(&ann, "laptop").acp(Transport::WebSocket).await;
    let session = socket.new_session().await;
    let share = socket.ok("_acpd/share/create", json!({"sessionId": session})).await;
    let guest = hub::open_link(&hub, share["url"].as_str().unwrap()).await;
    let path = format!("/session/{session}/events");
    let (mut events, mut guests) =
        (through(&browser, "laptop").events(&path, None).await, guest.events(&path, None).await);
    let mut list = browser.acp(Transport::WebSocket).await;

    hub.delete("/acpd/tokens/ann").await.expect(204);
    tokio::join!(socket.ended(), list.ended(), events.rest(), guests.rest());
    for ended in [&ann, &browser, &guest] {
        ended.get("/hosts/laptop/acpd/me").await.expect(401);
    }
    eventually("the host to forget her", async || !daemon.get("/acpd/tokens").await.text.contains("ann@hub")).await;
}

#[tokio::test]
async fn a_token_that_expires_ends_its_streams() {
    let hub = hub::start().await;
    let made =
        hub.post("/acpd/tokens", json!({"name": "ann", "role": "viewer", "expiresInMs": 3000})).await.expect(201);
    let ann = hub.with_token(made["token"].as_str().unwrap());
    ann.acp(Transport::WebSocket).await.ended().await;
    ann.get("/acpd/me").await.expect(401);
}

#[tokio::test]
async fn a_hosts_links_work_at_the_hub_for_that_host_alone() {
    let hub = hub::start().await;
    let ((daemon, _), _other) = (hub::host(&hub, "laptop").await, hub::host(&hub, "server").await);
    let link = as_owner(&daemon, &["web", "--no-qr"]).await;
    assert!(link.starts_with(&format!("{}/#code=", hub.url)), "{link}");
    let phone = hub::open_link(&hub, &link).await.with_workspace(&daemon.workspace);
    hub.without_token().post("/acpd/sign-in", json!({"code": link.split_once('=').unwrap().1})).await.expect(401);
    assert_eq!(phone.get("/acpd/me").await.expect(200)["role"], "operator");
    phone.get("/hosts/server/acpd/me").await.expect(404);
    phone.get("/acpd/hosts").await.expect(404);
    let (secret, _) = phone.token.as_ref().unwrap().split_once('@').unwrap();
    daemon.with_token(secret).get("/acpd/me").await.expect(401);
    hub.with_token(&format!("{secret}@server")).get("/acpd/me").await.expect(401);

    let mut client = phone.acp(Transport::WebSocket).await;
    let (shared, private) = (client.new_session().await, client.new_session().await);
    client.turn(&shared, "echo hi").await;
    let guest = hub::open_link(&hub, &as_owner(&daemon, &["share", &shared]).await).await;
    guest.get(&format!("/session/{shared}/export?format=md")).await.expect(200);
    guest.get(&format!("/session/{private}/export?format=md")).await.expect(404);

    phone.post("/acpd/sign-out", json!({})).await.expect(204);
    client.ended().await;
    phone.get("/acpd/me").await.expect(401);
}
