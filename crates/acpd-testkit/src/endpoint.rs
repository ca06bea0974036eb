//! Where a daemon is and who is calling it, with plain HTTP calls.

use crate::{Acp, Sse, Transport, within};
use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{Client, RequestBuilder, Url};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

/// The `with_*` methods give a changed copy, so that one test can be several people.
#[derive(Clone)]
pub struct Endpoint {
    /// With no slash at its end.
    pub url: String,
    pub token: Option<String>,
    /// The `cwd` of the sessions that an [`Acp`] client sets up.
    pub workspace: PathBuf,
    pub(crate) acp_path: String,
    headers: HeaderMap,
    client: Client,
}

/// A whole HTTP response.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// `null` unless the body is JSON.
    pub json: Value,
}

impl Endpoint {
    pub fn new(url: &str, workspace: &Path) -> Endpoint {
        Endpoint {
            url: url.trim_end_matches('/').into(),
            token: None,
            workspace: workspace.into(),
            acp_path: "/acp".into(),
            headers: HeaderMap::new(),
            client: client(Transport::Http1),
        }
    }

    /// The same caller at another address, with sockets of its own.
    pub fn at(&self, url: &str) -> Endpoint {
        Endpoint { url: url.trim_end_matches('/').into(), ..self.over(Transport::Http1) }
    }

    /// With sockets of its own, which speak cleartext HTTP/2 for [`Transport::Http2`].
    pub fn over(&self, transport: Transport) -> Endpoint {
        self.with_client(client(transport))
    }

    /// For a client that trusts a test's certificate, say.
    pub fn with_client(&self, client: Client) -> Endpoint {
        Endpoint { client, ..self.clone() }
    }

    pub fn with_token(&self, token: &str) -> Endpoint {
        Endpoint { token: Some(token.into()), ..self.clone() }
    }

    pub fn without_token(&self) -> Endpoint {
        Endpoint { token: None, ..self.clone() }
    }

    /// Sent with every request, a WebSocket's handshake included.
    pub fn with_header(&self, name: &str, value: &str) -> Endpoint {
        let mut changed = self.clone();
        changed.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        changed
    }

    pub fn with_workspace(&self, workspace: impl Into<PathBuf>) -> Endpoint {
        Endpoint { workspace: workspace.into(), ..self.clone() }
    }

    /// Its ACP connections go to `/agents/NAME/acp`.
    pub fn with_agent(&self, name: &str) -> Endpoint {
        Endpoint { acp_path: format!("/agents/{name}/acp"), ..self.clone() }
    }

    /// `HOST:PORT`.
    pub fn address(&self) -> String {
        format!("{}:{}", Url::parse(&self.url).unwrap().host_str().unwrap(), self.port())
    }

    pub fn port(&self) -> u16 {
        Url::parse(&self.url).unwrap().port().unwrap()
    }

    /// An initialized connection of a client with no capabilities.
    pub async fn acp(&self, transport: Transport) -> Acp {
        self.acp_with(transport, json!({})).await
    }

    pub async fn acp_with(&self, transport: Transport, client_capabilities: Value) -> Acp {
        let mut client = Acp::open(self, transport).await.expect("an ACP connection");
        let params = json!({"protocolVersion": 1, "clientCapabilities": client_capabilities});
        client.initialized = client.ok("initialize", params).await;
        client
    }

    /// A request with the token and headers, for [`Reply::of`] or [`Sse::of`].
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.url)).headers(self.all_headers())
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::of(self.request("GET", path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::of(self.request("POST", path).json(&body)).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        Reply::of(self.request("PATCH", path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::of(self.request("DELETE", path)).await
    }

    /// A new socket on which `bytes` were sent.
    pub async fn send(&self, bytes: impl AsRef<[u8]>) -> TcpStream {
        let mut socket = TcpStream::connect(self.address()).await.unwrap();
        socket.write_all(bytes.as_ref()).await.unwrap();
        socket
    }

    /// An event stream, which must open.
    pub async fn events(&self, path: &str, last_event_id: Option<u64>) -> Sse {
        let mut request = self.request("GET", path);
        if let Some(id) = last_event_id {
            request = request.header("last-event-id", id);
        }
        Sse::of(request).await.expect("an event stream")
    }

    pub(crate) fn all_headers(&self) -> HeaderMap {
        let mut headers = self.headers.clone();
        if let Some(token) = &self.token {
            headers.entry("authorization").or_insert(format!("Bearer {token}").parse().unwrap());
        }
        headers
    }
}

impl Reply {
    pub async fn of(request: RequestBuilder) -> Reply {
        Reply::read(within("a response", request.send()).await.expect("a response")).await
    }

    pub(crate) async fn read(response: reqwest::Response) -> Reply {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Reply::new(status, headers, &within("a response's body", response.bytes()).await.expect("a whole body"))
    }

    pub(crate) fn new(status: u16, headers: HeaderMap, body: &[u8]) -> Reply {
        let json = serde_json::from_slice(body).unwrap_or_default();
        Reply { status, headers, text: String::from_utf8_lossy(body).into_owned(), json }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The JSON body of a response that must have this status.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json
    }
}

fn client(transport: Transport) -> Client {
    #[allow(deprecated, reason = "the provider that acpd itself uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // No roots: loading the system's takes longer than most tests.
    let builder = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([]);
    if transport == Transport::Http2 { builder.http2_prior_knowledge() } else { builder.http1_only() }.build().unwrap()
}
