//! What counts as local, for `local-only` and `--no-auth`.

use crate::support::*;
use acpd_testkit::{Daemon, Endpoint, TOKEN, Transport};
use serde_json::json;

const PUBLISHED: [&str; 2] = ["--public-url", "https://agents.example.com"];

/// Raises a request, and gives the route that answers it.
async fn ask(daemon: &Daemon) -> (String, String) {
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    client.prompt(&session, "ask").await;
    let request = client.permission().await["params"]["_meta"]["qwen"]["requestId"].as_str().unwrap().to_owned();
    (session, format!("/permission/{request}"))
}

async fn vote(voter: &Endpoint, route: &str) -> u16 {
    voter.post(route, json!({"outcome": {"outcome": "selected", "optionId": "allow"}})).await.status
}

async fn browser(daemon: &Daemon, link: &str) -> Endpoint {
    let code = link.trim().split_once("#code=").unwrap().1;
    let signed_in = daemon.without_token().post("/acpd/sign-in", json!({"code": code})).await.expect(200);
    daemon.with_token(signed_in["token"].as_str().unwrap())
}

#[tokio::test]
async fn behind_a_public_url_only_the_socket_and_a_local_link_are_local() {
    let mut daemon = Daemon::builder().args(["--permission-policy", "local-only"]).args(PUBLISHED).start().await;
    let link = stdout(daemon.run_as_owner(&["web", "--local"]).await);
    assert!(link.starts_with(&daemon.url), "{link}");
    let at_the_desk = browser(&daemon, &link).await;
    let phone = browser(&daemon, &stdout(daemon.run_as_owner(&["web", "--no-qr"]).await)).await;
    for caller in [&daemon.endpoint, &phone, &at_the_desk] {
        caller.post("/acpd/sign-in-codes?local=true", json!({})).await.expect(403);
    }
    daemon.restart().await;
    let [at_the_desk, phone] = [at_the_desk, phone].map(|browser| browser.at(&daemon.url));

    // The first is what a proxy that adds no header sends.
    let (_, route) = ask(&daemon).await;
    for voter in [&daemon.endpoint, &phone, &at_the_desk.with_header("host", "agents.example.com")] {
        assert_eq!(vote(voter, &route).await, 403);
    }
    assert_eq!(vote(&at_the_desk, &route).await, 200);
    stdout(daemon.run_as_owner(&["approve", &ask(&daemon).await.0]).await);
    let ways = audit_trail(&daemon, "decision").await.into_iter().map(|record| record["via"].clone());
    assert_eq!(Vec::from_iter(ways), ["socketLink", "socket"]);
}

#[tokio::test]
async fn what_nginx_sends_by_default_is_not_local_even_with_no_public_url() {
    let daemon = Daemon::builder().args(["--permission-policy", "local-only"]).start().await;
    let (_, route) = ask(&daemon).await;
    let body = json!({"outcome": {"outcome": "selected", "optionId": "allow"}}).to_string();
    let request = format!(
        "POST {route} HTTP/1.0\r\nHost: {}\r\nConnection: close\r\nAuthorization: Bearer {TOKEN}\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        daemon.address(),
        body.len()
    );
    assert_has(until_closed(daemon.send(request).await).await, &["403", "remote_not_allowed"]);
    assert_eq!(vote(&daemon, &route).await, 200);
}

#[tokio::test]
async fn no_auth_lets_nobody_in_behind_a_public_url_and_its_browsers_end_with_it() {
    let mut daemon = Daemon::builder().without("--token").args(["--no-auth"]).start().await;
    let made = daemon.without_token().post("/acpd/sign-in-codes", json!({})).await.expect(200);
    let browser = browser(&daemon, made["url"].as_str().unwrap()).await;
    daemon.args.extend(PUBLISHED.map(String::from));
    daemon.restart().await;
    daemon.without_token().get("/acpd/me").await.expect(401);
    assert_has(daemon.stderr(), &["--no-auth has no effect"]);
    daemon.args.clear();
    daemon.restart().await;
    browser.at(&daemon.url).get("/acpd/me").await.expect(401);
}
