//! Markdown. The HTML export renders the same text, an item at a time.

use super::items::{Body, Item, Speaker};
use super::{Writer, time_text};
use crate::Summary;
use acpd_wire::plain::{fence_for, terminal_output, without_terminal};
use acpd_wire::{Chunks, Json, Object, SharedText};

const TITLE_BYTES: usize = 1024 * 1024;

pub(super) struct Markdown(pub Summary);

/// A part of an item. Its text may be very long, so it is not copied into a larger one.
pub(super) enum Block {
    Prose(SharedText),
    Code(&'static str, SharedText),
    /// Its media type, and its bytes in base64. Neither needs escapes.
    Image(String, SharedText),
}

impl Block {
    pub fn text(&self) -> &SharedText {
        let (Block::Prose(text) | Block::Code(_, text) | Block::Image(_, text)) = self;
        text
    }

    pub fn write(&self, out: &mut Chunks) {
        let (before, text, after) = match self {
            Block::Prose(text) => (String::new(), text.trim_end(), String::new()),
            Block::Code(language, text) => {
                let fence = fence_for(text);
                (format!("{fence}{language}\n"), text.trim_end_matches('\n'), format!("\n{fence}"))
            }
            Block::Image(media_type, data) => (format!("![image](data:{media_type};base64,"), &**data, ")".into()),
        };
        out.push([&before]);
        self.text().part(text).into_iter().for_each(|text| out.push_shared(text));
        out.push([&after]);
    }
}

impl Writer for Markdown {
    fn begin(&self, out: &mut Chunks) {
        out.push([&preamble(&self.0)]);
    }

    fn write(&self, out: &mut Chunks, item: Item, _: bool) {
        out.push(["\n"]);
        out.push_shared(heading(&item).into());
        for (n, block) in blocks(item.body).iter().enumerate() {
            out.push([if n > 0 { "\n\n" } else { "" }]);
            block.write(out);
        }
        out.push(["\n"]);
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
            // A heading is one line, and a JSON export has the rest.
            let title = &title[..title.floor_char_boundary(TITLE_BYTES)];
            format!("### Tool: {}{}", literal(title), literal(&status))
        }
        Body::Plan(_) => "### Plan".into(),
        Body::Note(_) | Body::Decision(..) => return String::new(),
    };
    format!("{heading}{}\n\n", item.author.as_ref().map(|name| format!(" ({})", literal(name))).unwrap_or_default())
}

pub(super) fn blocks(body: Body) -> Vec<Block> {
    let quote = |text: String| Block::Prose(format!("> {}", literal(&text)).into());
    match body {
        Body::Text(Speaker::Shell, text) => vec![Block::Code("console", text.into())],
        Body::Text(_, text) => vec![Block::Prose(text.into())],
        Body::Attachment(_, block) => vec![content(&block)],
        Body::Tool(call) => tool(&call),
        Body::Plan(entries) => vec![steps(&entries).unwrap_or_else(|| as_json(&entries))],
        Body::Decision(text, call) => [quote(text)].into_iter().chain(tool(&call)).collect(),
        Body::Note(text) => vec![quote(text)],
    }
}

fn as_json(value: &Json) -> Block {
    Block::Code("json", value.shared_text())
}

fn steps(entries: &Json) -> Option<Block> {
    let mut list = String::new();
    for entry in entries.decode::<Vec<Json>>()?.iter().map(Json::fields) {
        let mark = if entry.string("status").as_deref() == Some("completed") { "- [x] " } else { "- [ ] " };
        list.extend([mark, &literal(&entry.string("content").unwrap_or_default()), "\n"]);
    }
    Some(Block::Prose(list.into()))
}

fn tool(call: &Object) -> Vec<Block> {
    // A list of too many values to take apart is shown as it came.
    let parts = |list: &Json| match list.decode::<Vec<Json>>() {
        Some(parts) => Vec::from_iter(parts.iter().map(content)),
        None => vec![as_json(list)],
    };
    let contents = without_terminal(call.clone()).raw("content").map(parts).unwrap_or_default();
    let raw = |key| call.raw(key).filter(|value| value.text() != "{}").map(as_json);
    let printed = terminal_output(call).filter(|text| !text.is_empty()).map(|text| Block::Code("console", text.into()));
    let output = printed.or_else(|| raw("rawOutput").filter(|_| contents.is_empty()));
    raw("rawInput").into_iter().chain(contents).chain(output).collect()
}

/// An ACP content block, or the content of a tool call.
fn content(block: &Json) -> Block {
    let fields = block.fields();
    let text = |key| fields.string(key).unwrap_or_default();
    let plain = |key| {
        Some(text(key)).filter(|text| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=.-".contains(&byte)))
    };
    match (text("type").as_str(), fields.raw("content")) {
        ("content", Some(inner)) if inner.fields().raw("content").is_none() => content(inner),
        ("text", _) => Block::Code("", text("text").into()),
        ("image", _) if let Some((media_type, data)) = plain("mimeType").zip(plain("data")) => {
            Block::Image(media_type, data.into())
        }
        ("diff", _) => {
            let mut diff = format!("--- {}\n", text("path"));
            for (mark, key) in [("-", "oldText"), ("+", "newText")] {
                text(key).lines().for_each(|line| diff.extend([mark, line, "\n"]));
            }
            Block::Code("diff", diff.into())
        }
        _ => as_json(block),
    }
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
