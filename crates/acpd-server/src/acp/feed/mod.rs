//! One session on one connection: a cursor that is read only as fast as the stream takes frames.

mod feeder;

use super::Connection;
use super::call::ClientCall;
use super::encode::{OwnPrompts, outcome_of};
use super::error::to_rpc;
use super::outlet::{Frames, Outlet};
use super::turns;
use acpd_bridge::{Admission, Error, NewPrompt, Session};
use acpd_wire::aside::Mutex;
use acpd_wire::{Object, PromptId, RpcError};
use feeder::Feeder;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::sync::{mpsc, oneshot};

/// Where a feed begins.
pub(super) enum Start {
    /// With the history, before the result.
    History,
    /// With what happens from now on.
    Now,
    /// The same, because the client's cursor no longer holds.
    Resync,
    /// With the events after this one.
    After(u64),
}

/// A set-up request, to be answered by the feed.
pub(super) struct Opening {
    pub call: ClientCall,
    pub result: Object,
    pub start: Start,
    /// The stream that gets the history and the result.
    pub via: Arc<Outlet>,
}

/// A command for the feeder. Their number is bounded by the connection's requests in flight, or by its allowance for unread replies.
enum FeedCommand {
    Open(Opening),
    /// Frames to send once the events up to this id have been sent.
    Pinned(u64, Frames),
    Rewind(u64, oneshot::Sender<()>),
    Detach,
}

pub(super) struct Feed {
    pub session: Session,
    commands: mpsc::UnboundedSender<FeedCommand>,
    prompts: Arc<Mutex<OwnPrompts>>,
    /// Live frames keep to the connection stream, where the history went, so that they cannot overtake it.
    detoured: Arc<AtomicBool>,
}

impl Feed {
    /// Attaches the connection to the session, or starts its feed again, and answers the request.
    pub fn open(
        connection: &Arc<Connection>,
        session: Session,
        opening: Opening,
    ) -> Result<(), (ClientCall, RpcError)> {
        if let Some(feed) = connection.feed(session.id()) {
            let _ = feed.commands.send(FeedCommand::Open(opening));
            return Ok(());
        }
        let too_many = || {
            RpcError::new(RpcError::OVERLOADED, "This connection has too many sessions; close some, or open another")
        };
        let stream = connection
            .outlet_of(session.id())
            .filter(|_| connection.feeds.lock().len() < super::connection::MAX_SESSIONS)
            .ok_or_else(too_many);
        let reader = session.read(&connection.caller, session.last_event_id()).map_err(to_rpc);
        let (stream, reader) = match stream.and_then(|stream| Ok((stream, reader?))) {
            Ok(parts) => parts,
            Err(error) => return Err((opening.call, error)),
        };
        let (commands, received) = mpsc::unbounded_channel();
        let _ = commands.send(FeedCommand::Open(opening));
        let prompts = Arc::new(Mutex::new(OwnPrompts::starting_at(reader.position())));
        let feed = Arc::new(Feed { session: session.clone(), commands, prompts, detoured: Arc::default() });
        let feeder = Feeder::new(connection.clone(), &feed, reader, stream);
        connection.feeds.lock().insert(session.id().clone(), feed);
        connection.feeding.spawn(feeder.run(received));
        Ok(())
    }

    /// The client has shown that it has read the result of its load.
    pub fn end_detour(&self) {
        self.detoured.store(false, Relaxed);
    }

    pub fn pin(&self, frames: Frames) {
        let _ = self.commands.send(FeedCommand::Pinned(self.session.last_event_id(), frames));
    }

    /// Resolves once nothing but the events after `after` is on its way.
    pub async fn rewind(&self, after: u64) {
        let (done, rewound) = oneshot::channel();
        let _ = self.commands.send(FeedCommand::Rewind(after, done));
        let _ = rewound.await;
    }

    pub fn detach(&self) {
        let _ = self.commands.send(FeedCommand::Detach);
    }
}

/// Admits a prompt. Its answer follows the turn's last update: from the feed, or if there is none, from a task.
pub(super) fn prompt(call: ClientCall, session: &Session, prompt: NewPrompt) -> Result<(), (ClientCall, Error)> {
    let feed = call.connection.feed(session.id());
    // Held across the admission, so that the feed cannot meet the prompt's events before it knows whose they are.
    let mut own = feed.as_ref().map(|feed| feed.prompts.lock()).filter(|own| !own.detached);
    let admission = match session.prompt(&call.connection.caller, prompt) {
        Ok(admission) => admission,
        Err(error) => return Err((call, error)),
    };
    call.became_prompt(session, &admission.prompt_id);
    if let Some(feed) = feed.as_ref().filter(|_| call.connection.capabilities().hears_only_in_prompt) {
        let missed = turns::catch_up(&call.connection, session, &admission.prompt_id);
        missed.iter().for_each(|message| feed.pin(call.connection.frame(message)));
    }
    match own.as_mut().filter(|own| admission.ended.is_none_or(|end| end > own.position)) {
        Some(own) => own.waiting.push((admission.prompt_id, call)),
        None => answer_at_end(
            call,
            session.clone(),
            admission.prompt_id,
            admission.ended.map_or(admission.after, |end| end - 1),
        ),
    }
    Ok(())
}

/// Admits a prompt that gets no response at its end, and keeps its echo from its sender.
pub(super) fn without_echo(
    connection: &Connection,
    session: &Session,
    admit: impl FnOnce() -> Result<Option<Admission>, Error>,
) -> Result<Option<Admission>, Error> {
    let feed = connection.feed(session.id());
    let own = feed.as_ref().map(|feed| feed.prompts.lock());
    let admission = admit()?;
    own.zip(admission.as_ref()).into_iter().for_each(|(mut own, it)| own.remember(it.prompt_id.clone(), None));
    Ok(admission)
}

fn answer_at_end(call: ClientCall, session: Session, prompt_id: PromptId, after: u64) {
    let connection = call.connection.clone();
    tokio::spawn(connection.closed.clone().run_until_cancelled_owned(async move {
        let outcome = session.end_of(&prompt_id, after, outcome_of).await.unwrap_or_else(|error| Err(to_rpc(error)));
        connection.send_behind(Some(session.id()), &call.response(outcome));
    }));
}
