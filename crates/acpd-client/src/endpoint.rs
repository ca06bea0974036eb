//! Where a daemon is, and plain HTTP requests to it.

use crate::{Error, Trust};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// For the name look-up, the TCP handshake and the TLS handshake together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the minute that the daemon gives an agent to start.
pub(crate) const ANSWER_TIMEOUT: Duration = Duration::from_secs(75);

/// The two ways to speak to `/acp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// One socket.
    WebSocket,
    /// Streamable HTTP: a POST for each message, and an event stream for each session.
    Http,
}

/// A daemon's address, and what it takes to be let in.
#[derive(Clone)]
pub struct Endpoint {
    base: String,
    /// The agent that new sessions get; by default the daemon's first.
    pub agent: Option<String>,
    /// Sent as a bearer token.
    pub token: Option<String>,
    /// Connect here and not to the address. At `acpd.sock` in the daemon's data directory, its owner needs no token.
    /// The name is shared, so that it may hold a directory open.
    pub socket: Option<Arc<dyn AsRef<Path> + Send + Sync>>,
    /// By default the system's certificates.
    pub trust: Trust,
    /// By default WebSocket, and HTTP if the upgrade fails.
    pub transport: Option<Transport>,
    /// How often the daemon is pinged; by default every 10 s. A link that stays silent for that long after a ping,
    /// and for at least 2 s, is replaced.
    pub ping_interval: Duration,
}

impl Endpoint {
    /// `url` is the daemon's `http` or `https` address, with or without `/acp` or `/agents/NAME/acp`.
    pub fn new(url: &str) -> Result<Self, Error> {
        let parsed = reqwest::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut parsed = parsed.ok_or_else(|| Error::Settings(format!("{url:?} is not an http or https address")))?;
        parsed.set_query(None);
        parsed.set_fragment(None);
        let (mut path, mut agent) = (parsed.path().trim_end_matches('/'), None);
        if let Some(rest) = path.strip_suffix("/acp") {
            let named = rest.rsplit_once('/').and_then(|(rest, name)| Some((rest.strip_suffix("/agents")?, name)));
            (path, agent) = named.map_or((rest, None), |(rest, name)| (rest, Some(name.to_owned())));
        }
        let base = format!("{}{path}", parsed.origin().ascii_serialization());
        let ping_interval = Duration::from_secs(10);
        Ok(Endpoint { base, agent, token: None, socket: None, trust: Trust::System, transport: None, ping_interval })
    }

    /// The address that all routes lie under, with no slash at its end.
    pub fn base(&self) -> &str {
        &self.base
    }

