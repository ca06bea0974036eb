//! opencode. None of its modes asks, so it is given permission rules through its environment.
//!
//! Those rules are coarse, and hold wherever the variables arrive. A plugin replaces them with exact ones.

mod needs;
mod plugin;

use super::known::{Defaults, Preset};
use super::{AgentSpec, settings_file};
use acpd_wire::{Json, Object};
use std::path::{Path, PathBuf};

const RULES: &str = "OPENCODE_PERMISSION";
/// acpd adds to the operator's value of this variable.
pub(super) const INLINE_CONFIGURATION: &str = "OPENCODE_CONFIG_CONTENT";

pub(super) const WRAPPED: &str = "This agent asks before it writes only if its command passes on the variable OPENCODE_PERMISSION. \
     It has no subagents unless acpd starts it as `opencode acp`.";

pub(super) const PRESET: Preset = Preset {
    name: "opencode",
    program: "opencode",
    arguments: &["acp"],
    packages: &["opencode-ai"],
    agent_info: Some("OpenCode"),
    asking_modes: &[],
    sign_in_hint: "On the daemon's machine, run `opencode auth login`.",
    env,
    own_mode: |_| None,
    needs: needs::add,
    idle_hosts: "",
};

fn env(spec: &AgentSpec, cwd: &Path) -> Defaults {
    // It also serves its sessions over HTTP on loopback, to anyone unless it has a password.
    let mut env = vec![("OPENCODE_SERVER_PASSWORD", uuid::Uuid::new_v4().simple().to_string())];
    let imposes_rules = spec.mode.is_none() && !keeps_own_rules(spec);
    if imposes_rules {
        // Without the plugin, opencode drops a subagent's question, and the turn never ends.
        env.push((RULES, asking_rules(&configurations(spec, cwd)).with("tas?", "deny").to_string()));
    }
    let Some(mut inline) = inline_configuration(spec) else { return env };
    if imposes_rules {
        // The rules above would beat plan mode's own.
        inline.set_path(&["agent", "plan", "permission", "edi?"], "deny");
    }
    if let Some(path) = plugin::install(spec) {
        let mut plugins: Vec<Json> = inline.get("plugin").unwrap_or_default();
        plugins.push(Json::of(&path.to_string_lossy()));
        inline.set("plugin", plugins);
        env.extend(plugin::impatient_npm(spec));
    }
    env.push((INLINE_CONFIGURATION, inline.to_string()));
    env
}

fn keeps_own_rules(spec: &AgentSpec) -> bool {
    spec.variable(RULES).is_some() || spec.removes(RULES)
}

/// `None` if it cannot be read, which opencode itself reports.
fn inline_configuration(spec: &AgentSpec) -> Option<Object> {
    settings_file::parse(&spec.variable(INLINE_CONFIGURATION).unwrap_or_default()).ok()
}

pub(super) fn note(spec: &AgentSpec) -> Option<String> {
    keeps_own_rules(spec).then(|| format!("{} keeps your own {RULES}, so it may write without asking.", spec.name))
}

/// Asks wherever the user's rules would allow, and denies what they deny.
///
/// The last matching rule wins, and a key that the user's files have too would be merged into its place there. So
/// each tool is named by a pattern, which comes last, and the user's rules for it are repeated.
fn asking_rules(configurations: &[Object]) -> Object {
    let mut permission = Object::default();
    for (tool, key) in [("edit", "edi?"), ("bash", "bas?")] {
        let mut rules = Object::default().with("*", "ask");
        for configuration in configurations {
            let tools = as_rules(configuration.raw("permission"));
            for (_, patterns) in tools.iter().filter(|(name, _)| [tool, "*"].contains(name)) {
                for (pattern, action) in as_rules(Some(patterns)).iter() {
                    rules.remove(pattern);
                    rules.set(pattern, if action.text() == r#""deny""# { "deny" } else { "ask" });
                }
            }
        }
        permission.set(key, rules);
    }
    permission
}

/// A bare action stands for `{"*": action}`.
fn as_rules(value: Option<&Json>) -> Object {
    let Some(value) = value else { return Object::default() };
    value.parse().unwrap_or_else(|_| Object::default().with("*", value))
}

/// The user's configuration, weakest first. opencode itself reports a file that cannot be read.
fn configurations(spec: &AgentSpec, cwd: &Path) -> Vec<Object> {
    let files = |directory: PathBuf| ["opencode.json", "opencode.jsonc"].map(|name| directory.join(name));
    let base = spec.variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(spec.home()?.join(".config")));
    let global = base.map(|base| base.join("opencode"));
    let mut project = Vec::new();
    for directory in cwd.ancestors() {
        project.insert(0, directory);
        if directory.join(".git").exists() {
            break;
        }
    }
    let paths = (global.iter().map(|global| global.join("config.json")))
        .chain(global.iter().cloned().flat_map(files))
        .chain(spec.variable("OPENCODE_CONFIG").map(|path| cwd.join(path)))
        .chain(project.iter().flat_map(|directory| files(directory.to_path_buf())))
        .chain(project.iter().flat_map(|directory| files(directory.join(".opencode"))))
        .chain(spec.variable("OPENCODE_CONFIG_DIR").into_iter().flat_map(|directory| files(cwd.join(directory))));
    paths.filter_map(|path| settings_file::read(&path).ok()).chain(inline_configuration(spec)).collect()
}

#[cfg(test)]
mod tests {
    use super::super::tests::{launched_with, spec};
    use super::*;

    #[test]
    fn what_the_user_allows_is_asked_and_what_they_deny_stays_denied() {
        let project = tempfile::tempdir().unwrap();
        std::fs::create_dir(project.path().join(".git")).unwrap();
        let rules = r#"{"permission": {"edit": "deny", /* mine */ "bash": {"git *": "allow", "rm *": "deny",}}}"#;
        std::fs::write(project.path().join("opencode.jsonc"), rules).unwrap();
        let spec = spec(
            "opencode acp",
            &[("OPENCODE_PURE", "1"), ("XDG_CONFIG_HOME", project.path().to_str().unwrap()), (RULES, "")],
        );
        assert_eq!(
            launched_with(&spec, project.path(), RULES).unwrap(),
            r#"{"edi?":{"*":"deny"},"bas?":{"*":"ask","git *":"ask","rm *":"deny"},"tas?":"deny"}"#
        );
    }

    #[test]
    fn a_script_that_may_hide_opencode_gets_the_rules_and_another_agent_does_not() {
        let rules = |command| launched_with(&spec(command, &[(RULES, "")]), Path::new("/"), RULES).unwrap();
        assert!(rules("./wrapper.sh").contains("ask"));
        assert_eq!(rules("qwen --acp"), "");
    }

    #[test]
    fn each_process_has_its_own_password() {
        let spec = spec("opencode acp --pure", &[("OPENCODE_SERVER_PASSWORD", "")]);
        let password = || launched_with(&spec, Path::new("/"), "OPENCODE_SERVER_PASSWORD").unwrap();
        assert_eq!(password().len(), 32);
        assert_ne!(password(), password());
    }
}
