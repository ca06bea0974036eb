//! Turns the store's hints into news for this replica: for watchers of the list, and for calls that wait for a host.

use crate::hub::{Change, Hub};
use crate::store::Hint;
use acpd_wire::extension::{Notification, SessionChanged, SessionDeleted};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// It hears of all that happens from this call on.
pub fn run(hub: Arc<Hub>) -> impl Future<Output = ()> {
    let mut hints = hub.store.hints();
    async move {
        loop {
            let change = match hints.recv().await.unwrap_or(Hint::Everything) {
                Hint::Session(..) if hub.changes.receiver_count() == 0 => continue,
                Hint::Session(host, id) => session(&hub, host, id).await,
                Hint::Host(name) => moved(&hub, Some(name.into())),
                Hint::Everything => moved(&hub, None),
            };
            let _ = hub.changes.send(change);
        }
    }
}

async fn session(hub: &Hub, host: String, id: String) -> Change {
    let message = match hub.store.summary(&host, &id).await {
        Ok(Some(session)) => SessionChanged { session: session.into() }.to_message(),
        Ok(None) => SessionDeleted { id: id.into(), host: Some(host.clone()) }.to_message(),
        Err(_) => return Change::Many(Some(host.into())),
    };
    Change::Session((host, message).into())
}

fn moved(hub: &Hub, host: Option<Arc<str>>) -> Change {
    hub.roster.doubts_routes.store(true, SeqCst);
    hub.arrivals.notify_waiters();
    Change::Many(host)
}
