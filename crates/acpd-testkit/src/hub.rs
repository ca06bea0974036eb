//! A hub is a [`Daemon`] that was built with [`hub`](crate::DaemonBuilder::hub). These set up its hosts and its people.

use crate::{Daemon, Endpoint, Transport, eventually};
use serde_json::{Value, json};

pub async fn start() -> Daemon {
    Daemon::builder().hub().start().await
}

pub async fn invite(hub: &Endpoint, name: &str) -> String {
    hub.post("/acpd/invitations", json!({"name": name})).await.expect(200)["code"].as_str().unwrap().into()
}

/// Joins `daemon` with the commands that its owner would type, and gives the way to it through the hub.
pub async fn join(hub: &Endpoint, daemon: &Daemon, name: &str, flags: &[&str]) -> Endpoint {
    let joined = daemon.run_as_owner(&[&["hub", "join", &hub.url, &invite(hub, name).await], flags].concat()).await;
    assert!(joined.status.success(), "{joined:?}");
    through(hub, name).with_workspace(&daemon.workspace)
}

/// A new daemon that has joined, and the way to it.
pub async fn host(hub: &Endpoint, name: &str) -> (Daemon, Endpoint) {
    let daemon = Daemon::start().await;
    let way = join(hub, &daemon, name, &[]).await;
    (daemon, way)
}

/// The same caller, at one host of the hub.
pub fn through(hub: &Endpoint, name: &str) -> Endpoint {
    hub.at(&format!("{}/hosts/{name}", hub.url))
}

/// The hub, as the holder of a new token. With no `hosts` that is for all.
pub async fn person(hub: &Endpoint, name: &str, role: &str, hosts: &[&str]) -> Endpoint {
    let body = json!({"name": name, "role": role, "hosts": (!hosts.is_empty()).then_some(hosts)});
    hub.with_token(hub.post("/acpd/tokens", body).await.expect(201)["token"].as_str().unwrap())
}

/// The hub, as the browser that has opened this link.
pub async fn open_link(hub: &Endpoint, link: &str) -> Endpoint {
    let code = link.split_once("#code=").unwrap().1.split(['&', '\n']).next().unwrap();
    let signed_in = hub.without_token().post("/acpd/sign-in", json!({"code": code})).await.expect(200);
    hub.with_token(signed_in["token"].as_str().unwrap())
}

/// Waits until the first page of the hub's list is as `wanted`, and gives it.
pub async fn listed(hub: &Endpoint, wanted: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let (mut client, mut sessions) = (hub.acp(Transport::WebSocket).await, Vec::new());
    eventually("the hub's list", async || {
        sessions = client.ok("_acpd/session/list", json!({})).await["sessions"].as_array().unwrap().clone();
        client.clear();
        wanted(&sessions)
    })
    .await;
    sessions
}
