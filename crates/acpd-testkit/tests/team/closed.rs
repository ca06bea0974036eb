//! Host, Origin and token.

use crate::support::*;
use acpd_testkit::{Acp, Daemon, Endpoint, Reply, TOKEN, Transport, stated};
use serde_json::json;

fn initialize() -> serde_json::Value {
    json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": 1}})
}

/// The refusals of every way in.
async fn refusals(stranger: &Endpoint) -> Vec<Reply> {
    vec![
        Acp::open(stranger, Transport::WebSocket).await.err().expect("a refused WebSocket"),
        stranger.post("/acp", initialize()).await,
        stranger.post("/session", json!({})).await,
        stranger.get("/capabilities").await,
        stranger.get("/metrics").await,
        stranger.get("/no/such/route").await,
    ]
}

#[tokio::test]
async fn a_stranger_is_refused_before_any_agent_starts() {
    let daemon = Daemon::builder().args(["--no-preheat"]).start().await;
    let [host, origin] = [("host", "other.example"), ("origin", "https://other.example")];
    for (stranger, status, advice) in [
        (daemon.without_token(), 401, "acpd token"),
        (daemon.without_token().over(Transport::Http2), 401, "acpd token"),
        (daemon.with_token("wrong"), 401, "acpd token"),
        (daemon.with_header(host.0, host.1), 403, "--allow-host"),
        (daemon.with_header(origin.0, origin.1), 403, "--allow-origin"),
        (daemon.with_header("origin", "null"), 403, "--allow-origin"),
        (daemon.with_header("origin", "http://127.0.0.1:1"), 403, "--allow-origin"),
        (daemon.without_token().with_header(origin.0, origin.1), 403, "--allow-origin"),
        (daemon.without_token().with_header(origin.0, origin.1).with_header(host.0, host.1), 403, "--allow-host"),
    ] {
        for reply in refusals(&stranger).await {
            assert_has(reply.expect(status), &[advice]);
        }
    }
    let plain = daemon.request("POST", "/acp").header("content-type", "text/plain").body(initialize().to_string());
    Reply::of(plain).await.expect(415);
    assert_eq!(daemon.processes().len(), 1);
}

#[tokio::test]
async fn only_the_bearer_header_carries_a_token() {
    let daemon = Daemon::start().await;
    let stranger = daemon.without_token();
    for query in ["token", "access_token"] {
        stranger.get(&format!("/acpd/me?{query}={TOKEN}")).await.expect(401);
    }
    stranger.with_header("cookie", &format!("token={TOKEN}")).get("/acpd/me").await.expect(401);
    for (value, status) in [("bEaReR  $", 200), ("Basic $", 401), ("$", 401), ("Bearer $x", 401), ("Bearer", 401)] {
        stranger.with_header("authorization", &value.replace('$', TOKEN)).get("/acpd/me").await.expect(status);
    }
}

#[tokio::test]
async fn plain_health_and_the_consoles_files_are_all_that_is_open() {
    let daemon = Daemon::start().await;
    let stranger = daemon.without_token();
    assert_eq!(stranger.get("/health").await.expect(200), json!({"status": "ok"}));
    for path in ["/", "/assets/app.js", "/manifest.webmanifest", "/sw.js", "/icon.svg"] {
        assert_eq!(stranger.get(path).await.status, 200, "{path}");
    }
    for path in ["/health?deep=1", "/health?a=b&%64eep=true", "/health/", "//health", "/openapi.json", "/acpd/sign-in"]
    {
        stranger.get(path).await.expect(401);
    }
    stranger.post("/assets/a.js", json!({})).await.expect(401);
    let climbing = daemon.send("GET /assets/../acpd/tokens HTTP/1.0\r\nHost: localhost\r\n\r\n").await;
    assert_has(until_closed(climbing).await, &[" 404 "]);

    let strict = Daemon::builder().args(["--require-auth", "--no-web", "--no-acp-http"]).start().await;
    for path in ["/health", "/"] {
        strict.without_token().get(path).await.expect(401);
    }
    strict.get("/health").await.expect(200);
    strict.get("/").await.expect(404);
    strict.post("/acp", initialize()).await.expect(404);
}

#[tokio::test]
async fn a_host_passes_on_any_port_if_it_is_loopback_or_was_named() {
    let flags = ["--allow-host", "box.lan", "--public-url", "https://agents.example"];
    let daemon = Daemon::builder().args(flags).start().await;
    for (host, status) in [("localhost:9", 200), ("Box.lan:80", 200), ("agents.example", 200), ("192.0.2.1", 403)] {
        daemon.with_header("host", host).get("/acpd/me").await.expect(status);
    }
    assert_has(until_closed(daemon.send("GET /health HTTP/1.0\r\n\r\n").await).await, &[" 403 "]);
}

