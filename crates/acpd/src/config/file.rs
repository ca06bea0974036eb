//! Reads `acpd.toml`. Its errors give a line's number but never its text, which may hold a secret.

use super::values::suggestion;
use crate::input;
use acpd_bridge::agent::presets::AgentSpec;
use acpd_bridge::permission::rules::{Rule, Rules};
use anyhow::{Context, anyhow, bail, ensure};
use etcetera::BaseStrategy;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

const SANDBOX_KEYS: [&str; 5] = ["enabled", "read", "write", "env", "network"];

#[derive(Default)]
pub struct ConfigFile {
    pub path: PathBuf,
    pub settings: Vec<Setting>,
    /// In the file's order.
    pub agents: Vec<AgentSpec>,
    pub rules: Rules,
}

/// One setting from a variable or a file, not yet checked.
pub struct Setting {
    pub key: String,
    pub values: Vec<String>,
    /// The variable's name, or the file and line.
    pub origin: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AgentTable {
    command: Option<Words>,
    #[serde(default, alias = "arguments")]
    args: Vec<String>,
    #[serde(default, alias = "environment")]
    env: BTreeMap<String, String>,
    mode: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a program, or a list of a program and its arguments")]
enum Words {
    One(String),
    More(Vec<String>),
}

impl ConfigFile {
    pub fn usual_path() -> Option<PathBuf> {
        Some(etcetera::choose_base_strategy().ok()?.config_dir().join("acpd/acpd.toml"))
    }

    /// Reads `given`, or else the user's own file if there is one. A workspace's file is never looked for.
    pub fn find(given: Option<&Path>) -> anyhow::Result<Option<Self>> {
        let Some(path) = given.map(Path::to_owned).or_else(Self::usual_path) else { return Ok(None) };
        if given.is_none() && matches!(path.try_exists(), Ok(false)) {
            return Ok(None);
        }
        let text = input::read_text(&path);
        let text = text.with_context(|| format!("cannot read the configuration file {}", path.display()))?;
        Reader { path: &std::path::absolute(&path)?, text: &text }.read().map(Some)
    }

    fn add(&mut self, key: &str, value: &DeValue<'_>, origin: String) -> anyhow::Result<()> {
        let values = match value {
            DeValue::Array(items) => items.iter().map(|item| text_of(item.get_ref())).collect(),
            value => text_of(value).map(|text| vec![text]),
        };
        let values = values.with_context(|| {
            format!("{origin}: the only tables are [agents.NAME], [sandbox] and [[rule]]; settings go above them")
        })?;
        let key = key.replace('_', "-");
        ensure!(self.settings.iter().all(|other| other.key != key), "{origin}: `{key}` is set twice");
        self.settings.push(Setting { key, values, origin });
        Ok(())
    }

    /// A setting's value, for commands that need one or two.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.settings.iter().find(|setting| setting.key == key)?.values.first().map(String::as_str)
    }
}

/// A path in a file starts at that file's directory, or with `~/` at the home directory.
pub fn resolve(base: &Path, path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}

struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
}

