//! HTTPS.

use crate::certificate::{Certificate, cancel_among_500_streams};
use crate::support::*;
use acpd_testkit::{Acp, Daemon, DaemonBuilder, Proxy, Signal, eventually};
use serde_json::json;

fn serving(certificate: &Certificate) -> DaemonBuilder {
    certificate.save(Daemon::builder()).args(["--tls-cert", "$ROOT/cert.pem", "--tls-key", "$ROOT/key.pem"])
}

#[tokio::test]
async fn a_cancel_gets_through_among_500_sessions_on_one_connection() {
    let certificate = Certificate::new();
    let daemon = serving(&certificate).args(["--max-sessions", "0"]).start().await;
    let counter = Proxy::start(&daemon).await;
    let caller = certificate.trusted_by(&daemon.at(&format!("https://{}", counter.endpoint.address())));
    assert_eq!(caller.request("GET", "/acpd/me").send().await.unwrap().version(), reqwest::Version::HTTP_2);
    cancel_among_500_streams(&caller).await;
    assert_eq!(counter.connections(), 1);
}

#[tokio::test]
async fn sighup_takes_a_new_certificate_but_not_a_broken_one() {
    let (old, new) = (Certificate::new(), Certificate::new());
    let mut daemon = serving(&old).start().await;
    let mut client = Acp::on_sockets_of(&old.trusted_by(&daemon));
    client.ok("initialize", json!({"protocolVersion": 1})).await;

    std::fs::write(daemon.root.join("cert.pem"), &new.cert).unwrap();
    daemon.signal(Signal::HUP);
    eventually("a complaint", async || daemon.stderr().contains("The old certificate stays")).await;
    old.trusted_by(&daemon).get("/acpd/me").await.expect(200);

    std::fs::write(daemon.root.join("key.pem"), &new.key).unwrap();
    daemon.signal(Signal::HUP);
    let is_served =
        async |which: &Certificate| which.trusted_by(&daemon).request("GET", "/acpd/me").send().await.is_ok();
    eventually("the new certificate", async || is_served(&new).await).await;
    assert!(!is_served(&old).await);
    client.new_session().await;
}

#[tokio::test]
async fn files_saved_on_windows_work_and_local_commands_get_in() {
    let made = Certificate::new();
    let [cert, key] = [&made.cert, &made.key].map(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let daemon = serving(&Certificate { cert, key }).start().await;
    assert!(daemon.url.starts_with("https://"));
    assert_has(stdout(run_bare(&daemon, &["token", "list", "--data-dir", "$ROOT/data"]).await), &["NAME"]);
}

#[tokio::test]
async fn a_command_checks_the_certificate_of_a_daemon_that_is_not_known_to_be_local() {
    let daemon = serving(&Certificate::new()).start().await;
    complaint(daemon.run(&["token", "list"]).await);
    assert_has(stdout(daemon.run(&["token", "list", "--ca-cert", "$ROOT/cert.pem"]).await), &["NAME"]);
}

#[tokio::test]
async fn a_handshake_that_stalls_or_is_no_handshake_is_closed() {
    let daemon = serving(&Certificate::new()).args(["--header-timeout-ms", "100"]).start().await;
    for opening in ["", "\x16\x03\x01", "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"] {
        assert!(!until_closed(daemon.send(opening).await).await.contains("HTTP"));
    }
}

#[tokio::test]
async fn unusable_files_stop_the_start_and_are_named() {
    let (one, other) = (Certificate::new(), Certificate::new());
    for (cert, key, parts) in [
        (&one.cert, &other.key, ["key.pem", "does not go with"]),
        (&one.key, &one.key, ["cert.pem", "no certificate"]),
        (&one.cert, &one.cert, ["key.pem", "no unencrypted private key"]),
    ] {
        assert_has(serving(&Certificate { cert: cert.clone(), key: key.clone() }).failure().await.stderr, &parts);
    }
    assert_has(Daemon::builder().args(["--tls-cert", "cert.pem"]).failure().await.stderr, &["--tls-key"]);
}
