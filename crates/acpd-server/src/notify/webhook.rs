//! Delivers each message on a task of its own, so that a dead endpoint delays nothing.

use super::message::{Message, Reason};
use crate::NotifyFormat;
use reqwest::{Client, RequestBuilder, StatusCode, redirect};
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

/// The pause before each attempt: about five minutes in all.
const PAUSE_SECONDS: [u64; 6] = [0, 1, 5, 20, 60, 200];
const ATTEMPT_TIME: Duration = Duration::from_secs(10);
/// Messages on their way at once. Further ones are dropped, with a warning.
const MAX_UNDELIVERED: usize = 128;

pub(super) struct Webhook {
    endpoint: Arc<Endpoint>,
    room: Arc<Semaphore>,
    shutdown: CancellationToken,
}

struct Endpoint {
    /// It may hold a secret, so it is never logged.
    url: String,
    format: NotifyFormat,
    client: OnceCell<Client>,
}

impl Webhook {
    pub fn new(url: String, format: NotifyFormat, shutdown: CancellationToken) -> Self {
        let endpoint = Arc::new(Endpoint { url, format, client: OnceCell::new() });
        Webhook { endpoint, room: Arc::new(Semaphore::new(MAX_UNDELIVERED)), shutdown }
    }

    /// It is given up as soon as `is_true` says that the message no longer holds.
    pub fn post(&self, message: Message, is_true: impl Fn() -> bool + Send + 'static) {
        let Ok(seat) = self.room.clone().try_acquire_owned() else {
            return tracing::warn!("a notification is dropped: {MAX_UNDELIVERED} are waiting for --notify-url");
        };
        let endpoint = self.endpoint.clone();
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(async move {
            if let Err(cause) = endpoint.deliver(&message, is_true).await {
                tracing::warn!("--notify-url did not take a notification: {cause}");
            }
            drop(seat);
        }));
    }
}

impl Endpoint {
    async fn deliver(&self, message: &Message, is_true: impl Fn() -> bool) -> Result<(), String> {
        let client = self.client.get_or_try_init(|| new_client(self.url.starts_with("http:"))).await?;
        let mut cause = String::new();
        for pause in PAUSE_SECONDS {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            if !is_true() {
                return Ok(());
            }
            match self.request(client, message).send().await.map(|response| response.status()) {
                Ok(status) if status.is_success() => return Ok(()),
                Ok(status) if !may_pass(status) => return Err(format!("it answered {status}")),
                Ok(status) => cause = format!("it answered {status}"),
                Err(error) => cause = root_cause(&error.without_url()),
            }
        }
        Err(cause)
    }

    fn request(&self, client: &Client, message: &Message) -> RequestBuilder {
        let request = client.post(&self.url);
        if self.format == NotifyFormat::Json {
            return request.json(message);
        }
        let (tag, priority) = match message.event {
            Reason::Waiting => ("raised_hand", "high"),
            Reason::Finished => ("white_check_mark", "default"),
            Reason::Failed => ("warning", "default"),
            Reason::Limited => ("hourglass", "default"),
            Reason::Resumed => ("arrow_forward", "low"),
        };
        // Text from users and agents goes only in the body.
        let lines = [message.title.as_deref(), Some(&message.text), message.detail.as_deref()];
        request
            .header("Title", "acpd")
            .header("Click", &message.url)
            .header("Tags", tag)
            .header("Priority", priority)
            .body(lines.into_iter().flatten().collect::<Vec<_>>().join("\n"))
    }
}

/// Whether the same request could do better later.
fn may_pass(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Reading the system's certificates blocks, and fails where there are none, so plain HTTP goes without.
async fn new_client(plain: bool) -> Result<Client, String> {
    let build = move || {
        #[allow(deprecated, reason = "the daemon's one TLS provider is ring")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = Client::builder()
            .user_agent(concat!("acpd/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .pool_max_idle_per_host(0)
            .timeout(ATTEMPT_TIME);
        if plain { builder.tls_certs_only([]) } else { builder }.build().map_err(|error| root_cause(&error))
    };
    tokio::task::spawn_blocking(build).await.map_err(|error| error.to_string())?
}
