//! Serves an agent's `fs/*` and `terminal/*` requests on the daemon's machine.

use super::Workspaces;
use super::command::{Command, Excerpt, Tail, in_shell};
use super::files::{EntryKind, FileSystem, Target, TextWindow};
use acpd_process::channel::{ChannelFactory, Exit};
use acpd_wire::{Json, RpcError, method};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

/// Per session, until they are released. One more is refused.
const MAX_TERMINALS: usize = 32;
/// What a terminal keeps for the agent, unless the agent asks for less.
const MAX_KEPT_BYTES: usize = 1024 * 1024;

/// Told what the terminals do, so that people can see it.
pub type OutputSink = Arc<dyn Fn(TerminalEvent) + Send + Sync>;

#[derive(Clone, Debug, PartialEq)]
pub enum TerminalEvent {
    Output { terminal_id: String, text: String },
    Exited { terminal_id: String, exit: Exit },
}

/// The files and terminals of one session. Dropping it kills the terminals.
pub struct HostServices {
    workspaces: Arc<Workspaces>,
    files: Arc<dyn FileSystem>,
    channels: Arc<dyn ChannelFactory>,
    dirs: Vec<PathBuf>,
    terminals: Mutex<Terminals>,
    places: Arc<Semaphore>,
}

#[derive(Default)]
struct Terminals {
    by_id: HashMap<String, (Terminal, OwnedSemaphorePermit)>,
    /// The parent of every terminal's `kill`, those that are still starting included.
    kill_all: CancellationToken,
}

#[derive(Clone)]
struct Terminal {
    /// Its sender is dropped once the process tree is gone.
    progress: watch::Receiver<Progress>,
    kill: CancellationToken,
}

struct Progress {
    output: Tail,
    exit: Option<Exit>,
}

#[derive(Deserialize)]
struct ReadFile {
    path: PathBuf,
    line: Option<u64>,
    limit: Option<u64>,
}

#[derive(Deserialize)]
struct WriteFile {
    path: PathBuf,
    content: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CreateTerminal {
    command: String,
    args: Option<Vec<String>>,
    env: Option<Vec<Variable>>,
    cwd: Option<PathBuf>,
    output_byte_limit: Option<usize>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: String,
}

impl HostServices {
    /// `dirs` are the session's `cwd`, then its additional directories, in canonical form.
    pub fn new(
        workspaces: Arc<Workspaces>,
        files: Arc<dyn FileSystem>,
        channels: Arc<dyn ChannelFactory>,
        dirs: Vec<PathBuf>,
    ) -> Self {
        let places = Arc::new(Semaphore::new(MAX_TERMINALS));
        HostServices { workspaces, files, channels, dirs, terminals: Mutex::default(), places }
    }

    /// Answers one request. Dropping the future of `terminal/wait_for_exit` leaves the command running.
    pub async fn call(
        &self,
        method: &str,
        params: &Json,
        read_only: Vec<PathBuf>,
        on_output: OutputSink,
    ) -> Result<Json, RpcError> {
        let result = match method {
            method::READ_TEXT_FILE => self.read(parse(params)?).await?,
            method::WRITE_TEXT_FILE => {
                let WriteFile { path, content } = parse(params)?;
                self.files.write_text(Target { read_only, ..self.target(path) }, content).await?;
                json!({})
            }
            "terminal/create" => json!({ "terminalId": self.create(parse(params)?, on_output).await? }),
            "terminal/output" => {
                let (_, terminal) = self.terminal(params)?;
                let Progress { output, exit } = &*terminal.progress.borrow();
                let mut result = json!({ "output": output.text(), "truncated": output.lost_bytes() > 0 });
                if let Some(exit) = exit {
                    result["exitStatus"] = status(exit);
                }
                result
            }
            "terminal/wait_for_exit" => status(&self.terminal(params)?.1.exited().await),
            "terminal/kill" => {
                self.terminal(params)?.1.end().await;
                json!({})
            }
            "terminal/release" => {
                let (id, terminal) = self.terminal(params)?;
                self.terminals.lock().by_id.remove(&id);
                terminal.end().await;
                json!({})
            }
            _ => return Err(RpcError::method_not_found(method)),
        };
        Ok(result.into())
    }

    /// Whether a command is still running.
    pub fn is_busy(&self) -> bool {
        self.terminals.lock().by_id.values().any(|(terminal, _)| terminal.progress.borrow().exit.is_none())
    }

    /// Releases every terminal, and resolves once their processes are gone. New ones can be made afterwards.
    pub async fn release_all(&self) {
        let Terminals { by_id, kill_all } = std::mem::take(&mut *self.terminals.lock());
        kill_all.cancel();
        for (terminal, _place) in by_id.into_values() {
            terminal.end().await;
        }
    }

