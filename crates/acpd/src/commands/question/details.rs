//! All that a permission request would do, as lines for a terminal. What cannot be shown is said.

use crate::text::{BOLD, DIM, GREEN, RED, YELLOW, items, safe_line, str_of};
use clap::builder::styling::Style;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};
use std::time::Duration;

/// Past this a diff is coarser, and still right.
const DIFF_TIME: Duration = Duration::from_secs(1);
/// A longer run of blank lines is counted, so that it cannot push the text before it off the screen.
const BLANK_LINES: usize = 2;

#[derive(Default)]
struct Lines(Vec<(Style, String)>);

/// `title` is what has been shown of the request already.
pub fn lines_of(params: &Value, title: &str) -> Vec<(Style, String)> {
    let (call, mut lines) = (&params["toolCall"], Lines::default());
    let (input, parts) = (&call["rawInput"], items(&call["content"]));
    let diffs = Vec::from_iter(parts.iter().filter(|part| part["type"] == "diff"));

    match &input["command"] {
        // Some agents give the command only as the title, which has been put on one line.
        Value::Null if call["title"].as_str().is_some_and(|whole| whole != title) => {
            lines.text(BOLD, str_of(&call["title"]))
        }
        Value::Null => {}
        Value::String(command) => lines.text(BOLD, &format!("$ {command}")),
        command => lines.text(BOLD, &format!("$ {command}")),
    }
    match input {
        Value::Object(arguments) => {
            let rest =
                arguments.iter().filter(|(name, value)| *name != "command" && !is_in_a_diff(name, value, &diffs));
            rest.for_each(|(name, value)| lines.argument(name, value));
        }
        Value::Null => {}
        other => lines.text(Style::new(), &format!("{other:#}")),
    }
    let paths = items(&call["locations"]).iter().map(|location| &location["path"]);
    for path in paths.filter(|path| diffs.iter().all(|diff| diff["path"] != **path)) {
        lines.text(Style::new(), &format!("at {}", safe_line(str_of(path))));
    }
    parts.iter().for_each(|part| lines.part(part));

    if input["replace_all"] == true || input["replaceAll"] == true {
        lines.text(YELLOW, "Every match in the file changes, however many there are.");
    }
    if call["kind"] == "edit" && input.is_null() && parts.is_empty() {
        lines.text(YELLOW, "The agent does not say what would change.");
    }
    if let Some(message) = params["message"].as_str().filter(|whole| *whole != title) {
        lines.text(Style::new(), message);
    }
    if let Some(url) = params["url"].as_str() {
        lines.text(BOLD, &format!("Open {}", safe_line(url)));
    }
    if [params, call].iter().any(|part| !part["_meta"]["acpd"]["omittedBytes"].is_null()) {
        lines.text(YELLOW, "This request is too large to show whole. `acpd export` has all of it.");
    }
    lines.0
}

/// Whether an argument only repeats the path or a text of a diff.
fn is_in_a_diff(name: &str, value: &Value, diffs: &[&Value]) -> bool {
    let field = match name {
        "file_path" | "filePath" | "filepath" | "path" => "path",
        "old_string" | "oldString" => "oldText",
        "new_string" | "newString" | "content" => "newText",
        _ => return false,
    };
    value.is_string() && diffs.iter().any(|diff| diff[field] == *value)
}

impl Lines {
    fn text(&mut self, style: Style, text: &str) {
        let is_blank = |line: &str| line.trim_matches([' ', '\t']).is_empty();
        for run in Vec::from_iter(text.lines()).chunk_by(|one, next| is_blank(one) && is_blank(next)) {
            match run.len() {
                count if count > BLANK_LINES => self.0.push((YELLOW, format!("[{count} blank lines]"))),
                _ => self.0.extend(run.iter().map(|line| (style, (*line).to_owned()))),
            }
        }
    }

    fn argument(&mut self, name: &str, value: &Value) {
        let name = safe_line(name);
        match value.as_str().filter(|text| text.contains('\n') && !text.contains('\r')) {
            Some(text) => {
                self.text(Style::new(), &format!("{name}:\n  {}", text.trim_end_matches('\n').replace('\n', "\n  ")))
            }
            None => self.text(Style::new(), &format!("{name}: {value:#}")),
        }
    }

    fn part(&mut self, part: &Value) {
        match (str_of(&part["type"]), part["content"]["text"].as_str()) {
            (_, Some(text)) => self.text(Style::new(), text),
            ("diff", _) => self.diff(part),
            ("terminal", _) => {}
            (other, _) => {
                let kind = safe_line(part["content"]["type"].as_str().unwrap_or(other));
                self.text(YELLOW, &format!("A part of the type \"{kind}\" cannot be shown here."));
            }
        }
    }

    fn diff(&mut self, part: &Value) {
        let (old, new) = (str_of(&part["oldText"]), str_of(&part["newText"]));
        self.text(BOLD, &safe_line(str_of(&part["path"])));
        if old.is_empty() {
            self.text(YELLOW, "This is the whole file. If it exists, all that it holds is replaced.");
        }
        let last_newline_changes = !old.is_empty() && old.ends_with('\n') != new.ends_with('\n');
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
        for hunk in diff.unified_diff().iter_hunks() {
            self.text(DIM, &hunk.header().to_string());
            for change in hunk.iter_changes() {
                let line = change.value().trim_end_matches('\n');
                // A changed line keeps its carriage return, which the screen spells out.
                let (style, line) = match change.tag() {
                    ChangeTag::Delete => (RED, line),
                    ChangeTag::Insert => (GREEN, line),
                    ChangeTag::Equal => (Style::new(), line.trim_end_matches('\r')),
                };
                self.0.push((style, format!("{}{line}", change.tag())));
                if last_newline_changes && change.missing_newline() {
                    self.text(YELLOW, "\\ No newline at the end");
                }
            }
        }
    }
}
