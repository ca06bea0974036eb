//! Runs each keeper as a task of this process.

use crate::channel::{Channel, ChannelFactory, Launch};
use crate::connection::{Cleanup, KeeperConnection};
use crate::ids::{digest, new_id};
use crate::os::TreeTag;
use crate::program::{Environment, Program};
use crate::protocol::Start;
use crate::{descriptors, keeper};
use futures_util::future::BoxFuture;
use std::io;
use std::time::Duration;
use tokio::net::UnixStream;

/// A start opens at most this many descriptors, as both ends of every pipe and socket are in this process.
const START_DESCRIPTORS: usize = 14;

/// Plain children, each in its own process group, for a program that has no keeper role to run.
///
/// They end with their channel and are never adopted. Descendants that outlive a stopped program are killed at once.
#[derive(Debug, Default)]
pub struct ChildProcesses {
    env: Environment,
}

impl ChildProcesses {
    /// Programs inherit this process's environment, without acpd's own variables.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets or removes a variable for every program. A launch's own changes come after it.
    pub fn env(mut self, name: &str, value: Option<&str>) -> Self {
        self.env.push((name.into(), value.map(Into::into)));
        self
    }
}

impl ChannelFactory for ChildProcesses {
    fn confines(&self) -> bool {
        true
    }

    fn open(&self, launch: Launch) -> BoxFuture<'_, io::Result<Channel>> {
        Box::pin(async move {
            let program = Program::find(launch, &self.env).await?;
            let _claim = descriptors::claim(START_DESCRIPTORS).map_err(io::Error::other)?;
            let id = new_id();
            let tag = TreeTag::new(digest(&id));
            let (ours, theirs) = UnixStream::pair()?;
            tokio::spawn(keeper::keep(theirs, None));
            let start = Start { program, tag, adopt_window: Duration::ZERO };
            KeeperConnection::new(id, ours, Cleanup { tag, socket: None, child: None }).start(start).await
        })
    }
}