    async fn read(&self, ReadFile { path, line, limit }: ReadFile) -> Result<Value, RpcError> {
        // The schema allows 0 for both.
        let at_least_one = |count: Option<u64>| count.map(|count| count.max(1));
        let window =
            TextWindow { line: at_least_one(line), limit: at_least_one(limit), exact: true, ..TextWindow::default() };
        let text = self.files.read_text(self.target(path), window).await?;
        Ok(json!({ "content": if limit == Some(0) { "" } else { &text.content } }))
    }

    async fn create(&self, request: CreateTerminal, on_output: OutputSink) -> Result<String, RpcError> {
        let place = self.places.clone().try_acquire_owned().map_err(|_| {
            RpcError::new(RpcError::OVERLOADED, format!("A session has at most {MAX_TERMINALS} terminals; release one"))
        })?;
        let kill = self.terminals.lock().kill_all.child_token();
        let cwd = self.files.stat(self.target(request.cwd.unwrap_or_else(|| ".".into()))).await?;
        if cwd.kind != EntryKind::Directory {
            return Err(RpcError::new(RpcError::INVALID_PARAMS, format!("{:?} is not a directory", cwd.path)));
        }
        let args = request.args.unwrap_or_default();
        let program = PathBuf::from(&request.command);
        let looked_at = if program.is_absolute() && args.is_empty() { program.clone() } else { cwd.path.clone() };
        let words = self.workspaces.off_thread(&looked_at, move || {
            // Many agents send a whole command line as `command`, which editors run in a shell.
            let is_line = args.is_empty() && !(program.is_absolute() && program.is_file());
            if is_line { in_shell(&request.command) } else { [vec![request.command], args].concat() }
        });
        let words = words.await.map_err(|error| error.to_rpc())?;
        let variables = request.env.into_iter().flatten().map(|Variable { name, value }| (name, Some(value))).collect();
        let started = Command::start(&*self.channels, words, cwd.path, variables).await;
        let command = started.map_err(|error| RpcError::new(RpcError::INTERNAL, error.to_string()))?;

        let id = format!("term-{}", Uuid::new_v4().simple());
        let output = Tail::new(request.output_byte_limit.unwrap_or(usize::MAX).min(MAX_KEPT_BYTES));
        let (publish, progress) = watch::channel(Progress { output, exit: None });
        let mut terminals = self.terminals.lock();
        if kill.is_cancelled() {
            return Err(RpcError::new(RpcError::CANCELLED, "The session's terminals were released"));
        }
        terminals.by_id.insert(id.clone(), (Terminal { progress, kill: kill.clone() }, place));
        tokio::spawn(drive(id.clone(), command, publish, kill, on_output));
        Ok(id)
    }

    fn target(&self, path: PathBuf) -> Target {
        Target { dirs: self.dirs.clone(), path, read_only: Vec::new() }
    }

    fn terminal(&self, params: &Json) -> Result<(String, Terminal), RpcError> {
        let id = params.fields().string("terminalId").unwrap_or_default();
        match self.terminals.lock().by_id.get(&id) {
            Some((terminal, _)) => Ok((id, terminal.clone())),
            None => Err(RpcError::new(RpcError::NOT_FOUND, format!("No terminal has the id {id:?}"))),
        }
    }
}

impl Drop for HostServices {
    fn drop(&mut self) {
        self.terminals.lock().kill_all.cancel();
    }
}

impl Terminal {
    async fn exited(mut self) -> Exit {
        let ended = self.progress.wait_for(|progress| progress.exit.is_some()).await;
        ended.ok().and_then(|progress| progress.exit.clone()).unwrap_or_default()
    }

    async fn end(mut self) {
        self.kill.cancel();
        while self.progress.changed().await.is_ok() {}
    }
}

/// What a command leaves running in the background lives until its terminal is killed or released.
async fn drive(
    terminal_id: String,
    mut command: Command,
    progress: watch::Sender<Progress>,
    kill: CancellationToken,
    on_output: OutputSink,
) {
    let report = |text: &str| on_output(TerminalEvent::Output { terminal_id: terminal_id.clone(), text: text.into() });
    let mut excerpt = Excerpt::default();
    let on_text = |text: &str| {
        progress.send_modify(|progress| progress.output.push(text));
        excerpt.push(text, report);
    };
    let exit = command.finish(kill.cancelled(), on_text).await;
    excerpt.close(report);
    progress.send_modify(|progress| progress.exit = Some(exit.clone()));
    on_output(TerminalEvent::Exited { terminal_id, exit });
    kill.cancelled().await;
    command.end().await;
}

fn status(exit: &Exit) -> Value {
    json!({ "exitCode": exit.code, "signal": exit.signal })
}

fn parse<T: DeserializeOwned>(params: &Json) -> Result<T, RpcError> {
    params.parse().map_err(|error| RpcError::new(RpcError::INVALID_PARAMS, format!("Invalid params: {error}")))
}
