//! The signals that a daemon acts on.

use std::io;
use std::time::Duration;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub enum Request {
    Stop,
    Reload,
}

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let (terminate, interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        Ok(Signals { terminate, interrupt, hang_up: signal(SignalKind::hangup())? })
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Request {
        tokio::select! {
            _ = self.terminate.recv() => Request::Stop,
            _ = self.interrupt.recv() => Request::Stop,
            _ = self.hang_up.recv() => Request::Reload,
        }
    }

    /// Cancel safe.
    pub async fn stop(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }

    /// Says whether a stop has arrived that was not yet handled. Until the next image catches them, a later one ends the process as it
    /// would any other, rather than reach a handler that nobody will ask, and SIGHUP does nothing.
    pub async fn release(mut self) -> bool {
        // SAFETY: neither disposition runs any code, and tokio's streams are not made again in this image.
        #[allow(unsafe_code)]
        unsafe {
            libc::signal(libc::SIGTERM, libc::SIG_DFL);
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            libc::signal(libc::SIGHUP, libc::SIG_IGN);
        }
        // The wait gives the runtime a turn, in which it passes on what its handlers have noted.
        tokio::time::timeout(Duration::from_millis(1), self.stop()).await.is_ok()
    }
}
