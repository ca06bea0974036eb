//! What the command line keeps in a data directory, so that other commands can find the daemon.

use crate::input;
use acpd_process::Ceiling;
use anyhow::Context;
use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// A data directory with this file is a hub's.
pub const HUB_LOCK_FILE: &str = "hub.lock";
const ADDRESS_FILE: &str = "daemon.json";
/// Holds a file for each workspace that a command has added, so that it is known while no daemon runs.
const ADDED_DIR: &str = "added-workspaces";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataDir(pub PathBuf);

/// What a running daemon says about itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Address {
    /// How to reach it from this machine.
    pub url: String,
    pub pid: u32,
    pub workspaces: Vec<PathBuf>,
    /// It has a shared token. That says which file holds the token for a daemon of version 0.1.0.
    pub has_given_token: bool,
    /// It listens on the Unix socket.
    #[serde(default)]
    pub has_socket: bool,
    /// Its agents run under a lower one, by which a command knows them while no daemon runs.
    #[serde(default)]
    pub ceiling: Option<Ceiling>,
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let workspaces = Vec::from_iter(self.workspaces.iter().map(|path| path.to_string_lossy()));
        write!(f, "{} ({})", self.url, workspaces.join(", "))
    }
}

impl DataDir {
    /// Holds the default data directories.
    pub fn root() -> anyhow::Result<PathBuf> {
        let base = etcetera::choose_base_strategy().context("there is no home directory; give --data-dir")?;
        Ok(base.state_dir().unwrap_or_else(|| base.data_dir()).join("acpd"))
    }

    /// One per port, and one per workspace when the system picks the port.
    pub fn default_for(port: u16, workspace: &Path) -> anyhow::Result<Self> {
        let name = match port {
            0 => format!("workspace-{}", file_name_for(workspace)),
            port => port.to_string(),
        };
        Ok(DataDir(Self::root()?.join(name)))
    }

    /// Every default data directory that exists.
    pub fn defaults() -> Vec<Self> {
        let entries = Self::root().ok().and_then(|root| fs::read_dir(root).ok());
        let mut paths: Vec<_> = entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        paths.into_iter().map(DataDir).collect()
    }

    pub fn is_a_hubs(&self) -> bool {
        self.0.join(HUB_LOCK_FILE).exists()
    }

    /// Holds the keepers' sockets.
    pub fn keepers(&self) -> PathBuf {
        self.0.join("keepers")
    }

    /// Locks the directory against a daemon, for as long as the first value lives. It refuses an agent, as a daemon would.
    pub fn open(&self) -> anyhow::Result<(acpd_bridge::DataDir, acpd_bridge::catalog::Catalog)> {
        anyhow::ensure!(!self.is_a_hubs(), "{} is a hub's; start that with `acpd hub serve` first", self.0.display());
        let ceiling = self.last_address().and_then(|(address, _)| address.ceiling);
        let is_insider = acpd_process::is_insider(&self.keepers(), ceiling).context("cannot tell who runs this")?;
        anyhow::ensure!(!is_insider, acpd_server::INSIDER_REFUSAL);
        let lock = acpd_bridge::DataDir::open(&self.0)?;
        let catalog = lock.catalog()?;
        Ok((lock, catalog))
    }

    /// The same, but it makes no directory.
    pub fn open_existing(&self) -> anyhow::Result<(acpd_bridge::DataDir, acpd_bridge::catalog::Catalog)> {
        anyhow::ensure!(self.0.exists(), "no daemon has run on {}; name yours with --data-dir", self.0.display());
        self.open()
    }

    /// The daemon counts as running for as long as the file that this gives is open.
    pub fn publish(&self, address: &Address) -> io::Result<File> {
        let (path, content) = (self.0.join(ADDRESS_FILE), serde_json::to_vec(address)?);
        // A full disk has no room for a new file, and commands must find the daemon to make room.
        replace(&path, &content).or_else(|cause| overwrite(&path, &content).map_err(|_| cause))
    }

    /// The address of the daemon that runs here now. A dead one's is never given: its port may be a stranger's.
    pub fn address(&self) -> Option<Address> {
        self.last_address().and_then(|(address, is_running)| is_running.then_some(address))
    }

    /// What the last daemon here said, and whether it is still running.
    pub fn last_address(&self) -> Option<(Address, bool)> {
        let look = || {
            let file = File::open(self.0.join(ADDRESS_FILE)).ok()?;
            let is_running = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
            Some((serde_json::from_reader(io::BufReader::new(file)).ok()?, is_running))
        };
        // A restart may have replaced the file between its opening and the look at its lock.
        look().filter(|(_, is_running)| *is_running).or_else(look)
    }

    /// The workspaces that commands on this machine have added, and that the daemon therefore keeps.
    pub fn added_workspaces(&self) -> Vec<PathBuf> {
        let notes = fs::read_dir(self.0.join(ADDED_DIR)).into_iter().flatten().flatten();
        notes.filter_map(|note| serde_json::from_slice(&fs::read(note.path()).ok()?).ok()).collect()
    }

    /// `workspace` is in canonical form.
    pub fn note_added(&self, workspace: &Path) -> io::Result<()> {
        let notes = self.0.join(ADDED_DIR);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&notes)?;
        let path = notes.join(file_name_for(workspace));
        File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(path)?
            .write_all(&serde_json::to_vec(workspace)?)
    }

    /// Forgets each added workspace that is not among those that the daemon has `left`.
    pub fn note_removed(&self, left: &[PathBuf]) -> io::Result<()> {
        let mut removed = self.added_workspaces().into_iter().filter(|workspace| !left.contains(workspace));
        removed.try_for_each(|workspace| fs::remove_file(self.0.join(ADDED_DIR).join(file_name_for(&workspace))))
    }
}

fn file_name_for(workspace: &Path) -> String {
    uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, workspace.as_os_str().as_encoded_bytes()).simple().to_string()
}

/// The new file is locked before anyone can see it.
fn replace(path: &Path, content: &[u8]) -> io::Result<File> {
    let draft = path.with_extension("new");
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(content)?;
    file.lock()?;
    fs::rename(draft, path)?;
    Ok(file)
}

/// The file is locked last, so that nobody takes a dead daemon's address for a running one's.
fn overwrite(path: &Path, content: &[u8]) -> io::Result<File> {
    let mut file = File::options().write(true).open(path)?;
    file.write_all(content)?;
    file.set_len(content.len() as u64)?;
    file.try_lock()?;
    Ok(file)
}

/// A token as an editor or `echo` saves it.
pub fn read_token(path: &Path) -> anyhow::Result<String> {
    let text = input::read_text(path).with_context(|| format!("cannot read the token file {}", path.display()))?;
    let token = text.trim();
    anyhow::ensure!(!token.is_empty(), "the token file {} is empty", path.display());
    anyhow::ensure!(!token.contains(['\n', '\r']), "the token file {} must have one line only", path.display());
    Ok(token.to_owned())
}
