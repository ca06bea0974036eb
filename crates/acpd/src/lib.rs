//! The command line and configuration of acpd.

mod commands;
mod config;
mod data_dir;
mod demo;
mod locate;
mod manage;
mod restart;
mod serve;

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use std::process::ExitCode;

/// Puts any ACP coding agent on the network.
#[derive(Parser)]
#[command(name = "acpd", bin_name = "acpd", version)]
enum Command {
    Serve(Box<config::Flags>),
    #[command(flatten)]
    Session(commands::Command),
    #[command(flatten)]
    Manage(manage::Command),
    #[command(after_help = "Example:\n  acpd restart")]
    Restart(restart::Restart),
    #[command(name = demo::SUBCOMMAND, hide = true)]
    Demo,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    if first_argument_is("keeper") {
        return acpd_bridge::agent::process::keeper_main();
    }
    run(parse()).unwrap_or_else(commands::fail)
}

fn parse() -> Command {
    Command::try_parse().unwrap_or_else(|mut error| {
        let is_word = error.get(ContextKind::InvalidArg).is_some_and(|given| !given.to_string().starts_with('-'));
        if error.kind() == ErrorKind::UnknownArgument && is_word && first_argument_is("serve") {
            let tip = "the agent's command goes after `--`, as in `acpd serve -- qwen --acp`";
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        error.exit()
    })
}

fn first_argument_is(word: &str) -> bool {
    std::env::args_os().nth(1).is_some_and(|first| first == word)
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = match command {
        // The flags are sound. They are parsed once more, over the layers below them.
        Command::Serve(_) => runtime.block_on(serve::run(std::env::args_os().skip(2).collect())),
        Command::Session(command) => runtime.block_on(commands::run(command)),
        Command::Manage(command) => runtime.block_on(command.run()).map(|()| ExitCode::SUCCESS),
        Command::Restart(restart) => runtime.block_on(restart.run()),
        Command::Demo => runtime.block_on(demo::run()).map(|()| ExitCode::SUCCESS),
    };
    // Dropping the runtime would wait for a blocked read of stdin.
    runtime.shutdown_background();
    outcome
}
