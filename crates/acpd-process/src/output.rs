//! Reads a program's stdout in the daemon, through the spool if a later daemon may adopt it.

use crate::channel::{Control, Output};
use crate::os;
use crate::spool::Spool;
use bytes::BytesMut;
use futures_util::future::BoxFuture;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::unix::pipe::Receiver;
use tokio::time::{Instant, Sleep};

/// After this long without output, the pipe and the spool shrink again.
const QUIET: Duration = Duration::from_secs(1);
/// A read of this much means that the program is writing faster than a pipe of the usual size can carry.
const BURST_BYTES: usize = 16 * 1024;
/// This is one page. A longer `splice` may stop early with more still in the pipe.
const SHORT_READ_BYTES: usize = 4096;
/// This is the pause between attempts while the spool cannot grow.
const RETRY: Duration = Duration::from_millis(100);

pub struct Stdout {
    pipe: Receiver,
    spool: Option<Spool>,
    start: u64,
    exited: BoxFuture<'static, ()>,
    /// Once the program has exited, how much of what it wrote is still in the pipe.
    left: Option<usize>,
    wide: bool,
    /// The timer is reset only when it fires, so that a read costs no timer.
    quiet: Option<Pin<Box<Sleep>>>,
    used_lately: bool,
    _control: Arc<dyn Control>,
}

impl Stdout {
    pub fn new(pipe: OwnedFd, spool: Option<Spool>, control: Arc<dyn Control>) -> io::Result<Self> {
        let watched = control.clone();
        Ok(Stdout {
            pipe: Receiver::from_owned_fd(pipe)?,
            start: spool.as_ref().map_or(0, Spool::position),
            spool,
            exited: Box::pin(async move { drop(watched.exited().await) }),
            left: None,
            wide: false,
            quiet: None,
            used_lately: true,
            _control: control,
        })
    }

    async fn next(&mut self, buffer: &mut BytesMut) -> io::Result<usize> {
        tokio::task::coop::consume_budget().await;
        buffer.reserve(1);
        if let Some(spool) = self.spool.as_mut().filter(|spool| spool.has_more()) {
            return spool.give(buffer);
        }
        loop {
            if self.used_lately && self.quiet.is_none() {
                self.quiet = Some(Box::pin(tokio::time::sleep(QUIET)));
            }
            let attempt = match self.left {
                Some(0) => return Ok(0),
                Some(left) => take(self.pipe.as_fd(), &mut self.spool, buffer, left),
                None => tokio::select! {
                    biased;
                    () = &mut self.exited => {
                        self.left = Some(rustix::io::ioctl_fionread(&self.pipe).unwrap_or(0) as usize);
                        continue;
                    }
                    ready = self.pipe.readable() => {
                        ready?;
                        self.take_ready(buffer)
                    }
                    Some(()) = async { self.quiet.as_mut()?.await; Some(()) } => {
                        self.check_quiet();
                        // A short read may have left bytes in the pipe.
                        take(self.pipe.as_fd(), &mut self.spool, buffer, usize::MAX)
                    }
                },
            };
            match attempt {
                Ok(read) => {
                    self.note_read(read);
                    return Ok(read);
                }
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) if lacks_room(&error) => tokio::time::sleep(RETRY).await,
                Err(error) => return Err(error),
            }
        }
    }

    /// A short read empties the pipe, and the next write makes it ready again. That spares a read that finds nothing.
    fn take_ready(&mut self, buffer: &mut BytesMut) -> io::Result<usize> {
        let short = 1..SHORT_READ_BYTES.min(buffer.capacity() - buffer.len());
        let mut last = None;
        let read = self.pipe.try_io(|| match take(self.pipe.as_fd(), &mut self.spool, buffer, usize::MAX)? {
            read if short.contains(&read) => {
                last = Some(read);
                Err(ErrorKind::WouldBlock.into())
            }
            read => Ok(read),
        });
        last.map_or(read, Ok)
    }

    fn note_read(&mut self, read: usize) {
        self.used_lately = true;
        self.left = self.left.map(|left| left - read);
        if read >= BURST_BYTES && !self.wide {
            self.wide = true;
            os::widen_pipe(self.pipe.as_fd(), true);
        }
    }

    fn check_quiet(&mut self) {
        match &mut self.quiet {
            Some(quiet) if std::mem::take(&mut self.used_lately) => quiet.as_mut().reset(Instant::now() + QUIET),
            _ => {
                (self.quiet, self.wide) = (None, false);
                os::widen_pipe(self.pipe.as_fd(), false);
                if let Some(Err(error)) = self.spool.as_mut().map(Spool::trim) {
                    tracing::warn!(%error, "cannot trim the spool of an agent's output");
                }
            }
        }
    }
}

fn take(pipe: BorrowedFd, spool: &mut Option<Spool>, buffer: &mut BytesMut, limit: usize) -> io::Result<usize> {
    let Some(spool) = spool else { return os::read_into(buffer, limit, pipe, None) };
    match spool.take(pipe, limit.min(buffer.capacity() - buffer.len()))? {
        0 => Ok(0),
        _ => spool.give(buffer),
    }
}

fn lacks_room(error: &io::Error) -> bool {
    use ErrorKind::{FileTooLarge, OutOfMemory, QuotaExceeded, StorageFull};
    matches!(error.kind(), FileTooLarge | OutOfMemory | QuotaExceeded | StorageFull)
}

impl Output for Stdout {
    fn start(&self) -> u64 {
        self.start
    }

    fn read<'a>(&'a mut self, buffer: &'a mut BytesMut) -> BoxFuture<'a, io::Result<usize>> {
        Box::pin(self.next(buffer))
    }

    fn release(&mut self, offset: u64) {
        if let Some(spool) = &mut self.spool {
            spool.release(offset);
            self.used_lately = true;
        }
    }
}
