//! The task behind a feed. It puts history, results, live events and pinned replies in their one right order.

use super::{Feed, FeedCommand, Opening, Start, answer_at_end};
use crate::acp::Connection;
use crate::acp::call::ClientCall;
use crate::acp::encode::{EncodeMode, Encoder, OwnPrompts};
use crate::acp::outlet::{Frames, Outlet};
use acpd_bridge::transcript::{Fit, Transcript, TranscriptPage};
use acpd_bridge::{Charge, Error, Events, OpenRequest, Reader, Seldom};
use acpd_wire::aside::Mutex;
use acpd_wire::event::SlowClient;
use acpd_wire::extension::{Notification, Notify};
use acpd_wire::meta::{self, SetupResultMeta};
use acpd_wire::{BallotId, PromptId, RESENT_SNAPSHOTS, RpcError};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

/// A stream that takes nothing for this long is blocked, rather than busy.
const BLOCKED_AFTER: Duration = Duration::from_secs(1);
const HISTORY_PAGE_ENTRIES: usize = 1000;
/// How much history a translation looks back on, when it begins in the middle of a turn.
const CONTEXT_ENTRIES: usize = 200;

pub(super) struct Feeder {
    connection: Arc<Connection>,
    encoder: Encoder,
    reader: Reader,
    /// The session stream, or the WebSocket.
    stream: Arc<Outlet>,
    prompts: Arc<Mutex<OwnPrompts>>,
    detoured: Arc<AtomicBool>,
    /// Live events wait until these have been answered.
    openings: VecDeque<Opening>,
    /// The history that the first opening is being sent, and how far it has got.
    history: Option<(Transcript, u64)>,
    /// What is left to send of its last page. Others may share the page, so it is encoded a run at a time.
    page: Option<(Events, Charge)>,
    /// The next page is folded while that one is sent.
    ahead: Option<AbortOnDropHandle<Option<TranscriptPage>>>,
    pinned: VecDeque<(u64, Frames)>,
    warned: bool,
    /// The cursor has jumped, and the translation has yet to learn what came before it.
    lacks_context: bool,
    /// The requests that were open when the feed last began.
    asked_on_opening: Vec<BallotId>,
}

enum FeedStep {
    Live(Events),
    /// The next page of the history, and its last event.
    Page(Events, u64),
    /// The stream has room for more of that page.
    History,
    /// The history just before the cursor.
    Context(Events),
    /// The first opening can be answered, with these snapshots after it.
    Opened(Transcript, Vec<Events>),
    /// The connection stream has taken a history and its result.
    Drained,
    Blocked,
    /// The daemon is stopping, and everything has been sent.
    Finished,
}

impl Feeder {
    pub fn new(connection: Arc<Connection>, feed: &Feed, reader: Reader, stream: Arc<Outlet>) -> Self {
        Feeder {
            encoder: Encoder::new(connection.clone(), feed.session.clone()),
            connection,
            reader,
            stream,
            prompts: feed.prompts.clone(),
            detoured: feed.detoured.clone(),
            openings: VecDeque::new(),
            history: None,
            page: None,
            ahead: None,
            pinned: VecDeque::new(),
            warned: false,
            lacks_context: false,
            asked_on_opening: Vec::new(),
        }
    }

    pub async fn run(mut self, mut commands: mpsc::UnboundedReceiver<FeedCommand>) {
        let connection = self.connection.clone();
        let (mut closed, mut shutdown) =
            (std::pin::pin!(connection.closed.cancelled()), std::pin::pin!(connection.app.shutdown.cancelled()));
        let (budget, mut draining, mut finishing) = (connection.app.bridge.budget(), false, false);
        loop {
            let progress = tokio::select! {
                biased;
                () = &mut closed => {
                    let mut own = self.prompts.lock();
                    own.detached = true;
                    return own.waiting.clear();
                }
                command = commands.recv() => match command {
                    Some(FeedCommand::Detach) | None => break,
                    Some(command) => {
                        self.apply(command);
                        continue;
                    }
                },
                () = &mut shutdown, if !finishing => {
                    finishing = true;
                    continue;
                }
                progress = self.next(draining, finishing) => progress,
            };
            match progress {
                Ok(FeedStep::Live(events)) => {
                    let _turn = budget.turn(events.bytes()).await;
                    self.send_live(&events);
                }
                Ok(FeedStep::Page(events, until)) => {
                    self.begin_page(events, until);
                    tokio::task::yield_now().await;
                }
                Ok(FeedStep::History) => self.send_history().await,
                Ok(FeedStep::Context(history)) => {
                    let _turn = budget.turn(history.bytes()).await;
                    self.encoder.go_on_from(&history);
                    self.lacks_context = false;
                }
                Ok(FeedStep::Opened(transcript, snapshots)) => draining = self.answer_opening(&transcript, &snapshots),
                Ok(FeedStep::Drained) => {
                    // A stream that opened during the replay would race with the history's tail.
                    self.detoured.store(self.stream.has_reader(), Relaxed);
                    draining = false;
                    self.send_pinned();
                }
                Ok(FeedStep::Blocked) => self.warn_if_behind(),
                Ok(FeedStep::Finished) => break,
                Err(error) => {
                    static REPORTS: Seldom = Seldom::new();
                    if let Some(times) = REPORTS.count() {
                        let session = self.reader.session().id().as_str();
                        tracing::error!(session, times, "dropping a connection whose session cannot be read: {error}");
                    }
                    connection.closed.cancel();
                }
            }
        }
        self.detach();
    }

