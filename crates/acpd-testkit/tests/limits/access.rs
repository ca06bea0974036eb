//! Tokens, sign-ins, workspaces and the audit trail.

use crate::*;
use futures_util::future::select_all;

async fn make_token(daemon: &Daemon, name: String) -> u16 {
    daemon.post("/acpd/tokens", json!({"name": name, "role": "viewer"})).await.status
}

async fn make_code(daemon: &Daemon) -> Value {
    daemon.post("/acpd/sign-in-codes", json!({})).await.expect(200)["code"].take()
}

async fn sign_in(daemon: &Daemon, code: &Value) -> Reply {
    daemon.without_token().post("/acpd/sign-in", json!({"code": code})).await
}

#[tokio::test]
async fn named_tokens_are_bounded_in_name_and_number_and_their_trail_comes_in_pages() {
    let daemon = capped().start().await;
    let named = async |chars| make_token(&daemon, "é".repeat(chars)).await;
    assert_eq!(around(stated("Characters of a token's name"), named).await, [201, 400]);
    let limit = stated("Named tokens");
    for n in 2..limit {
        assert_eq!(make_token(&daemon, n.to_string()).await, 201);
    }
    assert_eq!(around(limit, async |n| make_token(&daemon, n.to_string()).await).await, [201, 400]);
    daemon.delete("/acpd/tokens/2").await.expect(204);
    assert_eq!(make_token(&daemon, "again".into()).await, 201);

    let limit = stated("Records in a page of the audit trail");
    let page = async |asked| length(&daemon.get(&format!("/acpd/audit?limit={asked}")).await.expect(200)["records"]);
    assert_eq!(around(limit, page).await, [limit; 2]);
}

#[tokio::test]
async fn one_link_or_browser_too_many_ends_the_oldest() {
    let daemon = capped().start().await;
    let oldest_link = around(stated("Unused sign-in links of one token"), async |count| {
        let oldest = make_code(&daemon).await;
        for _ in 1..count {
            make_code(&daemon).await;
        }
        sign_in(&daemon, &oldest).await.status
    });
    assert_eq!(oldest_link.await, [200, 401]);

    let browser =
        async || daemon.with_token(text(&sign_in(&daemon, &make_code(&daemon).await).await.expect(200)["token"]));
    let mut browsers = Vec::new();
    let oldest_browser = around(stated("Browsers of one token"), async |count| {
        while browsers.len() < count {
            browsers.push(browser().await);
        }
        browsers[0].get("/acpd/me").await.status
    });
    assert_eq!(oldest_browser.await, [200, 401]);
}

#[tokio::test]
async fn a_stranger_can_keep_only_a_few_sign_ins_waiting_on_one_connection() {
    let daemon = capped().args(["--stall-timeout-ms", "3000"]).start().await;
    let stranger = daemon.without_token().over(Transport::Http2);
    stranger.get("/health").await.expect(200);
    let limit = stated("Sign-ins under way on a connection");
    let waiting = (0..=limit).map(|_| {
        let never = reqwest::Body::wrap_stream(futures_util::stream::pending::<std::io::Result<Vec<u8>>>());
        stranger.request("POST", "/acpd/sign-in").header("content-type", "application/json").body(never).send()
    });
    let (first, _, others) = select_all(waiting).await;
    assert_eq!(first.unwrap().status(), 429);
    for other in others {
        assert_eq!(other.await.unwrap().status(), 408);
    }
}

#[tokio::test]
async fn workspaces_are_bounded() {
    let daemon = capped().start().await;
    let add = async |n: usize| {
        let path = daemon.root.join(n.to_string());
        std::fs::create_dir(&path).unwrap();
        let request = daemon.request("POST", "/acpd/workspaces").json(&json!({"path": path}));
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.bytes().await).0
    };
    let limit = stated("Workspaces");
    for n in 2..limit {
        assert_eq!(add(n).await, 200);
    }
    assert_eq!(around(limit, add).await, [200, 400]);
}

#[tokio::test]
async fn links_are_bounded_for_a_session_and_for_the_daemon() {
    let daemon = capped().start().await;
    let mut owner = daemon.acp(Transport::WebSocket).await;
    let (of_a_session, of_all) = (stated("Links that share one session"), stated("Links that share any session"));
    let mut session = Value::Null;
    for made in 0..=of_all {
        if made % of_a_session == 0 {
            if made > 0 {
                let refusal = owner.err("_acpd/share/create", session).await;
                assert!(text(&refusal["message"]).starts_with("A session has at most"), "{refusal}");
            }
            session = json!({"sessionId": owner.new_session().await});
        }
        assert_eq!(owner.call("_acpd/share/create", session.clone()).await.is_ok(), made < of_all);
        owner.clear();
    }
    let mut oldest = session.clone();
    oldest["shareId"] = owner.ok("_acpd/share/list", session.clone()).await["shares"][0]["shareId"].take();
    owner.ok("_acpd/share/revoke", oldest).await;
    owner.ok("_acpd/share/create", session).await;
}
