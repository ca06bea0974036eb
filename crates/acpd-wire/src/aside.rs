//! Work that takes long enough to hold up everything else on its thread.
//!
//! A program that serves many clients on one thread says once, with [`set_runner`], how such work gets out of their way.
//! Without that it simply runs.

use std::sync::OnceLock;

/// The worst JSON of this size takes about 2 ms to read.
pub const LONG_BYTES: usize = 512 * 1024;

/// Calls its argument once, on the same thread, while that thread's other duties go on elsewhere.
pub type Runner = fn(&mut dyn FnMut());

static RUNNER: OnceLock<Runner> = OnceLock::new();

/// Only the first call has an effect.
pub fn set_runner(runner: Runner) {
    RUNNER.get_or_init(|| runner);
}

/// Does `work`, which handles about `bytes`.
#[inline]
pub fn run<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let Some(runner) = RUNNER.get().filter(|_| bytes >= LONG_BYTES) else { return work() };
    let (mut work, mut output) = (Some(work), None);
    // A runner that did not call it is asked again.
    loop {
        runner(&mut || output = work.take().map(|work| work()).or(output.take()));
        if let Some(output) = output {
            return output;
        }
    }
}

/// Does each step of `work` as [`run`] would.
pub async fn poll<F: Future>(bytes: usize, work: F) -> F::Output {
    let mut work = std::pin::pin!(work);
    std::future::poll_fn(|context| run(bytes, || work.as_mut().poll(context))).await
}

/// A lock that may be held during long work. Waiting for it is long work too.
#[derive(Default)]
pub struct Mutex<T>(parking_lot::Mutex<T>);

impl<T> Mutex<T> {
    /// Puts `value` under a lock.
    pub const fn new(value: T) -> Self {
        Mutex(parking_lot::Mutex::new(value))
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> parking_lot::MutexGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| run(LONG_BYTES, || self.0.lock()))
    }
}
