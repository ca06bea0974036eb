//! Delivers each message on a task of its own, so that a dead endpoint delays nothing.

use super::decider::Waiting;
use crate::outbound::root_cause;
use parking_lot::Mutex;
use reqwest::{RequestBuilder, StatusCode};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// The pause before each attempt: about five minutes in all.
const PAUSE_SECONDS: [u64; 6] = [0, 1, 5, 20, 60, 200];
/// Messages on their way to one recipient at once. Further ones are dropped, with a warning.
const MAX_UNDELIVERED: usize = 128;
/// The same for all recipients together.
const MAX_UNDELIVERED_IN_ALL: usize = 2048;

/// One message for one endpoint. An endpoint may hold a secret, so it is never logged.
pub(super) trait Parcel: Send + Sync + 'static {
    /// Makes the request of one attempt, unless the message is no longer wanted.
    fn request(&self) -> impl Future<Output = Result<Option<RequestBuilder>, String>> + Send;

    /// The endpoint has given an answer that no further attempt would change.
    fn refused(&self, _: StatusCode) -> impl Future<Output = ()> + Send {
        async {}
    }
}

pub(super) struct Courier {
    /// Of the recipients who have messages on their way.
    rooms: Mutex<HashMap<String, Arc<Semaphore>>>,
    room: Arc<Semaphore>,
    shutdown: CancellationToken,
}

impl Courier {
    pub fn new(shutdown: CancellationToken) -> Self {
        Courier { rooms: Mutex::default(), room: Semaphore::new(MAX_UNDELIVERED_IN_ALL).into(), shutdown }
    }

    /// A message about requests is given up once they are settled.
    pub fn send(&self, recipient: String, waiting: Option<Waiting>, parcel: impl Parcel) {
        let mut rooms = self.rooms.lock();
        rooms.retain(|_, room| room.available_permits() < MAX_UNDELIVERED);
        let own = rooms.entry(recipient.clone()).or_insert_with(|| Semaphore::new(MAX_UNDELIVERED).into());
        let seats @ [Ok(_), Ok(_)] = [&*own, &self.room].map(|room| room.clone().try_acquire_owned()) else {
            return tracing::warn!("a notification is dropped: too many are waiting for {recipient}");
        };
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(async move {
            if let Err(cause) = deliver(&parcel, waiting).await {
                tracing::warn!("{recipient} did not take a notification: {cause}");
            }
            drop(seats);
        }));
    }
}

async fn deliver(parcel: &impl Parcel, waiting: Option<Waiting>) -> Result<(), String> {
    let mut cause = String::new();
    for pause in PAUSE_SECONDS {
        tokio::time::sleep(Duration::from_secs(pause)).await;
        if waiting.as_ref().is_some_and(|waiting| waiting.first_open().is_none()) {
            return Ok(());
        }
        let answer = match parcel.request().await {
            Ok(None) => return Ok(()),
            Ok(Some(request)) => request.send().await.map_err(|error| root_cause(&error.without_url())),
            Err(cause) => Err(cause),
        };
        match answer.map(|response| response.status()) {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status) if may_pass(status) => cause = format!("it answered {status}"),
            Ok(status) => {
                parcel.refused(status).await;
                return Err(format!("it answered {status}"));
            }
            Err(latest) => cause = latest,
        }
    }
    Err(cause)
}

/// Whether the same request could do better later.
fn may_pass(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}
