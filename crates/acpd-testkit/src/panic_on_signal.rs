//! Makes a task of the test daemon panic on SIGUSR1, if `PANIC_ON_SIGUSR1` is set. Only that binary has this module.

use tokio::signal::unix::{SignalKind, signal};

pub fn install() {
    let is_daemon = std::env::args_os().nth(1).is_some_and(|command| command == "serve");
    let Some(message) = std::env::var("PANIC_ON_SIGUSR1").ok().filter(|_| is_daemon) else { return };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().expect("a runtime");
    let mut signals = runtime.block_on(async { signal(SignalKind::user_defined1()) }).expect("a signal handler");
    let task = runtime.spawn(async move {
        signals.recv().await;
        panic!("{message}");
    });
    std::thread::spawn(move || runtime.block_on(task));
}
