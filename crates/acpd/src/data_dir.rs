//! What the command line keeps in a data directory, so that other commands can find the daemon.

use anyhow::Context;
use etcetera::BaseStrategy;
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const ADDRESS_FILE: &str = "daemon.json";
const TOKEN_FILE: &str = "token";

pub const DEFAULT_PORT: u16 = 4170;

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
    pub tls_cert: Option<PathBuf>,
}

/// While this lives, [`DataDir::address`] gives the address. The kernel drops the lock however the daemon ends.
pub struct Published {
    _lock: File,
}

impl DataDir {
    /// Holds the default data directories.
    fn root() -> anyhow::Result<PathBuf> {
        let base = etcetera::choose_base_strategy().context("there is no home directory; give --data-dir")?;
        Ok(base.state_dir().unwrap_or_else(|| base.data_dir()).join("acpd"))
    }

    /// One per port, and one per workspace when the system picks the port.
    pub fn default_for(port: u16, workspace: &Path) -> anyhow::Result<Self> {
        let name = match port {
            0 => {
                let id = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, workspace.as_os_str().as_encoded_bytes());
                format!("workspace-{}", id.simple())
            }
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

    pub fn publish(&self, address: &Address) -> io::Result<Published> {
        let file = self.replace(ADDRESS_FILE, &serde_json::to_vec(address)?)?;
        flock(&file, FlockOperation::LockExclusive)?;
        Ok(Published { _lock: file })
    }

    /// The address of the daemon that runs here now. A dead one's is never given: its port may be a stranger's.
    pub fn address(&self) -> Option<Address> {
        let file = File::open(self.0.join(ADDRESS_FILE)).ok()?;
        flock(&file, FlockOperation::NonBlockingLockShared).err()?;
        serde_json::from_reader(io::BufReader::new(file)).ok()
    }

    pub fn token_path(&self) -> PathBuf {
        self.0.join(TOKEN_FILE)
    }

    pub fn keep_token(&self, token: &str) -> io::Result<()> {
        self.replace(TOKEN_FILE, format!("{token}\n").as_bytes()).map(drop)
    }

    fn replace(&self, name: &str, content: &[u8]) -> io::Result<File> {
        let draft = self.0.join(format!("{name}.new"));
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(content)?;
        fs::rename(draft, self.0.join(name))?;
        Ok(file)
    }
}

/// A token as an editor or `echo` saves it.
pub fn read_token(path: &Path) -> anyhow::Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read the token file {}", path.display()))?;
    let token = text.trim_start_matches('\u{feff}').trim();
    anyhow::ensure!(!token.is_empty(), "the token file {} is empty", path.display());
    Ok(token.to_owned())
}
