//! The editor's two pipes, each on a thread of its own, so that neither can hold up the link.

use crate::input::MAX_BYTES as MAX_LINE_BYTES;
use acpd_wire::{Malformed, Message, RequestId, RpcError};
use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::os::fd::AsFd;
use std::thread;
use tokio::sync::{mpsc, oneshot};

pub struct Input(mpsc::Receiver<Result<Message, Malformed>>);

impl Input {
    pub fn start() -> Self {
        let (sender, messages) = mpsc::channel(1);
        thread::spawn(move || {
            let mut stdin = io::stdin().lock();
            while let Some(message) = read(&mut stdin)
                && sender.blocking_send(message).is_ok()
            {}
        });
        Input(messages)
    }

    /// `None` at the end. A line that is no message is answered with an error.
    pub async fn next(&mut self, output: &Output) -> Option<Message> {
        loop {
            match self.0.recv().await? {
                Ok(message) => return Some(message),
                Err(malformed) => output.send(&malformed.into()).await,
            }
        }
    }
}

fn read(stdin: &mut impl BufRead) -> Option<Result<Message, Malformed>> {
    loop {
        let mut line = Vec::new();
        let length = stdin.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok().filter(|length| *length > 0)?;
        if length as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            stdin.skip_until(b'\n').ok()?;
            let why = format!("A message is longer than {MAX_LINE_BYTES} bytes");
            return Some(Err(Malformed {
                id: RequestId::null(),
                error: RpcError::new(RpcError::INVALID_REQUEST, why),
            }));
        }
        match acpd_wire::clean(&line).trim_start_matches('\u{feff}').trim() {
            "" => {}
            text => return Some(Message::parse(text)),
        }
    }
}

pub struct Output(mpsc::Sender<String>);

impl Output {
    /// The future resolves once this has been dropped and everything is written.
    pub fn start() -> io::Result<(Self, impl Future<Output = ()>)> {
        // The standard handle would look for line ends in every batch.
        let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let ((sender, mut batches), (finished, written)) = (mpsc::channel::<String>(2), oneshot::channel::<()>());
        thread::spawn(move || {
            while let Some(batch) = batches.blocking_recv()
                && stdout.write_all(batch.as_bytes()).is_ok()
            {}
            drop(finished);
        });
        Ok((Output(sender), async { _ = written.await }))
    }

    /// Waits while the editor is behind. Says whether it is still there.
    pub async fn write(&self, lines: String) -> bool {
        self.0.send(lines).await.is_ok()
    }

    pub async fn send(&self, message: &Message) {
        self.write(format!("{message}\n")).await;
    }
}
