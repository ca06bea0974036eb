//! The command line and configuration of acpd.
#![allow(dead_code)]

mod commands;
mod data_dir;
mod locate;

use clap::Parser;
use std::process::ExitCode;

/// Puts any ACP coding agent on the network.
#[derive(Parser)]
#[command(name = "acpd", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Session(commands::Command),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|role| role == "keeper") {
        return acpd_bridge::agent::process::keeper_main();
    }
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("acpd: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match cli.command {
        Some(Command::Session(command)) => runtime.block_on(commands::run(command)),
        None => Ok(ExitCode::SUCCESS),
    }
}
