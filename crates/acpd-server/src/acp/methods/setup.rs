//! The requests that attach a connection to a session, or detach it.

use super::{Request, RequestError, Result};
use crate::acp::feed::{Feed, Opening, Start};
use crate::acp::outlet::Outlet;
use acpd_bridge::{Session, Setup};
use acpd_wire::event::ResyncRequired;
use acpd_wire::extension::{Notification, Notify};
use acpd_wire::meta::{ResumeMeta, SetupMeta};
use acpd_wire::{Json, Object, method};
use std::sync::Arc;

impl Request {
    /// The stream for a history and the result behind it: the session's if the client has opened it. Clients
    /// that have not will open it only after the result.
    pub(super) fn setup_stream(&self) -> Arc<Outlet> {
        let streams = self.connection.streams.lock();
        let open = self.session_id.as_ref().and_then(|id| streams.get(id)).filter(|stream| stream.outlet.has_reader());
        open.map_or(&self.connection.main, |stream| &stream.outlet).clone()
    }

    fn setup(&self) -> Result<Setup> {
        let SetupMeta { agent, idempotency_key, draft, worktree, sandbox, unattended } = self.meta()?;
        Ok(Setup {
            // A fork stays with its source's agent, whichever endpoint asks for it.
            agent: agent.or_else(|| self.connection.agent.clone().filter(|_| self.method != method::FORK)),
            cwd: self.optional("cwd")?,
            params: self.params.clone(),
            key: idempotency_key,
            is_draft: draft == Some(true),
            worktree,
            sandbox: sandbox == Some(true),
            unattended: unattended == Some(true),
            ..Setup::default()
        })
    }

    /// `session/new` and `session/fork`.
    pub(super) async fn create(&mut self) -> Result<Json> {
        let (connection, setup) = (self.connection.clone(), self.setup()?);
        let (bridge, caller) = (&connection.app.bridge, &connection.caller);
        let opened = if self.method == method::FORK {
            let source = self.session().await?;
            self.lane = None;
            bridge.fork(caller, &source, setup).await?
        } else {
            self.required::<String>("cwd")?;
            bridge.create(caller, setup).await?
        };
        // The updates of a new session may have come before its id did.
        let start = if self.method == method::NEW { Start::After(0) } else { Start::Now };
        let result = opened.result.with("sessionId", opened.session.id());
        self.attach(opened.session, result, start, &connection.main)
    }

    /// `session/load` and `session/resume`.
    pub(super) async fn open(&mut self, via: &Arc<Outlet>) -> Result<Json> {
        let id: String = self.required("sessionId")?;
        let ResumeMeta { after_event_id, epoch, reopen } = self.meta()?;
        let (bridge, caller) = (&self.connection.app.bridge, &self.connection.caller);
        let session = match reopen {
            Some(false) => bridge.stored_session(caller, &id).await?,
            _ => bridge.open(caller, &id, self.setup()?).await?.session,
        };
        let of_stream = self.connection.streams.lock().get_mut(&id).and_then(|stream| stream.cursor.take());
        let start = match after_event_id.map(|after| (after, epoch)).or(of_stream) {
            _ if self.method == method::LOAD => Start::History,
            Some((after, epoch)) if session.honours(after, epoch.as_deref()) => Start::After(after),
            Some((after, _)) => {
                self.attach(session.clone(), Object::default(), Start::Resync, via)?;
                self.connection.send_resync(&session, after);
                return Ok(Json::default());
            }
            None => Start::Now,
        };
        self.attach(session, Object::default(), start, via)
    }

    /// Hands the request to the feed, which answers it.
    fn attach(&mut self, session: Session, result: Object, start: Start, via: &Arc<Outlet>) -> Result<Json> {
        if let Some(call) = self.call.take()
            && let Err((call, error)) =
                Feed::open(&self.connection, session, Opening { call, result, start, via: via.clone() })
        {
            self.call = Some(call);
            return Err(RequestError(error));
        }
        Ok(Json::default())
    }

    /// `session/close`. The session and its turn go on.
    pub(super) async fn detach(&mut self) -> Result<Json> {
        let session = self.session().await?;
        let feed = self.connection.feeds.lock().remove(session.id());
        if let Some(feed) = feed {
            if self.method == method::CLOSE {
                self.call
                    .take()
                    .iter()
                    .for_each(|call| feed.pin(self.connection.frame(&call.response(Ok(Json::empty())))));
            }
            feed.detach();
        }
        Ok(Json::empty())
    }
}

impl crate::acp::Connection {
    /// Says that a cursor no longer holds.
    pub fn send_resync(&self, session: &Session, after: u64) {
        let notice =
            ResyncRequired { reason: "epoch_reset".into(), last_delivered_id: after, earliest_available_id: 1 };
        self.send_behind(Some(session.id()), &Notify::of(session.id(), &notice).to_message());
    }
}
