//! Decides, from one host's reports, what people are told. It runs beside the tunnel, so one replica does that.
//!
//! It hears only of what is in the store. So the next tunnel's herald can start from there, and repeats nothing.

use crate::hub::Hub;
use crate::notices;
use crate::tunnel::Tunnel;
use acpd_server::parts::{Decider, Notice};
use acpd_wire::Summary;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use std::collections::VecDeque;
use std::sync::Arc;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

// These bound what a host can make a replica hold.
const MAX_BUSY_SESSIONS: usize = 256;
const MAX_REQUESTS: usize = 32;
const MAX_REFUSED_HOSTS: usize = 64;
const MAX_UNTOLD: usize = 64;
const MAX_NAME_BYTES: usize = 64;
const MAX_TEXT_BYTES: usize = 1200;
/// Of the sessions that changed while the host was away, so many of the latest are looked up.
const MAX_RECALLED: usize = 64;

enum News {
    /// How a session stood when its host was last heard.
    Earlier(Summary),
    Session(Summary),
    Gone(String),
}

/// Without Web Push it does nothing.
pub struct Herald {
    task: Option<(mpsc::Sender<Vec<News>>, AbortOnDropHandle<()>)>,
}

/// What one stream of reports has brought, and the store does not have yet.
pub struct Unheard<'a> {
    herald: Option<&'a mpsc::Sender<Vec<News>>>,
    news: Vec<News>,
    to_recall: Vec<String>,
    recalled: usize,
}

impl Herald {
    pub fn start(hub: &Arc<Hub>, tunnel: &Arc<Tunnel>) -> Self {
        let task = hub.push.is_some().then(|| {
            let (sender, news) = mpsc::channel(1);
            (sender, AbortOnDropHandle::new(tokio::spawn(run(hub.clone(), tunnel.clone(), news))))
        });
        Herald { task }
    }

    pub fn listen(&self) -> Unheard<'_> {
        let herald = self.task.as_ref().map(|(sender, _)| sender);
        Unheard { herald, news: Vec::new(), to_recall: Vec::new(), recalled: 0 }
    }
}

impl Unheard<'_> {
    /// `was_missed` says that the stored summary differs, and that no report has told of the change.
    pub fn session(&mut self, summary: &Summary, was_missed: bool) {
        if self.herald.is_none() {
            return;
        }
        if was_missed && self.recalled < MAX_RECALLED {
            self.recalled += 1;
            self.to_recall.push(summary.session_id.to_string());
        }
        self.news.push(News::Session(summary.clone()));
    }

    pub fn gone(&mut self, id: &str) {
        self.news.extend(self.herald.map(|_| News::Gone(id.into())));
    }

    /// Call it before the store is written.
    pub async fn recall(&mut self, hub: &Hub, host: &str) -> Option<()> {
        for id in std::mem::take(&mut self.to_recall) {
            self.news.splice(..0, hub.store.summary(host, &id).await.ok()?.map(News::Earlier));
        }
        Some(())
    }

    /// Call it once the store is written.
    pub async fn pass_on(&mut self) {
        if let Some(herald) = self.herald.filter(|_| !self.news.is_empty()) {
            let _ = herald.send(std::mem::take(&mut self.news)).await;
        }
    }
}

async fn run(hub: Arc<Hub>, tunnel: Arc<Tunnel>, mut news: mpsc::Receiver<Vec<News>>) {
    let (mut decider, mut untold) = (Decider::new(hub.site.options.notify_delay), VecDeque::new());
    let mut telling: Option<BoxFuture<()>> = None;
    loop {
        tokio::select! {
            batch = news.recv() => {
                let Some(batch) = batch else { return };
                for news in batch {
                    hear(&mut decider, news, &tunnel.host.name).into_iter().for_each(|it| line_up(&mut untold, it));
                }
            }
            due = decider.due() => due.into_iter().for_each(|it| line_up(&mut untold, it)),
            Some(()) = OptionFuture::from(telling.as_mut()) => telling = None,
        }
        if telling.is_none() {
            // A request holds up its agent, so it goes first.
            let next = untold.remove(untold.iter().position(Notice::is_request).unwrap_or(0));
            telling = next.map(|notice| notices::tell(&hub, &tunnel, notice).boxed());
            untold.shrink_to_fit();
        }
    }
}

fn hear(decider: &mut Decider, news: News, host: &str) -> Vec<Notice> {
    let mut note = |summary: Summary| match decider.has_room(&summary.session_id, MAX_BUSY_SESSIONS) {
        true => decider.note(&essentials(summary, host)),
        false => Vec::new(),
    };
    match news {
        News::Session(summary) => return note(summary),
        News::Earlier(summary) => drop(note(summary)),
        News::Gone(id) => decider.forget(&id),
    }
    Vec::new()
}

/// What a later notice of the same session makes stale is dropped, and past the limit so is the oldest.
fn line_up(untold: &mut VecDeque<Notice>, notice: Notice) {
    untold.retain(|other| other.session.session_id != notice.session.session_id || other.open_request().is_some());
    if untold.len() >= MAX_UNTOLD {
        untold.remove(untold.iter().position(|other| !other.is_request()).unwrap_or(0));
    }
    untold.push_back(notice);
}

/// Only what a notification uses, cut to size, and under the hub's own name for the host.
fn essentials(mut summary: Summary, host: &str) -> Summary {
    let cut = |text: &mut String, bytes: usize| *text = text[..text.floor_char_boundary(bytes)].to_owned();
    summary.host = Some(host.into());
    summary.agent.retain(|letter| !letter.is_control());
    cut(&mut summary.agent, MAX_NAME_BYTES);
    summary.title.iter_mut().for_each(|title| cut(title, MAX_TEXT_BYTES));
    if let Some(failure) = &mut summary.failure {
        cut(&mut failure.message, MAX_TEXT_BYTES);
        failure.code = String::new();
    }
    summary.request_ids.retain(|id| id.len() <= MAX_NAME_BYTES);
    summary.request_ids.truncate(MAX_REQUESTS);
    summary.refused_hosts.truncate(MAX_REFUSED_HOSTS);
    (summary.cwd, summary.additional_directories, summary.participants) = Default::default();
    (summary.owner, summary.forked_from, summary.worktree) = Default::default();
    summary
}
