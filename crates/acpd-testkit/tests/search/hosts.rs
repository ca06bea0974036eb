//! A search through a hub. `hub/hostile.rs` has a host that lies.

use crate::*;
use acpd_testkit::{Signal, hub};

#[tokio::test]
async fn it_covers_a_persons_hosts_and_names_those_that_are_slow_or_away() {
    let hub = hub::start().await;
    let ((desk, _), (mut laptop, way)) = tokio::join!(hub::host(&hub, "desk"), hub::host(&hub, "laptop"));
    let at_desk = session_saying(&desk, "a quokka at the desk").await;
    let on_laptop = session_saying(&way, "a quokka on the road").await;
    let mut client = hub.acp(Transport::WebSocket).await;
    assert_eq!(find(&mut client, "quokka", "host").await, ["laptop", "desk"]);
    assert_eq!(find(&mut client, "quokka", "sessionId").await, [&*on_laptop, &at_desk]);
    assert_eq!(client.err("_acpd/search", json!({"query": "x".repeat(2000)})).await["code"], -32602);
    let shown = String::from_utf8(hub.run(&["search", "quokka", "--host", "desk"]).await.stdout).unwrap();
    assert!(shown.contains(&at_desk) && !shown.contains(&on_laptop), "{shown}");

    let mut ann = hub::person(&hub, "ann", "viewer", &["desk"]).await.acp(Transport::WebSocket).await;
    assert_eq!(find(&mut ann, "quokka", "host").await, ["desk"]);
    session_saying(&desk, "a private quokka").await;
    let link = String::from_utf8(desk.run_as_owner(&["share", &at_desk]).await.stdout).unwrap();
    let mut guest = hub::open_link(&hub, &link).await.acp(Transport::WebSocket).await;
    assert_eq!(find(&mut guest, "quokka", "sessionId").await, [&*at_desk]);

    laptop.signal(Signal::STOP);
    let slow = client.request("_acpd/search", json!({"query": "quokka desk"})).await;
    client.ok("_acpd/session/list", json!({})).await;
    let found = client.response(&slow).await.unwrap();
    assert_eq!(found["unsearched"], json!([{"host": "laptop", "reason": "did not answer in time"}]));
    assert_eq!(found["hits"][0]["sessionId"], at_desk);

    laptop.kill().await;
    hub::listed(&hub, |sessions| sessions.iter().any(|session| session["offline"] == true)).await;
    let output = hub.run(&["search", "quokka"]).await;
    let [shown, notes] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && shown.contains(&at_desk) && shown.contains("desk  script-agent"), "{shown}");
    assert_eq!(notes, "acpd: the host laptop is offline, so its hits are missing.\n");
    assert!(ann.ok("_acpd/search", json!({"query": "quokka"})).await["unsearched"].is_null());
}
