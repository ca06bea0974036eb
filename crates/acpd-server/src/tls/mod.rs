//! The certificate, which can be replaced while the server runs.

mod acme;
mod files;
mod lifetime;
mod order;

pub use acme::Acme;
pub use files::TlsFiles;

use crate::StartError;
use crate::vault::Vault;
use acme::Renewer;
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::server::Acceptor;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use std::io;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

const HTTP: [&[u8]; 2] = [b"h2", b"http/1.1"];
/// What a certificate authority asks for when it checks who has a name (RFC 8737).
const CHALLENGE: &[u8] = b"acme-tls/1";

pub(crate) struct Tls {
    source: Source,
    /// There is none until an authority has issued the first.
    current: RwLock<Option<Arc<ServerConfig>>>,
}

enum Source {
    Files(TlsFiles),
    Acme(Renewer),
}

impl Tls {
    /// There is none for plain HTTP.
    pub fn load(
        files: Option<&TlsFiles>,
        acme: Option<&Acme>,
        vault: Arc<dyn Vault>,
    ) -> Result<Option<Arc<Self>>, StartError> {
        let (source, current) = match (files, acme) {
            (Some(files), _) => (Source::Files(files.clone()), Some(files.read()?)),
            (None, Some(acme)) => (Source::Acme(Renewer::new(acme.clone(), vault)), None),
            (None, None) => return Ok(None),
        };
        Ok(Some(Arc::new(Tls { source, current: RwLock::new(current) })))
    }

    /// Says whether there are files to read. Open connections are not touched, and after a failure the old certificate
    /// stays.
    pub fn reload(&self) -> Result<bool, StartError> {
        let Source::Files(files) = &self.source else { return Ok(false) };
        *self.current.write() = Some(files.read()?);
        Ok(true)
    }

    /// Takes up the certificate that an earlier run has stored, so that the first client is not turned away.
    pub async fn restore(&self) {
        if let Source::Acme(renewer) = &self.source {
            // `renew` meets the same failure, and reports it.
            let _ = renewer.take_up(&self.current).await;
        }
    }

    /// Gets a certificate and renews it for ever, if that is the server's own job.
    pub async fn renew(self: Arc<Self>) {
        if let Source::Acme(renewer) = &self.source {
            Box::pin(renewer.run(&self.current)).await;
        }
    }

    /// Gives `None` for an authority's check, which ends with the handshake.
    pub async fn accept<Io: AsyncRead + AsyncWrite + Unpin>(&self, io: Io) -> io::Result<Option<TlsStream<Io>>> {
        let begun = LazyConfigAcceptor::new(Acceptor::default(), io).await?;
        let is_check = begun.client_hello().alpn().is_some_and(|offered| offered.eq([CHALLENGE]));
        if let (true, Source::Acme(renewer)) = (is_check, &self.source) {
            let proof = renewer.proof().await.map_err(io::Error::other)?;
            return begun.into_stream(proof).await?.shutdown().await.map(|()| None);
        }
        let current = self.current.read().clone().ok_or_else(|| io::Error::other("there is no certificate yet"))?;
        begun.into_stream(current).await.map(Some)
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn config(certified: CertifiedKey, protocols: &[&[u8]]) -> Result<Arc<ServerConfig>, rustls::Error> {
    let builder = ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
    let mut config = builder.with_no_client_auth().with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
    config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
    Ok(config.into())
}
