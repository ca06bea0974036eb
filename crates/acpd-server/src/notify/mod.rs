//! Tells people who are not watching that a session needs them.

mod message;
mod schedule;
mod webhook;

use crate::App;
use acpd_bridge::{Activity, Caller, ListChange, SessionId, Summary, Watch};
use acpd_wire::BallotId;
use message::{Message, Reason};
use schedule::{Schedule, Shift, Workload};
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, sleep_until};
use webhook::Webhook;

pub(crate) fn start(app: &App) {
    let Some(url) = app.options.notify_url.clone() else { return };
    let notifier = Notifier {
        app: app.clone(),
        schedule: Schedule::new(app.options.notify_delay),
        webhook: Webhook::new(url, app.options.notify_format, app.shutdown.clone()),
    };
    app.tasks
        .spawn(app.shutdown.clone().run_until_cancelled_owned(notifier.run(app.bridge.watch_list(&Caller::owner()))));
}

struct Notifier {
    app: App,
    schedule: Schedule,
    webhook: Webhook,
}

impl Notifier {
    async fn run(mut self, mut changes: Watch<ListChange>) {
        self.look_at_all();
        loop {
            let due = self.schedule.next_due();
            tokio::select! {
                change = changes.recv() => match change {
                    Ok(ListChange::Changed(summary)) => self.look_at(&summary),
                    Ok(ListChange::Deleted(id)) => self.schedule.forget(&id),
                    Err(RecvError::Lagged(_)) => {
                        changes.skip_backlog();
                        self.look_at_all();
                    }
                    Err(RecvError::Closed) => return,
                },
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.tell_of_requests(),
            }
        }
    }

    fn look_at_all(&mut self) {
        self.app.bridge.live_sessions(&Caller::owner()).iter().for_each(|session| self.look_at(&session.summary()));
    }

    fn look_at(&mut self, summary: &Summary) {
        let open = (summary.open_requests > 0).then(|| view(&self.app, &summary.session_id)).flatten();
        let requests = open.into_iter().flat_map(|view| view.requests).map(|request| request.request_id).collect();
        let held = summary.held_until.is_some();
        let working = matches!(summary.state, Activity::Running | Activity::Waiting) && summary.pending_prompts > 0;
        let shift = self.schedule.note(&summary.session_id, Workload { working, held, requests }, Instant::now());
        let reason = match (shift, &summary.failure) {
            _ if summary.readers > 0 || summary.state == Activity::Closed => return,
            (None, _) => return,
            (Some(Shift::Resumed), _) => Reason::Resumed,
            (_, failure) if held || failure.as_ref().is_some_and(|it| it.usage_limit.is_some()) => Reason::Limited,
            (_, Some(_)) => Reason::Failed,
            (_, None) => Reason::Finished,
        };
        let cause = summary.failure.as_ref().map(|failure| failure.message.clone());
        self.webhook.post(Message::new(&self.app, reason, summary, cause), || true);
    }

    fn tell_of_requests(&mut self) {
        for (session, requests) in self.schedule.take_due(Instant::now()) {
            let Some(view) = view(&self.app, &session) else { continue };
            if let Some(open) = view.requests.iter().find(|open| requests.contains(&open.request_id)) {
                let asked = acpd_wire::request_title(&open.params);
                let (message, app) = (Message::new(&self.app, Reason::Waiting, &view.session, asked), self.app.clone());
                self.webhook.post(message, move || is_any_open(&app, &session, &requests));
            }
        }
    }
}

/// A session with open requests is in memory.
fn view(app: &App, id: &SessionId) -> Option<acpd_bridge::View> {
    app.bridge
        .live_sessions(&Caller::owner())
        .into_iter()
        .find(|session| session.id() == id)
        .map(|session| session.view())
}

fn is_any_open(app: &App, session: &SessionId, requests: &[BallotId]) -> bool {
    view(app, session).is_some_and(|view| view.requests.iter().any(|open| requests.contains(&open.request_id)))
}
