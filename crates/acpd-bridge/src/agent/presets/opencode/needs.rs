//! What opencode needs in a sandbox. Its one database also holds commands and permissions, so it shares no records.

use super::{inline_configuration, plugin};
use crate::agent::presets::needs::Needs;
use crate::agent::presets::{AgentSpec, settings_file};
use acpd_process::sandbox::Access;
use std::path::Path;

/// Each provider's name, the variable with its key, and its hosts. It counts if it has a key or a sign-in.
const PROVIDERS: [(&str, &str, &str); 9] = [
    ("anthropic", "ANTHROPIC_API_KEY", "api.anthropic.com console.anthropic.com"),
    ("openai", "OPENAI_API_KEY", "api.openai.com auth.openai.com chatgpt.com"),
    ("google", "GOOGLE_GENERATIVE_AI_API_KEY", "generativelanguage.googleapis.com"),
    ("openrouter", "OPENROUTER_API_KEY", "openrouter.ai"),
    ("deepseek", "DEEPSEEK_API_KEY", "api.deepseek.com"),
    ("groq", "GROQ_API_KEY", "api.groq.com"),
    ("mistral", "MISTRAL_API_KEY", "api.mistral.ai"),
    ("xai", "XAI_API_KEY", "api.x.ai"),
    ("github-copilot", "", "*.githubcopilot.com"),
];

pub(super) fn add(spec: &AgentSpec, _: &Path, needs: &mut Needs) {
    let mut under = |variable, usual| needs.state(spec, variable, usual).join("opencode");
    let [config, data] = [under("XDG_CONFIG_HOME", "~/.config"), under("XDG_DATA_HOME", "~/.local/share")];
    let [state, cache] = [under("XDG_STATE_HOME", "~/.local/state"), under("XDG_CACHE_HOME", "~/.cache")];
    needs.settings(&config, "opencode.json opencode.jsonc config.json AGENTS.md package.json package-lock.json");
    needs.settings(&config, "node_modules agent agents command commands plugin plugins skill skills tool tools");
    needs.settings(&state, "model.json");
    // It keeps the packages of its providers and its list of models there.
    needs.places.push((cache, Access::Layered));
    let named = ["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"].into_iter().filter_map(|name| spec.variable(name));
    let named = Vec::from_iter(named.map(|path| spec.expanded(&path)));
    needs.places.extend(named.iter().cloned().chain(plugin::folder(spec)).map(|path| (path, Access::Read)));
    let files = ["opencode.json", "opencode.jsonc", "config.json"].map(|name| config.join(name));
    let settings = files.iter().chain(&named).filter_map(|path| settings_file::read(path).ok());
    for settings in settings.chain(inline_configuration(spec)) {
        needs.follow_value("", &serde_json::from_str(&settings.to_string()).unwrap_or_default());
    }
    let signed_in = settings_file::read(&data.join("auth.json")).unwrap_or_default();
    needs.logins.push(data.join("auth.json"));
    // It does without its files there if it is not permitted to make them, but exits on a read-only disk.
    needs.directory_names.push(".opencode".into());
    needs.inherit("OPENCODE_*");
    needs.set("OPENCODE_DISABLE_AUTOUPDATE", "1");
    needs.reach("opencode.ai models.dev");
    for (name, key, hosts) in PROVIDERS {
        if signed_in.raw(name).is_some() || !key.is_empty() && spec.variable(key).is_some() {
            needs.inherit(key);
            needs.reach(hosts);
        }
    }
}
