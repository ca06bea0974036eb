//! Looks after a sandbox while its program runs.

use super::logins::Login;
use super::placeholders::Guard;
use crate::{os, threads};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(500);

/// What a sandbox keeps on the disk for one program. Dropping it blocks.
#[derive(Default)]
pub struct Held {
    pub(super) guards: Vec<Guard>,
    pub(super) logins: Vec<Login>,
}

impl Held {
    fn exchange_logins(&mut self) {
        // One that fails is tried again the next time.
        self.logins.iter_mut().for_each(|login| drop(login.exchange()));
    }
}

/// The thread that does it, since a project's disk may hang.
pub(crate) struct Upkeep {
    running: mpsc::SyncSender<()>,
    thread: BoxFuture<'static, ()>,
    /// It gives a path that is no longer guarded.
    pub breach: tokio::sync::mpsc::Receiver<PathBuf>,
}

impl Upkeep {
    pub fn start(mut held: Held) -> Upkeep {
        let ((running, stopped), (report, breach)) = (mpsc::sync_channel(0), tokio::sync::mpsc::channel(1));
        let thread = threads::detached(move || {
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Some(lost) = held.guards.iter().find(|guard| !guard.holds()) {
                    let _ = report.try_send(lost.path.clone());
                }
                held.exchange_logins();
            }
            held.exchange_logins();
        });
        Upkeep { running, thread: thread.map(drop).boxed(), breach }
    }

    /// Call it once no process is left inside.
    pub async fn finish(self) {
        drop(self.running);
        let _ = tokio::time::timeout(os::GIVE_UP_AFTER, self.thread).await;
    }
}
