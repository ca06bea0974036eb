//! The daemon's log, on stderr.

use std::io::{self, IsTerminal};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// While stderr takes nothing, this many lines wait and further ones are dropped; the daemon goes on.
const WAITING_LINES: usize = 4096;

/// Dropping the guard writes what is waiting.
pub fn start(level: LevelFilter, format: &str) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(WAITING_LINES).finish(io::stderr());
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    let lines = match format {
        "json" => lines.json().flatten_event(true).with_span_list(false).boxed(),
        _ => lines
            .with_target(false)
            .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
            .boxed(),
    };
    // At their finer levels, libraries log headers and frames, and with them tokens and prompts.
    let filter = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("acpd", level);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(filter));
    guard
}

/// Says what SIGHUP has done.
pub fn reloaded(outcome: Result<bool, acpd_server::StartError>) {
    match outcome {
        Ok(true) => tracing::info!("The certificate was read again"),
        Ok(false) => tracing::info!("SIGHUP changes nothing without TLS; `acpd restart` applies new settings"),
        Err(cause) => tracing::error!("The old certificate stays: {cause}"),
    }
}
