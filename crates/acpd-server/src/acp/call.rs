//! A client's requests in flight, and the order in which they start.

use super::Connection;
use acpd_bridge::{Cancel, Gates, MAX_NAME_BYTES, Session};
use acpd_wire::{Message, PromptId, RequestId, RpcError, RpcResult};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

/// Further requests are refused at once. It leaves room for a prompt in each of many sessions.
const MAX_IN_FLIGHT: usize = 1024;
/// The params of the messages that are being handled. One message alone may be larger.
const MAX_HELD_BYTES: usize = 128 * 1024 * 1024;
/// A message this small, such as a cancel, is bounded by its count alone.
const SMALL_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct ClientCalls {
    /// By id, oldest first: a client may use an id again before it has its answer.
    in_flight: Mutex<Vec<(RequestId, Arc<Withdrawal>)>>,
    held_bytes: Arc<AtomicUsize>,
    /// Messages that name one session start in the order in which they came, so that a prompt cannot pass the
    /// load before it, nor a cancel its prompt. Other sessions do not wait.
    pub lanes: Gates,
    /// The `POST`s that wait for their own response.
    pub held_posts: Mutex<HashMap<RequestId, oneshot::Sender<Message>>>,
}

/// A message's share of [`MAX_HELD_BYTES`].
pub(super) struct HeldBytes(Arc<AtomicUsize>, usize);

impl ClientCalls {
    pub fn hold(&self, bytes: usize) -> Result<HeldBytes, RpcError> {
        let (held, share) = (self.held_bytes.fetch_add(bytes, Relaxed), HeldBytes(self.held_bytes.clone(), bytes));
        if bytes > SMALL_BYTES && held > 0 && held + bytes > MAX_HELD_BYTES {
            let why = format!("This connection may have {MAX_HELD_BYTES} bytes of requests in flight; wait for some");
            return Err(RpcError::new(RpcError::OVERLOADED, why));
        }
        Ok(share)
    }
}

impl Drop for HeldBytes {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

pub(super) fn too_long(what: &str) -> RpcError {
    RpcError::new(RpcError::INVALID_REQUEST, format!("{what} has at most {MAX_NAME_BYTES} bytes"))
}

/// What `$/cancel_request` does to a request.
#[derive(Default)]
struct Withdrawal {
    requested: CancellationToken,
    prompt: Mutex<Option<(Session, PromptId)>>,
}

/// A request that has not been answered, or a notification that has not been acted on.
pub(super) struct ClientCall {
    pub connection: Arc<Connection>,
    pub id: RequestId,
    withdrawal: Arc<Withdrawal>,
}

impl ClientCall {
    /// A notification has no `id`, and has a higher limit, so that a cancel gets through when requests are refused.
    pub fn begin(connection: &Arc<Connection>, id: Option<RequestId>) -> Result<ClientCall, RpcError> {
        let limit = if id.is_some() { MAX_IN_FLIGHT } else { 2 * MAX_IN_FLIGHT };
        let id = id.unwrap_or_else(RequestId::null);
        if id.to_string().len() > MAX_NAME_BYTES {
            return Err(too_long("A request's id"));
        }
        let mut in_flight = connection.calls.in_flight.lock();
        if in_flight.len() >= limit {
            return Err(RpcError::new(
                RpcError::OVERLOADED,
                format!("This connection has {MAX_IN_FLIGHT} requests in flight already"),
            ));
        }
        let withdrawal = Arc::<Withdrawal>::default();
        in_flight.push((id.clone(), withdrawal.clone()));
        Ok(ClientCall { connection: connection.clone(), id, withdrawal })
    }

    pub fn response(&self, outcome: RpcResult) -> Message {
        Message::Response { id: self.id.clone(), outcome }
    }

    /// Runs `work` until the client withdraws the request or leaves.
    pub async fn unless_withdrawn(&self, work: impl Future<Output = RpcResult>) -> RpcResult {
        let work = self.connection.closed.run_until_cancelled(self.withdrawal.requested.run_until_cancelled(work));
        work.await.flatten().unwrap_or_else(|| Err(RpcError::new(RpcError::CANCELLED, "Request cancelled")))
    }

    /// From now on, withdrawing the request cancels this prompt.
    pub fn became_prompt(&self, session: &Session, prompt_id: &PromptId) {
        *self.withdrawal.prompt.lock() = Some((session.clone(), prompt_id.clone()));
        if self.withdrawal.requested.is_cancelled() {
            self.connection.cancel_prompt(&self.withdrawal);
        }
    }
}

impl Drop for ClientCall {
    fn drop(&mut self) {
        self.connection.calls.in_flight.lock().retain(|(_, other)| !Arc::ptr_eq(other, &self.withdrawal));
    }
}

impl Connection {
    /// Looks only among this connection's own requests.
    pub fn withdraw(&self, id: &RequestId) {
        let latest = self
            .calls
            .in_flight
            .lock()
            .iter()
            .rfind(|(other, _)| other == id)
            .map(|(_, withdrawal)| withdrawal.clone());
        if let Some(withdrawal) = latest {
            withdrawal.requested.cancel();
            self.cancel_prompt(&withdrawal);
        }
    }

    fn cancel_prompt(&self, withdrawal: &Withdrawal) {
        let prompt = withdrawal.prompt.lock().take();
        if let Some((session, id)) = prompt {
            let _ = session.cancel(&self.caller, &Cancel::Prompt(id));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_messages_are_refused_while_others_fill_the_room_and_small_ones_never() {
        let calls = ClientCalls::default();
        let first = calls.hold(64 << 20).unwrap();
        assert!(calls.hold((64 << 20) + 1).is_err());
        let held = [first, calls.hold(64 << 20).unwrap()];
        assert!(calls.hold(4097).is_err());
        assert!(calls.hold(4096).is_ok());
        drop(held);
        assert!(calls.hold(2 * MAX_HELD_BYTES).is_ok());
    }
}
