//! Tells of the sessions of this daemon.

use super::decider::{Decider, Notice};
use super::push::{Push, Subscriber, Subscribers, Subscription, is_for};
use super::webhook::Webhook;
use crate::App;
use acpd_bridge::catalog::Tokens;
use acpd_bridge::{Caller, Error, ListChange};
use acpd_wire::{BallotId, SessionId};
use futures_util::future::BoxFuture;
use std::sync::Arc;
use tokio::sync::broadcast::error::RecvError;

pub(crate) fn web_push(app: &App) -> Option<Arc<Push>> {
    let catalog = app.bridge.catalog();
    Push::new(&app.url, &app.options, Arc::new(catalog.clone()), Arc::new(catalog.tokens()), app.shutdown.clone())
}

pub(crate) struct Notifier {
    app: App,
    webhook: Option<Arc<Webhook>>,
    push: Option<Arc<Push>>,
}

impl Notifier {
    pub fn start(app: &App, push: Option<Arc<Push>>) {
        let notifier = Notifier { app: app.clone(), webhook: Webhook::of(app), push };
        app.tasks.spawn(app.shutdown.clone().run_until_cancelled_owned(notifier.run()));
    }

    /// The sessions are followed only while there is someone to tell.
    async fn run(self) -> Option<()> {
        loop {
            match self.is_wanted() {
                true => self.follow().await?,
                false => self.push.as_ref()?.subscribed.notified().await,
            }
        }
    }

    fn is_wanted(&self) -> bool {
        self.webhook.is_some() || (self.push.is_some() && !self.app.bridge.catalog().tokens().subscribers().is_empty())
    }

    /// Gives `None` when the bridge has ended.
    async fn follow(&self) -> Option<()> {
        let mut changes = self.app.bridge.watch_list(&Caller::owner());
        let mut decider = Decider::new(self.app.options.notify_delay);
        let mut notices = self.look_at_all(&mut decider);
        loop {
            if !notices.is_empty() && !self.is_wanted() {
                return Some(());
            }
            for notice in notices.drain(..) {
                self.tell(notice);
            }
            tokio::select! {
                change = changes.recv() => match change {
                    Ok(ListChange::Changed(summary)) => notices = decider.note(&summary),
                    Ok(ListChange::Deleted(id)) => decider.forget(&id),
                    Err(RecvError::Lagged(_)) => {
                        changes.skip_backlog();
                        notices = self.look_at_all(&mut decider);
                    }
                    Err(RecvError::Closed) => return None,
                },
                due = decider.due() => notices = due,
            }
        }
    }

    fn look_at_all(&self, decider: &mut Decider) -> Vec<Notice> {
        let sessions = self.app.bridge.live_sessions(&Caller::owner());
        sessions.iter().flat_map(|session| decider.note(&session.summary())).collect()
    }

    fn tell(&self, mut notice: Notice) {
        let session = &notice.session.session_id;
        notice.detail = notice.detail.take().or_else(|| what_is_asked(&self.app, session, &notice.open_request()?));
        self.webhook.iter().for_each(|webhook| webhook.tell(&notice));
        let Some(push) = &self.push else { return };
        for (held, text) in self.app.bridge.catalog().tokens().subscribers() {
            if let Some(subscription) = Subscription::from_text(&text)
                && is_for(&held.person, session, notice.is_request())
            {
                let name = held.person.name.clone().unwrap_or("an admin".into());
                push.tell(&notice, Subscriber { credential: held.id.clone(), name, subscription });
            }
        }
    }
}

/// A session with open requests is in memory.
pub(crate) fn what_is_asked(app: &App, session: &SessionId, request: &BallotId) -> Option<String> {
    let view = app.bridge.live_sessions(&Caller::owner()).iter().find(|live| live.id() == session)?.view();
    acpd_wire::request_title(&view.requests.iter().find(|open| open.request_id == *request)?.params)
}

impl Subscribers for Tokens {
    fn get<'a>(&'a self, credential: &'a str) -> BoxFuture<'a, Result<Option<Subscription>, Error>> {
        let found = self.subscribers().into_iter().find(|(held, _)| held.id == credential);
        Box::pin(std::future::ready(Ok(found.and_then(|(_, text)| Subscription::from_text(&text)))))
    }

    fn set<'a>(&'a self, credential: &'a str, new: Option<&'a Subscription>) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.subscribe(credential, new.map(Subscription::text)))
    }
}
