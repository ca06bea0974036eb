//! The life of an agent's process, from `initialize` until nothing of it is left.

use super::courtesy::Courtesy;
use super::{Call, Instance, Key, Life, PoolContext};
use crate::agent::Hello;
use crate::agent::channel::{Channel, Input, Output, Stop};
use crate::agent::hello::initialize_params;
use crate::agent::presets::AgentSpec;
use crate::{Error, Result};
use acpd_wire::{LineBuffer, Object, method};
use std::sync::Arc;
use std::time::Duration;

/// One read is one batch. Larger ones gain little, and make other sessions wait longer.
const READ_BYTES: usize = 256 * 1024;
/// How much of logged updates may stay in the spool, which saves a system call for each small batch.
const UNRELEASED_BYTES: u64 = 16 * 1024;
/// An agent that has closed its stdout gets this long to exit and say why.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// Gives the instance and the future that runs it, and calls `failed` if the agent fails. An adopted agent comes
/// with its `hello`.
pub(crate) fn supervise(
    channel: Channel,
    spec: AgentSpec,
    key: Key,
    hello: Option<Object>,
    context: Arc<PoolContext>,
    failed: impl FnOnce(&Error),
) -> (Arc<Instance>, impl Future<Output = ()>) {
    let instance = Arc::new(Instance::new(&channel, spec, key, context));
    if let Some(hello) = hello {
        instance.hello.send_replace(Some(Ok(Arc::new(Hello::new(&instance.spec, hello)))));
    }
    let this = instance.clone();
    let run = async move {
        // Checked first: once the log is the next daemon's, nothing more may be read and released.
        tokio::select! {
            biased;
            () = this.context.suspended.cancelled() => {}
            ran = this.context.tasks.guard(this.run(channel, failed)) => ran.unwrap_or_else(|panic| this.end(&panic)),
        }
        this.control.lock().take();
        this.gone.cancel();
    };
    (instance, run)
}

impl Instance {
    async fn run(self: &Arc<Self>, channel: Channel, on_failure: impl FnOnce(&Error)) {
        let Channel { mut output, input, control, .. } = channel;
        // Tasks of their own, so that a line of output polls nothing else. They end with this function.
        let mut helpers = tokio::task::JoinSet::new();
        helpers.spawn(self.context.tasks.guard(self.clone().write(input)));
        helpers.spawn(self.context.tasks.guard(self.clone().watch_deadlines()));
        if self.hello().is_none() {
            helpers.spawn(self.context.tasks.guard(self.clone().initialize()));
        }
        if let Err(why) = self.read(&mut *output).await {
            self.stop(Stop::Immediate, Some(why));
        }
        let exit = match tokio::time::timeout(EXIT_GRACE, control.exited()).await {
            Ok(exit) => exit,
            Err(_) => {
                if !self.is_doomed() {
                    self.stop(Stop::Immediate, Some("it closed its stdout".into()));
                }
                control.exited().await
            }
        };
        let command = self.spec.command.first().unwrap_or(&self.spec.name);
        let (message, failed) = match self.state.lock().life.clone() {
            Life::Stopping { why: Some(why) } => {
                (format!("The agent ({command}) was stopped because {why}. It {exit}"), true)
            }
            Life::Stopping { why: None } => (format!("The agent ({command}) was stopped"), false),
            _ => (format!("The agent ({command}) {exit}"), true),
        };
        if failed {
            tracing::warn!(
                agent = self.spec.name,
                code = exit.code,
                signal = exit.signal,
                "an agent ended unexpectedly"
            );
        }
        let error = Error::AgentEnded { message, exit };
        if failed {
            on_failure(&error);
        }
        self.end(&error);
        control.stop(if failed { Stop::Immediate } else { Stop::Graceful });
        control.gone().await;
    }

    fn end(&self, error: &Error) {
        let mut state = self.state.lock();
        state.life = Life::Ended(error.clone());
        state.calls.fail_all(error);
        drop(state);
        self.hello.send_if_modified(|hello| hello.is_none() && hello.insert(Err(error.clone())).is_err());
        for listener in self.listeners() {
            listener.agent_ended(&self.id, error);
        }
    }

