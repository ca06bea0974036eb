//! The requests that the console makes, from its first page to signing out.

use super::acp::{hear_turn, prompt};
use super::{Heard, Run};
use acpd_testkit::{Endpoint, Reply, Transport, sequence};
use serde_json::json;

const FILES: [&str; 4] = ["/", "/assets/app.js", "/assets/app.css", "/sw.js"];

pub async fn visit(run: &Run, daemon: &Endpoint) {
    for round in run.rounds(1) {
        let stranger = daemon.at(&daemon.url).without_token();
        for file in FILES {
            assert_eq!(Reply::of(stranger.request("GET", file).header("accept-encoding", "gzip")).await.status, 200);
        }
        let code = daemon.at(&daemon.url).post("/acpd/sign-in-codes", json!({})).await.expect(200);
        let signed_in = stranger.post("/acpd/sign-in", json!({"code": code["code"]})).await.expect(200);
        let browser = stranger.with_token(signed_in["token"].as_str().unwrap());
        browser.get("/acpd/me").await.expect(200);

        let mut page = browser.acp(Transport::WebSocket).await;
        page.ok("_acpd/session/watch", json!({})).await;
        let session = page.new_session().await;
        let (turn, _) = prompt(run, &format!("console-{round}"), &mut page, &session).await;
        hear_turn(run, &mut page, &session, &mut Heard::default(), true).await;
        let listed = page.ok("_acpd/session/list", json!({"idPrefix": session})).await;
        assert_eq!(listed["sessions"][0]["sessionId"], session);
        assert_eq!(page.ok("_acpd/session/get", json!({"sessionId": session})).await["promptCount"], 1);
        let (mut history, mut params) = (String::new(), json!({"sessionId": session}));
        while params["until"] != 0 {
            let earlier = page.ok("_acpd/session/history", params.clone()).await;
            history.insert_str(0, &earlier["entries"].to_string());
            params["until"] = earlier["after"].clone();
        }
        assert_eq!(sequence(&history), turn.sequence(), "in the history of {}", turn.name);

        page.ok("session/delete", json!({"sessionId": session})).await;
        browser.post("/acpd/sign-out", json!({})).await.expect(204);
        page.ended().await;
        run.rest(5).await;
    }
}
