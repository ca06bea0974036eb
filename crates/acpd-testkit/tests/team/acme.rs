//! Certificates from Pebble, the ACME authority for tests. It needs `pebble` on `PATH`.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use acpd_testkit::{Daemon, DaemonBuilder, eventually};
use reqwest::tls::TlsInfo;
use serde_json::json;
use std::net::TcpListener;
use std::process::Stdio;
use tokio::process::{Child, Command};

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn trusting(root: &str) -> reqwest::Client {
    #[allow(deprecated, reason = "the one TLS provider is ring")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let root = reqwest::Certificate::from_pem(root.as_bytes()).unwrap();
    let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).tls_info(true);
    builder.tls_certs_only([root]).build().unwrap()
}

struct Pebble {
    directory: String,
    /// Where it checks who has the name `localhost`.
    checked_port: u16,
    /// Trusts only what it issues.
    client: reqwest::Client,
    files: tempfile::TempDir,
    _process: Child,
}

impl Pebble {
    async fn start(certificate_seconds: u64) -> Pebble {
        let (files, [port, management, checked_port]) = (tempfile::tempdir().unwrap(), [(); 3].map(|()| free_port()));
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let config = json!({"pebble": {
            "listenAddress": format!("127.0.0.1:{port}"),
            "managementListenAddress": format!("127.0.0.1:{management}"),
            "certificate": "cert.pem",
            "privateKey": "key.pem",
            "tlsPort": checked_port,
            "certificateValidityPeriod": certificate_seconds,
        }});
        for (name, text) in
            [("cert.pem", own.cert.pem()), ("key.pem", own.signing_key.serialize_pem()), ("config", config.to_string())]
        {
            std::fs::write(files.path().join(name), text).unwrap();
        }
        let mut command = Command::new("pebble");
        command.args(["-config", "config", "-strict"]).current_dir(&files).stdout(Stdio::null()).kill_on_drop(true);
        // Each order is checked afresh. By default Pebble also refuses some nonces at random.
        command.envs([("PEBBLE_VA_NOSLEEP", "1"), ("PEBBLE_AUTHZREUSE", "0"), ("PEBBLE_WFE_NONCEREJECT", "0")]);
        let process = command.spawn().expect("pebble is on PATH");
        let (client, directory) = (trusting(&own.cert.pem()), format!("https://127.0.0.1:{port}/dir"));
        let root = || client.get(format!("https://127.0.0.1:{management}/roots/0")).send();
        eventually("Pebble", async || root().await.is_ok() && client.get(&directory).send().await.is_ok()).await;
        let client = trusting(&root().await.unwrap().text().await.unwrap());
        Pebble { directory, checked_port, client, files, _process: process }
    }

    fn daemon(&self, port: u16) -> DaemonBuilder {
        let flags = ["--acme-domain", "localhost", "--acme-directory", &self.directory, "--port", &port.to_string()];
        Daemon::builder().args(flags).env("SSL_CERT_FILE", self.files.path().join("cert.pem").to_str().unwrap())
    }

    /// The certificate at this port, if it is valid now and comes from this authority.
    async fn served(&self, port: u16) -> Option<Vec<u8>> {
        let response = self.client.get(format!("https://localhost:{port}/health")).send().await.ok()?;
        Some(response.error_for_status().unwrap().extensions().get::<TlsInfo>()?.peer_certificate()?.to_vec())
    }

    /// Waits for a valid certificate that is not `earlier`.
    async fn next_served(&self, port: u16, earlier: &[u8]) -> Vec<u8> {
        let mut served = None;
        eventually("a new certificate", async || {
            served = self.served(port).await.filter(|served| served != earlier);
            served.is_some()
        })
        .await;
        served.unwrap()
    }
}

#[tokio::test]
async fn a_certificate_is_issued_and_renewed() {
    let pebble = Pebble::start(10).await;
    let _daemon = pebble.daemon(pebble.checked_port).start().await;
    let first = pebble.next_served(pebble.checked_port, &[]).await;
    pebble.next_served(pebble.checked_port, &first).await;
}

#[tokio::test]
async fn a_restart_serves_the_stored_certificate_at_once() {
    let pebble = Pebble::start(3600).await;
    let (port, mut daemon) = (pebble.checked_port, pebble.daemon(pebble.checked_port).start().await);
    let first = pebble.next_served(port, &[]).await;
    daemon.restart().await;
    assert_eq!(pebble.served(port).await, Some(first));
}

#[tokio::test]
async fn a_failed_check_is_reported_with_what_the_authority_met() {
    let pebble = Pebble::start(3600).await;
    // The authority finds a server of the test's own, which speaks no TLS.
    let _other = Daemon::builder().args(["--port", &pebble.checked_port.to_string()]).start().await;
    let daemon = pebble.daemon(0).start().await;
    eventually("a warning", async || daemon.stderr().contains("No certificate for localhost")).await;
    assert!(daemon.stderr().contains(&format!(":{}", pebble.checked_port)), "{}", daemon.stderr());
}

#[tokio::test]
async fn a_hub_has_its_certificate_issued_and_renewed_too() {
    let pebble = Pebble::start(10).await;
    let _hub = pebble.daemon(pebble.checked_port).hub().args(["--hostname", "127.0.0.1"]).start().await;
    let first = pebble.next_served(pebble.checked_port, &[]).await;
    pebble.next_served(pebble.checked_port, &first).await;
}
