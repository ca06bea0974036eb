//! Takes from folded history what can be found: prompts, replies, and the commands and paths of tool calls.

use super::block::Passage;
use crate::log::{Event, kind};
use acpd_wire::event::ShellCommand;
use acpd_wire::search::HitKind;
use acpd_wire::{Object, meta, update_kind};
use serde::{Deserialize, Serialize};

/// A longer message goes on in another passage, which repeats this one's end so that no phrase is cut.
const PASSAGE_BYTES: usize = 64 * 1024;
const REPEATED_BYTES: usize = 256;
/// So much of one event's text is taken, and so much of a command. The index would otherwise hold several copies of it.
const CHUNK_BYTES: usize = 2 * 1024 * 1024;
const COMMAND_BYTES: usize = 16 * 1024;
const PATHS: usize = 256;
/// Beyond this many messages and tool calls, the oldest counts as finished.
const MAX_OPEN: usize = 32;
/// The fields in which agents give a tool its command or its path.
const INPUTS: [&str; 9] =
    ["command", "cmd", "path", "file_path", "filePath", "absolute_path", "dir_path", "pattern", "url"];

/// A passage that has begun.
#[derive(Clone, Serialize, Deserialize)]
pub struct Draft {
    pub passage: Passage,
    /// Where an earlier state of it is in the index.
    pub row: Option<i64>,
    /// The subagent that it is from.
    author: Option<String>,
    /// The id of its tool call or message.
    name: Option<String>,
    prompt: Option<String>,
    /// Its `tool_call` has come. An agent may ask for permission before that.
    is_announced: bool,
}

/// How far a session has been read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub until: u64,
    /// Later events may add to these.
    pub(super) open: Vec<Draft>,
    #[serde(skip)]
    pub(super) finished: Vec<Draft>,
}

impl Progress {
    /// About how much text waits to be stored.
    pub fn bytes(&self) -> usize {
        self.finished.iter().chain(&self.open).map(|draft| draft.passage.text.len()).sum()
    }

    pub fn take(&mut self, entry: &Event) {
        match entry.kind {
            kind::UPDATE => self.take_update(entry),
            // Some agents say what a call does only when they ask about it.
            kind::PERMISSION_REQUEST => self.take_tool(entry, &entry.fields().child("toolCall"), false),
            // A prompt that is taken from the queue ends too, in the middle of another's turn.
            _ if entry.ends_turn() => {
                self.finish(|draft| draft.prompt.as_deref().is_none_or(|its| Some(its) == entry.prompt))
            }
            _ => {
                if let Some(ShellCommand { command, .. }) = entry.parse() {
                    let at = self.draft(entry, HitKind::Tool, None, None);
                    self.append(at, &command);
                    self.finished.push(self.open.remove(at));
                }
            }
        }
        if self.open.len() > MAX_OPEN {
            self.finished.push(self.open.remove(0));
        }
    }

    fn take_update(&mut self, entry: &Event) {
        match &*update_kind(entry.data) {
            "user_message_chunk" => self.take_text(entry, HitKind::Prompt),
            "agent_message_chunk" => self.take_text(entry, HitKind::Reply),
            "agent_thought_chunk" => self.finish_message(&author_of(entry)),
            "tool_call" => {
                let (call, author) = (entry.fields(), author_of(entry));
                // Some agents use an id again for a new tool call.
                let id = call.string("toolCallId");
                self.finish(|draft| {
                    draft.author == author
                        && (draft.passage.kind != HitKind::Tool || draft.is_announced && draft.name == id)
                });
                self.take_tool(entry, &call, true);
            }
            "tool_call_update" => self.take_tool(entry, &entry.fields(), false),
            _ => {}
        }
    }

    fn take_text(&mut self, entry: &Event, kind: HitKind) {
        let (update, author) = (entry.fields(), author_of(entry));
        // acpd repeats a warning as text, for clients that do not read its events.
        if meta::fields(&update).raw("warning").is_some() {
            return;
        }
        let (content, name) = (update.child("content"), update.string("messageId"));
        let link = || Some(format!(" {} ", content.string("uri").or_else(|| content.child("resource").string("uri"))?));
        let Some(text) = content.string("text").or_else(link) else { return };
        let goes_on =
            |draft: &Draft| (draft.passage.kind, &draft.name, draft.prompt.as_deref()) == (kind, &name, entry.prompt);
        self.finish(|draft| draft.author == author && draft.passage.kind != HitKind::Tool && !goes_on(draft));
        let at = self.draft(entry, kind, author, name);
        self.append(at, &text[..text.floor_char_boundary(CHUNK_BYTES)]);
    }

    fn take_tool(&mut self, entry: &Event, call: &Object, is_announced: bool) {
        let Some(id) = call.string("toolCallId") else { return };
        let at = self.draft(entry, HitKind::Tool, author_of(entry), Some(id));
        let input = call.child("rawInput");
        let inputs = INPUTS
            .iter()
            .filter_map(|key| input.string(key).or_else(|| Some(input.get::<Vec<String>>(key)?.join(" "))));
        let lists = ["locations", "content"].into_iter().filter_map(|key| call.get::<Vec<Object>>(key));
        let paths = lists.flatten().filter_map(|item| item.string("path")).take(PATHS);
        for mut said in call.string("title").into_iter().chain(inputs).chain(paths) {
            said.truncate(said.floor_char_boundary(COMMAND_BYTES));
            let text = &self.open[at].passage.text;
            if !text.contains(&said) {
                // A title often grows as the agent learns more.
                let more = if said.contains(text.as_str()) { said } else { format!("{text} · {said}") };
                self.open[at].passage.text.clear();
                self.append(at, &more);
            }
        }
        // It stays open once it has ended, since the fold puts that end before its request for permission.
        self.open[at].is_announced |= is_announced;
    }

    /// The index of the open draft that the entry belongs to, which may be a new one.
    fn draft(&mut self, entry: &Event, kind: HitKind, author: Option<String>, name: Option<String>) -> usize {
        let is_it = |draft: &Draft| (draft.passage.kind, &draft.author, &draft.name) == (kind, &author, &name);
        let at = self.open.iter().position(is_it).unwrap_or(self.open.len());
        if at == self.open.len() {
            let passage = Passage { kind, event_id: 0, at_ms: entry.at_ms, text: String::new() };
            self.open.push(Draft {
                passage,
                row: None,
                author,
                name,
                prompt: entry.prompt.map(Into::into),
                is_announced: false,
            });
        }
        self.open[at].passage.event_id = entry.id.max(self.open[at].passage.event_id);
        at
    }

    fn append(&mut self, at: usize, mut more: &str) {
        let draft = &mut self.open[at];
        loop {
            let text = &mut draft.passage.text;
            let (fitting, rest) = more.split_at(more.floor_char_boundary(PASSAGE_BYTES - text.len()));
            text.push_str(&fitting.replace('\0', " "));
            if rest.is_empty() {
                return;
            }
            let repeated = text[text.floor_char_boundary(text.len() - REPEATED_BYTES)..].to_owned();
            self.finished.push(draft.clone());
            (draft.passage.text, draft.row, more) = (repeated, None, rest);
        }
    }

    fn finish_message(&mut self, author: &Option<String>) {
        self.finish(|draft| draft.author == *author && draft.passage.kind != HitKind::Tool);
    }

    fn finish(&mut self, has_ended: impl Fn(&Draft) -> bool) {
        self.finished.extend(self.open.extract_if(.., |draft| has_ended(draft)));
    }
}

fn author_of(entry: &Event) -> Option<String> {
    entry.extra.and_then(|_| entry.extra_fields().string("sessionId"))
}
