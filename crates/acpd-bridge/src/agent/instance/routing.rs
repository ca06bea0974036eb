//! Takes each line of an agent's output to its session.

use super::Instance;
use crate::Error;
use crate::agent::AgentNotice;
use crate::agent::channel::Once;
use crate::agent::presets::driving::QUOTA_NOTICE;
use acpd_wire::{Json, Message, RequestId, RpcError, SharedText, Update, UpdateParser, aside, flatten, method};
use acpd_wire::{LineBuffer, clean_lines, clean_owned};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::json;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

/// Notifications that name a session before the reply that announces it wait, up to this much for one process:
/// a dozen of the largest lists of commands. Further ones are dropped with a warning.
const MAX_EARLY_BYTES: usize = 8 * 1024 * 1024;

/// One read of a flood is shorter, so only a long line makes this much.
const LONG_READ_BYTES: usize = 2 * aside::LONG_BYTES;

/// A notification that names no session is in no log, so what it has beyond this is lost.
const MAX_NOTICE_BYTES: usize = 1024 * 1024;

/// A session, as its agent's process sees it. `from` is the [`Instance::id`] of the caller.
pub(crate) trait Listener: Send + Sync {
    /// Takes lines in order. If they are not in the log yet, it gives a future that resolves once they are.
    fn hear<'a>(self: Arc<Self>, from: &'a str, lines: &'a [Line<'a>]) -> Option<BoxFuture<'a, ()>>;
    /// The process is retiring, and if it `is_doomed` it will end by a deadline.
    fn leave(self: Arc<Self>, from: &str, is_doomed: bool);
    fn agent_ended(self: Arc<Self>, from: &str, why: &Error);
    /// Since when it could sleep unnoticed, if it can.
    fn idle_since(&self) -> Option<Instant>;
    /// Whether its agent would lose something by that sleep.
    fn would_forget(&self) -> bool;
    fn waits_for_a_person(&self) -> bool;
    /// Why its log cannot be written, if that is so.
    fn storage_failure(&self) -> Option<Error>;
    fn may_have_jobs(&self) -> bool;
    /// Tells it when each job in the process tree began, and when that was looked at, in milliseconds since 1970.
    fn jobs_seen(self: Arc<Self>, from: &str, began: &[u64], looked_at: u64);
}

pub(crate) struct Line<'a> {
    /// Where the line ends in the agent's output.
    pub end: u64,
    /// The agent's id for the session or subagent.
    pub session: Cow<'a, str>,
    pub heard: Heard<'a>,
}

pub(crate) enum Heard<'a> {
    /// The `update` of a `session/update` that has no other params.
    Update(&'a str),
    Request {
        id: RequestId,
        method: String,
        params: Json,
    },
    Notification {
        method: String,
        params: Json,
    },
    /// The answer to the prompt that was sent under this number.
    TurnEnd {
        number: u64,
        outcome: Result<Json, RpcError>,
    },
    /// The agent no longer wants an answer to this request.
    Withdrawn(RequestId),
}

/// The id of a prompt names its session, so that any daemon can route the answer.
pub(crate) fn turn_request_id(number: u64, agent_session_id: &str) -> RequestId {
    format!("turn:{number}:{agent_session_id}").as_str().into()
}

fn parse_turn_request_id(id: &str) -> Option<(u64, &str)> {
    let (number, session) = id.strip_prefix("turn:")?.split_once(':')?;
    Some((number.parse().ok()?, session))
}

#[derive(Default)]
pub(super) struct Early {
    lines: Vec<(u64, String, String, Json)>,
    bytes: usize,
}

