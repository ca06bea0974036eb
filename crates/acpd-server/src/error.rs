//! Why a server cannot start.

use std::net::IpAddr;
use std::path::PathBuf;

/// Why a server cannot start, or cannot take a new certificate.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The certificate or its key is unusable.
    #[error("{flag} {} cannot be used: {cause}", path.display())]
    Tls {
        /// `--tls-cert` or `--tls-key`.
        flag: &'static str,
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// Tokens are optional, and other machines can reach this address.
    #[error("--no-auth works only on a loopback address, and {0} is not one")]
    OpenToTheNetwork(IpAddr),
    /// The socket is unusable.
    #[error("cannot listen: {0}")]
    Socket(#[from] std::io::Error),
    /// The tokens cannot be read, or the shared one is empty.
    #[error(transparent)]
    Bridge(#[from] acpd_bridge::Error),
}