    fn apply(&mut self, command: FeedCommand) {
        match command {
            FeedCommand::Open(opening) => self.openings.push_back(opening),
            FeedCommand::Pinned(after, frames) => self.pinned.push_back((after, frames)),
            FeedCommand::Rewind(after, _done) => {
                self.stream.drop_logged();
                self.detoured.store(false, Relaxed);
                let mut own = self.prompts.lock();
                own.rewound_from = own.rewound_from.max(own.position);
                drop(own);
                self.seek(after);
                // These dialogs were sent with no event id, so the cursor cannot say whether they arrived.
                let unnumbered = self.asked_on_opening.iter().filter(|id| self.connection.shows_dialog(id));
                self.ask_again(unnumbered.filter_map(|id| self.reader.session().open_request(id)).collect(), after);
            }
            FeedCommand::Detach => {}
        }
        self.send_pinned();
    }

    fn seek(&mut self, after: u64) {
        self.reader.seek(after);
        self.prompts.lock().advance_to(after);
        let is_busy = || self.reader.lag() > 0 || !self.reader.session().view().prompts.is_empty();
        self.lacks_context = after > 0 && self.connection.capabilities().understood.needs_context() && is_busy();
    }

    fn outlet(&self) -> &Arc<Outlet> {
        if self.detoured.load(Relaxed) { &self.connection.main } else { &self.stream }
    }

    /// Cancel safe: nothing moves until its result is acted on.
    async fn next(&mut self, draining: bool, finishing: bool) -> Result<FeedStep, Error> {
        if let Some(opening) = self.openings.front() {
            let session = self.reader.session();
            let (transcript, sent) =
                self.history.get_or_insert_with(|| (session.transcript().fitted(Fit::Split), 0)).clone();
            let cursor = match opening.start {
                Start::History if self.page.is_some() => {
                    opening.via.until(Outlet::has_room).await;
                    return Ok(FeedStep::History);
                }
                Start::History if sent < transcript.last_event_id() => {
                    opening.via.until(Outlet::has_room).await;
                    let page = transcript.page_after(sent, HISTORY_PAGE_ENTRIES).await?;
                    return Ok(FeedStep::Page(page.entries, page.until));
                }
                Start::History => return Ok(FeedStep::Opened(transcript, Vec::new())),
                Start::Now | Start::Resync => self.reader.position(),
                Start::After(cursor) => cursor,
            };
            let (transcript, mut snapshots) = (transcript.until(cursor), Vec::new());
            for kind in RESENT_SNAPSHOTS {
                snapshots.push(transcript.latest(kind).await?);
            }
            return Ok(FeedStep::Opened(transcript, snapshots));
        }
        if draining {
            self.connection.main.until(Outlet::is_empty).await;
            return Ok(FeedStep::Drained);
        }
        if self.lacks_context {
            let before = self.reader.session().transcript().fitted(Fit::Stub).until(self.reader.position());
            return Ok(FeedStep::Context(before.last_page(CONTEXT_ENTRIES).await?.entries));
        }
        let outlet = self.outlet();
        if finishing && (self.reader.lag() == 0 || !outlet.has_reader()) {
            return Ok(FeedStep::Finished);
        }
        if !outlet.has_room() {
            let room = outlet.until(Outlet::has_room);
            if self.warned || !outlet.has_reader() {
                room.await;
            } else if tokio::time::timeout(BLOCKED_AFTER, room).await.is_err() {
                return Ok(FeedStep::Blocked);
            }
        }
        self.reader.next().await.map(FeedStep::Live)
    }

    fn send_live(&mut self, events: &Events) {
        let mut own = self.prompts.lock();
        let frames = self.encoder.encode(events, EncodeMode::Live, &mut own);
        self.outlet().push(frames);
        own.advance_to(self.reader.position());
        drop(own);
        // A connection may outlast any number of sessions, and each feed holds one's log open.
        if events.last().is_some_and(|event| event.kind == acpd_bridge::kind::CLOSED) {
            self.connection.feeds.lock().remove(self.reader.session().id()).iter().for_each(|feed| feed.detach());
        }
        self.warned = self.warned && self.reader.lag() > 0;
        self.send_pinned();
    }

    fn send_pinned(&mut self) {
        let position = self.reader.position();
        while let Some((_, frames)) =
            self.pinned.pop_front_if(|(after, _)| *after <= position && self.openings.is_empty())
        {
            self.outlet().push(frames);
        }
    }

