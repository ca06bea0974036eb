//! Moves sessions between the disk and memory: creating, finding, recovering and putting away.

use super::machine::{Link, Machine};
use super::resident::Binding;
use super::state::{Change, State};
use super::{Context, ListChange, Resident};
use crate::log::Writer;
use crate::{Error, Result};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

/// A log that has events but no session yet.
pub(super) type Prepared = (Writer, tempfile::TempPath);

pub(crate) fn is_taken(context: &Context, id: &str) -> bool {
    context.data.log(id).exists() || is_deleted(context, id)
}

pub(crate) fn is_deleted(context: &Context, id: &str) -> bool {
    context.data.tombstone(id).exists()
}

pub(super) fn create(context: &Arc<Context>, state: State, prepared: Option<Prepared>) -> Result<Arc<Resident>> {
    if context.closing.is_cancelled() {
        return Err(Error::ShuttingDown);
    }
    let (id, path) = (state.identity.id.clone(), context.data.log(&state.identity.id));
    if is_deleted(context, &id) {
        return Err(Error::SessionExists(id.to_string()));
    }
    let writer = fs::write(context.data.open_marker(&id), "").and_then(|()| match prepared {
        Some((writer, scratch)) => scratch.persist_noclobber(&path).map(|()| writer).map_err(|failed| failed.error),
        None => Writer::create(&path, context.tails.clone()),
    });
    let writer = writer.map_err(|error| {
        if error.kind() == ErrorKind::AlreadyExists {
            Error::SessionExists(id.to_string())
        } else {
            Error::storage(error)
        }
    })?;
    let session = Resident::new(context.clone(), writer, state, 0);
    let written = session.step_with(|inner| {
        inner.marked_open = true;
        inner.machine.record(Change::Unborn(true));
        session.commit(inner).inspect_err(|_| (inner.deleted, inner.machine.draft) = (true, Default::default()))
    });
    written.inspect_err(|_| drop(fs::remove_file(&path)))?;
    context.registry.insert(session.clone());
    session.hide_agent_id();
    Ok(session)
}

/// A session that has finished coming to be.
pub(crate) fn in_memory(context: &Context, id: &str) -> Option<Arc<Resident>> {
    context.registry.get(id).filter(|session| !session.peek(|machine| machine.state.unborn))
}

