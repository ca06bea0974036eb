//! How a browser gets a credential.

use crate::support::*;
use acpd_testkit::{Daemon, Transport};
use serde_json::json;

#[tokio::test]
async fn a_code_buys_one_credential_with_its_makers_name_and_role() {
    let daemon = Daemon::builder().args(["--public-url", "https://agents.example/a/"]).start().await;
    let (ann, stranger) = (person(&daemon, "ann", "approver").await, daemon.without_token());
    let link = ann.post("/acpd/sign-in-codes", json!({})).await.expect(200);
    let code = link["code"].as_str().unwrap();
    assert_eq!(link["url"], format!("https://agents.example/a/#code={code}"));
    daemon.with_token(code).get("/acpd/me").await.expect(401);

    let reply = stranger.post("/acpd/sign-in", json!({"code": code})).await;
    assert_eq!((reply.header("cache-control"), reply.header("set-cookie")), (Some("no-store"), None));
    let browser = daemon.with_token(reply.expect(200)["token"].as_str().unwrap());
    assert_eq!(browser.get("/acpd/me").await.expect(200), json!({"name": "ann", "role": "approver"}));
    stranger.post("/acpd/sign-in", json!({"code": code})).await.expect(401);
}

#[tokio::test]
async fn signing_out_ends_one_browser_and_revoking_ends_all() {
    let daemon = Daemon::start().await;
    let ann = person(&daemon, "ann", "viewer").await;
    let laptop = browser_of(&ann).await;
    let phone = browser_of(&ann).await;
    phone.post("/acpd/sign-in-codes", json!({})).await.expect(403);
    let (mut on_laptop, mut on_phone) = (laptop.acp(Transport::WebSocket).await, phone.acp(Transport::WebSocket).await);
    for leaver in [&laptop, &ann] {
        leaver.post("/acpd/sign-out", json!({})).await.expect(204);
    }
    on_laptop.ended().await;
    laptop.get("/acpd/me").await.expect(401);
    phone.get("/acpd/me").await.expect(200);

    let unused = ann.post("/acpd/sign-in-codes", json!({})).await.expect(200);
    daemon.delete("/acpd/tokens/ann").await.expect(204);
    on_phone.ended().await;
    phone.get("/acpd/me").await.expect(401);
    daemon.without_token().post("/acpd/sign-in", json!({"code": unused["code"]})).await.expect(401);
}

#[tokio::test]
async fn a_browser_outlasts_a_restart_but_not_a_new_shared_token() {
    let mut daemon = Daemon::start().await;
    let browser = browser_of(&daemon).await;
    daemon.stop().await;
    stdout(run_bare(&daemon, &["token", "list", "--data-dir", "$ROOT/data"]).await);
    daemon.start_again().await;
    browser.at(&daemon.url).get("/acpd/me").await.expect(200);
    daemon.args.extend(["--token".into(), "another-shared-token".into()]);
    daemon.restart().await;
    browser.at(&daemon.url).get("/acpd/me").await.expect(401);
}

#[tokio::test]
async fn the_list_tells_browsers_apart_and_a_terminal_takes_their_words_for_text() {
    let daemon = Daemon::start().await;
    let iphone = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_4 like Mac OS X) Version/18.4 Mobile/15E148 Safari/604.1";
    let phone = browser_of(&daemon.with_header("user-agent", iphone)).await;
    for odd in ["odd\t<b>one</b>", "\u{9b}2J\u{202e}"] {
        let code = daemon.post("/acpd/sign-in-codes", json!({})).await.expect(200);
        let request = daemon.request("POST", "/acpd/sign-in").header("user-agent", odd.as_bytes()).json(&code);
        acpd_testkit::Reply::of(request).await.expect(200);
    }
    let listed = stdout(daemon.run(&["token", "list"]).await);
    assert_has(&listed, &["LAST USED", "Safari on iPhone", "odd<b>one</b>"]);
    assert!(listed.is_ascii() && listed.lines().count() == 4, "{listed}");

    let last_use = async || daemon.get("/acpd/tokens").await.expect(200)["tokens"][0]["lastUsedMs"].as_u64().unwrap();
    let mut socket = phone.acp(Transport::WebSocket).await;
    let before = last_use().await;
    acpd_testkit::eventually("a message on an open socket to count as use", async || {
        socket.ok("_acpd/status", json!({})).await;
        last_use().await > before
    })
    .await;
}
