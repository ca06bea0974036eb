//! Parses the arguments and starts the command.

use crate::{commands, conceal, config, demo, help, hub, manage, manual, restart, serve, service};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser};
use std::process::ExitCode;

/// Puts any ACP coding agent on the network.
#[derive(Parser)]
#[command(name = "acpd", bin_name = "acpd", version)]
pub enum Command {
    Serve(Box<config::Flags>),
    #[command(flatten)]
    Session(commands::Command),
    #[command(flatten)]
    Manage(manage::Command),
    #[command(after_help = "Example:\n  acpd restart")]
    Restart(restart::Restart),
    /// Reach many machines at one address: run a hub, manage its hosts, or join one
    #[command(subcommand)]
    #[command(
        after_help = "Examples:\n  acpd hub serve --acme-domain hub.example.com\n  acpd hub invite laptop\n  acpd hub join hub.example.com CODE"
    )]
    Hub(hub::Command),
    /// Have systemd or launchd keep the daemon running for you
    #[command(subcommand)]
    #[command(
        after_help = "Examples:\n  acpd service install --agent claude --workspace ~/src\n  acpd service uninstall"
    )]
    Service(service::Command),
    Completions(manual::Completions),
    Man(manual::Man),
    #[command(name = demo::SUBCOMMAND, hide = true)]
    Demo,
}

pub fn definition() -> clap::Command {
    help::grouped(Command::command())
}

pub fn parse() -> Command {
    let parsed = definition().try_get_matches().and_then(|matches| Command::from_arg_matches(&matches));
    parsed.unwrap_or_else(|mut error| {
        let part = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
        let (given, similar) = (part(ContextKind::InvalidArg), part(ContextKind::SuggestedArg));
        let is_slip = similar.starts_with(&given) || strsim::osa_distance(&given, &similar) <= 2;
        let is_about_asking = (given.clone() + &part(ContextKind::PriorArg)).contains("--on-permission");
        let tip = match (error.kind(), first_argument_is("serve"), given.as_str()) {
            (ErrorKind::ArgumentConflict, ..) if is_about_asking => {
                "nobody stays to answer for a detached turn: use --mode, or a [[rule]] in acpd.toml"
            }
            (ErrorKind::UnknownArgument, true, word) if !word.starts_with('-') => {
                "the agent's command goes after `--`, as in `acpd serve -- qwen --acp`"
            }
            (ErrorKind::UnknownArgument, _, "--yolo" | "--approval-mode") => "choose the agent's mode with --mode",
            (ErrorKind::UnknownArgument, false, "--port" | "--hostname") => "name the daemon with --url HOST:PORT",
            (ErrorKind::UnknownArgument, true, _) if similar.is_empty() || !is_slip => {
                "acpd has no such setting; a flag of the agent's goes after its command, behind `--`"
            }
            (ErrorKind::UnknownArgument, true, _) => {
                error.remove(ContextKind::Suggested);
                error.exit()
            }
            _ => error.exit(),
        };
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        error.exit()
    })
}

pub fn first_argument_is(word: &str) -> bool {
    std::env::args_os().nth(1).is_some_and(|first| first == word)
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    if !matches!(command, Command::Serve(_)) {
        conceal::hide_commands_token();
    }
    let runtime = match command {
        Command::Serve(_) | Command::Hub(hub::Command::Serve(_)) => serve::runtime::build()?,
        _ => tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .on_thread_park(serve::allocator::trim_now_and_then())
            .build()?,
    };
    let outcome = match command {
        // The flags are sound. They are parsed once more, over the layers below them.
        Command::Serve(_) => serve::runtime::run(&runtime, serve::run(std::env::args_os().skip(2).collect())),
        Command::Hub(command @ hub::Command::Serve(_)) => {
            serve::runtime::run(&runtime, command.run()).map(|()| ExitCode::SUCCESS)
        }
        Command::Hub(command) => runtime.block_on(command.run()).map(|()| ExitCode::SUCCESS),
        Command::Session(command) => runtime.block_on(commands::run(command)),
        Command::Manage(command) => runtime.block_on(command.run()).map(|()| ExitCode::SUCCESS),
        Command::Service(command) => runtime.block_on(command.run()).map(|()| ExitCode::SUCCESS),
        Command::Restart(restart) => runtime.block_on(restart.run()),
        Command::Completions(completions) => completions.run(Command::command()).map(|()| ExitCode::SUCCESS),
        Command::Man(man) => man.run(Command::command()).map(|()| ExitCode::SUCCESS),
        Command::Demo => runtime.block_on(demo::run()).map(|()| ExitCode::SUCCESS),
    };
    // Dropping the runtime would wait for a blocked read of stdin.
    runtime.shutdown_background();
    outcome
}
