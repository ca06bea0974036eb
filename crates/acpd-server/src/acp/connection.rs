//! One ACP connection, over either transport: its streams, its attachments and its end.

use super::call::ClientCalls;
use super::capabilities::Capabilities;
use super::feed::Feed;
use super::outlet::{Frames, Framing, Outlet};
use super::peer::RequestsToClient;
use crate::App;
use crate::access::Grant;
use crate::probe::Voter;
use acpd_bridge::agent::AgentNotice;
use acpd_bridge::{Account, Caller, ListChange, Seldom, Session};
use acpd_wire::extension::{ChangesMissed, Notification, SessionChanged, SessionCreated, SessionDeleted};
use acpd_wire::{Message, Object, SessionId, method};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Replies that a client has not read. Past this the connection is dropped, since a client cannot detect a gap.
const MAX_UNREAD_BYTES: usize = 64 * 1024 * 1024;
/// Counted for each reply besides its text.
const REPLY_OVERHEAD_BYTES: usize = 256;
/// At shutdown, how long streams stay open after their last frame.
const SHUTDOWN_LINGER: std::time::Duration = std::time::Duration::from_millis(200);
/// Clients never close a session stream, so this is generous.
pub(super) const MAX_SESSIONS: usize = 4096;

/// A connection whose sockets are gone still has a seat in its sessions. It expires early once this many more have
/// lost theirs, so that a client that reconnects in a loop cannot use up a session's readers.
const MAX_ABANDONED: u64 = 128;

/// The connections over HTTP.
#[derive(Default)]
pub(super) struct Connections {
    pub by_id: Mutex<HashMap<String, Arc<Connection>>>,
    /// How often an attached connection has lost its connection stream.
    abandonments: watch::Sender<u64>,
}

pub(super) struct Connection {
    pub id: String,
    pub app: App,
    /// The agent of the endpoint; `None` is the default one.
    pub agent: Option<String>,
    /// With the connection's own client id.
    pub caller: Caller,
    pub grant: Grant,
    pub framing: Framing,
    /// The connection stream, or the WebSocket.
    pub main: Arc<Outlet>,
    /// How far a blocked reader may fall behind before it is warned, unless its session stream has its own number.
    max_queued: u64,
    pub capabilities: Mutex<Option<Arc<Capabilities>>>,
    pub feeds: Mutex<HashMap<SessionId, Arc<Feed>>>,
    pub streams: Mutex<HashMap<String, Stream>>,
    pub calls: ClientCalls,
    pub asked: Mutex<RequestsToClient>,
    pub feeding: TaskTracker,
    pub closed: CancellationToken,
    unread: Arc<Semaphore>,
    /// What waits for its streams. The connection is closed if the budget needs that back.
    pub account: Account,
}

/// A session stream. It exists from its first use by either side until the connection ends.
#[derive(Default)]
pub(super) struct Stream {
    pub outlet: Arc<Outlet>,
    /// The `Last-Event-ID` and epoch of a `GET` that came before the session was attached.
    pub cursor: Option<(u64, Option<String>)>,
    /// The `Acp-Qwen-Max-Queued` of its latest `GET`.
    pub max_queued: Option<u64>,
}

