//! What an operator can tune about the network side. The defaults are the documented ones.

use crate::tls::{Acme, TlsFiles};
use acpd_bridge::{Action, Caller};
use std::time::Duration;

/// The longest message from someone who cannot prompt. An answer to a form is the most that they have to send.
pub(crate) const MAX_WATCHER_BODY_BYTES: usize = 1024 * 1024;

/// How the server listens, and whom it lets in.
#[derive(Clone, Debug)]
pub struct Options {
    /// Serve `/acp` and `/agents/NAME/acp`.
    pub acp_http: bool,
    /// Serve the console.
    pub web: bool,
    /// Applies to a `POST /session` that names no `sessionScope`.
    pub session_scope: Scope,
    /// One request body or WebSocket message.
    pub max_body_bytes: usize,
    /// Open sockets; 0 is no limit. Those that have shown no token give way to new ones.
    pub max_connections: usize,
    /// A socket or an HTTP/2 stream that accepts no bytes, answers no ping or sends no more of a body for this long
    /// is dropped.
    pub stall_timeout: Duration,
    /// For a TLS handshake and for a request's headers.
    pub header_timeout: Duration,
    /// Empty, or a prefix such as `/agent` with no slash at its end. Fronts see paths without it.
    pub base_path: String,
    /// The address that people reach the daemon at, with no slash at its end.
    pub public_url: Option<String>,
    /// Names to accept in `Host`, besides the machine's own.
    pub allow_hosts: Vec<String>,
    /// Origins of other sites whose pages may call the daemon, or `*`.
    pub allow_origins: Vec<String>,
    /// Plain `/health` needs a token too.
    pub require_auth: bool,
    /// Serve HTTPS.
    pub tls: Option<TlsFiles>,
    /// Without `tls`, serve HTTPS with a certificate from an authority.
    pub acme: Option<Acme>,
    /// The file that keeps the daemon's membership of a hub. Without one it cannot join any.
    pub hub_file: Option<std::path::PathBuf>,
    /// Where to post notifications.
    pub notify_url: Option<String>,
    /// What is posted there.
    pub notify_format: NotifyFormat,
    /// How long a request waits before a notification is posted.
    pub notify_delay: Duration,
    /// Notifications also hold the session's title and what is asked.
    pub notify_details: bool,
    /// Origins of push services that may be posted to although they are not public, or not HTTPS.
    pub allow_push_origins: Vec<String>,
}

/// Whether a REST request for a session joins the directory's default one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// It joins.
    #[default]
    Single,
    /// It makes a new session.
    Thread,
}

/// The body of a notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NotifyFormat {
    /// A JSON object.
    Json,
    /// Text, with the headers that ntfy reads.
    Ntfy,
}

/// The secrets that are not in the catalog.
#[derive(Default)]
pub struct Secrets {
    /// Whoever holds the token with this [digest](acpd_bridge::catalog::token_digest) is an admin with no name.
    pub shared: Option<acpd_bridge::catalog::TokenDigest>,
    /// A request with no valid token is an admin's, unless a proxy may have sent it. Only for a loopback socket.
    pub optional: bool,
}

impl Options {
    /// The longest body or WebSocket message that the caller may send, and the words that say where that comes from.
    pub(crate) fn max_body_of(&self, caller: Option<&Caller>) -> (usize, &'static str) {
        match caller.is_some_and(|caller| caller.may(Action::Prompt)) || self.max_body_bytes <= MAX_WATCHER_BODY_BYTES {
            true => (self.max_body_bytes, "; see --max-body-bytes"),
            false => (MAX_WATCHER_BODY_BYTES, " for a role below operator"),
        }
    }

    /// `http` or `https`.
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() || self.acme.is_some() { "https" } else { "http" }
    }

    /// Whether `public_url` names a host other than loopback. No request from the network is then taken for local
    /// because of its looks.
    pub fn is_published_elsewhere(&self) -> bool {
        self.public_url.as_deref().is_some_and(|url| {
            let url = url.parse::<axum::http::Uri>().unwrap_or_default();
            let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
            !host.eq_ignore_ascii_case("localhost") && !host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        })
    }
}

impl Default for Options {
    fn default() -> Self {
        Options {
            acp_http: true,
            web: true,
            session_scope: Scope::default(),
            max_body_bytes: 32 * 1024 * 1024,
            max_connections: 16_384,
            stall_timeout: Duration::from_secs(60),
            header_timeout: Duration::from_secs(30),
            base_path: String::new(),
            public_url: None,
            allow_hosts: Vec::new(),
            allow_origins: Vec::new(),
            require_auth: false,
            tls: None,
            acme: None,
            hub_file: None,
            notify_url: None,
            notify_format: NotifyFormat::Json,
            notify_delay: Duration::from_secs(5),
            notify_details: false,
            allow_push_origins: Vec::new(),
        }
    }
}
