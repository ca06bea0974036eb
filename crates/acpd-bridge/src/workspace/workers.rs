//! Threads that start on demand and end when idle. Unlike the runtime's, they serve no log and are not waited for at
//! exit, so one that hangs holds up nothing else.

use crate::{Error, Result};
use parking_lot::Mutex;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{SendError, SyncSender, sync_channel};
use std::thread::{self, ThreadId};
use std::time::Duration;
use tokio::sync::oneshot;

/// Starting a thread costs more than most calls do, so each waits this long for another call.
const LINGER: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

static IDLE: Mutex<Vec<(ThreadId, SyncSender<Job>)>> = Mutex::new(Vec::new());

/// Runs `work` at once, on an idle thread or a new one. The caller bounds their number.
pub async fn on_worker<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (answer, answered) = oneshot::channel();
    let job: Job = Box::new(move || drop(answer.send(catch_unwind(AssertUnwindSafe(work)))));
    let idle = IDLE.lock().pop();
    let handed = match idle {
        Some((_, worker)) => worker.send(job),
        None => Err(SendError(job)),
    };
    if let Err(SendError(job)) = handed {
        let started = thread::Builder::new().name("acpd-workspace".into()).spawn(|| serve(job));
        started.map_err(|error| Error::AgentUnavailable(format!("The system gave acpd no thread: {error}")))?;
    }
    answered.await.map_err(|_| Error::ShuttingDown)?.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Error::Panicked(text.unwrap_or("a call on a workspace panicked").into())
    })
}

fn serve(first: Job) {
    let (id, mut next) = (thread::current().id(), Some(first));
    while let Some(job) = next {
        job();
        let (sender, inbox) = sync_channel(1);
        IDLE.lock().push((id, sender));
        next = inbox.recv_timeout(LINGER).ok().or_else(|| {
            // A caller may have taken the sender just now. Otherwise this drops it, which ends the wait.
            IDLE.lock().retain(|(other, _)| *other != id);
            inbox.recv().ok()
        });
    }
}
