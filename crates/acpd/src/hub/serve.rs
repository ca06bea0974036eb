//! `acpd hub serve`: a hub's life, from its settings to its last signal.

use crate::config::{self, values};
use crate::data_dir::{Address, DataDir, HUB_LOCK_FILE};
use crate::serve::signals::{Request, Signals};
use crate::serve::{bind, logging};
use crate::socket;
use crate::text::{note, print};
use acpd_bridge::catalog::token_digest;
use acpd_hub::{Database, Server, Settings};
use acpd_server::{Acme, Options};
use anyhow::{Context, ensure};
use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{PathBuf, absolute};
use std::time::Duration;
use tracing::level_filters::LevelFilter;

const DEFAULT_PORT: u16 = 4180;
/// A certificate authority checks this one.
const HTTPS_PORT: u16 = 443;
const STICKY: u32 = 0o1000;

/// Run a hub, which daemons dial out to and people reach them through
#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Flags {
    /// Serve HTTPS with a certificate for this name, got and renewed by ACME; this accepts the authority's terms
    #[arg(long, value_name = "NAME", value_parser = values::domain, env = "ACPD_ACME_DOMAIN")]
    acme_domain: Option<String>,
    /// The directory of that authority
    #[arg(long, value_name = "URL", value_parser = values::acme_directory, default_value = Acme::LETS_ENCRYPT)]
    #[arg(env = "ACPD_ACME_DIRECTORY")]
    acme_directory: String,
    /// Serve HTTPS with this PEM certificate chain; SIGHUP reads it again
    #[arg(long, value_name = "FILE", env = "ACPD_TLS_CERT")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", env = "ACPD_TLS_KEY")]
    tls_key: Option<PathBuf>,
    /// 0 picks a free one [default: 4180, or 443 with --acme-domain]
    #[arg(long, env = "ACPD_PORT")]
    port: Option<u16>,
    /// The address to listen on [default: 127.0.0.1, or 0.0.0.0 with --acme-domain]
    #[arg(long, env = "ACPD_HOSTNAME")]
    hostname: Option<String>,
    /// The address that people and hosts use, when a proxy is in front
    #[arg(long, value_name = "URL", value_parser = values::public_url, env = "ACPD_PUBLIC_URL")]
    public_url: Option<String>,
    /// Accept this name, or `*.DOMAIN`, in the Host header; repeatable
    #[arg(long, value_name = "NAME", value_parser = values::host, env = "ACPD_ALLOW_HOST", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Let the pages of this site, or `*`, call the hub; repeatable
    #[arg(long, value_name = "ORIGIN", value_parser = values::origin, env = "ACPD_ALLOW_ORIGIN", value_delimiter = ',')]
    allow_origin: Vec<String>,
    /// Where its socket and its SQLite file are [default: ~/.local/state/acpd/hub-PORT]
    #[arg(long, value_name = "DIR", env = "ACPD_DATA_DIR")]
    data_dir: Option<PathBuf>,
    /// Keep its state in PostgreSQL, which any number of replicas can share
    #[arg(long, value_name = "URL", env = "ACPD_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// The address at which the other replicas reach this one [default: the one that it listens on]
    #[arg(long, value_name = "URL", value_parser = values::public_url, env = "ACPD_REPLICA_URL")]
    replica_url: Option<String>,
    /// A shared token, whose holders are admins [default: none; see `acpd token create`]
    #[arg(long, env = "ACPD_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file that holds the shared token
    #[arg(long, value_name = "FILE", env = "ACPD_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// Tunnels, and connections that have shown a token; 0 is as many as there are descriptors for
    #[arg(long, value_name = "N", default_value_t = Options::default().max_connections, env = "ACPD_MAX_CONNECTIONS")]
    max_connections: usize,
    /// How long a request waits before people are notified of it
    #[arg(long, value_name = "MS", default_value_t = Options::default().notify_delay.as_millis() as u32)]
    #[arg(env = "ACPD_NOTIFY_DELAY_MS")]
    notify_delay_ms: u32,
    /// Let browsers name this push service, although it is not a public HTTPS address; repeatable
    #[arg(long, value_name = "ORIGIN", value_parser = values::http_origin)]
    #[arg(env = "ACPD_ALLOW_PUSH_ORIGIN", value_delimiter = ',')]
    allow_push_origin: Vec<String>,
    /// The least severe messages that are logged
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "ACPD_LOG_LEVEL")]
    log_level: LevelFilter,
    /// How they are written to stderr
    #[arg(long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"], env = "ACPD_LOG_FORMAT")]
    log_format: String,
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    // Tokens pass through its memory, whether or not it was given one.
    acpd_process::conceal::close_memory();
    let mut signals = Signals::catch()?;
    let _log = logging::start(flags.log_level, &flags.log_format);
    acpd_process::raise_descriptor_limit();
    let (hostname, port) =
        if flags.acme_domain.is_some() { ("0.0.0.0", HTTPS_PORT) } else { ("127.0.0.1", DEFAULT_PORT) };
    let (hostname, port) = (flags.hostname.as_deref().unwrap_or(hostname), flags.port.unwrap_or(port));
    let (address, options) = (config::resolve_address(hostname, port)?, options(&flags, hostname)?);
    let token = config::shared_token(flags.token.as_deref(), flags.token_file.as_deref())?;
    let dir = DataDir(match &flags.data_dir {
        Some(path) => absolute(path)?,
        None => DataDir::root()?.join(format!("hub-{port}")),
    });
    let database = match flags.database {
        None => Database::Sqlite(dir.0.join("hub.sqlite")),
        Some(url) => {
            let is_postgres = url.starts_with("postgres://") || url.starts_with("postgresql://");
            ensure!(is_postgres, "--database takes a URL that starts with postgres://; without it the hub uses SQLite");
            if flags.replica_url.is_none() && address.ip().is_unspecified() {
                note("Without --replica-url, replicas on other machines cannot reach this one's hosts.");
            }
            Database::Postgres(url)
        }
    };
    let _lock = lock(&dir).with_context(|| format!("{} cannot be this hub's data directory", dir.0.display()))?;
    let (network, owners) = (bind(address)?, socket::listen(&dir, None).context("cannot make the hub's socket")?);
    if !address.ip().is_loopback() {
        if options.scheme() == "http" {
            note("Tokens and sessions cross the network in the clear. Use --acme-domain, --tls-cert or a TLS proxy.");
        }
        token.iter().filter(|token| token.len() < config::STRONG_TOKEN_CHARS).for_each(|_| note(config::WEAK_TOKEN));
    }
    let settings =
        Settings { options, database, replica_url: flags.replica_url, shared: token.as_deref().map(token_digest) };
    let server = Server::start(network, Some(owners), settings).await?;
    let (url, pid, has_given_token) = (server.local_url().to_owned(), std::process::id(), token.is_some());
    let address = Address { url, pid, workspaces: Vec::new(), has_given_token, has_socket: true, ceiling: None };
    // `acpd stop` waits for this lock, which is to go only with the process.
    std::mem::forget(dir.publish(&address)?);
    print(format_args!("acpd hub listening on {}", address.url))?;
    note("Add a machine with `acpd hub invite NAME`.");
    loop {
        tokio::select! {
            () = server.stop_ordered() => break,
            request = signals.next() => match request {
                Request::Stop => break,
                Request::Reload => logging::reloaded(server.reload_tls()),
            },
        }
    }
    server.stop().await;
    socket::remove(&dir);
    Ok(())
}

