//! The certificate, which can be replaced while the daemon runs.

use crate::StartError;
use parking_lot::RwLock;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio_rustls::TlsAcceptor;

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
        read(self).map(drop)
    }
}

pub(crate) struct Tls {
    files: TlsFiles,
    current: RwLock<TlsAcceptor>,
}

impl Tls {
    pub fn load(files: &TlsFiles) -> Result<Self, StartError> {
        Ok(Tls { current: RwLock::new(read(files)?), files: files.clone() })
    }

    /// Open connections are not touched, and after a failure the old certificate stays.
    pub fn reload(&self) -> Result<(), StartError> {
        let acceptor = read(&self.files)?;
        *self.current.write() = acceptor;
        Ok(())
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.current.read().clone()
    }
}

fn read(TlsFiles { cert, key }: &TlsFiles) -> Result<TlsAcceptor, StartError> {
    let chain = read_pem::<CertificateDer>("--tls-cert", cert, "certificate")?;
    let private = read_pem::<PrivateKeyDer>("--tls-key", key, "unencrypted private key")?.swap_remove(0);
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
    let mut config = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private))
        .map_err(|cause| unusable("--tls-key", key, format!("it does not go with {} ({cause})", cert.display())))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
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
