//! `acpd token`. With no daemon running, it works on the data directory itself.

use super::audit::nameless;
use crate::commands::remote;
use crate::config::values;
use crate::data_dir::DataDir;
use crate::locate::{Daemon, Found, Target};
use crate::text::{encoded, items, note, print, print_columns, safe_json, safe_line, str_of, time};
use crate::token_files::TokenFiles;
use acpd_bridge::Role;
use acpd_bridge::catalog::{AuditKind, AuditRecord, Credential, GENERATED_TOKEN_ID, Tokens, now_ms};
use anyhow::{Context, bail, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use std::time::Duration;

const NOTHING_TO_SHOW: &str = "acpd keeps no token that it could show, and commands on its machine need none. For \
                               another client, `acpd token create NAME --role operator` prints a new one";

#[derive(clap::Subcommand)]
pub enum Action {
    /// Make a token and print it; it cannot be shown again
    ///
    /// At a hub, each --host names one that the token may use. With none it may use all.
    Create {
        /// Whose it is, as the audit trail will say
        name: String,
        /// A viewer watches, an approver also votes, an operator also prompts, an admin also manages
        #[arg(long, value_parser = values::choice::<Role>(&["viewer", "approver", "operator", "admin"]))]
        role: Role,
        /// Let a viewer or an approver see this session only; while the daemon runs, the start of its id is enough
        #[arg(long, value_name = "ID")]
        session: Option<String>,
        /// How long it lasts, such as 12h or 30d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = values::period)]
        expires: Option<Duration>,
    },
    /// List the named tokens, the browsers that are signed in, and the links that share a session
    #[command(alias = "ls")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// End a token, with its streams, browsers and links; or one browser or link, by its id
    Revoke { name: String },
    #[command(hide = true)]
    Show,
}

impl Action {
    pub async fn run(self, target: Target) -> anyhow::Result<()> {
        ensure!(!matches!(self, Action::Show), NOTHING_TO_SHOW);
        // Here the flag names the hosts that a hub's new token may use.
        let (hosts, target) = (target.host.clone(), Target { host: Vec::new(), ..target });
        ensure!(hosts.is_empty() || matches!(self, Action::Create { .. }), "--host goes only with `token create`");
        let answer = match target.find()? {
            Found::Running(daemon) => self.through(&daemon, &target, &hosts).await?,
            Found::Stopped(_) if !hosts.is_empty() => bail!("--host limits a hub's token, and no hub is running here"),
            Found::Stopped(dir) => self.within(&dir).await?,
        };
        Ok(match self {
            Action::Create { .. } | Action::Show => print(safe_line(str_of(&answer["token"]))),
            Action::List { json: true } => print(safe_json(&answer["tokens"])),
            Action::List { json: false } => print_table(items(&answer["tokens"])),
            Action::Revoke { .. } => Ok(()),
        }?)
    }

    async fn through(&self, daemon: &Daemon, target: &Target, hosts: &[String]) -> anyhow::Result<Value> {
        match self {
            Action::Create { name, role, session, expires } => {
                let mut body = json!({"name": name, "role": role, "expiresInMs": expires.map(millis)});
                if !hosts.is_empty() {
                    body["hosts"] = json!(hosts);
                }
                if let Some(id) = session {
                    body["session"] =
                        json!(remote::find(&mut remote::connect(target, &[id]).await?, id).await?.session_id);
                }
                let made = daemon.call(Method::POST, "/acpd/tokens", Some(body)).await?;
                if !hosts.is_empty()
                    && let Ok(known) = daemon.call(Method::GET, "/acpd/hosts", None).await
                {
                    let is_unknown = |name: &&String| items(&known["hosts"]).iter().all(|host| host["name"] != **name);
                    for name in hosts.iter().filter(is_unknown) {
                        crate::text::note(format_args!(
                            "No host is named {name} yet. The token will work for one that is."
                        ));
                    }
                }
                Ok(made)
            }
            Action::List { .. } => daemon.call(Method::GET, "/acpd/tokens", None).await,
            Action::Revoke { name } => {
                daemon.call(Method::DELETE, &format!("/acpd/tokens/{}", encoded(name)), None).await
            }
            Action::Show => bail!(NOTHING_TO_SHOW),
        }
    }

    async fn within(&self, dir: &DataDir) -> anyhow::Result<Value> {
        let (_lock, catalog) = if matches!(self, Action::Create { .. }) { dir.open() } else { dir.open_existing() }?;
        let files = TokenFiles::stage(dir, &catalog).await?;
        // A file that stayed would bring a revoked token back.
        if matches!(self, Action::Revoke { name } if name == GENERATED_TOKEN_ID) {
            files.remove(None).await?;
        }
        let tokens = Tokens::load(catalog.clone(), None).await?;
        let audit = async |action: &str, token: &Credential| {
            let (at_ms, kind, detail) = (now_ms(), AuditKind::Token, json!({"action": action, "token": token}));
            catalog.audit(AuditRecord {
                at_ms,
                kind,
                session: token.person.session.clone(),
                person: None,
                client: None,
                // Only the owner can open the data directory.
                via: Some(acpd_bridge::Via::Socket),
                detail,
            });
            catalog.flush().await
        };
        match self {
            Action::Create { name, role, session, expires } => {
                if let Some(id) = session {
                    ensure!(catalog.has_session(id).await?, "no session in {} has the id {id:?}", dir.0.display());
                }
                let session = session.as_deref().map(Into::into);
                let expires_ms = expires.map(|life| now_ms().saturating_add(millis(life)));
                let (token, credential) = tokens.create(name, *role, session, expires_ms).await?;
                audit("create", &credential).await?;
                note(format_args!("No daemon is running; the token is for the one that uses {}", dir.0.display()));
                Ok(json!({"token": token}))
            }
            Action::List { .. } => Ok(json!({"tokens": tokens.list()})),
            Action::Revoke { name } => {
                let revoked = tokens.revoke(name).await?;
                let revoked = revoked.with_context(|| format!("no token in {} is named {name:?}", dir.0.display()))?;
                Ok(json!(audit("revoke", &revoked).await?))
            }
            Action::Show => bail!(NOTHING_TO_SHOW),
        }
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}

fn print_table(tokens: &[Value]) -> std::io::Result<()> {
    let row = |token: &Value| {
        let text = |value: &Value, absent: &str| safe_line(value.as_str().unwrap_or(absent));
        let expires = match token["expiresMs"].as_u64() {
            Some(end) if end <= now_ms() => Some("expired".into()),
            _ => time(&token["expiresMs"]),
        };
        let is_link = token["person"]["sharerRole"].is_string();
        [
            text(
                &token["person"]["name"],
                if token["id"] == "generated" { "generated" } else { nameless(&token["via"]) },
            ),
            text(&token["person"]["role"], ""),
            match token["hosts"].as_array() {
                Some(hosts) => safe_line(&format!("all on {}", Vec::from_iter(hosts.iter().map(str_of)).join(","))),
                None => text(&token["person"]["session"], "all"),
            },
            time(&token["createdMs"]).unwrap_or_default(),
            expires.unwrap_or("never".into()),
            time(&token["lastUsedMs"]).unwrap_or("-".into()),
            text(&token["id"], ""),
            text(&token["device"], if is_link { "(link not opened)" } else { "" }),
        ]
    };
    print_columns(
        ["NAME", "ROLE", "SESSION", "CREATED", "EXPIRES", "LAST USED", "ID", "DEVICE"],
        tokens.iter().map(row),
    )
}
