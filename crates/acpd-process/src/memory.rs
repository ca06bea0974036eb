//! Agents that run inside this process, for tests and embeddings.

use crate::channel::{Channel, ChannelFactory, Control, Exit, Input, Launch, Once, Output, Stop};
use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use std::io;
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// As much as an ordinary pipe holds.
const PIPE_BYTES: usize = 64 * 1024;

/// Runs a closure as each agent. Its stream is the agent's stdin and stdout; stopping the agent drops its future.
pub struct InMemory<F>(F);

impl<F> InMemory<F> {
    /// `agent` is called for each start, and its future is the running agent.
    pub fn new<Run: Future<Output = Exit>>(agent: F) -> Self
    where
        F: Fn(Launch, DuplexStream) -> Run,
    {
        InMemory(agent)
    }
}

impl<F, Run> ChannelFactory for InMemory<F>
where
    F: Fn(Launch, DuplexStream) -> Run + Send + Sync + 'static,
    Run: Future<Output = Exit> + Send + 'static,
{
    fn open(&self, launch: Launch) -> BoxFuture<'_, io::Result<Channel>> {
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        let (output, input) = tokio::io::split(ours);
        let task = Arc::new(Task { stop: CancellationToken::new(), exit: watch::Sender::new(None) });
        let (run, running) = (self.0(launch, theirs), task.clone());
        tokio::spawn(async move {
            let killed = || Exit { signal: Some("SIGKILL".into()), ..Exit::default() };
            running.exit.send_replace(Some(running.stop.run_until_cancelled(run).await.unwrap_or_else(killed)));
        });
        let (id, output) = (uuid::Uuid::new_v4().to_string(), Box::new((output, task.clone())));
        Box::pin(async { Ok(Channel { id, note: None, output, input: Box::new(input), control: task }) })
    }
}

struct Task {
    stop: CancellationToken,
    exit: watch::Sender<Option<Exit>>,
}

impl Output for (ReadHalf<DuplexStream>, Arc<Task>) {
    fn read<'a>(&'a mut self, buffer: &'a mut BytesMut) -> BoxFuture<'a, io::Result<usize>> {
        Box::pin(async {
            tokio::select! {
                biased;
                read = self.0.read_buf(buffer) => read,
                _ = self.1.exited() => Ok(0),
            }
        })
    }
}

impl Input for WriteHalf<DuplexStream> {
    fn send(&mut self, line: Bytes, _: Option<Once>) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async move { self.write_all(&line).await })
    }
}

impl Control for Task {
    fn stop(&self, _: Stop) {
        self.stop.cancel();
    }

    fn exited(&self) -> BoxFuture<'_, Exit> {
        Box::pin(async {
            self.exit.subscribe().wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone()).unwrap_or_default()
        })
    }

    fn gone(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.exited().await;
        })
    }
}
