//! The one list.

use acpd_testkit::{Transport, hub};
use serde_json::json;

#[tokio::test]
async fn it_is_live_puts_those_that_wait_first_and_keeps_an_absent_hosts() {
    let mut hub = hub::start().await;
    let ((mut first, laptop), (second, server)) = (hub::host(&hub, "laptop").await, hub::host(&hub, "server").await);
    let mut watcher = hub.acp(Transport::WebSocket).await;
    watcher.ok("_acpd/session/watch", json!({})).await;
    let (mut asker, mut worker) = (laptop.acp(Transport::WebSocket).await, server.acp(Transport::WebSocket).await);
    let waiting = asker.new_session().await;
    asker.prompt(&waiting, "ask").await;
    let news = watcher.wait("a request", |frame| frame["params"]["session"]["state"] == "waiting").await;
    assert_eq!(news["params"]["session"]["host"], "laptop");
    let (kept, deleted) = (worker.new_session().await, worker.new_session().await);
    worker.turn(&kept, "echo Kept").await;
    worker.turn(&deleted, "echo gone").await;
    hub::listed(&hub, |all| all.len() == 3 && all[0]["sessionId"] == waiting).await;
    worker.ok("session/delete", json!({"sessionId": deleted})).await;
    assert_eq!(watcher.incoming("_acpd/session/deleted").await["params"], json!({"id": deleted, "host": "server"}));

    let page = watcher.ok("_acpd/session/list", json!({"limit": 1})).await;
    let next = watcher.ok("_acpd/session/list", json!({"limit": 1, "cursor": page["nextCursor"]})).await;
    assert_eq!((&next["sessions"][0]["sessionId"], &next["nextCursor"]), (&json!(kept), &json!(null)));
    for filter in [json!({"title": "kEPT"}), json!({"cwd": server.workspace, "archived": false})] {
        assert_eq!(watcher.ok("_acpd/session/list", filter).await["sessions"], next["sessions"]);
    }
    watcher.err("_acpd/session/list", json!({"cursor": "wrong"})).await;

    first.kill().await;
    hub::listed(&hub, |all| all[0]["offline"] == true && all[1]["offline"].is_null()).await;
    hub.kill().await;
    // What happens while the hub is away is in its list afterwards.
    second.acp(Transport::WebSocket).await.ok("session/delete", json!({"sessionId": kept})).await;
    hub.start_again().await;
    hub::listed(&hub, |all| all.len() == 1 && all[0]["offline"] == true).await;
}
