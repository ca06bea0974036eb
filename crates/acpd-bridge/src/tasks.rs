//! Runs the bridge's tasks, and reports one that panics. A bridge that has panicked takes no more work, since its
//! memory may no longer agree with its logs. The program that embeds it decides what happens next.

use crate::{Error, Result};
use futures_util::FutureExt;
use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// Clones share one record of the first panic.
#[derive(Clone, Default)]
pub(crate) struct Tasks {
    first_panic: Arc<OnceLock<Error>>,
    panicked: CancellationToken,
}

impl Tasks {
    /// Runs `work` in the background. Dropping the handle does not stop it.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<Result<()>> {
        tokio::spawn(self.guard(work))
    }

    /// Runs `work` to its end even if the caller stops waiting.
    pub fn run_to_end<T: Send + 'static, Work: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: Work,
    ) -> impl Future<Output = Result<T>> + use<T, Work> {
        let task = tokio::spawn(self.guard(work));
        // A task is aborted only when its runtime stops.
        async { task.await.unwrap_or(Err(Error::ShuttingDown))? }
    }

    /// Turns a panic in `work` into a report and an error.
    pub fn guard<Work: Future>(&self, work: Work) -> impl Future<Output = Result<Work::Output>> + use<Work> {
        let tasks = self.clone();
        AssertUnwindSafe(work).catch_unwind().map(move |outcome| outcome.map_err(|panic| tasks.report(&*panic)))
    }

    /// Does the same for work that does not wait.
    pub fn guard_now<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        std::panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| self.report(&*panic))
    }

    fn report(&self, panic: &(dyn Any + Send)) -> Error {
        let message =
            panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(|text| &**text));
        let error = Error::Panicked(message.unwrap_or("it gave no cause").into());
        tracing::error!("{error}");
        self.first_panic.get_or_init(|| error.clone());
        self.panicked.cancel();
        error
    }

    /// Fails once a task has panicked.
    pub fn check(&self) -> Result<()> {
        self.first_panic.get().cloned().map_or(Ok(()), Err)
    }

    /// Waits for the first panic.
    pub async fn panicked(&self) -> Error {
        self.panicked.cancelled().await;
        self.check().err().unwrap_or(Error::ShuttingDown)
    }
}
