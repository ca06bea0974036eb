//! Where a browser takes notifications, and the encryption that only it can undo (RFC 8291).

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use web_push_native::{Auth, p256};

const MAX_BYTES: usize = 4096;
/// Where a message's header gives the size of its records.
const RECORD_SIZE: std::ops::Range<usize> = 16..20;

/// A browser's `PushSubscription` as JSON, and the person's choice.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    endpoint: String,
    keys: Keys,
    /// Notifications may quote the conversation.
    #[serde(default)]
    pub details: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Keys {
    p256dh: String,
    auth: String,
}

impl Subscription {
    /// Reads what [`text`](Self::text) gave.
    pub fn from_text(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// As it is stored.
    pub fn text(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// Gives the endpoint, if all is well formed.
    pub(super) fn check(&self) -> Result<Url, String> {
        if self.text().len() > MAX_BYTES {
            return Err(format!("A subscription has at most {MAX_BYTES} bytes"));
        }
        self.keys()?;
        let url = Url::parse(&self.endpoint).ok().filter(|url| url.has_host() && !url.authority().contains('@'));
        url.ok_or_else(|| "`endpoint` has to be a URL with no user in it".into())
    }

    /// A push service replaces an undelivered message by a later one of the same topic. It learns no id from this.
    pub(super) fn topic(&self, tag: &str) -> String {
        BASE64.encode(&Sha256::new().chain_update(&self.keys.auth).chain_update(tag).finalize()[..24])
    }

    pub(super) fn seal(&self, text: &[u8]) -> Result<Vec<u8>, String> {
        let (public, auth) = self.keys()?;
        let mut sealed = web_push_native::encrypt(text.to_vec(), &public, &auth).map_err(|cause| cause.to_string())?;
        // The crate gives the record's own size, and the RFC asks for a greater one.
        sealed.splice(RECORD_SIZE, 4096_u32.to_be_bytes());
        Ok(sealed)
    }

    fn keys(&self) -> Result<(p256::PublicKey, Auth), &'static str> {
        let bytes = |text: &str| BASE64.decode(text.trim_end_matches('=')).unwrap_or_default();
        let public = p256::PublicKey::from_sec1_bytes(&bytes(&self.keys.p256dh));
        let auth = <[u8; 16]>::try_from(bytes(&self.keys.auth));
        Ok((
            public.map_err(|_| "`keys.p256dh` has to be a P-256 public key in base64url")?,
            auth.map_err(|_| "`keys.auth` has to be 16 bytes in base64url")?.into(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The crate chooses its own salt and key, so the example shows that its reader is right, and that reads ours.
    #[test]
    fn a_message_is_read_as_the_example_of_rfc_8291_is() {
        let text = b"When I grow up, I want to be a watermelon";
        let example = "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6Tlz\
                       AC8wEqKK6PBru3jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qulcy4a-fN";
        let p256dh = "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4".into();
        let secret = BASE64.decode("q1dXpw3UpT5VOmu_cf_v6ih07Aems3njxI-JWgLcM94").unwrap();
        let keys = Keys { p256dh, auth: "BTBZMqHH6r4Tts7J_aSIgg".into() };
        let subscription = Subscription { endpoint: String::new(), keys, details: false };

        let (example, ours) = (BASE64.decode(example).unwrap(), subscription.seal(text).unwrap());
        assert_eq!((ours.len(), &ours[16..22]), (example.len(), &example[16..22]));
        let (secret, auth) = (p256::SecretKey::from_slice(&secret).unwrap(), subscription.keys().unwrap().1);
        for sealed in [example, ours] {
            assert_eq!(web_push_native::decrypt(sealed, &secret, &auth).unwrap(), text);
        }
    }
}
