//! The help, the generated manuals and `docs/commands.md` agree with the code.

use crate::run;
use acpd_testkit::Daemon;
use std::collections::BTreeSet;

const COMMANDS_PAGE: &str = include_str!("../../../../docs/commands.md");

async fn commands(daemon: &Daemon) -> Vec<String> {
    let help = run(daemon, &["--help"]).await.ok();
    let definition = acpd::command_line();
    let names = definition.get_subcommands().filter(|command| !command.is_hide_set()).map(|command| command.get_name());
    let names = Vec::from_iter(names.map(String::from));
    for name in &names {
        assert_eq!(help.matches(&format!("\n  {name} ")).count(), 1, "{name} must be in one group:\n{help}");
    }
    names
}

/// The long flag that each line begins with, in a help or in a table.
fn flags(text: &str) -> BTreeSet<&str> {
    let defining = text.lines().filter(|line| ["  -", "      --", "| `-"].iter().any(|start| line.starts_with(start)));
    let flags = defining.filter_map(|line| line.split([' ', '`']).find(|word| word.starts_with("--")));
    flags.filter(|flag| *flag != "--help").collect()
}

fn section(heading: &str) -> Option<&'static str> {
    COMMANDS_PAGE.split("\n## ").find(|section| section.lines().next().unwrap().contains(heading))
}

#[tokio::test]
async fn every_command_has_an_example_a_manual_page_and_completions() {
    let daemon = Daemon::builder().stopped();
    let completions = run(&daemon, &["completions", "bash"]).await.ok();
    run(&daemon, &["man", "pages"]).await.ok();
    let commands = commands(&daemon).await;
    assert!(commands.len() > 15, "{commands:?}");
    for command in commands {
        let help = run(&daemon, &[&command, "--help"]).await.ok();
        assert!(
            help.split_once("Example").is_some_and(|(_, rest)| rest.contains(&format!("acpd {command}"))),
            "{help}"
        );
        assert!(completions.contains(&format!("acpd,{command})")), "{command}");
        assert!(daemon.workspace.join(format!("pages/acpd-{command}.1")).exists(), "{command}");
    }
}

#[tokio::test]
async fn the_page_has_every_command_with_exactly_its_flags() {
    let daemon = Daemon::builder().stopped();
    let common = flags(section("Finding the daemon").unwrap());
    for command in commands(&daemon).await {
        let name = format!("`acpd {command}");
        assert!(COMMANDS_PAGE.contains(&name), "{command} is missing");
        // The commands that manage a daemon are described on other pages.
        let Some(section) = section(&name) else { continue };
        let help = run(&daemon, &[&command, "--help"]).await.ok();
        let mut documented = flags(section);
        documented.extend(common.iter().filter(|_| help.contains("Finding the daemon")));
        assert_eq!(flags(&help), documented, "{command}");
    }
}

#[tokio::test]
async fn the_page_has_the_exit_codes_of_the_help() {
    let help = run(&Daemon::builder().stopped(), &["prompt", "--help"]).await.ok();
    let numbers = |text: &str| Vec::from_iter(text.split_whitespace().filter_map(|word| word.parse::<u8>().ok()));
    assert_eq!(numbers(section("Exit codes").unwrap()), numbers(help.split_once("Exit codes:").unwrap().1));
}

#[tokio::test]
async fn a_wrong_flag_gets_the_tip_that_helps_and_no_other() {
    let daemon = Daemon::builder().stopped();
    for (line, tip) in [
        ("serve --token-qr", "no such setting"),
        ("serve --rate-limit", "no such setting"),
        ("serve --max-sesions 1", "--max-sessions"),
        ("serve --yolo", "--mode"),
        ("serve qwen", "goes after `--`"),
        ("ls --port 1", "--url"),
        ("prompt -d --on-permission allow hello", "[[rule]]"),
    ] {
        let ran = run(&daemon, &Vec::from_iter(line.split(' '))).await;
        let tips = Vec::from_iter(ran.stderr.lines().filter(|line| line.contains("tip: ")));
        assert!(ran.code == 2 && tips.len() == 1 && tips[0].contains(tip), "{ran:?}");
    }
    let builder =
        Daemon::builder().agent_command(&["qwen"]).args(["--no-preheat", "--permission-policy", "designated"]);
    let banner = builder.start().await.stderr();
    assert!(banner.contains("`acpd serve -- qwen --acp`") && banner.contains("Policy     designated"), "{banner}");
}
