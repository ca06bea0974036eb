//! The command line and configuration of acpd.

mod cli;
mod commands;
mod conceal;
mod config;
mod data_dir;
mod demo;
mod help;
mod hub;
mod input;
mod locate;
mod manage;
mod manual;
mod restart;
mod serve;
mod service;
mod socket;
mod text;
mod token_files;

use std::process::ExitCode;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    if cli::first_argument_is("keeper") {
        return acpd_process::keeper_main();
    }
    cli::run(cli::parse()).unwrap_or_else(commands::fail)
}

/// The definition of the command line, for checking arguments without running them.
pub fn command_line() -> clap::Command {
    cli::definition()
}
