//! The operator's standing answers to permission requests.
//!
//! Doubt always favours asking: an allow rule needs a request that it fully understands, and a deny rule that might
//! apply turns the request over to a person.

#![warn(missing_docs)]

mod command;
mod path;
mod request;
#[cfg(test)]
mod tests;

use crate::{Error, Result};
use acpd_wire::Json;
use command::CommandPattern;
use path::PathPattern;
use request::Request;
use serde::{Deserialize, Deserializer, Serialize};
use std::path::Path;
use std::sync::Arc;

const EXECUTE: &str = "execute";
const KINDS: [&str; 10] =
    ["read", "edit", "delete", "move", "search", EXECUTE, "think", "fetch", "switch_mode", "other"];

/// A later one beats an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    /// Picks the request's `allow_once` option.
    Allow,
    /// Leaves the request to people.
    Ask,
    /// Picks the request's `reject_once` option.
    Deny,
}

/// A `[[rule]]` table. Every condition that is given must hold, each by any of its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Names the rule in the audit trail.
    pub name: Option<String>,
    /// What it does with a request that it applies to.
    pub effect: Effect,
    /// ACP kinds of tool.
    #[serde(default, deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub kind: Vec<String>,
    /// Glob patterns: absolute, from `~/`, or from the session's directory.
    #[serde(default, deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    /// Commands, each word a glob pattern.
    #[serde(default, deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
}

/// What the rules say of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// That of the strongest rule that applies.
    pub effect: Effect,
    /// The rule's name, or else its number and conditions.
    pub rule: String,
}

/// Checked rules. Their order does not matter.
#[derive(Clone, Debug, Default)]
pub struct Rules(Arc<[Checked]>);

impl Rules {
    /// The error names the first faulty rule and its fault.
    pub fn new(rules: Vec<Rule>) -> Result<Rules> {
        let check = |(rule, number): (Rule, usize)| {
            let label = rule.name.clone().unwrap_or_else(|| describe(&rule, number));
            Checked::new(rule, label.clone()).map_err(|why| Error::Invalid(format!("[[rule]] `{label}`: {why}")))
        };
        rules.into_iter().zip(1..).map(check).collect::<Result<_>>().map(Rules)
    }

    /// Whether there is no rule.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a rule could keep a request from being allowed.
    pub(crate) fn may_object(&self) -> bool {
        self.0.iter().any(|rule| rule.effect != Effect::Allow)
    }

    /// What the rules say of a request's `toolCall` in a session whose canonical directory is `cwd`.
    pub fn judge(&self, tool_call: &Json, cwd: &Path) -> Option<Verdict> {
        if self.is_empty() {
            return None;
        }
        let request = Request::read(tool_call, cwd);
        let verdicts = self.0.iter().filter_map(|rule| Some((rule.judge(&request)?, rule)));
        let (effect, rule) = verdicts.rev().max_by_key(|(effect, _)| *effect)?;
        Some(Verdict { effect, rule: rule.label.clone() })
    }
}

/// How well a condition of a deny or ask rule fits a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    No,
    Maybe,
    Yes,
}

#[derive(Debug)]
struct Checked {
    label: String,
    effect: Effect,
    kinds: Vec<String>,
    paths: Vec<PathPattern>,
    commands: Vec<CommandPattern>,
}

impl Checked {
    fn new(rule: Rule, label: String) -> std::result::Result<Self, String> {
        let Rule { effect, kind: mut kinds, path, command, .. } = rule;
        if let Some(unknown) = kinds.iter().find(|kind| !KINDS.contains(&kind.as_str())) {
            return Err(format!("{unknown:?} is not a kind; the kinds are {}", KINDS.join(", ")));
        }
        if effect == Effect::Allow {
            if kinds.is_empty() && !command.is_empty() {
                kinds.push(EXECUTE.into());
            }
            if kinds.is_empty() {
                return Err("an allow rule needs a `kind` or a `command`".into());
            }
            if !path.is_empty() && (!command.is_empty() || kinds.iter().any(|kind| kind == EXECUTE)) {
                return Err("`path` cannot limit an allowed command: agents do not say which files it will use".into());
            }
        }
        let paths = path.iter().map(|text| PathPattern::new(text).map_err(|why| format!("path {text:?}: {why}")));
        let commands =
            command.iter().map(|text| CommandPattern::new(text).map_err(|why| format!("command {text:?}: {why}")));
        let (paths, commands) =
            (paths.collect::<std::result::Result<_, _>>()?, commands.collect::<std::result::Result<_, _>>()?);
        Ok(Checked { label, effect, kinds, paths, commands })
    }

    fn judge(&self, request: &Request) -> Option<Effect> {
        if self.effect == Effect::Allow {
            return self.allows(request).then_some(Effect::Allow);
        }
        // A condition that is not given holds.
        let kind = self.kinds.iter().map(|kind| if *kind == request.kind { Fit::Yes } else { Fit::No }).max();
        let path = self.paths.iter().map(|pattern| pattern.fit(request)).max();
        let command = self.commands.iter().map(|pattern| pattern.fit(&request.script)).max();
        match [kind, path, command].into_iter().flatten().min() {
            Some(Fit::No) => None,
            Some(Fit::Maybe) => Some(Effect::Ask),
            Some(Fit::Yes) | None => Some(self.effect),
        }
    }

    fn allows(&self, request: &Request) -> bool {
        let is_covered = |path| self.paths.iter().any(|pattern| pattern.covers(path, request.cwd));
        request.is_understood
            && self.kinds.contains(&request.kind)
            && (self.paths.is_empty() || (!request.paths.is_empty() && request.paths.iter().all(is_covered)))
            && (self.commands.is_empty() || self.commands.iter().any(|pattern| pattern.covers(&request.script)))
    }
}

fn describe(rule: &Rule, number: usize) -> String {
    let conditions = [&rule.kind, &rule.command, &rule.path].into_iter().filter(|values| !values.is_empty());
    conditions.fold(format!("rule {number}"), |label, values| format!("{label}: {}", values.join(", ")))
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Values {
        One(String),
        More(Vec<String>),
    }
    match Values::deserialize(deserializer)? {
        Values::One(value) => Ok(vec![value]),
        // Read as no condition, it would match everything.
        Values::More(values) if values.is_empty() => Err(serde::de::Error::custom("the list is empty")),
        Values::More(values) => Ok(values),
    }
}
