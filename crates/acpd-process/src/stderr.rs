//! Drains a program's stderr, so that it never blocks there, and keeps the end for the report of its exit.

use crate::channel::Exit;
use crate::os;
use std::convert::Infallible;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

/// This is long enough for a stack trace, and short enough for an error message.
const TAIL_BYTES: usize = 4096;
const READ_BYTES: usize = 32 * 1024;

pub struct Stderr {
    pipe: Option<pipe::Receiver>,
    tail: Vec<u8>,
}

impl Stderr {
    pub fn new(pipe: Option<pipe::Receiver>) -> Self {
        Stderr { pipe, tail: Vec::new() }
    }

    /// Cancel safe.
    pub async fn drain(&mut self) -> Infallible {
        while let Some(pipe) = &mut self.pipe {
            self.tail.reserve_exact(READ_BYTES);
            match pipe.read_buf(&mut self.tail).await {
                Ok(1..) => self.keep_tail(),
                _ => self.pipe = None,
            }
        }
        std::future::pending().await
    }

    /// Describes the program's exit, with everything that it wrote before it.
    pub fn exit(&mut self, status: ExitStatus) -> Exit {
        if let Some(pipe) = &self.pipe {
            os::read_waiting(pipe, &mut self.tail);
        }
        self.keep_tail();
        let stderr = String::from_utf8_lossy(&self.tail).into();
        Exit { code: status.code(), signal: status.signal().map(signal_name), stderr }
    }

    /// Adds the keeper's own word on why the program ends.
    pub fn add(&mut self, cause: &str) {
        self.tail.extend(format!("\nacpd: {cause}").bytes());
    }

    fn keep_tail(&mut self) {
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }
}

/// The standard library knows each system's names, but gives them only as in "signal: 9 (SIGKILL)".
fn signal_name(signal: i32) -> String {
    let description = ExitStatus::from_raw(signal).to_string();
    description.split(['(', ')']).nth(1).map_or_else(|| format!("signal {signal}"), Into::into)
}
