//! Keeps a certificate from an ACME authority fresh.
//!
//! All that lasts is in the vault. So one replica orders a certificate, any of them answers the authority's check, and
//! all serve the result.

use super::order::{self, Failure};
use super::{CHALLENGE, HTTP, config, lifetime, provider};
use crate::vault::Vault;
use acpd_bridge::catalog::now_ms;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use parking_lot::RwLock;
use rcgen::{CertificateParams, CustomExtension, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

/// An order is given up after this long. Another replica takes over a little later.
const ORDER_TIME: Duration = Duration::from_secs(90);
const TURN_MS: u64 = 100_000;
/// How often a replica looks whether the one that orders is done.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// The pause after each failure in a row, and then the last for ever. Let's Encrypt allows five failures in an hour.
const PAUSE_SECONDS: [u64; 5] = [15, 60, 300, 1200, 3600];
/// Timers stand still while the machine is suspended, so a long wait looks at the clock this often.
const MAX_WAIT_MS: u64 = 60 * 60 * 1000;

/// A certificate that the server gets and renews by itself. The authority has to reach it at port 443 of `domain`.
#[derive(Clone, Debug)]
pub struct Acme {
    /// The name to be certified.
    pub domain: String,
    /// The URL of the authority's directory.
    pub directory: String,
}

impl Acme {
    /// The directory of Let's Encrypt.
    pub const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";
}

type Current = RwLock<Option<Arc<ServerConfig>>>;

pub(super) struct Renewer {
    acme: Acme,
    vault: Arc<dyn Vault>,
    /// Anyone can ask for a proof, so they take turns at the vault.
    proving: Mutex<()>,
}

impl Renewer {
    pub fn new(acme: Acme, vault: Arc<dyn Vault>) -> Self {
        Renewer { acme, vault, proving: Mutex::default() }
    }

    pub async fn run(&self, current: &Current) {
        let mut failures = 0;
        loop {
            let pause = match self.step(current).await {
                Ok(None) => LOOK_AGAIN,
                Ok(Some(due_ms)) => {
                    failures = 0;
                    Duration::from_millis(due_ms.saturating_sub(now_ms()).min(MAX_WAIT_MS))
                }
                Err(cause) => {
                    let (Acme { domain, directory }, seconds) = (&self.acme, PAUSE_SECONDS[failures]);
                    failures = (failures + 1).min(PAUSE_SECONDS.len() - 1);
                    tracing::warn!(
                        "No certificate for {domain} came from {directory}: {cause}. The authority has to reach this \
                         server at port 443 of that name. The next try is in {seconds} s"
                    );
                    Duration::from_secs(seconds)
                }
            };
            sleep(pause).await;
        }
    }

    /// Gives when the certificate is next due, or `None` if another replica is renewing it.
    async fn step(&self, current: &Current) -> Result<Option<u64>, Failure> {
        // The turn is read first, so it cannot be taken if another replica has stored a certificate since.
        let (name, now) = (self.name("turn"), now_ms());
        let turn = self.vault.read(&name).await?;
        if let Some(due_ms) = self.take_up(current).await?.filter(|due_ms| now < *due_ms) {
            return Ok(Some(due_ms));
        }
        let taken_until = turn.as_ref().and_then(|turn| turn.split(' ').next()?.parse().ok()).unwrap_or(0);
        let mine = format!("{} {}", now + TURN_MS, uuid::Uuid::new_v4());
        if now < taken_until || !self.vault.swap(&name, turn.as_deref(), &mine).await? {
            return Ok(None);
        }
        let ordered = timeout(ORDER_TIME, self.order()).await;
        self.vault.swap(&name, Some(&mine), &format!("0 {mine}")).await?;
        ordered.map_err(|_| "it took too long")??;
        let due_ms = self.take_up(current).await?.filter(|due_ms| now_ms() < *due_ms);
        let due_ms = due_ms.ok_or("the new one is old already, so this machine's clock may be wrong")?;
        tracing::info!("A certificate for {} was issued", self.acme.domain);
        Ok(Some(due_ms))
    }

    async fn order(&self) -> Result<(), Failure> {
        let account = order::account(&self.acme.directory, &*self.vault).await?;
        let offer = async |digest: Vec<u8>| self.store("challenge", &BASE64.encode(digest)).await;
        let pem = order::certificate(&account, &self.acme.domain, offer).await?;
        parse(&pem)?;
        self.store("certificate", &pem).await
    }

    /// Serves the stored certificate, and gives when it is due.
    pub async fn take_up(&self, current: &Current) -> Result<Option<u64>, Failure> {
        let Some(pem) = self.vault.read(&self.name("certificate")).await? else { return Ok(None) };
        let (config, due_ms) = parse(&pem)?;
        *current.write() = Some(config);
        Ok(Some(due_ms))
    }

    /// What answers the authority's latest check.
    pub async fn proof(&self) -> Result<Arc<ServerConfig>, Failure> {
        let _turn = self.proving.lock().await;
        let stored = self.vault.read(&self.name("challenge")).await?.ok_or("no certificate is on order")?;
        let digest = <[u8; 32]>::try_from(BASE64.decode(stored)?).map_err(|_| "the stored challenge is damaged")?;
        let (mut params, key) = (CertificateParams::new([self.acme.domain.clone()])?, KeyPair::generate()?);
        params.custom_extensions.push(CustomExtension::new_acme_identifier(&digest));
        let chain = vec![params.self_signed(&key)?.der().clone()];
        // `from_der` would refuse the extension, which it does not know.
        let key = provider().key_provider.load_private_key(PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        Ok(config(CertifiedKey::new(chain, key), &[CHALLENGE])?)
    }

    async fn store(&self, what: &str, value: &str) -> Result<(), Failure> {
        let name = self.name(what);
        while !self.vault.swap(&name, self.vault.read(&name).await?.as_deref(), value).await? {}
        Ok(())
    }

    /// A certificate from an authority for trials must not outlast the change to a real one.
    fn name(&self, what: &str) -> String {
        format!("acme {what} {} {}", self.acme.domain, self.acme.directory)
    }
}

/// Takes a key and its chain, and also gives when that is due.
fn parse(pem: &str) -> Result<(Arc<ServerConfig>, u64), Failure> {
    let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()?;
    let certified = CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(pem.as_bytes())?, &provider())?;
    let due_ms = lifetime::renewal_ms(certified.end_entity_cert()?)?;
    Ok((config(certified, &HTTP)?, due_ms))
}
