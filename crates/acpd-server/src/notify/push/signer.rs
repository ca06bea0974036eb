//! Proves to a push service which server a message comes from (RFC 8292).

use crate::vault::Vault;
use acpd_bridge::Error;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use reqwest::Url;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::json;

const KEY_NAME: &str = "push";
/// Half of the most that is allowed, which leaves room for a wrong clock either way.
const PROOF_SECONDS: i64 = 12 * 60 * 60;

pub(super) struct Signer(EcdsaKeyPair);

impl Signer {
    /// The first to ask makes the key, and it is never replaced: every subscription depends on it.
    pub async fn load(vault: &dyn Vault) -> Result<Signer, Error> {
        let (random, unusable) = (SystemRandom::new(), || Error::Invalid("The key for Web Push is unusable".into()));
        loop {
            if let Some(stored) = vault.read(KEY_NAME).await? {
                let stored = BASE64.decode(stored).map_err(|_| unusable())?;
                return EcdsaKeyPair::from_pkcs8(&ES256, &stored, &random).map(Signer).map_err(|_| unusable());
            }
            let new = BASE64.encode(EcdsaKeyPair::generate_pkcs8(&ES256, &random).map_err(|_| unusable())?);
            vault.swap(KEY_NAME, None, &new).await?;
        }
    }

    pub fn public_key(&self) -> String {
        BASE64.encode(self.0.public_key())
    }

    /// `contact` tells the push service who runs this server.
    pub fn authorization(&self, endpoint: &Url, contact: &str) -> Result<String, String> {
        let ends = jiff::Timestamp::now().as_second() + PROOF_SECONDS;
        let claims = json!({"aud": endpoint.origin().ascii_serialization(), "exp": ends, "sub": contact});
        let signed =
            [json!({"typ": "JWT", "alg": "ES256"}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let signature = self.0.sign(&SystemRandom::new(), signed.as_bytes()).map_err(|_| "it could not be signed")?;
        Ok(format!("vapid t={signed}.{}, k={}", BASE64.encode(signature), self.public_key()))
    }
}