#[tokio::test]
async fn the_daemons_own_pages_and_listed_sites_may_call_it() {
    let flags = ["--allow-origin", "https://App.example/", "--public-url", "https://agents.example/a"];
    let daemon = Daemon::builder().args(flags).start().await;
    let tunnel = daemon.with_header("host", "localhost:9");
    for (caller, origin) in
        [(&*daemon, &*daemon.url), (&tunnel, "http://localhost:9"), (&tunnel, "https://agents.example")]
    {
        caller.with_header("origin", origin).acp(Transport::WebSocket).await;
    }

    let page = daemon.with_header("origin", "https://app.example");
    let asking = page.without_token().request("OPTIONS", "/acp").header("access-control-request-method", "POST");
    let preflight = Reply::of(asking).await;
    assert_eq!(preflight.status, 204);
    let allowed = preflight.header("access-control-allow-headers").unwrap();
    assert_has(allowed, &["Authorization", "Acp-Connection-Id", "Acp-Session-Id", "Last-Event-ID", "X-Qwen-Client-Id"]);
    for reply in [preflight, page.post("/acp", initialize()).await, page.without_token().get("/acpd/me").await] {
        assert_eq!(reply.header("access-control-allow-origin"), Some("https://app.example"));
        assert_eq!(reply.header("access-control-allow-credentials"), Some("true"));
        assert_has(reply.header("access-control-expose-headers").unwrap(), &["Acp-Connection-Id"]);
    }

    let refused = Reply::of(daemon.with_header("origin", "http://app.example").request("OPTIONS", "/acp")).await;
    assert_eq!((refused.status, refused.header("access-control-allow-origin")), (403, None));
}

#[tokio::test]
async fn a_base_path_moves_every_route() {
    let daemon = Daemon::builder().args(["--base-path", "/acpd/"]).start().await;
    let under = daemon.at(&format!("{}/acpd", daemon.url));
    for transport in Transport::ALL {
        let mut client = under.acp(transport).await;
        let session = client.new_session().await;
        assert_eq!(client.turn(&session, "echo here").await, "here");
    }
    under.get("/acpd/tokens").await.expect(200);
    under.without_token().get("/acpd/tokens").await.expect(401);
    assert_eq!(under.without_token().get("").await.header("location"), Some("/acpd/"));
    assert_has(daemon.post("/acp", initialize()).await.expect(404), &["--base-path"]);
    assert_has(stdout(run_bare(&daemon, &["workspace", "ls", "--data-dir", "$ROOT/data"]).await), &["workspace"]);
}

#[tokio::test]
async fn no_auth_is_for_loopback_and_keeps_web_pages_out() {
    let open = || Daemon::builder().without("--token").args(["--no-auth"]);
    let daemon = open().start().await;
    assert_eq!(daemon.without_token().get("/acpd/me").await.expect(200)["role"], "admin");
    daemon.with_header("origin", "https://other.example").get("/acpd/me").await.expect(403);
    daemon.with_header("host", "other.example").get("/acpd/me").await.expect(403);
    daemon.with_header("x-forwarded-for", "192.0.2.1").get("/acpd/me").await.expect(401);

    assert_has(open().args(["--hostname", "0.0.0.0"]).failure().await.stderr, &["--no-auth", "loopback"]);
    assert_has(open().args(["--allow-origin", "*"]).failure().await.stderr, &["--no-auth", "--allow-origin"]);
    assert_has(open().args(["--require-auth"]).failure().await.stderr, &["--no-auth", "--require-auth"]);
}

#[tokio::test]
async fn the_brake_spares_ten_failures_and_every_valid_token() {
    let daemon = Daemon::start().await;
    let limit = stated("Wrong tokens from an address in a minute");
    for _ in 0..limit {
        daemon.with_token("wrong").get("/acpd/me").await.expect(401);
        daemon.without_token().get("/acpd/me").await.expect(401);
    }
    let (guess, stranger) = (daemon.with_token("wrong"), daemon.without_token());
    let (token, code) = tokio::join!(guess.get("/acpd/me"), stranger.post("/acpd/sign-in", json!({"code": "wrong"})));
    for braked in [token, code] {
        assert_eq!((braked.status, braked.header("retry-after")), (429, Some("60")));
    }
    daemon.get("/acpd/me").await.expect(200);
    let recorded = audit_trail(&daemon, "refusal").await;
    assert_eq!(Vec::from_iter(recorded.iter().map(|record| &record["detail"]["failures"])), [1, limit + 1]);
}
