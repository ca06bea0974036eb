//! The daemon as a host of a hub: it dials out, and serves its routes through that tunnel.
//!
//! A daemon that has joined no hub runs none of this, beyond one look for the file at its start.

mod briefing;
mod dial;
mod membership;
mod reports;
mod tunnel;

pub(crate) use membership::Invitation;

use crate::App;
use crate::access::{DaemonDoor, Gate, Keys, Problem};
use acpd_bridge::catalog::{AuditKind, AuditRecord, Credential, now_ms};
use acpd_wire::hub::TUNNEL_PATH;
use axum::http::{Method, StatusCode};
use membership::Membership;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// How long joining waits to report a working tunnel, and leaving to tell the hub.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Uplink {
    app: App,
    keys: Arc<Keys>,
    /// There from the start to the shutdown. The gate's routes hold this in turn, so it has to be taken out.
    gate: Mutex<Option<Gate<DaemonDoor>>>,
    link: Mutex<Option<Arc<Link>>>,
    /// Held while the daemon joins or leaves.
    changing: tokio::sync::Mutex<()>,
}

/// One membership, from joining to leaving.
struct Link {
    membership: Membership,
    state: watch::Sender<State>,
    left: CancellationToken,
}

struct State {
    is_connected: bool,
    since_ms: u64,
    /// Why the last tunnel ended, or could not be made.
    error: Option<String>,
}

impl Uplink {
    pub fn new(app: App, keys: Arc<Keys>) -> Arc<Self> {
        let (gate, link, changing) = Default::default();
        Arc::new(Uplink { app, keys, gate, link, changing })
    }

    /// Dials the hub, if the daemon has joined one.
    pub fn start(self: &Arc<Self>, gate: Gate<DaemonDoor>) {
        let Some(file) = &self.app.options.hub_file else { return };
        *self.gate.lock() = Some(gate);
        match Membership::read(file) {
            Ok(membership) => membership.into_iter().for_each(|membership| drop(self.connect(membership))),
            Err(cause) => tracing::error!("The daemon joins no hub, since {} cannot be read: {cause}", file.display()),
        }
    }

    pub fn stop(&self) {
        *self.gate.lock() = None;
    }

    /// As `/acpd/status` shows it.
    pub fn status(&self) -> Option<Value> {
        let link = self.link.lock().clone()?;
        let (Membership { url, name, role, .. }, state) = (&link.membership, link.state.borrow());
        Some(json!({
            "url": url,
            "name": name,
            "role": role,
            "connected": state.is_connected,
            "sinceMs": state.since_ms,
            "error": state.error,
        }))
    }

    pub async fn join(self: &Arc<Self>, invitation: Invitation) -> Result<Value, Problem> {
        let (_changing, file) = (self.changing.lock().await, self.file()?);
        if let Some((url, name)) = &*self.app.hub.read() {
            let message = format!("This daemon has joined {url} as {name} already; run `acpd hub leave` first");
            return Err(Problem::new(StatusCode::CONFLICT, "already_joined", message));
        }
        // Nothing of an earlier hub may be left, also if its file was removed by hand.
        self.end(Credential::is_for_hub).await?;
        let membership = invitation.accept().await?;
        membership.write(file).await.map_err(|cause| unwritable(file, &cause))?;
        let mut state = self.connect(membership).state.subscribe();
        let is_settled = |state: &State| state.is_connected || state.error.is_some();
        let _ = tokio::time::timeout(PATIENCE, async { state.wait_for(is_settled).await.is_ok() }).await;
        Ok(self.status().unwrap_or_default())
    }

    /// It works while the hub is away too. The hub then keeps listing the host until that is revoked there.
    pub async fn leave(&self) -> Result<Value, Problem> {
        let (_changing, file) = (self.changing.lock().await, self.file()?);
        let link = self.link.lock().clone().ok_or_else(|| Problem::not_found("This daemon has joined no hub"))?;
        tokio::fs::remove_file(file).await.map_err(|cause| unwritable(file, &cause))?;
        link.left.cancel();
        (*self.link.lock(), *self.app.hub.write()) = (None, None);
        self.end(Credential::is_for_hub).await?;
        let goodbye = async { link.membership.endpoint()?.call(Method::DELETE, TUNNEL_PATH, None).await };
        let told = tokio::time::timeout(PATIENCE, goodbye).await;
        let is_gone = matches!(told, Ok(Ok(_) | Err(acpd_client::Error::Refused { status: 401, .. })));
        Ok(json!({"url": link.membership.url, "name": link.membership.name, "hubKnows": is_gone}))
    }

    fn file(&self) -> Result<&Path, Problem> {
        self.app.options.hub_file.as_deref().ok_or_else(|| Problem::not_found("This server cannot join a hub"))
    }

    fn connect(self: &Arc<Self>, membership: Membership) -> Arc<Link> {
        *self.app.hub.write() = Some((membership.url.clone(), membership.name.clone()));
        let state = watch::Sender::new(State { is_connected: false, since_ms: now_ms(), error: None });
        let link = Arc::new(Link { membership, state, left: self.app.shutdown.child_token() });
        *self.link.lock() = Some(link.clone());
        if let Some(gate) = self.gate.lock().clone() {
            let dialling = dial::for_ever(self.clone(), link.clone(), gate);
            self.app.tasks.spawn(link.left.clone().run_until_cancelled_owned(dialling));
        }
        link
    }

    /// Revokes credentials, with their votes, links and prompts for later.
    async fn end(&self, is_meant: impl Fn(&Credential) -> bool) -> Result<(), Problem> {
        for held in self.keys.tokens.list().iter().filter(|held| is_meant(held)) {
            self.keys.tokens.revoke(&held.id).await?;
            self.audit("revoke", held);
            self.app.bridge.drop_revoked_voters();
        }
        Ok(())
    }

    fn audit(&self, action: &str, held: &Credential) {
        let (at_ms, kind, detail) = (now_ms(), AuditKind::Token, json!({"action": action, "token": held}));
        let person = held.person.name.clone();
        self.app.bridge.record(AuditRecord { at_ms, kind, session: None, person, client: None, via: None, detail });
    }
}

fn unwritable(file: &Path, cause: &std::io::Error) -> Problem {
    acpd_bridge::Error::Storage(format!("{}: {cause}", file.display())).into()
}