impl Reader<'_> {
    fn read(&self) -> anyhow::Result<ConfigFile> {
        let mut file = ConfigFile { path: self.path.to_owned(), ..ConfigFile::default() };
        let document = DeTable::parse(self.text).map_err(|error| self.explain(&error, 0..0))?;
        for (key, value) in in_order(document.into_inner()) {
            let origin = self.origin(key.span());
            match (key.get_ref().as_ref(), value.into_inner()) {
                ("agents", DeValue::Table(agents)) => {
                    file.agents =
                        in_order(agents).map(|(name, table)| self.agent(name, table)).collect::<Result<_, _>>()?;
                }
                ("agents", _) => bail!("{origin}: write each agent as a table, [agents.NAME], or name it in `agent`"),
                ("rule", DeValue::Array(rules)) => {
                    file.rules = Rules::new(rules.into_iter().map(|rule| self.rule(rule)).collect::<Result<_, _>>()?)?;
                }
                ("rule" | "rules", _) => bail!("{origin}: start each rule with [[rule]]"),
                ("sandbox", DeValue::Table(table)) => {
                    for (key, value) in in_order(table) {
                        let (origin, key) = (self.origin(key.span()), key.get_ref().as_ref());
                        let advice = suggestion(key, SANDBOX_KEYS);
                        ensure!(SANDBOX_KEYS.contains(&key), "{origin}: [sandbox] has no setting `{key}`{advice}");
                        let key = if key == "enabled" { "sandbox".into() } else { format!("sandbox-{key}") };
                        file.add(&key, value.get_ref(), origin)?;
                    }
                }
                (key, value) => file.add(key, &value, origin)?,
            }
        }
        Ok(file)
    }

    fn agent(&self, name: Spanned<impl AsRef<str>>, table: Spanned<DeValue<'_>>) -> anyhow::Result<AgentSpec> {
        let (origin, name) = (self.origin(name.span()), name.get_ref().as_ref());
        let fits_url = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        ensure!(fits_url, "{origin}: an agent's name is made of letters, digits, - and _, and {name:?} is not");
        let AgentTable { command, args, env, mode } = self.typed(table)?;
        let mut command = match command {
            Some(Words::One(program)) => vec![program],
            Some(Words::More(words)) => words,
            None => AgentSpec::preset(name).map(|preset| preset.command).unwrap_or_default(),
        };
        let program = command.first_mut().filter(|program| !program.is_empty());
        let program = program.with_context(|| format!("{origin}: the agent `{name}` needs a `command`"))?;
        if let (true, Some(base)) = (program.contains('/'), self.path.parent()) {
            *program = resolve(base, program).to_string_lossy().into_owned();
        }
        command.extend(args);
        let env = env.into_iter().map(|(name, value)| (name, Some(value))).collect();
        Ok(AgentSpec { env, mode, ..AgentSpec::new(name, command) })
    }

    /// Each rule is checked by itself first, so that a fault has a line.
    fn rule(&self, table: Spanned<DeValue<'_>>) -> anyhow::Result<Rule> {
        let origin = self.origin(table.span());
        let rule: Rule = self.typed(table)?;
        let named = Rule { name: rule.name.clone().or(Some("this one".into())), ..rule.clone() };
        Rules::new(vec![named])
            .map_err(|cause| anyhow!("{origin}: {}", cause.to_string().replace(" `this one`", "")))?;
        Ok(rule)
    }

    fn typed<T: DeserializeOwned>(&self, value: Spanned<DeValue<'_>>) -> anyhow::Result<T> {
        let span = value.span();
        T::deserialize(ValueDeserializer::from(value)).map_err(|error| self.explain(&error, span))
    }

    /// serde says "unknown field `a`, expected one of `b`, `c`".
    fn explain(&self, error: &toml::de::Error, around: Range<usize>) -> anyhow::Error {
        let mut quoted = error.message().split('`').skip(1).step_by(2);
        let wrong = quoted.next().filter(|_| error.message().starts_with("unknown "));
        let mut advice = wrong.map(|wrong| suggestion(wrong, quoted)).unwrap_or_default();
        let span = error.span().unwrap_or(around);
        let line = self.text.lines().nth(self.line_number(&span) - 1).unwrap_or_default();
        if advice.is_empty() && line.contains(['\u{a0}', '“', '”', '‘', '’']) {
            advice = "; the line has a no-break space or a curly quote, as text from a web page may".into();
        }
        // serde also says "invalid type: string "a secret", expected a map".
        let message = match error.message().rsplit_once(", expected ") {
            Some((found, wanted)) if found.starts_with("invalid type") => &format!("expected {wanted}"),
            _ => error.message(),
        };
        anyhow!("{}: {message}{advice}", self.origin(span))
    }

    fn origin(&self, span: Range<usize>) -> String {
        format!("{}, line {}", self.path.display(), self.line_number(&span))
    }

    fn line_number(&self, span: &Range<usize>) -> usize {
        1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }
}

fn in_order(table: DeTable<'_>) -> impl Iterator<Item = (Spanned<toml::de::DeString<'_>>, Spanned<DeValue<'_>>)> {
    let mut entries = Vec::from_iter(table);
    entries.sort_by_key(|(key, _)| key.span().start);
    entries.into_iter()
}

fn text_of(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(i128::from_str_radix(number.as_str(), number.radix()).ok()?.to_string()),
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        DeValue::Boolean(switch) => Some(switch.to_string()),
        DeValue::Datetime(time) => Some(time.to_string()),
        DeValue::Array(_) | DeValue::Table(_) => None,
    }
}
