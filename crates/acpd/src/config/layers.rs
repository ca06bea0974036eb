//! Flag, then variable, then file. A lower layer's settings become the flags that no higher layer gave, so that one
//! parser checks them all.

use super::Flags;
use super::file::{ConfigFile, Setting};
use super::values::suggestion;
use anyhow::{Context, anyhow, bail};
use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command, CommandFactory, FromArgMatches, Id, ValueHint};
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

/// `qwen serve`'s variables, which rank just below acpd's own. A `!` inverts a switch.
const QWEN_VARIABLES: [(&str, &str); 4] = [
    ("QWEN_SERVER_TOKEN", "token"),
    ("QWEN_SERVE_ACP_HTTP", "!no-acp-http"),
    ("QWEN_SERVE_PROMPT_DEADLINE_MS", "prompt-deadline-ms"),
    ("QWEN_SERVE_WRITER_IDLE_TIMEOUT_MS", "stall-timeout-ms"),
];

pub struct Layers {
    command: Command,
    arguments: Vec<OsString>,
    /// What the lower layers add.
    added: Vec<OsString>,
    /// The settings that a layer has decided.
    decided: Vec<Id>,
    /// By key, for those that a lower layer decided.
    origins: HashMap<String, String>,
}

impl Layers {
    /// Starts from the arguments after `serve`, and adds the environment.
    pub fn new(arguments: Vec<OsString>) -> anyhow::Result<Self> {
        let mut command = Flags::command().no_binary_name(true);
        let given = command.try_get_matches_from_mut(&arguments)?;
        let decided = given.ids().filter(|id| given.value_source(id.as_str()) == Some(ValueSource::CommandLine));
        let decided = decided.cloned().collect();
        let mut layers = Layers { decided, command, arguments, added: Vec::new(), origins: HashMap::new() };
        let own = layers.keys().map(|key| (variable_name(key), key)).collect::<Vec<_>>();
        let own = own.iter().filter_map(|(name, key)| layers.variable(name, key)).collect::<Vec<_>>();
        layers.add(&own, None)?;
        layers
            .add(&Vec::from_iter(QWEN_VARIABLES.iter().filter_map(|(name, key)| layers.variable(name, key))), None)?;
        Ok(layers)
    }

    pub fn add_file(&mut self, file: &ConfigFile) -> anyhow::Result<()> {
        if let Some(setting) = file.settings.iter().find(|setting| setting.key == "config") {
            bail!("{}: a configuration file cannot name another", setting.origin);
        }
        self.add(&file.settings, file.path.parent())
    }

    pub fn flags(&mut self) -> anyhow::Result<Flags> {
        let mut matches = self.command.try_get_matches_from_mut(self.added.iter().chain(&self.arguments))?;
        Ok(Flags::from_arg_matches_mut(&mut matches)?)
    }

    /// Says where a setting came from, if using it has failed.
    pub fn blame<T>(&self, key: &str, outcome: anyhow::Result<T>) -> anyhow::Result<T> {
        match self.origins.get(key) {
            Some(origin) => outcome.with_context(|| origin.clone()),
            None => outcome,
        }
    }

    /// A warning for each variable that is one slip away from a setting's.
    pub fn misspelt_variables(&self) -> Vec<String> {
        let set = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let nearest = |name: String| {
            let names = self.keys().map(variable_name).map(|known| (strsim::osa_distance(&name, &known), known));
            let (_, known) = names.min().filter(|(distance, _)| (1..=2).contains(distance))?;
            Some(format!("{name} is not a setting and is ignored; did you mean {known}?"))
        };
        set.filter(|name| name.starts_with("ACPD_")).filter_map(nearest).collect()
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.command.get_arguments().filter_map(Arg::get_long).filter(|key| *key != "help")
    }

    fn find(&self, key: &str) -> Option<&Arg> {
        let is_alias = |arg: &Arg| arg.get_all_aliases().is_some_and(|aliases| aliases.contains(&key));
        self.command.get_arguments().find(|arg| key != "help" && (arg.get_long() == Some(key) || is_alias(arg)))
    }

