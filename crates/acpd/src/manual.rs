//! `acpd completions` and `acpd man`, both made from the command line's own definition.

use anyhow::Context;
use std::io::{self, Write};
use std::path::PathBuf;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd completions bash > ~/.local/share/bash-completion/completions/acpd")]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut command: clap::Command) -> anyhow::Result<()> {
        // The generator panics if a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "acpd", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}

/// Write a manual page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd man ~/.local/share/man/man1")]
pub struct Man {
    /// Where to put the pages [default: print only acpd.1, on stdout]
    dir: Option<PathBuf>,
}

impl Man {
    pub fn run(self, command: clap::Command) -> anyhow::Result<()> {
        let Some(dir) = self.dir else { return Ok(clap_mangen::Man::new(command).render(&mut io::stdout())?) };
        let written = std::fs::create_dir_all(&dir).and_then(|()| clap_mangen::generate_to(command, &dir));
        written.with_context(|| format!("cannot write to {}", dir.display()))
    }
}