impl Instance {
    /// Routes the session's lines to `listener` from now on, and gives the lines that came early. Fails if another
    /// listener has the id.
    pub fn route(&self, agent_session_id: &str, listener: Arc<dyn Listener>) -> Option<Vec<Line<'static>>> {
        let mut state = self.state.lock();
        if state.routes.contains_key(agent_session_id) {
            return None;
        }
        state.routes.insert(agent_session_id.into(), listener);
        let early = state.early.lines.extract_if(.., |(_, session, ..)| session == agent_session_id);
        let lines = early
            .map(|(end, session, method, params)| Line {
                end,
                session: session.into(),
                heard: Heard::Notification { method, params },
            })
            .collect();
        state.early.bytes = state.early.lines.iter().map(|(.., params)| early_size(params)).sum();
        if !state.calls.is_making_a_session() {
            state.early = Early::default();
        }
        Some(lines)
    }

    pub fn has_route(&self, agent_session_id: &str) -> bool {
        self.state.lock().routes.contains_key(agent_session_id)
    }

    pub fn unroute(&self, agent_session_id: &str) {
        let _dropped_outside_the_lock = self.state.lock().routes.remove(agent_session_id);
    }

    /// Takes the next lines of the agent's output, and returns once each is in its session's log. Says whether they
    /// were all updates.
    pub(super) async fn dispatch(self: &Arc<Self>, lines: Bytes) -> bool {
        if lines.len() >= LONG_READ_BYTES {
            return Box::pin(self.dispatch_long(lines)).await;
        }
        self.dispatch_texts(&clean_lines(&lines), lines.len()).await
    }

    /// Only the first line can be very long, since it took several reads. Its parts are shared rather than copied.
    async fn dispatch_long(self: &Arc<Self>, lines: Bytes) -> bool {
        let (first, bytes, rest) = aside::run(lines.len(), || {
            let bytes = LineBuffer::split(&lines).next().map_or(0, <[u8]>::len);
            let (rest, mut first) = (lines[bytes..].to_vec(), Vec::from(lines));
            first.truncate(bytes);
            first.shrink_to_fit();
            let first = SharedText::from(clean_owned(first));
            (first.changed(|line| flatten(undecorated(line.trim_ascii()))), bytes, rest)
        });
        let was_update = first.lend_to(self.dispatch_texts(&[(bytes, (*first).into())], bytes)).await;
        aside::run(bytes, || drop(first));
        let texts = aside::run(rest.len(), || clean_lines(&rest));
        aside::poll(rest.len(), self.dispatch_texts(&texts, rest.len())).await && was_update
    }

    /// The `texts` took `bytes` of the output, and each comes with its end in those.
    async fn dispatch_texts(self: &Arc<Self>, texts: &[(usize, Cow<'_, str>)], bytes: usize) -> bool {
        let (start, mut updates) = (self.heard(), UpdateParser::default());
        // Neighbouring lines of one session go together: one lock, one write and one wake-up.
        let mut run: Vec<Line> = Vec::with_capacity(texts.len());
        let mut only_updates = true;
        for (end, text) in texts {
            let end = start + *end as u64;
            let line = match updates.parse(text) {
                Some(Update { session_id, update }) => {
                    Ok(Line { end, session: session_id.into(), heard: Heard::Update(update) })
                }
                None => {
                    only_updates = false;
                    self.read_line(end, text)
                }
            };
            if run.last().is_some_and(|last| !line.as_ref().is_ok_and(|line| line.session == last.session)) {
                self.deliver(&mut run).await;
            }
            match line {
                Ok(line) => run.push(line),
                Err(Some(message)) => self.take_unrouted(end, *message).await,
                Err(None) => {}
            }
        }
        self.deliver(&mut run).await;
        self.heard.store(start + bytes as u64, super::Relaxed);
        only_updates
    }

    /// A line for a session; else a message that names none; else nothing.
    fn read_line(&self, end: u64, text: &str) -> Result<Line<'static>, Option<Box<Message>>> {
        #[derive(Deserialize)]
        struct Scoped {
            #[serde(rename = "sessionId")]
            session: String,
        }
        let message = Message::parse(&flatten(undecorated(text))).map_err(|noise| {
            if !text.is_empty() {
                tracing::warn!(
                    agent = self.spec.name,
                    bytes = text.len(),
                    "skipping a line on the agent's stdout: {noise}"
                );
            }
            None
        })?;
        let session_of = |params: &Json| params.parse().ok().map(|Scoped { session }| session);
        let (session, heard) = match message {
            Message::Request { id, method, params } if let Some(session) = session_of(&params) => {
                (session, Heard::Request { id, method, params })
            }
            Message::Notification { method, params } if let Some(session) = session_of(&params) => {
                (session, Heard::Notification { method, params })
            }
            Message::Response { id, outcome }
                if let Some((number, session)) = id.as_string().as_deref().and_then(parse_turn_request_id) =>
            {
                (session.to_owned(), Heard::TurnEnd { number, outcome: outcome.map_err(|error| self.explained(error)) })
            }
            other => return Err(Some(other.into())),
        };
        Ok(Line { end, session: session.into(), heard })
    }

    async fn deliver(&self, run: &mut Vec<Line<'_>>) {
        let Some(first) = run.first() else { return };
        let listener = self.state.lock().routes.get(&*first.session).cloned();
        match listener {
            Some(listener) => self.deliver_to(&listener, run).await,
            None => run.drain(..).for_each(|line| self.take_stray(line)),
        }
        run.clear();
    }

    /// While the disk is full this waits, and so the agent is not read.
    async fn deliver_to(&self, listener: &Arc<dyn Listener>, lines: &[Line<'_>]) {
        if let Some(logged) = listener.clone().hear(&self.id, lines) {
            self.paused.store(true, super::Relaxed);
            logged.await;
            self.paused.store(false, super::Relaxed);
        }
    }

    /// A line for a session that has left, or has not been announced yet.
    fn take_stray(&self, line: Line) {
        let (method, params) = match line.heard {
            Heard::Request { id, method, .. } => {
                let (agent, session) = (&self.spec.name, &*line.session);
                tracing::warn!(agent, session, method, "refusing a request under a session id that is not open");
                let error = RpcError::new(RpcError::NOT_FOUND, format!("Unknown session: {}", line.session));
                return self.answer(line.end, id, Err(error));
            }
            _ if !self.state.lock().calls.is_making_a_session() => return,
            Heard::Update(update) => {
                let update: Json = serde_json::from_str(update).unwrap_or_default();
                (method::UPDATE.into(), acpd_wire::Object::default().with("update", update).into())
            }
            Heard::Notification { method, params } => (method, params),
            Heard::TurnEnd { .. } | Heard::Withdrawn(_) => return,
        };
        let early = &mut self.state.lock().early;
        let was_full = early.bytes > MAX_EARLY_BYTES;
        early.bytes += early_size(&params);
        if early.bytes <= MAX_EARLY_BYTES {
            early.lines.push((line.end, line.session.into_owned(), method, params));
        } else if !was_full {
            tracing::warn!(
                agent = self.spec.name,
                "dropping updates: too many came before their session was announced"
            );
        }
    }

    async fn take_unrouted(self: &Arc<Self>, end: u64, message: Message) {
        match message {
            Message::Response { id, outcome } => self.settle(&id.as_string().unwrap_or_default(), outcome).await,
            Message::Request { id, method, params } if method == method::ELICIT => {
                self.ask_about_request(end, id, params).await
            }
            Message::Request { id, method, .. } => self.answer(end, id, Err(RpcError::method_not_found(&method))),
            Message::Notification { method, params } if method == method::CANCEL_REQUEST => {
                let Some(id) = params.fields().get("requestId") else { return };
                let line = [Line { end, session: "".into(), heard: Heard::Withdrawn(id) }];
                for listener in self.listeners() {
                    self.deliver_to(&listener, &line).await;
                }
            }
            Message::Notification { method, params } => {
                // Every connection is sent it, and a stalled one keeps it waiting.
                let params = acpd_wire::shrink_json(params, MAX_NOTICE_BYTES);
                let mut state = self.state.lock();
                let notice =
                    AgentNotice { agent: self.spec.name.clone(), owner: state.key.owner.clone(), method, params };
                if matches!(notice.method.as_str(), "auth/status_update" | QUOTA_NOTICE) {
                    state.account.retain(|earlier| earlier.method != notice.method);
                    state.account.push(notice.clone());
                }
                let _ = self.context.notices.send(notice);
            }
        }
    }

    /// A question about a prompt is its session's; one about another request goes to whoever made that request.
    async fn ask_about_request(self: &Arc<Self>, end: u64, id: RequestId, params: Json) {
        let mut fields = params.fields();
        let about = fields.remove("requestId").and_then(|about| about.parse::<String>().ok()).unwrap_or_default();
        if let Some((_, session)) = parse_turn_request_id(&about) {
            let heard = Heard::Request { id, method: method::ELICIT.into(), params: fields.into() };
            return self.deliver(&mut vec![Line { end, session: session.into(), heard }]).await;
        }
        let cancel = || json!({"action": "cancel"}).into();
        let peer = self.state.lock().calls.peer(&about);
        let Some(peer) = peer.filter(|peer| peer.can(method::ELICIT, &params)) else {
            return self.answer(end, id, Ok(cancel()));
        };
        let (this, asked) = (self.clone(), peer.call(method::ELICIT, params));
        self.context.tasks.spawn(async move {
            let outcome = Ok(asked.await.unwrap_or_else(|_| cancel()));
            this.send(&Message::Response { id, outcome }, None);
        });
    }

    /// Numbered by the request's place in the output, so that a daemon that reads it again does not answer twice.
    fn answer(&self, end: u64, id: RequestId, outcome: Result<Json, RpcError>) {
        self.send(&Message::Response { id, outcome }, Some(Once { lane: String::new(), number: end }));
    }
}

/// A BOM or colour codes may stand around a message on its line. With any other text, the line is noise.
fn undecorated(line: &str) -> &str {
    let is_decoration = |text: &str| {
        let mut parts = text.trim_start_matches('\u{feff}').split("\x1b[");
        let is_code = |code: &str| {
            code.trim_end().trim_start_matches(|c: char| c.is_ascii_digit() || ";?".contains(c)).len() == 1
        };
        parts.next().is_some_and(|before| before.trim().is_empty()) && parts.all(is_code)
    };
    match (line.find('{'), line.rfind('}')) {
        (Some(start), Some(end)) if start < end && is_decoration(&line[..start]) && is_decoration(&line[end + 1..]) => {
            &line[start..=end]
        }
        _ => line,
    }
}

fn early_size(params: &Json) -> usize {
    params.size() + 128
}
