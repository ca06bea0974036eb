//! `acpd serve`: the daemon's life, from its settings to its last signal.

pub mod allocator;
pub mod logging;
pub mod runtime;
pub mod signals;
mod welcome;

use crate::config::Config;
use crate::data_dir::Address;
use crate::restart::{Restarter, restart_on_panic};
use crate::socket;
use crate::token_files::TokenFiles;
use acpd_bridge::agent::Environments;
use acpd_bridge::{Bridge, Prepared, Stop};
use acpd_process::{Ceiling, KeeperOptions, Keepers, raise_descriptor_limit};
use acpd_server::{Order, Secrets, Server};
use anyhow::{Context, bail};
use parking_lot::Mutex;
use signals::{Request, Signals};
use std::ffi::OsString;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;

/// `arguments` are those after `serve`.
pub async fn run(arguments: Vec<OsString>) -> anyhow::Result<ExitCode> {
    // It is never dropped: `acpd stop` waits for the lock on the address, which is to go only with the process.
    let restarter: &Mutex<_> = Box::leak(Box::new(Mutex::new(Restarter::inherit())));
    // Tokens pass through its memory, whether or not it was given one.
    acpd_process::conceal::close_memory();
    let fall_back = |error| restarter.lock().fall_back(error);
    restarter.lock().check_panics()?;
    let masked = restarter.lock().masked_token();
    let config = Config::load(arguments, masked).map_err(fall_back)?;
    restarter.lock().mask_token(config.token);
    if restarter.lock().is_trial() {
        acpd_bridge::DataDir::check_format(&config.data_dir.0)?;
        return restarter.lock().pass_trial(&config.data_dir.0);
    }
    let adopt_window = config.flags.times.adopt_window_ms;
    let keeping = KeeperOptions { adopt_window, ..KeeperOptions::for_current_exe(config.data_dir.keepers()) };
    let keepers = Arc::new(Keepers::new(keeping));
    restart_on_panic(restarter, keepers.clone());
    let mut signals = Signals::catch().map_err(|error| fall_back(error.into()))?;
    let failure = match serve(&config, restarter, keepers, &mut signals).await {
        Ok(Ending::Stop) => return Ok(ExitCode::SUCCESS),
        Ok(Ending::Restart) => None,
        Err(error) => Some(error),
    };
    if signals.release().await {
        restarter.lock().pass_on_stop();
    }
    let error = failure.unwrap_or_else(|| restarter.lock().hand_over());
    Err(fall_back(error))
}

async fn serve(
    config: &Config,
    restarter: &Mutex<Restarter>,
    keepers: Arc<Keepers>,
    signals: &mut Signals,
) -> anyhow::Result<Ending> {
    let data_dir = &config.data_dir;
    let _log = logging::start(config.flags.log_level, &config.flags.log_format);
    if let Some(cause) = restarter.lock().panic() {
        tracing::error!("The daemon has restarted, because it {cause}");
    }
    raise_descriptor_limit();
    let socket = listen(config, &mut restarter.lock())?;
    let bound = socket.local_addr()?;

    let environments = restarter.lock().environments().context("cannot read the editors' environments")?;
    let prepared = prepare_bridge(config, keepers.clone(), environments).await?;
    let bridge = prepared.bridge().clone();
    let opened = async {
        let token_files = TokenFiles::stage(data_dir, bridge.catalog()).await?;
        let owners = socket::listen(data_dir, restarter.lock().owners()?);
        let owners = owners.inspect_err(|cause| {
            tracing::warn!("Commands need a token, since no socket can be made in the data directory: {cause}");
        });
        let owners = owners.ok();
        let (network, local) = (socket.try_clone()?, owners.as_ref().map(UnixListener::try_clone).transpose()?);
        let secrets = Secrets { shared: config.token, optional: config.flags.no_auth };
        let (server, accept) = Server::prepare(bridge.clone(), network, local, config.options.clone(), secrets).await?;
        let address = Address {
            url: server.local_url().to_owned(),
            pid: std::process::id(),
            workspaces: config.workspaces.clone(),
            has_given_token: config.token.is_some(),
            has_socket: owners.is_some(),
            ceiling: Some(Ceiling::own()),
        };
        // On a full disk the daemon still starts, so that sessions can be deleted.
        let published = data_dir.publish(&address).inspect_err(|cause| {
            tracing::warn!("Commands need --url to find this daemon, since its address cannot be written: {cause}");
        });
        // This upgrades the data directory, so it comes last: until now the old binary could take over again.
        prepared.start().await?;
        restarter.lock().ready(socket.into(), owners, published.ok(), &data_dir.0);
        if let Err(cause) = token_files.remove(config.flags.token_file.as_deref()).await {
            tracing::warn!("A token of an earlier version stays in its file until the next start: {cause:#}");
        }
        accept();
        anyhow::Ok(server)
    };
    let mut server = match opened.await {
        Ok(server) => server,
        Err(error) => {
            bridge.suspend().await;
            return Err(error);
        }
    };
    if let Some(cause) = restarter.lock().failure() {
        tracing::error!("The restart was undone: {cause}");
        server.report_failed_restart(cause);
    }
    allocator::trim();
    welcome::print(config, bound, &server, bridge.catalog().has_generated_token());

    if let Ending::Restart = next_ending(&mut server, signals, restarter).await {
        tracing::info!("Restarting");
        let drained = tokio::select! {
            biased;
            () = signals.stop() => false,
            () = server.drain() => true,
        };
        if drained {
            keepers.announce_successor();
            bridge.suspend().await;
            server.stop().await;
            if let Err(cause) = restarter.lock().pass_on_environments(&bridge.environments()) {
                tracing::warn!("Only the editors that are open can give their environments again: {cause}");
            }
            return Ok(Ending::Restart);
        }
    }
    // If a panic cuts this stop short, the next image finishes it.
    restarter.lock().pass_on_stop();
    tracing::info!("Stopping; a second signal kills the agents at once");
    let mut graceful = pin!(bridge.shutdown(Stop::Graceful));
    tokio::select! {
        () = &mut graceful => {}
        () = signals.stop() => bridge.shutdown(Stop::Immediate).await,
    }
    server.stop().await;
    socket::remove(data_dir);
    Ok(Ending::Stop)
}

