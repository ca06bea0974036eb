//! Tells the hub of this daemon's sessions, and of those who come in through it.

use crate::App;
use acpd_bridge::catalog::{Credential, SessionQuery};
use acpd_bridge::{Caller, ListChange, Summary};
use acpd_wire::hub::{MAX_SUMMARIES, MAX_SUMMARY_BYTES, Report};
use axum::body::Body;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Notify, mpsc};

const PAGE: usize = 200;
/// How soon the hub hears that a browser was signed out here. This daemon refuses it at once in any case.
const CREDENTIAL_CHECK: Duration = Duration::from_secs(1);

type Lines = mpsc::Sender<Vec<u8>>;

/// It ends if it has fallen behind. The hub then asks again, and gets the whole list.
pub(super) fn stream(app: App, newcomers: Arc<Notify>) -> Body {
    let (lines, mut unsent) = mpsc::channel(1);
    tokio::spawn(async move {
        tokio::select! {
            _ = sessions(&app, &lines) => {}
            _ = credentials(&app, &newcomers, &lines) => {}
            () = lines.closed() => {}
        }
    });
    let next =
        move |context: &mut std::task::Context<'_>| unsent.poll_recv(context).map(|it| it.map(std::io::Result::Ok));
    Body::from_stream(futures_util::stream::poll_fn(next))
}

async fn sessions(app: &App, lines: &Lines) -> Option<()> {
    let owner = Caller::owner();
    let (mut changes, mut query) = (app.bridge.watch_list(&owner), SessionQuery { limit: PAGE, ..Default::default() });
    for _ in 0..MAX_SUMMARIES / PAGE {
        let page = app.bridge.list(&owner, query.clone()).await.ok()?;
        lines.send(page.sessions.into_iter().flat_map(session_line).collect()).await.ok()?;
        query.cursor = page.next_cursor;
        if query.cursor.is_none() {
            break;
        }
    }
    lines.send(line(&Report::Listed)).await.ok()?;
    loop {
        let next = match changes.recv().await {
            Ok(ListChange::Changed(session)) => session_line(Arc::unwrap_or_clone(session)),
            Ok(ListChange::Deleted(id)) => line(&Report::Deleted(id)),
            Err(RecvError::Lagged(_) | RecvError::Closed) => return None,
        };
        lines.send(next).await.ok()?;
    }
}

async fn credentials(app: &App, newcomers: &Notify, lines: &Lines) -> Option<()> {
    let mut told = None;
    loop {
        let all = app.bridge.catalog().tokens().list();
        let ids = Vec::from_iter(all.iter().map(|held| (held.id.clone(), held.browser.is_some())));
        if told.as_ref() != Some(&ids) {
            let linked = Report::Linked(all.iter().map(Arc::as_ref).filter_map(Credential::linked_digest).collect());
            let visitors = Report::Visitors(all.iter().filter_map(|held| held.visitor_id().map(Into::into)).collect());
            lines.send([line(&linked), line(&visitors)].concat()).await.ok()?;
            told = Some(ids);
        }
        let _ = tokio::time::timeout(CREDENTIAL_CHECK, newcomers.notified()).await;
    }
}

/// A summary that is too long for the hub loses what a list does not show.
fn session_line(mut session: Summary) -> Vec<u8> {
    let whole = line(&Report::Session(session.clone().into()));
    if whole.len() <= MAX_SUMMARY_BYTES {
        return whole;
    }
    (session.participants, session.additional_directories) = Default::default();
    line(&Report::Session(session.into()))
}

fn line(report: &Report) -> Vec<u8> {
    let mut line = serde_json::to_vec(report).unwrap_or_default();
    line.push(b'\n');
    line
}
