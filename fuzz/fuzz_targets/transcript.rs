//! Whatever an agent says, its events, its pages in both directions and its exports hold the same text, a tool call
//! ends in its last state, and no markup gets into the HTML.

#![no_main]

use acpd_bridge::export::Format;
use acpd_bridge::transcript::TranscriptPage;
use acpd_bridge::{Session, kind};
use acpd_fuzz::{chunk, converse, events, forget, with_bridge};
use arbitrary::Arbitrary;
use futures_util::TryStreamExt;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const MESSAGE: &str = "agent_message_chunk";

/// All that an export may use, with the attributes that hold nothing active.
const TAGS: &str = "section main html p h1 h2 h3 h4 h5 h6 ul ol li pre code blockquote em strong del hr br a img \
                    input table thead tbody tr th td";
const ATTRIBUTES: &str = "class title alt start type disabled checked";

#[derive(Arbitrary, Debug)]
enum Said<'a> {
    Message(&'a str),
    Annotated {
        text: &'a str,
        note: &'a str,
    },
    Thought(&'a str),
    Tool {
        id: bool,
        begins: bool,
        title: Option<&'a str>,
        output: Option<&'a str>,
    },
    Diff {
        path: &'a str,
        new: &'a str,
    },
    Image {
        media_type: &'a str,
        data: &'a str,
    },
    Plan(&'a str),
    Title(&'a str),
    /// A known kind with fields of any shape.
    Odd {
        kind: u8,
        fields: &'a str,
    },
}

impl Said<'_> {
    fn update(&self) -> Value {
        match *self {
            Said::Message(text) => chunk(MESSAGE, text),
            Said::Annotated { text, note } => {
                json!({"sessionUpdate": MESSAGE, "content": {"type": "text", "text": text, "note": note}})
            }
            Said::Thought(text) => chunk("agent_thought_chunk", text),
            Said::Tool { id, begins, title, output } => json!({
                "sessionUpdate": if begins { "tool_call" } else { "tool_call_update" },
                "toolCallId": id.to_string(),
                "title": title,
                "content": output.map(|text| json!([{"type": "content", "content": {"type": "text", "text": text}}])),
            }),
            Said::Diff { path, new } => {
                let diff = json!({"type": "diff", "path": path, "newText": new});
                json!({"sessionUpdate": "tool_call", "toolCallId": "diff", "content": [diff]})
            }
            Said::Image { media_type, data } => {
                json!({"sessionUpdate": MESSAGE, "content": {"type": "image", "mimeType": media_type, "data": data}})
            }
            Said::Plan(step) => json!({"sessionUpdate": "plan", "entries": [{"content": step}]}),
            Said::Title(title) => json!({"sessionUpdate": "session_info_update", "title": title}),
            Said::Odd { kind, fields } => {
                let kinds = "agent_thought_chunk plan plan_update plan_removed usage_update subagent_update \
                             compaction_update compaction_summary_chunk session_message session_message_chunk unknown";
                let mut update = serde_json::from_str(&format!("{{{fields}}}")).unwrap_or(json!({}));
                update["sessionUpdate"] = kinds.split(' ').cycle().nth(kind.into()).into();
                update
            }
        }
    }
}

/// The agent's messages, and the last title of each tool call.
fn gist<'a>(updates: impl IntoIterator<Item = &'a Value>) -> (String, BTreeMap<String, Value>) {
    let (mut text, mut titles) = (String::new(), BTreeMap::new());
    for update in updates {
        match update["sessionUpdate"].as_str() {
            Some(MESSAGE) => text += update["content"]["text"].as_str().unwrap_or_default(),
            Some("tool_call_update") if update["title"].is_null() => {}
            Some("tool_call" | "tool_call_update") => {
                titles.insert(update["toolCallId"].to_string(), update["title"].clone());
            }
            _ => {}
        }
    }
    (text, titles)
}

fn updates_of(page: &TranscriptPage, limit: usize) -> Vec<Value> {
    assert!(page.entries.iter().count() <= limit && page.after < page.until);
    let updates = page.entries.iter().filter(|entry| entry.kind == kind::UPDATE);
    updates.map(|entry| serde_json::from_str(entry.data).unwrap()).collect()
}

async fn export(session: &Session, format: Format) -> String {
    session.export(format).try_collect().await.unwrap()
}

fn spoken(records: &[Value]) -> String {
    let messages = records.iter().map(|record| &record["message"]).filter(|message| message["role"] == "assistant");
    messages.filter_map(|message| message["parts"][0]["text"].as_str()).collect()
}

fn check_markup(html: &str) {
    let (head, body) = html.split_once("</title>\n<header>").unwrap();
    assert!(!head.split_once("<title>").unwrap().1.contains('<'));
    for tag in body.replacen("</header>", "", 1).split('<').skip(1) {
        let tag = tag.split_once('>').unwrap().0.trim_matches(['/', ' ']);
        let (name, mut rest) = tag.split_once(' ').unwrap_or((tag, ""));
        assert!(TAGS.split(' ').any(|known| known == name), "<{tag}>");
        while !rest.is_empty() {
            let (attribute, value) = rest.trim_start().split_once("=\"").unwrap();
            let is_harmless = match attribute {
                "href" => ["https://", "http://", "mailto:"].iter().any(|scheme| value.starts_with(scheme)),
                "src" => value.starts_with("data:image/") && !value.starts_with("data:image/svg"),
                _ => ATTRIBUTES.split(' ').any(|known| known == attribute),
            };
            assert!(is_harmless, "<{tag}>");
            rest = value.split_once('"').unwrap().1;
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Vec<Said>>)| {
    let limit = usize::from(input.0) + 1;
    let turns: Vec<Vec<_>> = input.1.iter().take(4).map(|turn| turn.iter().map(Said::update).collect()).collect();
    if acpd_wire::check_limits(&json!([[[[&turns]]]]).to_string()).is_err() {
        return;
    }
    let expected = gist(turns.iter().flatten());
    with_bridge(async |bridge| {
        let session = converse(bridge, &turns).await;
        let logged = events(&session, 0).await.into_iter().map(|(_, data)| serde_json::from_str(&data).unwrap());
        assert_eq!(gist(&logged.collect::<Vec<Value>>()), expected);

        let (transcript, mut forwards, mut backwards) = (session.transcript(), Vec::new(), Vec::new());
        let (mut after, mut until) = (0, transcript.last_event_id());
        while after < transcript.last_event_id() {
            let page = transcript.page_after(after, limit).await.unwrap();
            forwards.extend(updates_of(&page, limit));
            after = page.until;
        }
        while until > 0 {
            let page = transcript.until(until).last_page(limit).await.unwrap();
            backwards.splice(..0, updates_of(&page, limit));
            until = page.after;
        }
        assert_eq!(gist(&forwards), expected);
        assert_eq!(gist(&backwards), expected);

        let document: Value = serde_json::from_str(&export(&session, Format::Json).await).unwrap();
        let lines = export(&session, Format::JsonLines).await;
        let records: Vec<Value> = lines.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(document["messages"].as_array(), Some(&records));
        assert_eq!(spoken(&records), expected.0);
        let markdown = export(&session, Format::Markdown).await;
        assert!(records.chunks(1).all(|record| markdown.contains(spoken(record).trim_end())));
        check_markup(&export(&session, Format::Html).await);
        forget(bridge, session.id()).await;
    });
});
