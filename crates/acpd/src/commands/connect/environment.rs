//! The editor's environment, which belongs to the directories that it opens and not to the daemon that it starts.

use acpd_bridge::agent::Environment;
use acpd_client::Endpoint;
use reqwest::Method;
use serde_json::json;
use std::ffi::OsString;
use std::path::Path;

/// What a daemon needs to find its settings, its agents and the network. A final `*` stands for anything.
const DAEMONS_OWN: &str = "HOME USER LOGNAME SHELL PATH TMPDIR TZ LANG LC_* XDG_* LD_LIBRARY_PATH SSL_CERT_* \
                           HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy ACPD_* \
                           NODE_EXTRA_CA_CERTS \
                           QWEN_SERVE* QWEN_HOME QWEN_CODE_SYSTEM_* QWEN_CODE_TRUSTED_FOLDERS_PATH";

/// An agent in a directory that no editor has opened inherits these, so they hold nothing of a project.
pub fn for_daemon() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy();
        let fits = |known: &str| known.strip_suffix('*').map_or(name == known, |start| name.starts_with(start));
        DAEMONS_OWN.split_whitespace().any(fits)
    })
}

/// Gives the agents in `directory` this process's environment. Unless it may `replace` one, another editor's stays.
pub async fn give(endpoint: &Endpoint, directory: &Path, replace: bool) -> anyhow::Result<()> {
    // A daemon of 0.1.0 has no socket, and takes no environment.
    if endpoint.socket.is_none() {
        return Ok(());
    }
    let mut owner = endpoint.clone();
    owner.token = None;
    let text = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    let variables = Environment::from_iter(std::env::vars_os().filter_map(text));
    let body = json!({"path": serde_json::to_value(directory)?, "variables": variables, "replace": replace});
    Ok(owner.call(Method::PUT, "/acpd/environment", Some(&body)).await.map(drop)?)
}
