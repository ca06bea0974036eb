//! Every route and method, with the largest input of the worst shapes, many at once.

use crate::shapes::value;
use crate::*;
use acpd_testkit::{stated, within};
use futures_util::future::join_all;
use futures_util::{SinkExt, StreamExt};

const AT_ONCE: usize = 6;
/// These end the daemon, or never end themselves.
const LEFT_OUT: [&str; 4] = ["/acpd/stop", "/acpd/restart", "/events", "/acpd/sign-out"];

/// The rows of a table of the test of roles, which fails until each route and method is in one.
fn rows(table: &str) -> impl Iterator<Item = (Vec<&'static str>, Value)> {
    let source = include_str!("../team/roles.rs");
    let rows = source.split_once(&format!("const {table}: &str = r#\"")).unwrap().1.split_once("\"#;").unwrap().0;
    rows.trim().lines().map(|row| {
        let (words, body) = row.split_at(row.find(" {\"").unwrap_or(row.len()));
        (words.split(' ').skip(1).collect(), serde_json::from_str(body).unwrap_or(json!({})))
    })
}

/// The fields as text, once for each of them and each shape, with that one as large as it may be.
fn worst_inputs(mut fields: Value, bytes: usize) -> impl Iterator<Item = String> {
    let values = stated("Values in a client's JSON message") - 100;
    let shapes = [("string", bytes), ("keys", bytes.min(11 * values)), ("numbers", bytes.min(2 * values))];
    fields["_meta"] = json!({});
    let keys = Vec::from_iter(fields.as_object().unwrap().keys().cloned());
    keys.into_iter().flat_map(move |key| shapes.map(|shape| (key.clone(), shape))).map(move |(key, (shape, bytes))| {
        let mut fields = fields.clone();
        fields[key] = json!("@");
        fields.to_string().replace(r#""@""#, str::from_utf8(&value(shape, bytes)).unwrap())
    })
}

async fn try_method(daemon: &Daemon, method: &str, mut params: Value, bytes: usize) {
    let (session, mut clients) = (begin(daemon).await, Vec::new());
    for _ in 0..AT_ONCE {
        clients.push(daemon.acp(Transport::WebSocket).await);
    }
    params.as_object_mut().unwrap().extend(clients[0].setup(Some(&session)).as_object().unwrap().clone());
    for params in worst_inputs(params, bytes) {
        let message = format!(r#"{{"jsonrpc":"2.0","id":"x","method":"{method}","params":{params}}}"#);
        let call = async |client: &mut acpd_testkit::Acp| {
            client.socket().send(message.clone().into()).await.unwrap();
            let is_response = |frame: &[u8]| frame.starts_with(br#"{"jsonrpc":"2.0","id":"x""#);
            while !is_response(&within(method, client.socket().next()).await.unwrap().unwrap().into_data()) {}
        };
        join_all(clients.iter_mut().map(call)).await;
    }
}

async fn try_route(daemon: &Daemon, verb: &str, route: &str, body: Value, bytes: usize) {
    let (session, long) = (begin(daemon).await, "x".repeat(stated("URL") / 4));
    let path = route.replace("{id}", &session);
    let path =
        String::from_iter(path.split(['{', '}']).enumerate().map(|(n, part)| if n % 2 == 0 { part } else { &long }));
    for body in worst_inputs(body, bytes) {
        let request = || daemon.request(verb, &path).header("content-type", "application/json").body(body.clone());
        // A route that takes no body may close the socket under one.
        within(route, join_all((0..AT_ONCE).map(|_| async { request().send().await?.bytes().await }))).await;
    }
}

/// `COST_ONLY` picks the routes and methods whose name has that text.
#[tokio::test]
#[ignore = "it takes minutes, and wants a release build in TESTED_ACPD"]
async fn the_daemon_outlives_the_worst_input_to_every_route_and_method() {
    let bytes = stated("Request body or WebSocket message") - 4096;
    let (only, mut ended) = (std::env::var("COST_ONLY").unwrap_or_default(), Vec::new());
    for (words, fields) in ["METHODS", "ROUTES", "OWN_ROUTES"].into_iter().flat_map(rows) {
        let name = words.join(" ");
        if LEFT_OUT.iter().any(|end| name.ends_with(end)) || !only.split(',').any(|only| name.contains(only)) {
            continue;
        }
        let daemon = capped().args(["--enable-session-shell"]).start().await;
        let work = async {
            match words[..] {
                [verb, route, ..] => try_route(&daemon, verb, route, fields, bytes).await,
                _ => try_method(&daemon, &name, fields, bytes).await,
            }
        };
        match futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(longest_wait(&daemon, work))).await {
            Ok(wait) => println!("{name}: {} MiB at most; the longest wait was {wait:.0?}", peak(&daemon) / MIB),
            Err(_) => ended.push(name),
        }
    }
    assert_eq!(ended, [""; 0]);
}