impl Connection {
    /// An HTTP connection is listed in `all` for as long as it lives; with `None` it is a WebSocket's.
    pub fn open(
        app: App,
        grant: Grant,
        agent: Option<String>,
        max_queued: Option<u64>,
        all: Option<Arc<Connections>>,
    ) -> Arc<Self> {
        let framing = if all.is_some() { Framing::Sse } else { Framing::WebSocket };
        let (closed, drops) = (CancellationToken::new(), app.drops.clone());
        let close = closed.clone();
        let account = app.bridge.budget().account(move || {
            drops.count("stalled");
            close.cancel();
        });
        let connection = Arc::new(Connection {
            id: uuid::Uuid::new_v4().to_string(),
            agent,
            caller: grant.caller.clone().with_client(Some(acpd_bridge::new_client_id())),
            grant,
            framing,
            main: Arc::default(),
            max_queued: max_queued.unwrap_or(crate::sse::DEFAULT_MAX_QUEUED),
            capabilities: Mutex::default(),
            feeds: Mutex::default(),
            streams: Mutex::default(),
            calls: ClientCalls::default(),
            asked: Mutex::default(),
            feeding: TaskTracker::new(),
            closed,
            account,
            unread: Arc::new(Semaphore::new(MAX_UNREAD_BYTES)),
            app,
        });
        all.iter().for_each(|all| drop(all.by_id.lock().insert(connection.id.clone(), connection.clone())));
        let this = connection.clone();
        connection.app.tasks.spawn(async move {
            let discard = tokio::select! {
                () = this.closed.cancelled() => true,
                () = this.grant.ended.cancelled() => true,
                () = this.abandoned(all.as_deref()) => true,
                () = this.announce() => true,
                () = this.drained_for_shutdown() => false,
            };
            this.end(discard);
            all.iter().for_each(|all| drop(all.by_id.lock().remove(&this.id)));
        });
        connection
    }

    /// Only detaches: turns go on.
    fn end(&self, discard: bool) {
        self.closed.cancel();
        self.main.close(discard);
        std::mem::take(&mut *self.streams.lock()).values().for_each(|stream| stream.outlet.close(discard));
        drop(std::mem::take(&mut *self.feeds.lock()));
        drop(std::mem::take(&mut *self.asked.lock()));
    }

    async fn abandoned(&self, all: Option<&Connections>) {
        let Some(Connections { abandonments, .. }) = all else { return std::future::pending().await };
        loop {
            self.main.until(|main| !main.has_reader()).await;
            let attached = !self.feeds.lock().is_empty();
            abandonments.send_if_modified(|count| {
                *count += u64::from(attached);
                attached
            });
            let (last, mut count) = (*abandonments.borrow() + MAX_ABANDONED, abandonments.subscribe());
            tokio::select! {
                () = self.main.until(Outlet::has_reader) => {}
                () = tokio::time::sleep(self.app.options.stall_timeout) => return,
                _ = count.wait_for(|count| *count >= last), if attached => return,
            }
        }
    }

    async fn drained_for_shutdown(&self) {
        self.app.shutdown.cancelled().await;
        self.feeding.close();
        self.feeding.wait().await;
        // Clients give up at the first stream that ends, and read their streams in no set order.
        let streams: Vec<_> = self.streams.lock().values().map(|stream| stream.outlet.clone()).collect();
        for stream in &streams {
            stream.until(|stream| stream.is_empty() || !stream.has_reader()).await;
        }
        if streams.iter().any(|stream| stream.has_reader()) {
            tokio::time::sleep(SHUTDOWN_LINGER).await;
        }
    }

