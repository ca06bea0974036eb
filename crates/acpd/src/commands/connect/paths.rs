//! Translates the fields that ACP defines as paths, and nothing else.

use acpd_wire::{Json, Message};
use reqwest::Url;
use std::path::{Path, PathBuf};
use std::str::FromStr;

const PATHS: [&str; 4] = ["cwd", "path", "uri", "additionalDirectories"];
/// The fields that lead to those. A tool's raw input and `_meta` belong to the agent, and stay as they are.
const CONTAINERS: [&str; 7] = ["update", "toolCall", "content", "locations", "prompt", "resource", "sessions"];
/// ACP's deepest is `update.content[].content.resource.uri`.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Debug)]
pub struct Mapping {
    local: PathBuf,
    remote: PathBuf,
}

impl FromStr for Mapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let at = text.find("=/").filter(|_| text.starts_with('/'));
        let at = at.ok_or("give two absolute paths, as in /home/me/app=/srv/app")?;
        let tidy = |path: &str| Path::new(path).components().collect();
        Ok(Mapping { local: tidy(&text[..at]), remote: tidy(&text[at + 1..]) })
    }
}

/// Pairs of a prefix and what replaces it.
pub type Prefixes<'a> = Vec<(&'a Path, &'a Path)>;

pub struct PathMap(pub Vec<Mapping>);

impl PathMap {
    pub fn remote_sides(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().map(|pair| pair.remote.clone())
    }

    pub fn to_remote(&self, mut message: Message) -> Message {
        if !self.0.is_empty() {
            Direction(&[self.0.iter().map(|pair| (&*pair.local, &*pair.remote)).collect()]).message(&mut message);
        }
        message
    }

    /// `links` lead from real directories to the editor's names for them, on the daemon's machine. It parses only
    /// the lines that may hold a path.
    pub fn to_local(&self, lines: String, links: Prefixes) -> String {
        if self.0.is_empty() && links.iter().all(|(real, spelt)| real == spelt) || !may_hold_path(&lines) {
            return lines;
        }
        let steps = [links, self.0.iter().map(|pair| (&*pair.remote, &*pair.local)).collect()];
        let translated = |line: &str| {
            let mut message = may_hold_path(line).then(|| Message::parse(line))?.ok()?;
            Direction(&steps).message(&mut message).then(|| format!("{message}\n"))
        };
        lines.split_inclusive('\n').map(|line| translated(line).unwrap_or_else(|| line.to_owned())).collect()
    }
}

pub fn may_hold_path(text: &str) -> bool {
    ["\"cwd\"", "\"path\"", "\"uri\""].iter().any(|key| text.contains(key))
}

/// The replacements that a path goes through, in order. Each function gives `None` where nothing changes.
struct Direction<'a>(&'a [Prefixes<'a>]);

impl Direction<'_> {
    fn message(&self, message: &mut Message) -> bool {
        let body = match message {
            Message::Request { params, .. } | Message::Notification { params, .. } => params,
            // The `content` of a form's answer is what a person typed.
            Message::Response { outcome: Ok(result), .. } if result.fields().raw("action").is_none() => result,
            Message::Response { .. } => return false,
        };
        self.value(body, false, MAX_DEPTH).map(|changed| *body = changed).is_some()
    }

    fn value(&self, value: &Json, is_path: bool, depth: usize) -> Option<Json> {
        let (depth, mut changed) = (depth.checked_sub(1)?, false);
        match value.text().as_bytes().first()? {
            b'"' if is_path => self.text(&value.parse::<String>().ok()?).map(|text| Json::of(&text)),
            b'[' => {
                let mut items: Vec<Json> = value.parse().ok()?;
                for item in &mut items {
                    changed |= self.value(item, is_path, depth).map(|new| *item = new).is_some();
                }
                changed.then(|| Json::of(&items))
            }
            b'{' => {
                let mut fields = value.fields();
                for key in PATHS.into_iter().chain(CONTAINERS) {
                    let new = fields.raw(key).and_then(|field| self.value(field, PATHS.contains(&key), depth));
                    changed |= new.map(|new| fields.insert(key, new)).is_some();
                }
                changed.then(|| fields.into())
            }
            _ => None,
        }
    }

    fn text(&self, text: &str) -> Option<String> {
        if !text.starts_with("file:") {
            return self.path(Path::new(text))?.into_os_string().into_string().ok();
        }
        let old = Url::parse(text).ok()?;
        let mut new = Url::from_file_path(self.path(&old.to_file_path().ok()?)?).ok()?;
        new.set_query(old.query());
        new.set_fragment(old.fragment());
        Some(new.into())
    }

    fn path(&self, path: &Path) -> Option<PathBuf> {
        let new = self.0.iter().fold(path.to_owned(), |path, prefixes| replace_prefix(&path, prefixes).unwrap_or(path));
        (new != path).then_some(new)
    }
}

/// The longest prefix wins, or the first of equal ones, and matches only whole components.
fn replace_prefix(path: &Path, prefixes: &Prefixes) -> Option<PathBuf> {
    let matches = prefixes.iter().filter_map(|(from, to)| Some((path.strip_prefix(from).ok()?, to)));
    let (rest, to) = matches.min_by_key(|(rest, _)| rest.as_os_str().len())?;
    Some(to.components().chain(rest.components()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn to_local(params: Value) -> Value {
        let map = PathMap(["/my app/=/srv/app", "/lib=/srv/app/vendor"].map(|text| text.parse().unwrap()).into());
        let line = map.to_local(format!("{}\n", Message::notification("session/update", params)), Vec::new());
        serde_json::from_str::<Value>(&line).unwrap()["params"].take()
    }

    #[test]
    fn the_longest_prefix_of_whole_components_is_replaced() {
        for (remote, local) in [
            ("/srv/app", "/my app"),
            ("/srv/app/a.rs", "/my app/a.rs"),
            ("/srv/app/vendor/b.rs", "/lib/b.rs"),
            ("/srv/application", "/srv/application"),
            ("file:///srv/app/%C3%A9.rs?symbol=f#L1:2", "file:///my%20app/%C3%A9.rs?symbol=f#L1:2"),
            ("https://example.com/srv/app", "https://example.com/srv/app"),
        ] {
            assert_eq!(to_local(json!({"uri": remote})), json!({"uri": local}));
        }
    }

    #[test]
    fn prose_and_raw_input_stay() {
        let update = |path: &str| {
            let diff = json!({"type": "diff", "path": path, "newText": "/srv/app/a"});
            json!({"update": {"title": "/srv/app/a", "rawInput": {"path": "/srv/app/a"}, "content": [diff]}})
        };
        assert_eq!(to_local(update("/srv/app/a")), update("/my app/a"));
    }

    #[test]
    fn a_mapping_needs_two_absolute_paths() {
        assert!(["/a", "a=/b", "/a=b", "=/b"].iter().all(|text| text.parse::<Mapping>().is_err()));
    }
}
