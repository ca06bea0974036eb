//! Decides which agents to serve.

use super::Flags;
use super::values::suggestion;
use crate::demo;
use acpd_bridge::agent::presets::{AgentSpec, Known};
use anyhow::{Context, ensure};

/// The default agent comes first: the command, else the first that is `named`, else the first on `PATH`, else the demo.
pub fn choose(flags: &Flags, named: Vec<AgentSpec>, notes: &mut Vec<String>) -> anyhow::Result<Vec<AgentSpec>> {
    let mut agents = Vec::from_iter(from_command(&flags.command)?);
    for agent in named {
        if agents.iter().all(|chosen| chosen.name != agent.name) {
            agents.push(agent);
        }
    }
    if agents.is_empty() {
        agents = installed(notes)?;
    }

    let enforces = flags.mcp_budget_mode.as_deref() == Some("enforce");
    ensure!(!enforces || flags.mcp_client_budget.is_some(), "--mcp-budget-mode enforce needs --mcp-client-budget");
    let budget = flags.mcp_client_budget.map(|budget| budget.to_string());
    let mode = flags.mcp_budget_mode.clone().or(budget.as_ref().map(|_| "warn".into()));
    let variables = [("QWEN_SERVE_MCP_CLIENT_BUDGET", budget), ("QWEN_SERVE_MCP_BUDGET_MODE", mode)];
    let variables =
        variables.into_iter().filter(|(_, value)| value.is_some()).map(|(name, value)| (name.into(), value));
    for (place, agent) in agents.iter_mut().enumerate() {
        agent.env.extend(variables.clone());
        if place == 0 && flags.mode.is_some() {
            agent.mode = flags.mode.clone();
        }
        if let Some(advice) = cannot_start(agent) {
            notes.push(advice);
        } else if !demo::is(agent) {
            notes.extend(agent.startup_notes());
        }
    }
    Ok(agents)
}

/// The usual reasons. The daemon starts anyway, and works once the program is there.
fn cannot_start(agent: &AgentSpec) -> Option<String> {
    let program = agent.command.first()?;
    if agent.command.len() == 1 && program.contains(' ') && !std::path::Path::new(program).exists() {
        return Some(format!("No program is named {program:?}. Give the command and its arguments as separate words."));
    }
    let known = agent.known().filter(|known| AgentSpec::from(*known).command.first() == Some(program))?;
    let usual = AgentSpec::from(known).command;
    if agent.command.len() == 1 && usual.len() > 1 {
        return Some(format!("{program} alone does not speak ACP. Use `acpd serve -- {}`.", usual.join(" ")));
    }
    let is_installed = AgentSpec::find_installed().iter().any(|found| found.name == known.name());
    (!is_installed)
        .then(|| format!("{program} is not on PATH, so no session can start: npm install -g {}", known.package()))
}

/// A relative program is meant from here, but is started in a session's directory.
fn from_command(command: &[String]) -> anyhow::Result<Option<AgentSpec>> {
    let mut command = command.to_vec();
    let Some(program) = command.first_mut() else { return Ok(None) };
    ensure!(!program.is_empty(), "the agent's command after -- is empty");
    if program.contains('/') {
        *program = std::path::absolute(&program)?.to_string_lossy().into_owned();
    }
    Ok(Some(AgentSpec::from_command(command)))
}

pub fn by_name(name: &str, tables: &[AgentSpec]) -> anyhow::Result<AgentSpec> {
    match tables.iter().find(|table| table.name == name).cloned().or_else(|| AgentSpec::preset(name)) {
        None if name == demo::NAME => demo::spec(),
        found => found.with_context(|| {
            let presets = Known::ALL.iter().map(|known| known.name());
            let known =
                Vec::from_iter(tables.iter().map(|table| table.name.as_str()).chain(presets).chain([demo::NAME]));
            format!("no agent is named {name:?}: there are {}{}", known.join(", "), suggestion(name, known.clone()))
        }),
    }
}

/// Every preset on `PATH`. The bridge starts only the first before a session needs it.
fn installed(notes: &mut Vec<String>) -> anyhow::Result<Vec<AgentSpec>> {
    let mut found = AgentSpec::find_installed();
    found.iter_mut().skip(1).for_each(|other| other.is_spare = true);
    match &found[..] {
        [] => {
            let known = Known::ALL.map(|known| known.name()).join(", ");
            notes.push(format!(
                "No known agent ({known}) is on PATH, so this is the built-in demo agent. \
                 Install one and start again, or name any ACP agent: acpd serve -- COMMAND"
            ));
            return Ok(vec![demo::spec()?]);
        }
        [_] => {}
        [first, ..] => notes.push(format!(
            "Sessions use {} unless you choose another, as in `acpd prompt --agent NAME`. Each starts when it is needed.",
            first.name
        )),
    }
    Ok(found)
}
