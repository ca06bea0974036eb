//! Programs as child processes.
//!
//! A *keeper* starts one program, feeds its stdin, drains its stderr and ends its process tree. [`Keepers`] runs each
//! keeper as a process, which can outlive the daemon; [`ChildProcesses`] runs the same code as a task. Either way the
//! daemon speaks to it over a socket, and reads the program's stdout directly.

mod input;
mod keeper;
mod keepers;
mod link;
mod os;
mod output;
mod program;
mod protocol;
mod spool;
mod stderr;

pub use keeper::keeper_main;
pub use keepers::{KeeperOptions, Keepers};
pub use os::boot_id;
pub use program::{raise_descriptor_limit, restore_descriptor_limit};

use super::channel::{Channel, ChannelFactory, Launch};
use futures_util::future::BoxFuture;
use link::{Link, Remains};
use os::Mark;
use program::{Environment, Program};
use protocol::Start;
use std::io;
use std::time::Duration;
use tokio::net::UnixStream;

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
    fn open(&self, launch: Launch) -> BoxFuture<'_, io::Result<Channel>> {
        Box::pin(async move {
            let program = Program::find(launch, &self.env).await?;
            let id = new_id();
            let mark = Mark::new(digest(&id));
            let (ours, theirs) = UnixStream::pair()?;
            tokio::spawn(keeper::keep(theirs, None));
            let start = Start { program, mark, adopt_window: Duration::ZERO };
            Link::new(id, ours, Remains { mark, socket: None, child: None }).start(start).await
        })
    }
}

fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// A number that stands for `text`, the same in every version of acpd.
fn digest(text: &str) -> u64 {
    use sha2::{Digest, Sha256};
    bytes::Buf::get_u64(&mut &Sha256::digest(text)[..])
}
