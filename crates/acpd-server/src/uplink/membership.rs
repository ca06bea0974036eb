//! What a daemon keeps of its hub, and how it comes by that.

use crate::access::Problem;
use acpd_client::{Endpoint, Error, Trust};
use acpd_wire::Role;
use acpd_wire::hub::{JOIN_PATH, Join, Joined, is_host_name};
use axum::http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::io;
use std::net::IpAddr;
use std::path::Path;
use tokio::io::AsyncWriteExt;

/// The body of `POST /acpd/hub`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Invitation {
    url: String,
    code: String,
    role: Role,
    ca_cert: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Membership {
    pub url: String,
    pub name: String,
    /// The most that anybody may do through the hub.
    pub role: Role,
    /// It only opens the tunnel, so it lets nobody into this daemon.
    credential: String,
    /// PEM text, to trust in place of the system's certificates.
    ca_cert: Option<String>,
}

impl Invitation {
    pub(super) async fn accept(self) -> Result<Membership, Problem> {
        let Invitation { url, code, role, ca_cert } = self;
        let hub = endpoint(&url, ca_cert.as_deref()).map_err(|cause| Problem::invalid(cause.to_string()))?;
        let failed = |cause: &dyn std::fmt::Display| {
            Problem::new(StatusCode::BAD_GATEWAY, "join_failed", format!("Cannot join the hub: {cause}"))
        };
        let answer = hub.call(Method::POST, JOIN_PATH, Some(&json!(Join { code, role }))).await;
        let joined = serde_json::from_value(answer.map_err(|cause| failed(&cause))?).ok();
        let Some(Joined { name, credential }) = joined.filter(|joined: &Joined| is_host_name(&joined.name)) else {
            return Err(failed(&"it does not answer as a hub does"));
        };
        Ok(Membership { url: hub.base().to_owned(), name, role, credential, ca_cert })
    }
}

impl Membership {
    pub fn read(file: &Path) -> io::Result<Option<Self>> {
        match std::fs::read(file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
        }
    }

    pub async fn write(&self, file: &Path) -> io::Result<()> {
        let draft = file.with_extension("new");
        let mut written =
            tokio::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft).await?;
        written.write_all(&serde_json::to_vec(self)?).await?;
        written.flush().await?;
        written.sync_all().await?;
        tokio::fs::rename(draft, file).await
    }

    pub fn endpoint(&self) -> Result<Endpoint, Error> {
        let mut hub = endpoint(&self.url, self.ca_cert.as_deref())?;
        hub.token = Some(self.credential.clone());
        Ok(hub)
    }
}

/// Whoever can change what passes between a hub and its host can run commands on the host.
fn endpoint(url: &str, ca_cert: Option<&str>) -> Result<Endpoint, Error> {
    let mut hub = Endpoint::new(url)?;
    let parsed = reqwest::Url::parse(hub.base()).ok();
    let host = parsed.as_ref().and_then(reqwest::Url::host_str).unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    if !hub.base().starts_with("https:") && !is_loopback {
        let message = format!("{} is plain HTTP; a hub on another machine must be reached by https://", hub.base());
        return Err(Error::Settings(message));
    }
    hub.trust = ca_cert.map_or(Trust::System, |pem| Trust::Authorities(pem.into()));
    Ok(hub)
}
