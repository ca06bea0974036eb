//! `acpd print-log`.

use crate::text::{note, safe_json};
use anyhow::Context;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Print sessions' log files as lines of JSON, unpacked
///
/// It needs no daemon, and is safe while one runs. Damaged lines are left out, and then it exits with 1. Logs hold
/// secrets, such as the parameters of MCP servers.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  acpd print-log sessions/ID.jsonl | jq -c 'select(.kind == \"turn_error\") | .data'"
)]
pub struct PrintLog {
    /// A file in the `sessions` folder of a data directory
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl PrintLog {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (mut out, mut exit) = (io::BufWriter::new(io::stdout()), ExitCode::SUCCESS);
        let is_terminal = io::stdout().is_terminal();
        for file in &self.files {
            let print = |lines: &[u8]| match is_terminal {
                true => out.write_all(safe_json(&String::from_utf8_lossy(lines)).as_bytes()),
                false => out.write_all(lines),
            };
            let damage =
                acpd_bridge::read_log(file, print).with_context(|| format!("cannot print {}", file.display()))?;
            out.flush()?;
            if !damage.is_none() {
                note(format_args!("acpd: {}: {damage}", file.display()));
                exit = ExitCode::FAILURE;
            }
        }
        Ok(exit)
    }
}
