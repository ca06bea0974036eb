//! Restarts the daemon in place when any of its threads panics.
//!
//! The hook executes the binary from the panicking thread, before anything unwinds. No destructor runs, so no agent is
//! stopped, and nothing in the bridge or the server is trusted. The next image recovers as it would after `kill -9`,
//! and logs the cause.

use super::Restarter;
use acpd_process::Keepers;
use parking_lot::Mutex;
use std::io::{self, Write};
use std::panic::PanicHookInfo;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// The panicking thread may itself hold a lock that the hook needs, so the hook waits only this long for one.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// The cause travels in a variable of the environment, whose size is limited.
const MAX_CAUSE_CHARS: usize = 2000;

/// Installs the hook.
pub fn restart_on_panic(restarter: &'static Mutex<Restarter>, keepers: Arc<Keepers>) {
    std::panic::set_hook(Box::new(move |panic| {
        let cause = describe(panic);
        let failure = match restarter.try_lock_for(LOCK_TIMEOUT) {
            Some(mut restarter) => {
                restarter.record_panic(cause);
                // A daemon that is about to give up leaves its agents to the adopt window.
                if !restarter.panics_too_often() {
                    announce_successor(keepers.clone());
                }
                format!("{:#}", restarter.restart_after_panic())
            }
            None => format!("it {cause}"),
        };
        let _ = writeln!(io::stderr(), "acpd: the daemon cannot restart itself: {failure}");
        std::process::exit(1);
    }));
}

/// Another thread does it, in case this one holds a lock of the keepers.
fn announce_successor(keepers: Arc<Keepers>) {
    let (sender, done) = mpsc::sync_channel(1);
    let _ = std::thread::Builder::new().spawn(move || {
        keepers.announce_successor();
        sender.send(())
    });
    let _ = done.recv_timeout(LOCK_TIMEOUT / 2);
}

fn describe(panic: &PanicHookInfo) -> String {
    let location = panic.location().map(|location| format!(" at {location}")).unwrap_or_default();
    let message = panic.payload_as_str().unwrap_or("no message");
    format!("panicked{location}: {message}").chars().take(MAX_CAUSE_CHARS).collect()
}