    /// Makes one request to a route such as `/acpd/status`. The response is a success, and its body is still to come.
    pub async fn fetch(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Response, Error> {
        let mut request = self.http()?.request(method, self.url(path));
        if let Some(body) = body {
            request = request.json(body);
        }
        self.accepted(self.send(request, ANSWER_TIMEOUT).await?).await
    }

    /// The same for a route that answers with JSON. An empty answer is `null`.
    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Error> {
        match self.text(self.fetch(method, path, body).await?).await?.as_str() {
            "" => Ok(Value::Null),
            text => serde_json::from_str(text).map_err(|_| self.stranger(StatusCode::OK)),
        }
    }

    /// For an exchange that needs only the network. A short ping interval shortens it, but must leave time to answer.
    pub(crate) fn patience(&self) -> Duration {
        self.ping_interval.max(Duration::from_secs(2))
    }

    pub(crate) fn acp_url(&self) -> String {
        self.url(&self.agent.as_ref().map_or("/acp".into(), |agent| format!("/agents/{agent}/acp")))
    }

    /// The Unix socket has no TLS.
    pub(crate) fn url(&self, path: &str) -> String {
        match self.base.strip_prefix("https:").filter(|_| self.socket.is_some()) {
            Some(rest) => format!("http:{rest}{path}"),
            None => format!("{}{path}", self.base),
        }
    }

    pub(crate) fn http(&self) -> Result<reqwest::Client, Error> {
        crate::trust::provider();
        let mut headers = HeaderMap::new();
        if let Some(token) = &self.token {
            let value = HeaderValue::try_from(format!("Bearer {token}"));
            let mut value = value.map_err(|_| Error::Settings("the token holds a control character".into()))?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let builder = reqwest::Client::builder().http1_only().default_headers(headers).connect_timeout(CONNECT_TIMEOUT);
        let builder = builder.redirect(reqwest::redirect::Policy::none());
        let builder = self.socket.iter().fold(builder, |builder, socket| builder.unix_socket((**socket).as_ref()));
        let builder = match (&self.trust, self.url("").starts_with("https:")) {
            // Reading the system's certificates is slow, and a proxy would see the token.
            (Trust::Anyone, _) | (_, false) => builder.tls_danger_accept_invalid_certs(true).no_proxy(),
            (Trust::Authorities(pem), true) => builder.tls_backend_preconfigured(crate::trust::config_for(pem)?),
            (Trust::System, true) => builder,
        };
        builder.build().map_err(|cause| self.lost(&cause))
    }

    /// Waits for the response's headers.
    pub(crate) async fn send(&self, request: RequestBuilder, patience: Duration) -> Result<Response, Error> {
        let response = tokio::time::timeout(patience, request.send()).await.map_err(|_| self.silent())?;
        response.map_err(|cause| self.lost(&cause))
    }

    pub(crate) async fn text(&self, response: Response) -> Result<String, Error> {
        let text = tokio::time::timeout(ANSWER_TIMEOUT, response.text()).await.map_err(|_| self.silent())?;
        text.map_err(|cause| self.lost(&cause))
    }

    pub(crate) async fn accepted(&self, response: Response) -> Result<Response, Error> {
        if response.status().is_success() { Ok(response) } else { Err(self.refusal(response).await) }
    }

    /// A refusal that is not in the daemon's form comes from something in between, such as a hotel's sign-in page.
    pub(crate) async fn refusal(&self, response: Response) -> Error {
        let status = response.status();
        let body = self.text(response).await.ok().and_then(|text| serde_json::from_str::<Value>(&text).ok());
        match body.as_ref().and_then(|body| body["error"].as_str().or(body["error"]["message"].as_str())) {
            Some(message) => Error::Refused { status: status.as_u16(), message: message.to_owned() },
            None => self.stranger(status),
        }
    }

    pub(crate) fn stranger(&self, status: StatusCode) -> Error {
        Error::Unreachable(format!("{} answered {status}, and not as acpd does", self.base))
    }

    pub(crate) fn lost(&self, cause: &(dyn std::error::Error + 'static)) -> Error {
        Error::unreachable(&self.base, cause)
    }

    pub(crate) fn silent(&self) -> Error {
        Error::Unreachable(format!("the daemon at {} does not answer", self.base))
    }

    pub(crate) fn hung_up(&self) -> Error {
        Error::Unreachable(format!("the daemon at {} closed the connection", self.base))
    }
}

/// Finds the daemon before each attempt to connect, for one whose address or token may change.
pub trait Locate: Send + Sync + 'static {
    /// `awaited` says that a request is waiting for the daemon.
    fn locate(&self, awaited: bool) -> impl Future<Output = Result<Endpoint, Error>> + Send;
}

impl Locate for Endpoint {
    async fn locate(&self, _awaited: bool) -> Result<Endpoint, Error> {
        Ok(self.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_name_the_daemon_or_one_of_its_agents() {
        for (given, base, acp) in [
            ("http://h:1", "http://h:1", "http://h:1/acp"),
            ("https://h/team/acp/", "https://h/team", "https://h/team/acp"),
            ("http://h/agents/qwen/acp", "http://h", "http://h/agents/qwen/acp"),
            ("http://acp/#code=1", "http://acp", "http://acp/acp"),
        ] {
            let endpoint = Endpoint::new(given).unwrap();
            assert_eq!((endpoint.base(), endpoint.acp_url().as_str()), (base, acp));
        }
        assert!(Endpoint::new("ftp://h").is_err());
    }
}
