//! Markdown. The HTML export renders the same text, an item at a time.

use super::items::{Body, Item, Speaker};
use super::{Writer, time_text};
use crate::Summary;
use acpd_wire::plain::{self, terminal_output, without_terminal};
use acpd_wire::{Json, Object};

pub(super) struct Markdown(pub Summary);

impl Writer for Markdown {
    fn begin(&mut self, out: &mut String) {
        out.push_str(&preamble(&self.0));
    }

    fn write(&mut self, out: &mut String, item: &Item) {
        out.extend(["\n", &heading(item), body(item).trim_end(), "\n"]);
    }
}

pub(super) fn preamble(summary: &Summary) -> String {
    let title = literal(summary.title.as_deref().unwrap_or(&summary.session_id));
    let facts = [
        ("Session", summary.session_id.to_string()),
        ("Agent", summary.agent.clone()),
        ("Directory", summary.cwd.display().to_string()),
        ("Started", time_text(summary.created_at)),
    ];
    format!("# {title}\n\n{}", facts.map(|(name, value)| format!("- {name}: {}\n", literal(&value))).concat())
}

pub(super) fn heading(item: &Item) -> String {
    let heading = match &item.body {
        Body::Text(speaker, _) | Body::Attachment(speaker, _) => match speaker {
            Speaker::User => "## User".into(),
            Speaker::Agent => "## Assistant".into(),
            Speaker::Thought => "### Thinking".into(),
            Speaker::Shell => "## Shell".into(),
            Speaker::Plan => "### Plan".into(),
            Speaker::Message => "### Message between agents".into(),
            Speaker::Summary => "### Compact conversation".into(),
        },
        Body::Tool(call) => {
            let title = call.string("title").or_else(|| call.string("toolCallId")).unwrap_or_default();
            let status = call.string("status").map(|status| format!(" ({status})")).unwrap_or_default();
            format!("### Tool: {}", literal(&(title + &status)))
        }
        Body::Plan(_) => "### Plan".into(),
        Body::Note(_) | Body::Decision(..) => return String::new(),
    };
    format!("{heading}{}\n\n", item.author.as_ref().map(|name| format!(" ({})", literal(name))).unwrap_or_default())
}

pub(super) fn body(item: &Item) -> String {
    match &item.body {
        Body::Text(Speaker::Shell, text) => fenced("console", text),
        Body::Text(_, text) => text.clone(),
        Body::Attachment(_, block) => content(block),
        Body::Tool(call) => tool(call),
        Body::Plan(entries) => {
            let line = |entry: &serde_json::Value| {
                let mark = if entry["status"] == "completed" { 'x' } else { ' ' };
                format!("- [{mark}] {}\n", literal(entry["content"].as_str().unwrap_or_default()))
            };
            entries.iter().map(line).collect()
        }
        Body::Decision(text, call) => format!("> {}\n\n{}", literal(text), tool(call)),
        Body::Note(text) => format!("> {}", literal(text)),
    }
}

fn tool(call: &Object) -> String {
    let contents: Vec<Json> = without_terminal(call.clone()).get("content").unwrap_or_default();
    let raw = |key| call.raw(key).filter(|value| value.text() != "{}").map(|value| fenced("json", value.text()));
    let printed = terminal_output(call).filter(|text| !text.is_empty()).map(|text| fenced("console", &text));
    let output = printed.or_else(|| raw("rawOutput").filter(|_| contents.is_empty()));
    raw("rawInput").into_iter().chain(contents.iter().map(content)).chain(output).collect()
}

/// An ACP content block, or the content of a tool call.
fn content(block: &Json) -> String {
    let fields = block.fields();
    let text = |key| fields.string(key).unwrap_or_default();
    let is_plain = |text: String| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=.-".contains(&byte));
    match (text("type").as_str(), fields.raw("content")) {
        ("content", Some(inner)) if inner.fields().raw("content").is_none() => content(inner),
        ("text", _) => fenced("", &text("text")),
        ("image", _) if is_plain(text("mimeType")) && is_plain(text("data")) => {
            format!("![image](data:{};base64,{})\n\n", text("mimeType"), text("data"))
        }
        ("diff", _) => {
            let marked = |mark, key| text(key).lines().map(|line| format!("{mark}{line}\n")).collect::<String>();
            fenced("diff", &format!("--- {}\n{}{}", text("path"), marked('-', "oldText"), marked('+', "newText")))
        }
        _ => fenced("json", block.text()),
    }
}

fn fenced(language: &str, text: &str) -> String {
    plain::fenced(language, text) + "\n\n"
}

/// One line that Markdown shows as it is.
fn literal(text: &str) -> String {
    let mut line = String::new();
    for c in text.chars() {
        if r"\`*_[]<>&#|~".contains(c) {
            line.push('\\');
        }
        line.push(if c.is_control() { ' ' } else { c });
    }
    line
}
