//! The `path` condition.

use super::Fit;
use super::request::Request;
use crate::workspace::pattern::{compile, has_wildcard};
use crate::workspace::resolve;
use globset::GlobMatcher;
use std::path::{Path, PathBuf};

/// A path in a request.
pub struct RequestPath {
    /// Where it leads.
    resolved: PathBuf,
    /// The same, but with its last name kept even if that is a link.
    named: PathBuf,
}

impl RequestPath {
    pub fn new(path: &Path) -> Option<Self> {
        let resolved = resolve(path).ok()?;
        let named = match path.parent().zip(path.file_name()) {
            Some((parent, name)) => resolve(parent).ok()?.join(name),
            None => resolved.clone(),
        };
        Some(RequestPath { resolved, named })
    }
}

#[derive(Debug)]
pub struct PathPattern {
    /// The leading names that have no wildcard. A relative one starts from the session's directory.
    base: PathBuf,
    /// What must follow; anything if `None`.
    rest: Option<GlobMatcher>,
}

impl PathPattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let path = from_home(text).ok_or("it is empty, or starts from an unknown home directory")?;
        let names: Vec<_> = text.split('/').collect();
        let wild = names.iter().position(|name| has_wildcard(name)).unwrap_or(names.len());
        let rest: Vec<_> = names[wild..].iter().copied().filter(|name| !matches!(*name, "" | ".")).collect();
        if names.contains(&"..") {
            return Err("it contains `..`; give an absolute path".into());
        }
        let base = path.ancestors().nth(rest.len()).unwrap_or(Path::new(""));
        let base = if base.is_absolute() { resolve(base).map_err(|error| error.to_string())? } else { base.into() };
        if matches!(rest[..], [] | ["**"]) {
            return Ok(PathPattern { base, rest: None });
        }
        Ok(PathPattern { base, rest: Some(compile(&rest.join("/"), true)?) })
    }

    /// For an allow rule. A link in the session's directory does not carry the rule to where it leads.
    pub fn covers(&self, place: &RequestPath, cwd: &Path) -> bool {
        self.matches(&cwd.join(&self.base), &place.resolved)
    }

    /// For a deny or ask rule, which applies under each of a file's names, and to all that is in a directory.
    pub fn fit(&self, request: &Request) -> Fit {
        let glob = self.rest.as_ref().map_or("", |rest| rest.glob().glob());
        let is_anywhere = self.base.as_os_str().is_empty() && glob.starts_with("**/");
        let base = if is_anywhere { PathBuf::from("/") } else { request.cwd.join(&self.base) };
        let bases = [resolve(&base).unwrap_or_else(|_| base.clone()), base];
        let is_hit = |place: &RequestPath| {
            let mut paths = place.resolved.ancestors().chain([&*place.named]);
            paths.any(|path| bases.iter().any(|base| self.matches(base, path)))
        };
        let may_hold_a_hit = |RequestPath { resolved, .. }: &RequestPath| {
            let reaches =
                |base: &PathBuf| base.starts_with(resolved) || (resolved.starts_with(base) && glob.contains('/'));
            bases.iter().any(reaches) && resolved.is_dir()
        };
        if request.paths.iter().any(is_hit) {
            Fit::Yes
        } else if request.arguments.iter().any(is_hit) || request.paths.iter().any(may_hold_a_hit) {
            Fit::Maybe
        } else {
            Fit::No
        }
    }

    fn matches(&self, base: &Path, path: &Path) -> bool {
        path.strip_prefix(base).is_ok_and(|below| {
            self.rest.as_ref().is_none_or(|rest| !below.as_os_str().is_empty() && rest.is_match(below))
        })
    }
}

/// Expands a leading `~`. `None` for an empty path, and for a home that is not known.
pub fn from_home(text: &str) -> Option<PathBuf> {
    match Path::new(text).strip_prefix("~") {
        Ok(below) => Some(std::env::home_dir()?.join(below)),
        Err(_) => (!text.is_empty() && !text.starts_with('~')).then(|| text.into()),
    }
}