/// A restart keeps its socket, unless it was asked for and the settings now name another address.
fn listen(config: &Config, restarter: &mut Restarter) -> anyhow::Result<TcpListener> {
    let Some(kept) = restarter.listener()? else { return check_alone(config).and_then(|()| bind(config.address)) };
    let (old, mut wanted) = (kept.local_addr()?, config.address);
    if wanted.port() == 0 {
        wanted.set_port(old.port());
    }
    if wanted == old || restarter.failure().is_some() || restarter.panic().is_some() {
        return Ok(kept);
    }
    // The two addresses may overlap, so the old socket goes first, and is made again if the new one cannot be.
    drop(kept);
    restarter.set_listener(None);
    let moved = bind(wanted);
    restarter.set_listener(moved.as_ref().map_or_else(|_| TcpListener::bind(old), TcpListener::try_clone).ok());
    moved
}

fn check_alone(config: &Config) -> anyhow::Result<()> {
    if let Some(Address { url, pid, .. }) = config.data_dir.address() {
        bail!(
            "a daemon (pid {pid}) is already serving {} at {url}; give it this directory with \
             `acpd workspace add .`, stop it with `acpd stop`, or give this one another --port and --data-dir",
            config.data_dir.0.display()
        );
    }
    Ok(())
}

pub fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).with_context(|| format!("cannot listen on {address} (see --port and --hostname)"))
}

async fn prepare_bridge(
    config: &Config,
    keepers: Arc<Keepers>,
    environments: Environments,
) -> acpd_bridge::Result<Prepared> {
    let mut builder = Bridge::builder(&config.data_dir.0).settings(config.settings.clone()).rules(config.rules.clone());
    builder = config.agents.iter().cloned().fold(builder, |builder, agent| builder.agent(agent));
    builder = config.workspaces.iter().fold(builder, |builder, path| builder.workspace(path));
    builder = config.private_paths.iter().fold(builder, |builder, path| builder.private_path(path));
    builder.channels(keepers).environments(environments).prepare().await
}

enum Ending {
    Stop,
    Restart,
}

async fn next_ending(server: &mut Server, signals: &mut Signals, restarter: &Mutex<Restarter>) -> Ending {
    if restarter.lock().must_stop() {
        return Ending::Stop;
    }
    loop {
        let order = tokio::select! {
            order = server.next_order() => order,
            request = signals.next() => {
                let Request::Reload = request else { return Ending::Stop };
                logging::reloaded(server.reload_tls());
                continue;
            }
        };
        let Order::Restart(reply) = order else { return Ending::Stop };
        let trial = restarter.lock().try_successor();
        let verdict = tokio::select! {
            verdict = trial => verdict.map_err(|cause| format!("{cause:#}")),
            () = signals.stop() => return Ending::Stop,
        };
        let _ = reply.send(verdict.clone());
        match verdict {
            Ok(()) => return Ending::Restart,
            Err(cause) => tracing::error!("{cause}"),
        }
    }
}