fn options(flags: &Flags, hostname: &str) -> anyhow::Result<Options> {
    let (cert, key) = (flags.tls_cert.as_deref(), flags.tls_key.as_deref());
    let (tls, acme) = config::certificate(cert, key, flags.acme_domain.as_deref(), &flags.acme_directory)?;
    Ok(Options {
        public_url: flags.public_url.clone().or(acme.as_ref().map(|acme| format!("https://{}", acme.domain))),
        allow_hosts: flags.allow_host.iter().cloned().chain(config::bound_name(hostname)).collect(),
        allow_origins: flags.allow_origin.clone(),
        max_connections: flags.max_connections,
        notify_delay: Duration::from_millis(flags.notify_delay_ms.into()),
        allow_push_origins: flags.allow_push_origin.clone(),
        tls,
        acme,
        ..Options::default()
    })
}

/// The directory holds the certificate's key and every session's title, so it is made private.
fn lock(dir: &DataDir) -> anyhow::Result<File> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&dir.0)?;
    ensure!(fs::metadata(&dir.0)?.mode() & STICKY == 0, "other users share it; name a directory inside it");
    ensure!(!dir.0.join("sessions").exists(), "it is a daemon's; give the hub a --data-dir of its own");
    fs::set_permissions(&dir.0, fs::Permissions::from_mode(0o700))?;
    let lock = File::options().create(true).append(true).open(dir.0.join(HUB_LOCK_FILE))?;
    lock.try_lock().ok().context("another hub is running there")?;
    Ok(lock)
}
