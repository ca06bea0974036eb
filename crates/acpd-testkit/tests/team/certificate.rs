use acpd_testkit::{DaemonBuilder, Endpoint};

/// Self-signed, for loopback.
pub struct Certificate {
    pub cert: String,
    pub key: String,
}

impl Certificate {
    pub fn new() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        Certificate { cert: made.cert.pem(), key: made.signing_key.serialize_pem() }
    }

    /// Writes `cert.pem` and `key.pem`.
    pub fn save(&self, daemon: DaemonBuilder) -> DaemonBuilder {
        daemon.file("cert.pem", &self.cert).file("key.pem", &self.key)
    }

    /// The same caller, with a client that trusts only this certificate and offers HTTP/2.
    pub fn trusted_by(&self, caller: &Endpoint) -> Endpoint {
        let root = reqwest::Certificate::from_pem(self.cert.as_bytes()).unwrap();
        caller.with_client(reqwest::Client::builder().no_proxy().tls_certs_only([root]).build().unwrap())
    }
}

/// Follows 500 sessions through `caller`'s sockets, and then cancels a turn through them.
pub async fn cancel_among_500_streams(caller: &Endpoint) {
    let mut client = acpd_testkit::Acp::on_sockets_of(caller);
    client.ok("initialize", serde_json::json!({"protocolVersion": 1})).await;
    let mut creations = Vec::new();
    for _ in 0..500 {
        creations.push(client.request("session/new", client.setup(None)).await);
    }
    let mut sessions = Vec::new();
    for id in &creations {
        sessions.push(client.response(id).await.unwrap()["sessionId"].as_str().unwrap().to_owned());
    }
    for session in [&sessions[0], &sessions[499]] {
        let prompt = client.prompt(session, "echo live ;; hang").await;
        client.until_text(session, "live").await;
        client.cancel(session).await;
        assert_eq!(client.stop_reason(&prompt).await, "cancelled");
    }
    assert!(sessions.iter().all(|session| client.has_stream(Some(session))));
}