/// Call with the id's gate held.
pub(crate) async fn find(context: &Arc<Context>, id: &str) -> Result<Option<Arc<Resident>>> {
    if let Some(session) = context.registry.get(id) {
        return Ok(Some(session));
    }
    if context.pool.context.suspended.is_cancelled() {
        return Err(Error::ShuttingDown);
    }
    match read(context, context.data.log(id)).await {
        // A file system that ignores case may have given another session's log.
        Ok(session) if session.identity.id != id => Ok(None),
        Ok(session) => {
            context.registry.insert(session.clone());
            session.hide_agent_id();
            carry_on(&session);
            Ok(Some(session))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => {
            Err(Error::storage(format!("the log of session {id} cannot be read, and is left as it is: {error}")))
        }
    }
}

async fn read(context: &Arc<Context>, path: PathBuf) -> io::Result<Arc<Resident>> {
    let context = context.clone();
    tokio::task::spawn_blocking(move || Resident::read(context, &path)).await?
}

/// Takes up whatever the log left unfinished: with its process if that was adopted, else as after a crash.
fn carry_on(session: &Arc<Resident>) {
    let context = &session.context;
    let Some((channel, routes)) = session.peek(|machine| {
        let state = &machine.state;
        (state.channel.is_some() || state.has_work()).then(|| {
            (state.channel.clone(), [&state.agent_id].into_iter().chain(&state.subagents).cloned().collect::<Vec<_>>())
        })
    }) else {
        return;
    };
    let adopted = context.pool.instances().into_iter().find(|instance| Some(&instance.id) == channel.as_ref());
    let binding = adopted.and_then(|instance| {
        let routes = routes.into_iter().filter(|route| instance.route(route, session.clone()).is_some()).collect();
        Some(Binding {
            hello: instance.hello()?,
            lease: instance.lease(),
            routes,
            _slot: context.registry.slot(0, false).ok()?,
        })
    });
    session.step_with(|inner| match binding {
        Some(binding) => {
            inner.machine.known = binding.hello.known;
            inner.binding = Some(binding);
            inner.machine.adopted();
        }
        None => inner.machine.orphaned(),
    });
}

/// Reads the logs that the last daemon left open, and no others.
pub(crate) async fn recover(context: &Arc<Context>) {
    for (marker, log) in context.data.left_open() {
        match read(context, log.clone()).await {
            Ok(session) if session.peek(|machine| machine.state.unborn) => discard(&session).await,
            Ok(session) if is_deleted(context, &session.identity.id) => discard(&session).await,
            Ok(session) => {
                session.step_with(|inner| (inner.marked_open, inner.machine.changed) = (true, true));
                context.registry.insert(session.clone());
                session.hide_agent_id();
                carry_on(&session);
                if session.is_at_rest() && context.registry.remove_if_unused(&session) {
                    let _ = tokio::task::spawn_blocking(move || session.log.sync()).await;
                    context.resting.lock().push(marker);
                }
            }
            Err(error) => {
                report_unreadable(&log, &error);
                let _ = fs::remove_file(marker);
            }
        }
    }
}

fn report_unreadable(log: &Path, error: &io::Error) {
    if error.kind() != ErrorKind::NotFound {
        tracing::error!(log = %log.display(), "a log cannot be read, and is left as it is: {error}");
    }
}

/// Fills a new catalog from the logs. Call before any session is in memory.
pub(crate) async fn rebuild_catalog(context: &Arc<Context>) {
    let context = context.clone();
    let rebuild = move || {
        for log in context.data.logs() {
            match Resident::read(context.clone(), &log) {
                Ok(session) => session.publish(&session.inner.lock()),
                Err(error) => report_unreadable(&log, &error),
            }
        }
    };
    let _ = tokio::task::spawn_blocking(rebuild).await;
}

/// Drops from memory the sessions that are asleep and unused, and clears the markers of those whose rows are safe.
pub(crate) async fn put_away(context: &Arc<Context>) {
    for session in context.registry.all() {
        if session.is_at_rest() && context.registry.remove_if_unused(&session) && session.inner.lock().marked_open {
            session.publish(&session.inner.lock());
            context.resting.lock().push(context.data.open_marker(&session.identity.id));
        }
    }
    let markers = std::mem::take(&mut *context.resting.lock());
    if !markers.is_empty() && context.catalog.flush().await.is_ok() {
        // One that is back in memory may have work again. Its marker goes the next time.
        context.registry.with_ids(|ids| {
            let back: std::collections::HashSet<_> = ids.map(|id| context.data.open_marker(id)).collect();
            markers.iter().filter(|marker| !back.contains(*marker)).for_each(|marker| drop(fs::remove_file(marker)));
        });
    }
}

/// Removes a session's files and row.
pub(super) async fn discard(session: &Arc<Resident>) {
    let (context, id) = (&session.context, &session.identity.id);
    session.inner.lock().deleted = true;
    context.registry.remove(id);
    if let Err(error) = context.catalog.remove_session(id).await {
        tracing::warn!(session = id.as_str(), "a deleted session's row could not be removed: {error}");
    }
    let log = context.data.log(id);
    let key = session.identity.creation_key.as_ref().map(|key| context.data.creation_key(key));
    for path in [log.with_extension("torn"), log, context.data.open_marker(id)].into_iter().chain(key) {
        let _ = fs::remove_file(path);
    }
    let _ = context.changes.send(ListChange::Deleted(id.clone()));
}

impl Resident {
    /// Marks the agent's id for the session as taken, so that it is not listed and imported as a second session.
    pub(super) fn hide_agent_id(&self) {
        let agent_id = self.peek(|machine| machine.state.agent_id.clone());
        if *agent_id != *self.identity.id && !is_taken(&self.context, &agent_id) {
            let _ = fs::write(self.context.data.tombstone(&agent_id), "");
        }
    }

    pub(crate) fn was_listed_at(&self, time: std::time::Instant) -> bool {
        !self.peek(|machine| machine.state.unborn) && self.announced.get().is_none_or(|announced| *announced <= time)
    }

    /// Asleep, with nothing to do and nothing unwritten.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.peek(|machine| machine.link == Link::Asleep && !machine.state.has_work() && machine.draft.is_empty())
    }

    /// Ends its turns because the daemon is stopping, and waits for its terminals and commands to end.
    pub(crate) fn shut_down(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        let (host, shells) = self.step_with(|inner| {
            let host = inner.services.take_host();
            Machine::shut_down(&mut inner.machine);
            (host, inner.shells.running.clone())
        });
        if self.is_at_rest() {
            self.context.resting.lock().push(self.context.data.open_marker(&self.identity.id));
        }
        async move {
            if let Some(host) = host {
                host.release_all().await;
            }
            shells.close();
            shells.wait().await;
        }
    }

    /// The age of its oldest open request in milliseconds, its readers, and how far the slowest is behind.
    pub(crate) fn gauges(&self) -> (Option<u64>, usize, u64) {
        let (inner, last_id) = (self.inner.lock(), self.log.head().last_id);
        let oldest = inner
            .machine
            .state
            .ballots
            .iter()
            .map(|ballot| crate::catalog::now_ms().saturating_sub(ballot.created_ms))
            .max();
        let lag = inner.progress.values().map(|progress| last_id.saturating_sub(progress.get())).max();
        (oldest, inner.progress.len(), lag.unwrap_or(0))
    }
}
