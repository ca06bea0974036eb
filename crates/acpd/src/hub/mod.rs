//! `acpd hub`: running a hub, managing its hosts, and joining one.

mod serve;

use crate::commands::web::is_local;
use crate::config::values;
use crate::data_dir::DataDir;
use crate::input::variable;
use crate::locate::{Daemon, Target, parse_url};
use crate::text::{encoded, note, print, print_columns, safe_json, safe_line, str_of, time};
use acpd_wire::Role;
use acpd_wire::hub::{Host, HostList};
use anyhow::{Context, bail};
use reqwest::Method;
use serde_json::json;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub enum Command {
    Serve(Box<serve::Flags>),
    /// Print a code with which one daemon can join, once and within 15 minutes
    Invite {
        /// The host's name at the hub, of a-z, 0-9 and -
        name: String,
        /// Let the code end sooner, such as after 2m
        #[arg(long, value_name = "TIME", value_parser = values::period)]
        expires: Option<Duration>,
        #[command(flatten)]
        target: Target,
    },
    /// Have this machine's daemon dial the hub from now on
    Join {
        /// The hub's address; --ca-cert names an authority to trust for it
        hub: String,
        /// From `acpd hub invite`
        code: String,
        /// The most that anybody may do here through the hub
        #[arg(long, default_value = "operator")]
        #[arg(value_parser = values::choice::<Role>(&["viewer", "approver", "operator", "admin"]))]
        role: Role,
        #[command(flatten)]
        target: Target,
    },
    /// Take this machine's daemon off its hub
    Leave(Target),
    /// List the hosts that you may use
    Hosts {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Take a host off the hub, with its streams, its links and its part of the list
    Revoke {
        name: String,
        #[command(flatten)]
        target: Target,
    },
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Command::Serve(flags) => serve::run(*flags).await,
            Command::Invite { name, expires, target } => {
                let body = json!({"name": name, "expiresInMs": expires.map(|life| life.as_millis() as u64)});
                let made = locate_hub(target)?.call(Method::POST, "/acpd/invitations", Some(body)).await?;
                let (code, url) = (safe_line(str_of(&made["code"])), str_of(&made["url"]));
                print(&code)?;
                note(format_args!("On {name}, beside its daemon, run:\n  acpd hub join {url} {code}"));
                if is_local(url) {
                    note("Only this machine can reach that address. Give `acpd hub serve` its name with --public-url.");
                }
                Ok(())
            }
            Command::Join { hub, code, role, target } => join(&hub, code, role, target).await,
            Command::Leave(target) => {
                let left = target.locate()?.call(Method::DELETE, "/acpd/hub", None).await?;
                let (url, name) = (str_of(&left["url"]), str_of(&left["name"]));
                print(safe_line(&format!("Left {url}")))?;
                if left["hubKnows"] != true {
                    note(format_args!("The hub was not reached, and lists {name} until `acpd hub revoke {name}`."));
                }
                Ok(())
            }
            Command::Hosts { json, target } => {
                let list = locate_hub(target)?.call(Method::GET, "/acpd/hosts", None).await?;
                match json {
                    true => Ok(print(safe_json(&list["hosts"]))?),
                    false => print_hosts(serde_json::from_value(list)?),
                }
            }
            Command::Revoke { name, target } => locate_hub(target)?
                .call(Method::DELETE, &format!("/acpd/hosts/{}", encoded(&name)), None)
                .await
                .map(drop),
        }
    }
}

/// With no address it prefers a hub on this machine to a daemon.
fn locate_hub(mut target: Target) -> anyhow::Result<Daemon> {
    let is_named = ["ACPD_URL", "ACPD_DATA_DIR"].into_iter().any(|name| variable(name).is_some());
    if !is_named && target.url.is_none() && target.data_dir.is_none() {
        let mut hubs = DataDir::defaults().into_iter().filter(|dir| dir.is_a_hubs() && dir.address().is_some());
        target.data_dir = Some(hubs.next().context("no hub is running on this machine; name one with --url")?.0);
    }
    target.locate()
}

async fn join(hub: &str, code: String, role: Role, target: Target) -> anyhow::Result<()> {
    let url = parse_url(&if hub.contains("://") { hub.into() } else { format!("https://{hub}") })?;
    let read =
        |path: PathBuf| std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()));
    let ca_cert = target.ca_cert.clone().or_else(|| variable("ACPD_CA_CERT").map(Into::into)).map(read).transpose()?;
    let body = json!({"url": url.as_str(), "code": code, "role": role, "caCert": ca_cert});
    let link = target.locate()?.call(Method::POST, "/acpd/hub", Some(body)).await?;
    print(safe_line(&format!("Joined {} as {}", str_of(&link["url"]), str_of(&link["name"]))))?;
    if link["connected"] != true {
        bail!(
            "the tunnel is not open yet, and the daemon keeps trying: {}",
            link["error"].as_str().unwrap_or("no answer")
        );
    }
    note("`acpd web` now prints a link that leads through the hub.");
    Ok(())
}

fn print_hosts(HostList { hosts }: HostList) -> anyhow::Result<()> {
    if hosts.is_empty() {
        note("There are no hosts. Add one with `acpd hub invite`.");
        return Ok(());
    }
    let row = |host: &Host| {
        let (state, since) = (if host.online { "online" } else { "offline" }, time(&host.last_seen_at.into()));
        [safe_line(&host.name), state.into(), since.unwrap_or_default(), host.role.to_string()]
    };
    Ok(print_columns(["NAME", "STATE", "SINCE", "ROLE"], hosts.iter().map(row))?)
}