    /// Passes on news that belongs to no session's log. A client that is not reading misses it, rather than be
    /// dropped for what others do.
    async fn announce(&self) {
        let (mut creations, mut notices) =
            (self.app.bridge.watch_creations(&self.caller), self.app.bridge.watch_agents());
        loop {
            let news = tokio::select! {
                created = creations.recv() => created.map(|(session, by)| {
                    (by != self.caller.client).then(|| SessionCreated { session }.to_message())
                }),
                notice = notices.recv() => notice.map(|notice| self.wants(&notice).then(|| Message::notification(&notice.method, notice.params))),
            };
            match news {
                Ok(Some(message)) if self.capabilities.lock().is_some() => self.send_news(&message).await,
                Ok(_) | Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    }

    async fn send_news(&self, message: &Message) {
        self.main.until(Outlet::has_room).await;
        self.send(message);
    }

    fn wants(&self, notice: &AgentNotice) -> bool {
        if notice.method == method::ELICITATION_COMPLETE {
            return self.asked.lock().take_elicitation(&notice.params.fields());
        }
        let own_agent = self.agent.as_ref().or(self.app.bridge.agents().first().map(|spec| &spec.name));
        own_agent == Some(&notice.agent)
            && !self.caller.is_confined()
            && notice.owner == self.caller.person.name
            && acpd_bridge::forwarding_needs(&notice.method).is_ok()
    }

    /// Tells the client of every change to the session list from now on.
    pub fn watch_list(self: &Arc<Self>) {
        if std::mem::replace(&mut self.asked.lock().watches_list, true) {
            return;
        }
        let (this, mut changes) = (self.clone(), self.app.bridge.watch_list(&self.caller));
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            loop {
                let message = match changes.recv().await {
                    Ok(ListChange::Changed(session)) => SessionChanged { session }.to_message(),
                    Ok(ListChange::Deleted(id)) => SessionDeleted { id, host: None }.to_message(),
                    Err(RecvError::Lagged(_)) => ChangesMissed {}.to_message(),
                    Err(RecvError::Closed) => return,
                };
                this.send_news(&message).await;
            }
        }));
    }

    pub fn capabilities(&self) -> Arc<Capabilities> {
        self.capabilities.lock().clone().unwrap_or_else(|| Arc::new(Capabilities::of(&Object::default())))
    }

    fn sessions(&self) -> Vec<Session> {
        self.feeds.lock().values().map(|feed| feed.session.clone()).collect()
    }

    pub fn feed(&self, session: &str) -> Option<Arc<Feed>> {
        self.feeds.lock().get(session).cloned()
    }

    /// How far a blocked reader of the session may fall behind before it is warned.
    pub fn max_queued_of(&self, session: &str) -> u64 {
        self.streams.lock().get(session).and_then(|stream| stream.max_queued).unwrap_or(self.max_queued)
    }

    /// Where a session's frames go; `None` if the connection is over or has too many streams.
    pub fn outlet_of(&self, session: &str) -> Option<Arc<Outlet>> {
        if self.closed.is_cancelled() {
            return None;
        }
        if self.framing == Framing::WebSocket {
            return Some(self.main.clone());
        }
        let mut streams = self.streams.lock();
        let allowed = streams.len() < MAX_SESSIONS || streams.contains_key(session);
        allowed.then(|| streams.entry(session.into()).or_default().outlet.clone())
    }

    /// Encodes a message that is not in the log, and so has to wait in memory.
    pub fn frame(&self, message: &Message) -> Frames {
        let mut frames = Frames::new(self.framing);
        if let Message::Response { id, .. } = message
            && self.calls.held_posts.lock().remove(id).is_some_and(|post| post.send(message.clone()).is_ok())
        {
            return frames;
        }
        frames.push(None, message);
        frames.charge =
            self.unread.clone().try_acquire_many_owned((frames.text.len() + REPLY_OVERHEAD_BYTES) as u32).ok();
        if frames.charge.is_none() {
            static REPORTS: Seldom = Seldom::new();
            if let Some(times) = (!self.closed.is_cancelled()).then(|| REPORTS.count()).flatten() {
                tracing::warn!(times, "dropping a connection that does not read its replies");
            }
            self.closed.cancel();
        }
        frames.on(&self.account)
    }

    /// On the connection stream.
    pub fn send(&self, message: &Message) {
        self.main.push(self.frame(message));
    }

    /// Behind all that the session has logged so far; on the connection stream if it is not attached.
    pub fn send_behind(&self, session: Option<&str>, message: &Message) {
        match session.and_then(|session| self.feed(session)) {
            Some(feed) => feed.pin(self.frame(message)),
            None => self.send(message),
        }
    }
}

impl Voter for Arc<Connection> {
    fn is_awaited(&self) -> bool {
        self.sessions().iter().any(|session| session.awaits_vote_of(&self.caller))
    }

    /// Unless a vote waits for it, the client may still come back for its stream.
    fn froze(&self) {
        let (sessions, was_awaited) = (self.sessions(), self.is_awaited());
        if was_awaited {
            self.closed.cancel();
            sessions.iter().for_each(|session| session.report_frozen(&self.caller));
        }
    }
}
