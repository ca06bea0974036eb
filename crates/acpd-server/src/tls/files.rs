//! A certificate that the operator provides.

use super::{HTTP, config, provider};
use crate::StartError;
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// PEM files.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    /// The certificate, followed by its chain.
    pub cert: PathBuf,
    /// Its private key, unencrypted.
    pub key: PathBuf,
}

impl TlsFiles {
    /// Fails as [`Server::start`](crate::Server::start) would with these files.
    pub fn check(&self) -> Result<(), StartError> {
        self.read().map(drop)
    }

    pub(super) fn read(&self) -> Result<Arc<ServerConfig>, StartError> {
        let TlsFiles { cert, key } = self;
        let chain = read_pem::<CertificateDer>("--tls-cert", cert, "certificate")?;
        let private = read_pem::<PrivateKeyDer>("--tls-key", key, "unencrypted private key")?.swap_remove(0);
        CertifiedKey::from_der(chain, private, &provider())
            .and_then(|certified| config(certified, &HTTP))
            .map_err(|cause| unusable("--tls-key", key, format!("it does not go with {} ({cause})", cert.display())))
    }
}

/// One item or more.
fn read_pem<Item: PemObject>(flag: &'static str, path: &Path, what: &str) -> Result<Vec<Item>, StartError> {
    let bytes = std::fs::read(path).map_err(|cause| unusable(flag, path, cause))?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    match Item::pem_slice_iter(text).collect::<Result<Vec<_>, pem::Error>>() {
        Ok(items) if items.is_empty() => Err(unusable(flag, path, format!("it holds no {what} in PEM form"))),
        items => items.map_err(|cause| unusable(flag, path, cause)),
    }
}

fn unusable(flag: &'static str, path: &Path, cause: impl Display) -> StartError {
    StartError::Tls { flag, path: path.to_owned(), cause: cause.to_string() }
}
