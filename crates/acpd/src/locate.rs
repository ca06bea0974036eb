//! Finds the daemon that a command is meant for.

use crate::data_dir::{self, DataDir};
use std::path::PathBuf;

/// Flatten this into a command's arguments.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Finding the daemon")]
pub struct Target {
    /// The daemon's address; by default that of the one running on this machine
    #[arg(long, env = "ACPD_URL", global = true)]
    pub url: Option<String>,
    /// By default the token in the daemon's data directory
    #[arg(long, env = "ACPD_TOKEN", hide_env_values = true, global = true)]
    pub token: Option<String>,
    /// A file that holds the token
    #[arg(long, env = "ACPD_TOKEN_FILE", value_name = "FILE", global = true)]
    pub token_file: Option<PathBuf>,
    /// The data directory of a daemon on this machine
    #[arg(long, env = "ACPD_DATA_DIR", value_name = "DIR", global = true)]
    pub data_dir: Option<PathBuf>,
}

/// Where to send requests.
#[derive(Clone)]
pub struct Daemon {
    /// `http(s)://HOST:PORT[/BASE]`, with no slash at its end; or the URL as the user gave it.
    pub url: String,
    pub token: Option<String>,
    /// Known when the daemon runs on this machine.
    pub data_dir: Option<PathBuf>,
    /// The certificate file of such a daemon, if it serves HTTPS.
    pub tls_cert: Option<PathBuf>,
}

impl Target {
    /// Reads only files; it does not call the daemon.
    pub fn locate(&self) -> anyhow::Result<Daemon> {
        let dir = self.data_dir.clone().map(DataDir).into_iter().chain(DataDir::defaults()).next();
        let address = dir.as_ref().and_then(DataDir::address);
        let url = self.url.clone().or(address.map(|address| address.url));
        let url = url.ok_or_else(|| anyhow::anyhow!("no daemon is running; start one with `acpd serve`"))?;
        let token = self.token_file.as_deref().map(data_dir::read_token).transpose()?.or(self.token.clone());
        Ok(Daemon { url, token, data_dir: dir.map(|dir| dir.0), tls_cert: None })
    }
}