    async fn initialize(self: Arc<Self>) {
        let settings = &self.context.settings;
        let call = Call::new(method::INITIALIZE, initialize_params(settings), settings.initialize_timeout);
        let outcome: Result<_> = self.call(call).await.and_then(|result| {
            let result = result.fields();
            match result.get::<u64>("protocolVersion") {
                Some(1) => Ok(Arc::new(Hello::new(&self.spec, result))),
                other => Err(Error::AgentUnavailable(format!(
                    "it answered initialize with the protocol version {other:?}, and acpd speaks version 1"
                ))),
            }
        });
        let why = match outcome {
            Ok(hello) => {
                self.hello.send_replace(Some(Ok(hello)));
                return self.save_note();
            }
            Err(Error::AgentTimeout { after, .. }) => {
                format!(
                    "it did not answer initialize within {after:?} ({}). Check that the command speaks ACP on stdio, \
                     which often takes a flag such as --acp",
                    settings.names.initialize_timeout
                )
            }
            Err(Error::Agent(error)) => format!("it refused initialize: {}", error.cause()),
            Err(other) => other.to_string(),
        };
        self.stop(Stop::Immediate, Some(why));
    }

    /// Fails with the reason to stop the agent.
    async fn read(self: &Arc<Self>, output: &mut dyn Output) -> std::result::Result<(), String> {
        let (mut buffer, mut released) = (LineBuffer::new(self.context.settings.max_line_bytes), self.heard());
        let mut courtesy = Courtesy::new(&self.context.short_reads);
        loop {
            let read = output
                .read(buffer.space(READ_BYTES))
                .await
                .map_err(|error| format!("its output could not be read: {error}"))?;
            let is_flood = courtesy.is_flood(read, std::time::Instant::now);
            loop {
                let mut lines = buffer.take_lines().map_err(|long| {
                    format!(
                        "it wrote a line of more than {} bytes ({})",
                        long.limit, self.context.settings.names.max_line_bytes
                    )
                })?;
                if lines.is_empty() {
                    break;
                }
                let bytes = lines.len();
                let mut only_updates = self.dispatch(courtesy.batch(&mut lines)).await;
                while !lines.is_empty() {
                    tokio::task::yield_now().await;
                    only_updates &= self.dispatch(courtesy.batch(&mut lines)).await;
                }
                // A later daemon that reads updates again finds them in their logs, so their release can wait.
                if !only_updates || bytes != read || self.heard() - released >= UNRELEASED_BYTES {
                    released = self.heard();
                    output.release(released);
                }
            }
            if read == 0 {
                self.dispatch(buffer.take_rest()).await;
                return Ok(());
            }
            // Lets readers take this batch from memory before the next one pushes it out.
            if is_flood {
                tokio::task::yield_now().await;
            }
        }
    }

    async fn write(self: Arc<Self>, input: Box<dyn Input>) {
        let error = self.outbox.run(input).await;
        // Usually the agent has exited, and the reader is about to say how.
        tokio::time::sleep(EXIT_GRACE).await;
        self.stop(Stop::Graceful, Some(format!("its stdin could not be written: {error}")));
    }

    async fn watch_deadlines(self: Arc<Self>) {
        loop {
            if !self.is_serving() {
                self.look_for_jobs().await;
                self.listeners().into_iter().for_each(|listener| listener.leave(&self.id, self.is_doomed()));
            }
            let Some(time) = self.stop_time() else {
                self.changed.notified().await;
                continue;
            };
            if time <= tokio::time::Instant::now() {
                let overdue = self.state.lock().leases > 0;
                self.stop(Stop::Graceful, overdue.then(|| "it ignored a cancel in another session".into()));
            } else {
                let _ = tokio::time::timeout_at(time, self.changed.notified()).await;
            }
        }
    }
}
