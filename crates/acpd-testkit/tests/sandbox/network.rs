//! The proxy, and the hosts that it refuses.

use crate::{attempt, begin, in_repository, inside, ok, run, server, summary, warnings};
use acpd_testkit::{Acp, Daemon, Transport, Webhook, eventually};
use serde_json::json;

/// The outer proxy is the test's own server, so no name is ever dialled.
async fn behind_a_proxy(builder: acpd_testkit::DaemonBuilder) -> Daemon {
    let outer = format!("http://me:word@127.0.0.1:{}", server().await);
    in_repository(builder.env("HTTPS_PROXY", &outer).env("http_proxy", &outer), "true").await
}

#[tokio::test]
async fn a_listed_host_is_reached_through_the_outer_proxy_and_its_password_stays_outside() {
    let daemon = behind_a_proxy(Daemon::builder().args(["--sandbox-network", "*.listed.invalid"])).await;
    let (mut client, session) = begin(&daemon, json!({"sandbox": true})).await;
    assert_eq!(
        inside(&mut client, &session, "curl -sSf -H 'Host: other.invalid' http://a.listed.invalid/x").await,
        "get http://a.listed.invalid/x http/1.1;host: a.listed.invalid;proxy-authorization: basic bwu6d29yza==;"
    );
    let tunnelled = inside(&mut client, &session, "curl -sSfp http://a.listed.invalid:443/x").await;
    assert_eq!(tunnelled, "get /x http/1.1;host: a.listed.invalid:443;");
    assert!(!attempt(&mut client, &session, "env | grep word").await.0);
    let both = inside(&mut client, &session, "curl -s http://a.listed.invalid/ http://listed.invalid/").await;
    assert!(both.ends_with("listed.invalid is not allowed. Ask the user to allow it."), "{both}");
}

#[tokio::test]
async fn a_refused_host_is_shown_once_and_stays_allowed_over_a_crash_and_a_sleep() {
    let mut daemon = behind_a_proxy(Daemon::builder().args(["--adopt-window-ms", "60000"])).await;
    let (mut client, session) = begin(&daemon, json!({"sandbox": true})).await;
    let fetch = "curl -sSf http://wanted.invalid/";
    for _ in 0..2 {
        assert!(!attempt(&mut client, &session, fetch).await.0);
    }
    assert_eq!(summary(&mut client, &session).await["refusedHosts"], json!(["wanted.invalid"]));
    assert!(run(&daemon, &["allow-network", &session, "http://wanted.invalid"]).await.1.contains("is not HOST"));
    ok(&daemon, &["allow-network", &session, "wanted.invalid"]).await;
    inside(&mut client, &session, fetch).await;
    let (mut other, second) = begin(&daemon, json!({"sandbox": true})).await;
    assert!(!attempt(&mut other, &second, fetch).await.0);

    // The proxy serves, and refuses, while there is no daemon.
    let script = format!("echo begun ;; gate go ;; run cd $CWD; curl -s http://later.invalid; {fetch} >got");
    client.prompt(&session, &script).await;
    client.until_text(&session, "begun").await;
    daemon.kill().await;
    daemon.agent.open_gate("go");
    eventually("it has fetched", async || daemon.workspace.join("got").metadata().is_ok_and(|it| it.len() > 0)).await;
    daemon.start_again().await;
    ok(&daemon, &["wait", &session]).await;
    daemon.stop().await;
    daemon.start_again().await;
    let mut client = daemon.acp(Transport::WebSocket).await;
    client.resume(&session).await;
    inside(&mut client, &session, fetch).await;
    let shown = warnings(&mut client, &session, "network_refused").await;
    assert!(
        matches!(&shown[..], [one, two] if one.ends_with(" wanted.invalid") && two.ends_with(" later.invalid")),
        "{shown:?}"
    );
    assert!(ok(&daemon, &["audit"]).await.contains("allow_network"));
}

#[tokio::test]
async fn a_name_leads_to_loopback_only_once_that_address_is_listed() {
    // The resolver reads this name as 127.0.0.1.
    let (name, port) = ("0x7f.1", server().await);
    let daemon = in_repository(Daemon::builder().args(["--sandbox-network", name]), "true").await;
    let (mut client, session) = begin(&daemon, json!({"sandbox": true})).await;
    let ask = format!(
        r#"bash -c 'exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; printf "GET http://{name}:{port}/ HTTP/1.0\r\n\r\n" >&3; cat <&3'"#
    );
    assert!(inside(&mut client, &session, &ask).await.contains("403 Forbidden"));
    assert!(
        warnings(&mut client, &session, "network_refused").await[0].contains("0x7f.1, which is at the private address")
    );
    ok(&daemon, &["allow-network", &session, &format!("localhost:{port}")]).await;
    assert!(inside(&mut client, &session, &ask).await.ends_with(&format!("get / http/1.0;host: {name}:{port};")));
    inside(&mut client, &session, &format!("curl -sSf localhost:{port} && curl -sSf 127.0.0.1:{port}")).await;
}

#[tokio::test]
async fn a_model_on_loopback_is_forwarded() {
    let port = server().await;
    let table = format!(
        "[agents.own]\ncommand = [\"$AGENT\", \"$STORE\"]\nenv = {{ MODEL_BASE_URL = \"http://127.0.0.1:{port}/v1\" }}"
    );
    let daemon = in_repository(Daemon::builder().config(&table).agent_command(&[]), "true").await;
    let (mut client, session) = begin(&daemon, json!({"sandbox": true})).await;
    assert!(inside(&mut client, &session, "curl -sSf $MODEL_BASE_URL").await.starts_with("get /v1 "));
}

#[tokio::test]
async fn a_refusal_that_nobody_watches_is_notified_without_its_host() {
    let webhook = Webhook::start().await;
    let daemon =
        in_repository(Daemon::builder().args(["--notify-url", &webhook.url, "--notify-format", "json"]), "true").await;
    let id = ok(&daemon, &["prompt", "--sandbox", "-d", "gate go ;; run curl -s http://wanted.invalid ;; hang"]).await;
    let mut client: Acp = daemon.acp(Transport::WebSocket).await;
    eventually("nobody watches", async || summary(&mut client, id.trim()).await["readers"] == 0).await;
    daemon.agent.open_gate("go");
    let message = webhook.next().await.answer(200).await;
    assert!(message["event"] == "blocked" && !message.to_string().contains("wanted"), "{message}");
}