    /// A list is separated by commas.
    fn variable(&self, name: &str, key: &str) -> Option<Setting> {
        let text = crate::input::variable(name)?;
        let (key, text) = match key.strip_prefix('!') {
            Some(key) => (key, switch(&text).map_or(text, |on| (!on).to_string())),
            None => (key, text),
        };
        let values = match self.find(key)?.get_action() {
            ArgAction::Append => text.split(',').map(|item| item.trim().to_owned()).collect(),
            _ => vec![text],
        };
        Some(Setting { key: key.to_owned(), values, origin: name.to_owned() })
    }

    /// Every setting is checked, also one that a higher layer overrides. Relative paths start at `base`.
    fn add(&mut self, settings: &[Setting], base: Option<&Path>) -> anyhow::Result<()> {
        let (higher, mut own) = (self.decided.len(), Vec::new());
        for Setting { key, values, origin } in settings {
            let Some(arg) = self.find(key).cloned() else {
                let tables = ["agents", "rule"];
                bail!("{origin}: there is no setting `{key}`{}", suggestion(key, self.keys().chain(tables)));
            };
            let flags = as_flags(&arg, values, base).map_err(|cause| anyhow!("{origin}: `{key}` {cause}"))?;
            own.extend(flags.iter().cloned());
            self.command
                .try_get_matches_from_mut(&own)
                .map_err(|error| anyhow!("{origin}: {}", explain(key, &error)))?;
            let clashes = |a: &Arg, b: &Arg| self.command.get_arg_conflicts_with(a).contains(&b);
            let overrides = |other: &Arg| other == &arg || clashes(other, &arg) || clashes(&arg, other);
            let is_higher = |other: &&Arg| self.decided[..higher].contains(other.get_id());
            let is_set = |other: &Arg| other == &arg || !self.is_off(other);
            if !self.command.get_arguments().filter(is_higher).any(|other| overrides(other) && is_set(other)) {
                self.decided.push(arg.get_id().clone());
                self.origins.insert(key.clone(), origin.clone());
                self.added.extend(flags);
            }
        }
        Ok(())
    }

    /// A switch that a layer turned off clashes with nothing.
    fn is_off(&self, arg: &Arg) -> bool {
        let flag = OsString::from(format!("--{}", arg.get_long().unwrap_or_default()));
        !arg.get_action().takes_values() && !self.added.contains(&flag) && !self.arguments.contains(&flag)
    }
}

fn variable_name(key: &str) -> String {
    format!("ACPD_{}", key.replace('-', "_").to_uppercase())
}

fn switch(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Some(true),
        "false" | "0" | "no" | "off" => Some(false),
        _ => None,
    }
}

fn as_flags(arg: &Arg, values: &[String], base: Option<&Path>) -> Result<Vec<OsString>, String> {
    let name = format!("--{}", arg.get_long().unwrap_or_default());
    let flag = |value: &String| {
        let mut flag = OsString::from(format!("{name}="));
        match base.filter(|_| arg.get_value_hint() == ValueHint::AnyPath && !value.is_empty()) {
            Some(base) => flag.push(super::file::resolve(base, value)),
            None => flag.push(value),
        }
        flag
    };
    match (arg.get_action(), values) {
        (ArgAction::Append, _) | (ArgAction::Set, [_]) => Ok(values.iter().map(flag).collect()),
        (_, [value]) => match switch(value) {
            Some(on) => Ok(Vec::from_iter(on.then(|| name.into()))),
            None => Err(format!("is true or false, not {value:?}")),
        },
        _ => Err("takes one value, not a list".into()),
    }
}

/// clap's complaint, in terms of the key.
fn explain(key: &str, error: &clap::Error) -> String {
    let part = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let value = part(ContextKind::InvalidValue);
    match (error.kind(), std::error::Error::source(error)) {
        (ErrorKind::ArgumentConflict, _) => {
            format!("{} does not go with {}", part(ContextKind::InvalidArg), part(ContextKind::PriorArg))
        }
        (_, Some(cause)) if cause.is::<std::num::ParseIntError>() => {
            format!("`{key}` cannot be {value:?}: write a whole number, 0 or more, with no unit")
        }
        (_, Some(cause)) => format!("`{key}` cannot be {value:?}: {cause}"),
        _ if value.is_empty() => format!("`{key}` cannot be empty"),
        _ => {
            let valid = part(ContextKind::ValidValue);
            format!("`{key}` cannot be {value:?}: it is one of {valid}{}", suggestion(&value, valid.split(", ")))
        }
    }
}
