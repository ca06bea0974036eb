//! Confines a program and all that it starts, with bubblewrap.
//!
//! A [`Sandbox`] only describes. It is made real for each program that starts in it, and those programs share its
//! private directories.

mod bubblewrap;
mod hosts;
mod logins;
mod mounts;
mod network;
mod placeholders;
mod proxy;
mod upkeep;

pub use bubblewrap::check;
pub use hosts::{Host, Reach, Refusal, is_public};
pub(crate) use network::{Network, Opening};
pub use upkeep::Held;
pub(crate) use upkeep::Upkeep;

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What a confined program can see, change and reach. Whatever it does not name is absent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sandbox {
    /// A directory for this sandbox alone, which holds what is [`Access::Private`].
    pub storage: PathBuf,
    /// The deepest place around a path decides. Of two with the same path, the later one does.
    pub places: Vec<(PathBuf, Access)>,
    /// Where a guarded path with one of these names does not exist, what stands in for it must not be a directory.
    pub file_names: Vec<String>,
    /// Likewise, for a file that a person may want to make. What stands in for it refuses to be written, even by root.
    pub socket_names: Vec<String>,
    /// A guarded directory with one of these names refuses a new file as not permitted, and not as read-only.
    pub directory_names: Vec<String>,
    /// Texts that are written to private places at each start.
    pub files: Vec<(PathBuf, String)>,
    /// JSON files of which a private place gets a copy. Only refreshed tokens pass back from that copy.
    pub logins: Vec<PathBuf>,
    /// Root appears as `nobody`, because root without its powers cannot make a sandbox inside this one.
    pub nests: bool,
    /// All the variables that a program inherits.
    pub env: BTreeMap<String, String>,
    /// Where its proxy leads.
    pub reach: Reach,
}

/// How a path appears inside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Access {
    /// It can be read, if it exists.
    Read,
    /// It can be read and changed, if it exists.
    Write,
    /// It cannot be changed or created, although it lies in a place that can be written. [`Write`](Self::Write) on the
    /// same path lifts that.
    Guarded,
    /// It is empty, although it lies in a place that is shown.
    Hidden,
    /// A directory of the sandbox's own stands there.
    Private,
    /// It can be read and changed, and the changes end with the program.
    Layered,
    /// Another directory stands there, and can be changed.
    Replaced {
        /// That directory.
        by: PathBuf,
    },
}

impl Sandbox {
    /// Gives a command that runs `command` inside, with no network, and that ends with the calling thread. Keep the
    /// second value until it has ended. Blocks.
    pub fn confine(&self, command: &Command, directory: &Path) -> io::Result<(Command, Held)> {
        let mut prepared = bubblewrap::Prepared::new(self, command, directory)?;
        prepared.option("--die-with-parent");
        prepared.into_command()
    }

    /// The paths that cannot be changed, although they lie in a place that can be written.
    pub fn guarded(&self) -> Vec<PathBuf> {
        let is_lifted = |path: &PathBuf| self.places.iter().any(|(other, it)| other == path && *it == Access::Write);
        let guarded = self.places.iter().filter(|(path, access)| *access == Access::Guarded && !is_lifted(path));
        guarded.map(|(path, _)| path.clone()).collect()
    }

    /// The same with a proxy, and for as long as the program runs. Blocks.
    pub(crate) fn confine_with_proxy(
        &self,
        command: &Command,
        directory: &Path,
    ) -> io::Result<(Command, Held, Opening)> {
        let mut prepared = bubblewrap::Prepared::new(self, command, directory)?;
        let opening = Opening::prepare(&self.reach, &mut prepared)?;
        prepared.into_command().map(|(command, held)| (command, held, opening))
    }
}
