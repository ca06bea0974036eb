//! Starts keeper processes, and finds those that an earlier daemon left.

use crate::channel::{Channel, ChannelFactory, Launch};
use crate::connection::{Cleanup, KeeperConnection};
use crate::descriptors;
use crate::ids::{digest, new_id};
use crate::os::{self, Ceiling, TreeTag};
use crate::program::{Environment, Program, withhold_secrets};
use crate::protocol::{Start, ToKeeper};
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;

const SOCKET_SUFFIX: &str = ".keeper";
/// The daemon holds a keeper's socket, a handle of its process, stdin, stdout and the two files of the spool.
const START_DESCRIPTORS: usize = 6;
/// This is long enough for a daemon to replace itself and open its data directory.
const SUCCESSOR_WINDOW: Duration = Duration::from_secs(120);

/// How [`Keepers`] runs its keepers.
#[derive(Clone, Debug)]
pub struct KeeperOptions {
    /// An absolute path and arguments that lead to [`keeper_main`](crate::keeper_main). One more argument is added.
    pub command: Vec<OsString>,
    /// Holds a socket for each keeper. It is created, and closed to other users.
    pub dir: PathBuf,
    /// How long a keeper waits for another daemon before it stops its program.
    pub adopt_window: Duration,
}

impl KeeperOptions {
    /// Runs the current program with the argument `keeper`, and waits ten minutes for a daemon. On Linux that still
    /// works after the program's file is replaced or deleted.
    pub fn for_current_exe(dir: impl Into<PathBuf>) -> Self {
        let command = vec![os::current_exe().into(), "keeper".into()];
        KeeperOptions { command, dir: dir.into(), adopt_window: Duration::from_secs(600) }
    }
}

/// Runs each program under a keeper process, so that it can outlive this process and be adopted by the next.
#[derive(Debug)]
pub struct Keepers {
    options: KeeperOptions,
    env: Environment,
    connections: Mutex<Vec<Weak<KeeperConnection>>>,
}

impl Keepers {
    /// Starts nothing yet.
    pub fn new(options: KeeperOptions) -> Self {
        Keepers { options, env: Environment::new(), connections: Mutex::default() }
    }

    /// Sets or removes a variable for every program. A launch's own changes come after it.
    pub fn env(mut self, name: &str, value: Option<&str>) -> Self {
        self.env.push((name.into(), value.map(Into::into)));
        self
    }

    /// Tells the keepers that a successor is on its way, so that they wait for it even with no adopt window.
    pub fn announce_successor(&self) {
        let message = ToKeeper::AwaitSuccessor(SUCCESSOR_WINDOW);
        self.connections.lock().iter().filter_map(Weak::upgrade).for_each(|connection| connection.send(&message));
    }

    fn connection(&self, id: String, socket: UnixStream, cleanup: Cleanup) -> Arc<KeeperConnection> {
        let connection = KeeperConnection::new(id, socket, cleanup);
        let mut connections = self.connections.lock();
        connections.retain(|connection| connection.strong_count() > 0);
        connections.push(Arc::downgrade(&connection));
        connection
    }

    async fn take_over(&self, file: SocketFile) -> Option<Channel> {
        let (id, cleanup) = (file.id.clone(), file.cleanup());
        let connected = async { UnixStream::connect(&file.address()?).await };
        let adopted = match connected.await {
            Ok(socket) => self.connection(file.id, socket, cleanup).adopt().await,
            Err(cause) => {
                cleanup.clear(false).await;
                Err(io::Error::other(format!("its keeper is gone: {cause}")))
            }
        };
        adopted.inspect_err(|cause| tracing::warn!(%id, "stopped an agent that cannot be adopted: {cause}")).ok()
    }
}

impl ChannelFactory for Keepers {
    fn confines(&self) -> bool {
        true
    }

