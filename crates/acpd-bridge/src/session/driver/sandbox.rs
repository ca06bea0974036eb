//! Keeps whatever acts for a confined session in its sandbox, and brings the sandbox's refusals to the session.

use super::{Driver, Inner};
use crate::agent::channel::{Channel, ChannelFactory, Launch};
use crate::agent::presets::needs::PROJECT_SETTINGS;
use crate::agent::sandbox::{Confinement, for_git};
use crate::changes::worktree_at;
use crate::session::machine::{Input, Machine};
use crate::{Error, Result};
use acpd_git::{Checkout, Planted};
use acpd_process::sandbox::{Refusal, Sandbox};
use acpd_wire::changes::Worktree;
use futures_util::future::BoxFuture;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, UNIX_EPOCH};
use tokio::sync::watch;
use uuid::Uuid;

fn first_of(paths: &BTreeSet<String>) -> Option<String> {
    let first = paths.first()?;
    Some(if paths.len() == 1 { first.clone() } else { format!("{first} and {} more", paths.len() - 1) })
}

pub fn confinement(epoch: Uuid, cwd: &Path, additional: Vec<PathBuf>, worktree: Option<&Worktree>) -> Confinement {
    let directories = [cwd.to_owned()].into_iter().chain(additional).collect();
    Confinement { id: epoch.simple().to_string(), directories, worktree: worktree.map(|it| it.path.clone()) }
}

impl Driver {
    pub(super) fn confinement(&self, machine: &Machine) -> Option<Confinement> {
        let additional = machine.is_confined().then(|| machine.additional_directories())?;
        Some(confinement(self.identity.epoch, self.cwd(), additional, self.worktree()))
    }

    /// The sandbox for its commands, if it is confined.
    pub async fn sandbox(&self) -> Result<Option<Sandbox>> {
        let (key, pool) = (self.key(), &self.resources.pool);
        let Some(confinement) = &key.sandbox else { return Ok(None) };
        let mut sandbox = pool.sandbox(&key, confinement).await?;
        sandbox.reach.hosts.extend(self.look(Machine::allowed_hosts));
        Ok(Some(sandbox))
    }

    /// What runs git in its worktree, if a confined agent has had that. The session itself may no longer be confined.
    pub async fn confined_git(&self) -> Result<Option<acpd_git::Confine>> {
        let (Some(worktree), key) = (self.worktree(), self.key()) else { return Ok(None) };
        let path = worktree.path.clone();
        let was_confined = move || worktree_at(&path).is_ok_and(|worktree| worktree.is_confined());
        if key.sandbox.is_none() && !self.resources.workspaces.off_thread(&worktree.path, was_confined).await? {
            return Ok(None);
        }
        let own = || confinement(self.identity.epoch, self.cwd(), Vec::new(), Some(worktree));
        Ok(Some(for_git(self.resources.pool.sandbox(&key, &key.sandbox.clone().unwrap_or_else(own)).await?)))
    }

    /// Exchanges commits with a confined session's own git, and after a turn looks for repositories that it has made.
    pub(super) async fn look_after_git(self: &Arc<Self>, checkout: &Checkout, is_after_turn: bool) {
        let recorder = &self.resources.recorder;
        let exchanged = async {
            let Some((confine, path)) = self.confined_git().await?.zip(self.worktree().map(|it| it.path.clone()))
            else {
                return Ok(None);
            };
            let exchange = move |worktree: acpd_git::Worktree| {
                worktree.exchange(&confine)?;
                if is_after_turn { worktree.stranded() } else { Ok(None) }
            };
            recorder.changing(path.clone(), move || exchange(worktree_at(&path)?)).await
        };
        let message = match exchanged.await {
            Ok(stranded) => {
                stranded.map(|what| format!("A merge would leave out some of this session's work: {what}."))
            }
            Err(error) => {
                Some(format!("The sandbox's commits have not reached the repository. {}", self.fit_for_log(error)))
            }
        };
        if let Some(message) = message {
            self.report(Input::Warning { code: "commits_not_exchanged", message: &message });
        }
        let Some(began) = self.look(Machine::turn_started_ms).filter(|_| is_after_turn) else { return };
        let began = UNIX_EPOCH + Duration::from_millis(began);
        let start = self.cwd().to_owned();
        let look = move |checkout| Planted::since(began, &checkout, &start, &PROJECT_SETTINGS);
        let planted = recorder.in_repository(checkout.clone(), look).await.unwrap_or_default();
        if let Some(places) = first_of(&planted.repositories) {
            let message = format!(
                "This turn made a git repository in {places}. Your own git would run what its settings name, \
                 outside the sandbox. Remove it before you run git there or add it."
            );
            self.report(Input::Warning { code: "nested_repository", message: &message });
        }
        if let Some(places) = first_of(&planted.settings) {
            let message = format!(
                "This turn wrote an agent's settings in {places}. An agent that starts there would run what they name. \
                 Read them before you start one without a sandbox."
            );
            self.report(Input::Warning { code: "nested_settings", message: &message });
        }
    }

    /// What starts its terminals and shell commands.
    pub(super) fn channels(self: &Arc<Self>, machine: &Machine) -> Arc<dyn ChannelFactory> {
        match machine.is_confined() {
            true => Arc::new(InSandbox(Arc::downgrade(self))),
            false => self.resources.pool.channels.clone(),
        }
    }

    /// Call it when the session has been given a process.
    pub(super) fn connect_sandbox(self: &Arc<Self>, inner: &Inner) {
        if let Some(binding) = inner.binding.as_ref().filter(|_| inner.machine.is_confined()) {
            binding.lease.allow(inner.machine.allowed_hosts());
            binding.lease.refusals().into_iter().for_each(|refusals| self.follow(refusals));
        }
    }

    fn follow(self: &Arc<Self>, mut refusals: watch::Receiver<Vec<Refusal>>) {
        let (session, suspended) = (Arc::downgrade(self), self.resources.pool.context.suspended.clone());
        refusals.mark_changed();
        self.resources.tasks.spawn(async move {
            while let Some(Ok(())) = suspended.run_until_cancelled(refusals.changed()).await
                && let Some(session) = session.upgrade()
            {
                let all = refusals.borrow_and_update().clone();
                session.report(Input::HostsRefused(&all));
            }
        });
    }
}

struct InSandbox(Weak<Driver>);

impl ChannelFactory for InSandbox {
    fn open(&self, launch: Launch) -> BoxFuture<'_, io::Result<Channel>> {
        Box::pin(async move {
            let session = self.0.upgrade().ok_or_else(|| io::Error::other(Error::ShuttingDown))?;
            let sandbox = session.sandbox().await.map_err(io::Error::other)?;
            let channel = session.resources.pool.channels.open(Launch { sandbox, ..launch }).await?;
            session.follow(channel.control.refusals());
            Ok(channel)
        })
    }
}
