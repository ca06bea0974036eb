//! The lines on their way to an agent's stdin. A line leaves from its sender's own stack if it can, so that the agent
//! is already at work while the sender's client is answered.

use crate::agent::channel::{Input, Once};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::io;
use std::task::{Context, Poll, Waker};

/// What may wait for an agent that is not reading its stdin, besides prompts.
const MAX_WAITING_BYTES: usize = 256 * 1024 * 1024;
/// Counted for each waiting line besides its text, so that the bound holds for short ones too.
const LINE_OVERHEAD_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Outbox(Mutex<State>);

/// The agent has left too much unread.
pub(super) struct Full;

#[derive(Default)]
struct State {
    waiting: VecDeque<(Bytes, Option<Once>, usize)>,
    bytes: usize,
    stdin: Stdin,
    /// Of the task in [`Outbox::run`], which finishes what cannot be written at once.
    runner: Option<Waker>,
}

#[derive(Default)]
enum Stdin {
    #[default]
    Absent,
    Idle(Box<dyn Input>),
    Busy(BoxFuture<'static, io::Result<Box<dyn Input>>>),
    Failed(io::Error),
}

impl Outbox {
    pub fn waiting_bytes(&self) -> usize {
        self.0.lock().bytes
    }

    /// A prompt's text does not count: each session has one at most, and many at once are no fault of the agent's.
    pub fn push(&self, line: Bytes, once: Option<Once>, is_prompt: bool) -> Result<(), Full> {
        let counted = LINE_OVERHEAD_BYTES + if is_prompt { 0 } else { line.len() };
        let mut state = self.0.lock();
        if state.bytes > MAX_WAITING_BYTES {
            return Err(Full);
        }
        state.bytes += counted;
        state.waiting.push_back((line, once, counted));
        state.advance();
        Ok(())
    }

    /// Delivers lines to `input` until that fails. Dropping the future drops `input`.
    pub async fn run(&self, input: Box<dyn Input>) -> io::Error {
        struct Running<'a>(&'a Outbox);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                let _dropped_outside_the_lock = std::mem::take(&mut *self.0.0.lock());
            }
        }
        let _running = Running(self);
        self.0.lock().stdin = Stdin::Idle(input);
        std::future::poll_fn(|context| {
            let mut state = self.0.lock();
            state.runner = Some(context.waker().clone());
            state.advance();
            match std::mem::take(&mut state.stdin) {
                Stdin::Failed(error) => return Poll::Ready(error),
                other => state.stdin = other,
            }
            Poll::Pending
        })
        .await
    }
}

impl State {
    fn advance(&mut self) {
        let Some(runner) = &self.runner else { return };
        loop {
            self.stdin = match std::mem::take(&mut self.stdin) {
                Stdin::Idle(mut input) if let Some((line, once, counted)) = self.waiting.pop_front() => {
                    self.bytes -= counted;
                    Stdin::Busy(Box::pin(async move { input.send(line, once).await.map(|()| input) }))
                }
                Stdin::Busy(mut sending) => match sending.as_mut().poll(&mut Context::from_waker(runner)) {
                    Poll::Ready(Ok(input)) => Stdin::Idle(input),
                    Poll::Ready(Err(error)) => {
                        runner.wake_by_ref();
                        Stdin::Failed(error)
                    }
                    Poll::Pending => return self.stdin = Stdin::Busy(sending),
                },
                at_rest => return self.stdin = at_rest,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prompts_of_many_sessions_do_not_fill_it_and_other_lines_do() {
        let (outbox, line) = (Outbox::default(), Bytes::from(vec![0; MAX_WAITING_BYTES / 8]));
        assert!((0..64).all(|_| outbox.push(line.clone(), None, true).is_ok()));
        assert_eq!((0..64).filter(|_| outbox.push(line.clone(), None, false).is_ok()).count(), 8);
    }
}
