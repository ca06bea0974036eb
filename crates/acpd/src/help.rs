//! The first page of the help, which lists the commands by what a person is doing.

use clap::Command;
use std::fmt::Write;

const GROUPS: [(&str, &[&str]); 7] = [
    ("Work with an agent", &["prompt", "attach", "wait", "queue", "cancel", "fork"]),
    ("Answer what it asks", &["approve", "deny", "allow-network"]),
    ("Review what it changed", &["diff", "undo", "redo", "commit", "merge", "worktree"]),
    ("Keep track of sessions", &["ls", "search", "rename", "export", "close", "archive", "rm"]),
    ("Work from elsewhere", &["web", "share", "connect", "hub"]),
    (
        "Run the daemon",
        &["serve", "service", "status", "doctor", "restart", "stop", "workspace", "token", "audit", "print-log"],
    ),
    ("Set up your shell", &["completions", "man"]),
];

/// Clap can list commands only under one heading.
pub fn grouped(command: Command) -> Command {
    let (heading, literal) = (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (group, names) in GROUPS {
        let _ = write!(template, "\n{heading}{group}:{heading:#}\n");
        for listed in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = listed.get_about().cloned().unwrap_or_default();
            let _ = writeln!(template, "  {literal}{:<15}{literal:#}{about}", listed.get_name());
        }
    }
    let _ =
        write!(template, "\n{heading}Options:{heading:#}\n{{options}}\n\n`acpd help COMMAND` has a command's flags.");
    command.help_template(template)
}
