//! The daemon's runtime. All its tasks take turns on one thread. A task that meets long work keeps the thread that it
//! is on, and a spare one takes over the other tasks.

use super::allocator;
use tokio::runtime::{Builder, Runtime};

/// Each has a stack, so this bounds what a crowd that waits for one long step can cost.
const MAX_SPARE_THREADS: usize = 48;

pub fn build() -> std::io::Result<Runtime> {
    allocator::tune();
    acpd_wire::aside::set_runner(|work| tokio::task::block_in_place(work));
    let mut runtime = Builder::new_multi_thread();
    runtime.worker_threads(1).max_blocking_threads(MAX_SPARE_THREADS);
    runtime.enable_all().on_thread_park(allocator::trim_now_and_then()).build()
}

/// Runs `daemon` as one more task, so that it takes turns with the others.
pub fn run<T: Send + 'static>(
    runtime: &Runtime,
    daemon: impl Future<Output = anyhow::Result<T>> + Send + 'static,
) -> anyhow::Result<T> {
    runtime.block_on(runtime.spawn(daemon))?
}

#[cfg(test)]
mod tests {
    use acpd_wire::aside;
    use std::sync::{Arc, mpsc};
    use std::time::Duration;

    #[test]
    fn other_tasks_go_on_during_long_work_and_while_one_waits_for_its_lock() {
        let (runtime, lock) = (super::build().unwrap(), Arc::new(aside::Mutex::new(())));
        let daemon = async move {
            let ((other_ran, has_run), wanted) = (mpsc::channel(), lock.clone());
            let _held = lock.lock();
            tokio::spawn(async move {
                tokio::spawn(async move { other_ran.send(()) });
                drop(wanted.lock());
            });
            Ok(aside::run(aside::LONG_BYTES, || has_run.recv_timeout(Duration::from_secs(30)))?)
        };
        super::run(&runtime, daemon).unwrap();
    }
}