    fn open(&self, launch: Launch) -> BoxFuture<'_, io::Result<Channel>> {
        Box::pin(async move {
            let program = Program::find(launch, &self.env).await?;
            let _claim = descriptors::claim(START_DESCRIPTORS).map_err(io::Error::other)?;
            let options = self.options.clone();
            let (id, socket, cleanup) = spawn_blocking(move || spawn(&options)).await?.map_err(|cause| {
                let (name, dir) = (program.name(), self.options.dir.display());
                io::Error::new(cause.kind(), format!("cannot start a keeper for `{name}` in {dir}: {cause}"))
            })?;
            let start = Start { program, tag: cleanup.tag, adopt_window: self.options.adopt_window };
            self.connection(id, socket, cleanup).start(start).await
        })
    }

    fn adopt(&self) -> BoxFuture<'_, Vec<Channel>> {
        Box::pin(async move {
            let dir = self.options.dir.clone();
            let files =
                spawn_blocking(move || SocketFile::all_in(&dir)).await.unwrap_or_else(|cause| Err(cause.into()));
            let files = files.unwrap_or_else(|error| {
                tracing::error!(%error, dir = %self.options.dir.display(), "cannot look for running agents");
                Vec::new()
            });
            join_all(files.into_iter().map(|file| self.take_over(file))).await.into_iter().flatten().collect()
        })
    }
}

/// Whether this process is inside a tree, for a command that finds no daemon to ask. `keepers` is
/// [`KeeperOptions::dir`], and `ceiling` was that of the last daemon. Blocks.
pub fn is_insider(keepers: &Path, ceiling: Option<Ceiling>) -> io::Result<bool> {
    let lineage = os::lineage(rustix::process::getpid())?;
    let files = if keepers.exists() { SocketFile::all_in(keepers)? } else { Vec::new() };
    let is_tagged = files.iter().any(|file| lineage.iter().any(|pid| file.tag().is_on(*pid)));
    Ok(is_tagged || ceiling.map_or(Ok(false), |ceiling| ceiling.is_above_any(&lineage))?)
}

/// The socket exists before the keeper does, so there is no moment at which the next daemon could miss a keeper.
fn spawn(options: &KeeperOptions) -> io::Result<(String, UnixStream, Cleanup)> {
    let (program, arguments) = options.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let file = SocketFile { id: new_id(), dir: options.dir.clone(), dir_identity: prepare(&options.dir)? };
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(program);
    command.arg0("acpd").args(arguments).arg(file.name()).current_dir(&file.dir);
    command.stdin(OwnedFd::from(theirs.into_std()?)).stderr(Stdio::null());
    command.stdout(OwnedFd::from(net::UnixListener::bind(file.address()?)?));
    withhold_secrets(&mut command);
    let child = tokio::process::Command::from(command).spawn();
    let child = child.inspect_err(|_| drop(fs::remove_file(file.dir.join(file.name()))))?;
    let cleanup = Cleanup { child: Some(child), ..file.cleanup() };
    Ok((file.id, ours, cleanup))
}

/// Makes the private directory, and returns its device and inode numbers.
fn prepare(dir: &Path) -> io::Result<(u64, u64)> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    fs::set_permissions(dir, Permissions::from_mode(0o700))?;
    fs::metadata(dir).map(|dir| (dir.dev(), dir.ino()))
}

/// A keeper's socket on disk. Nothing else about a keeper is stored, so no pid can go stale.
struct SocketFile {
    id: String,
    dir: PathBuf,
    dir_identity: (u64, u64),
}

impl SocketFile {
    fn all_in(dir: &Path) -> io::Result<Vec<SocketFile>> {
        let dir_identity = prepare(dir)?;
        let ids = fs::read_dir(dir)?
            .filter_map(|entry| Some(entry.ok()?.file_name().to_str()?.strip_suffix(SOCKET_SUFFIX)?.to_owned()));
        Ok(ids.map(|id| SocketFile { id, dir: dir.into(), dir_identity }).collect())
    }

    fn name(&self) -> String {
        format!("{}{SOCKET_SUFFIX}", self.id)
    }

    fn address(&self) -> io::Result<os::ShortPath> {
        os::ShortPath::new(&self.dir, &self.name())
    }

    fn tag(&self) -> TreeTag {
        // The directory is part of the tag, so that a daemon on a copy of it leaves the original's agents alone.
        let (device, inode) = self.dir_identity;
        TreeTag::new(digest(&format!("{} {device} {inode}", self.id)))
    }

    fn cleanup(&self) -> Cleanup {
        Cleanup { tag: self.tag(), socket: Some(self.dir.join(self.name())), child: None }
    }
}
