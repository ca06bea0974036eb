//! What the daemon says once it is ready. No token is ever in it.

use crate::config::Config;
use acpd_server::Server;
use std::io::{self, Write};
use std::net::SocketAddr;

/// Programs wait for the one line on stdout; the rest is for people.
pub fn print(config: &Config, bound: SocketAddr, server: &Server, has_generated_token: bool) {
    let (flags, options) = (&config.flags, &config.options);
    let mut notes = config.notes.clone();
    if !bound.ip().is_loopback() && options.scheme() == "http" {
        notes.push("Tokens and sessions cross the network in the clear. Use --tls-cert, a TLS proxy or a VPN.".into());
    }
    if has_generated_token {
        let note = "The admin token that an earlier version generated still works, though its file is gone. An agent may \
                    have read it, so give your clients named tokens and run `acpd token revoke generated`.";
        notes.push(note.into());
    }
    let url = options.public_url.as_deref().unwrap_or(server.local_url());
    let agents = Vec::from_iter(config.agents.iter().map(|agent| agent.name.as_str())).join(", ");
    let workspaces = Vec::from_iter(config.workspaces.iter().map(|path| path.to_string_lossy())).join(", ");
    let data = config.data_dir.0.to_string_lossy();

    if flags.log_format == "json" {
        tracing::info!(url, agents, workspaces, %data, "Ready");
        notes.iter().for_each(|note| tracing::warn!("{note}"));
    } else {
        let mut text = format!("Agent      {agents}\nWorkspace  {workspaces}\nData       {data}\n");
        if config.settings.policy != Default::default() {
            text += &format!("Policy     {}\n", crate::text::str_of(&serde_json::json!(config.settings.policy)));
        }
        if config.settings.sandbox.enabled {
            text += "Sandbox    confines every session\n";
        }
        let target = flags.data_dir.as_ref().map(|_| format!(" --data-dir {}", quoted(&data))).unwrap_or_default();
        text += &format!("\nNext, in another terminal:\n  acpd prompt{target} \"hello\"\n");
        if options.web {
            text += &format!("  acpd web{target}    # signs a browser in to {url}/\n");
        }
        if options.acp_http {
            text += &format!("  acpd connect{target}    # an editor's agent command; ACP clients use {url}/acp\n");
        }
        if config.token.is_none() && !flags.no_auth {
            text += &format!("  acpd token create{target} NAME --role operator    # a token for curl or an SDK\n");
        }
        text.extend(notes.iter().map(|note| format!("\nNote: {note}\n")));
        let _ = writeln!(io::stderr(), "{text}");
    }
    let _ = writeln!(io::stdout(), "acpd listening on {}://{bound}", options.scheme());
}

/// For a POSIX shell.
fn quoted(word: &str) -> String {
    match word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
