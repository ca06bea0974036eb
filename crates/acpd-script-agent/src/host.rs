//! The two ways to run: a process with a blocking thread for each script, or tasks on the caller's runtime.
//!
//! Threads keep the benchmark honest: a paced chunk leaves on time, not on a timer wheel's next millisecond.

use crate::agent::Agent;
use crate::{Config, Store};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll};
use std::{env, process, thread};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

/// How an agent in memory ended.
#[derive(Clone, Debug, Default)]
pub struct Ended {
    pub code: i32,
    pub stderr: String,
}

pub(crate) enum Host {
    Process,
    Memory { pid: u32, env: HashMap<String, String>, stderr: Mutex<String>, exit: watch::Sender<Option<i32>> },
}

/// Runs the agent on stdio until its input ends.
pub fn main() -> io::Result<()> {
    // A server may add flags of its own, such as `--acp`.
    let argument = env::args().nth(1).filter(|argument| !argument.starts_with('-'));
    let (config, store) = match argument.or_else(|| env::var("SCRIPT_AGENT").ok()) {
        None => (Config::default(), None),
        Some(text) if text.starts_with('{') => (serde_json::from_str(&text)?, None),
        Some(directory) => {
            let store = Store::new(directory);
            (store.config(), Some(store))
        }
    };
    let input = Blocking(io::stdin().as_fd().try_clone_to_owned()?.into());
    let output = Blocking(io::stdout().as_fd().try_clone_to_owned()?.into());
    let agent = Arc::new(Agent::new(Host::Process, config, store, Box::new(output)));
    block_on(agent.serve(input, &env::current_dir()?));
    Ok(())
}

/// Runs the agent on `io` until its input ends or a script exits. Dropping the future kills it.
pub async fn in_memory(io: DuplexStream, store: Store, cwd: &Path, env: HashMap<String, String>) -> Ended {
    static STARTS: AtomicU32 = AtomicU32::new(1);
    let (exit, mut exited) = watch::channel(None);
    let host = Host::Memory { pid: STARTS.fetch_add(1, Ordering::Relaxed), env, stderr: Mutex::default(), exit };
    let (input, output) = tokio::io::split(io);
    let agent = Arc::new(Agent::new(host, store.config(), Some(store), Box::new(output)));
    let code = tokio::select! {
        () = agent.clone().serve(input, cwd) => 0,
        Ok(code) = exited.wait_for(Option::is_some) => code.unwrap_or(0),
    };
    match &agent.host {
        Host::Memory { stderr, .. } => Ended { code, stderr: stderr.lock().clone() },
        Host::Process => Ended::default(),
    }
}

impl Host {
    pub fn pid(&self) -> u32 {
        match self {
            Host::Process => process::id(),
            Host::Memory { pid, .. } => *pid,
        }
    }

    pub fn env(&self) -> Value {
        match self {
            Host::Process => env::vars().collect(),
            Host::Memory { env, .. } => json!(env),
        }
    }

    pub fn spawn(&self, tasks: &mut JoinSet<()>, script: impl Future<Output = ()> + Send + 'static) {
        match self {
            Host::Process => drop(thread::spawn(|| block_on(script))),
            Host::Memory { .. } => drop(tasks.spawn(script)),
        }
    }

    pub async fn sleep_until(&self, due: Instant) {
        match self {
            Host::Process => thread::sleep(due.saturating_duration_since(Instant::now())),
            Host::Memory { .. } => tokio::time::sleep_until(due).await,
        }
    }

    pub fn complain(&self, text: &str) {
        match self {
            Host::Process => drop(io::stderr().write_all(text.as_bytes())),
            Host::Memory { stderr, .. } => stderr.lock().push_str(text),
        }
    }

    /// Never returns.
    pub async fn exit(&self, code: i32) {
        match self {
            Host::Process => process::exit(code),
            Host::Memory { exit, .. } => exit.send_replace(Some(code)),
        };
        std::future::pending().await
    }
}

fn block_on(future: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    runtime.expect("start a runtime").block_on(future);
}

/// Blocks its thread, which has nothing else to do.
struct Blocking(File);

impl AsyncRead for Blocking {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.0.read(buffer.initialize_unfilled()).map(|count| buffer.advance(count)))
    }
}

impl AsyncWrite for Blocking {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.0.write(bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