    fn begin_page(&mut self, events: Events, until: u64) {
        if self.history.as_mut().is_some_and(|(_, sent)| std::mem::replace(sent, until) == 0) {
            self.encoder.go_on_from(&Events::default());
        }
        let charge = self.connection.account.charge_text(&events.page_text());
        self.page = Some((events, charge));
        let history = self.history.clone().filter(|(transcript, _)| until < transcript.last_event_id());
        let next = history.map(|(transcript, _)| transcript.read_ahead(until, HISTORY_PAGE_ENTRIES));
        self.ahead = next.map(|next| AbortOnDropHandle::new(tokio::spawn(next)));
    }

    async fn send_history(&mut self) {
        let (Some(opening), Some((rest, _))) = (self.openings.front(), &mut self.page) else { return };
        let budget = self.connection.app.bridge.budget();
        let run = rest.take_run(budget.run_bytes());
        let _turn = budget.turn(run.bytes()).await;
        opening.via.push(self.encoder.encode(&run, EncodeMode::Past, &mut self.prompts.lock()));
        self.page.take_if(|(rest, _)| rest.is_empty());
    }

    /// Says whether live frames must wait for the connection stream to take a history.
    fn answer_opening(&mut self, transcript: &Transcript, snapshots: &[Events]) -> bool {
        let Some(Opening { call, mut result, start, via }) = self.openings.pop_front() else { return false };
        let (connection, session, cursor) =
            (self.connection.clone(), self.reader.session().clone(), transcript.last_event_id());
        self.history = None;
        let (view, earlier) = (session.view(), self.reader.position());
        self.seek(cursor);
        self.lacks_context &= !matches!(start, Start::History);
        if cursor > earlier && !matches!(start, Start::History) {
            // A waiting prompt may have ended in the events that are skipped. A history would have answered it.
            let is_over =
                |(id, _): &mut (PromptId, ClientCall)| view.prompts.iter().all(|prompt| prompt.prompt_id != *id);
            let over: Vec<_> = self.prompts.lock().waiting.extract_if(.., is_over).collect();
            over.into_iter().for_each(|(prompt_id, call)| answer_at_end(call, session.clone(), prompt_id, earlier));
        }
        view.options.write_to(&mut result);
        let resync_required = matches!(start, Start::Resync);
        meta::write(&mut result, &SetupResultMeta { resync_required, epoch: session.epoch(), last_event_id: cursor });
        let result = connection.capabilities().with_options(result.into());
        via.push(connection.frame(&call.response(Ok(result))));

        let elsewhere = !Arc::ptr_eq(&via, &self.stream) && matches!(start, Start::History);
        let after_result = if elsewhere { &via } else { &self.stream };
        for snapshot in snapshots {
            after_result.push(self.encoder.encode(snapshot, EncodeMode::Past, &mut self.prompts.lock()));
        }
        for stale in connection.withdraw_dialogs(&session, |id| session.open_request(id).is_some()) {
            after_result.push(connection.frame(&stale));
        }
        self.asked_on_opening = view.requests.iter().map(|open| open.request_id.clone()).collect();
        self.ask_again(view.requests, cursor);
        if !elsewhere {
            self.send_pinned();
        }
        elsewhere
    }

    /// Shows the open requests that were raised up to `cursor`. Later ones come as events.
    fn ask_again(&mut self, requests: Vec<OpenRequest>, cursor: u64) {
        for open in requests.into_iter().filter(|open| open.event_id <= cursor) {
            if let Some(dialog) = self.connection.dialog(self.reader.session(), open, None) {
                self.pinned.push_back((cursor, self.connection.frame(&dialog)));
            }
        }
    }

    fn warn_if_behind(&mut self) {
        let session = self.reader.session().id();
        let (lag, max_queued) = (self.reader.lag(), self.connection.max_queued_of(session));
        if lag >= max_queued {
            self.warned = true;
            let notice = SlowClient { queue_size: lag, max_queued, last_event_id: self.reader.position() };
            self.outlet().push(self.connection.frame(&Notify::of(session, &notice).to_message()));
        }
    }

    /// Ends the feed, and sends the replies that the client is still owed.
    fn detach(mut self) {
        let (connection, session) = (self.connection.clone(), self.reader.session().clone());
        for Opening { call, via, .. } in std::mem::take(&mut self.openings) {
            via.push(connection.frame(
                &call.response(Err(RpcError::new(RpcError::CANCELLED, "The session was closed on this connection"))),
            ));
        }
        std::mem::take(&mut self.pinned).into_iter().for_each(|(_, frames)| self.outlet().push(frames));
        // A dialog stays through a restart of the daemon.
        let keep = |_: &str| connection.app.shutdown.is_cancelled();
        for withdrawal in
            connection.withdraw_dialogs(&session, keep).into_iter().chain(connection.withdraw_passed_on(&session))
        {
            self.outlet().push(connection.frame(&withdrawal));
        }
        let mut own = self.prompts.lock();
        own.detached = true;
        for (prompt_id, call) in std::mem::take(&mut own.waiting) {
            answer_at_end(call, session.clone(), prompt_id, own.position);
        }
    }
}
