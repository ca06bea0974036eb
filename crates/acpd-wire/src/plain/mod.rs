//! The plain forms of richer updates and questions, for a client that does not understand those.
//!
//! An agent is initialized once for all its clients, and then sends only its richest forms. The log keeps them, and
//! each reader that needs to has a [`Translator`].

mod calls;
mod forms;
mod plans;
mod subagents;
mod terminals;
mod texts;

pub use forms::{choice_answer, choice_request, form_notice};
pub use terminals::{OUTPUT_KEYS, terminal_output, without_terminal};

use crate::text::cut_message;
use crate::{Json, Object};
use texts::Texts;

/// The richer forms that a client takes as they are. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Understood {
    /// `plan_update` and `plan_removed`.
    pub plans: bool,
    /// `notice`.
    pub notices: bool,
    /// `compaction_update` and `compaction_summary_chunk`.
    pub compaction: bool,
    /// `subagent_update`, messages between sessions, and updates under a subagent's id.
    pub subagents: bool,
    /// The one of [`OUTPUT_KEYS`] under which it takes a command's output.
    pub output_key: Option<&'static str>,
}

impl Understood {
    /// Whether a translation can depend on earlier updates.
    pub fn needs_context(&self) -> bool {
        !(self.plans && self.compaction && self.subagents && self.output_key.is_some())
    }
}

/// What a client is sent for an update.
#[derive(Clone, Debug, PartialEq)]
pub enum Translation {
    /// The update as it is.
    Same,
    /// This update. For a client that knows no subagents, it belongs to the root session.
    Plain(Json),
    /// Nothing: a later update will show what this one adds, or it adds nothing.
    Nothing,
}

impl From<Option<Object>> for Translation {
    fn from(update: Option<Object>) -> Self {
        update.map_or(Translation::Nothing, |update| Translation::Plain(update.into()))
    }
}

/// Translates one session's updates, in their order, for one client.
#[derive(Default)]
pub struct Translator {
    /// What needs no translation.
    pub understood: Understood,
    /// The updates are folded history, so no later one can be counted on to show what is held back.
    pub is_history: bool,
    plans: plans::Plans,
    /// The content of the tool calls that stand for subagents, messages and compactions.
    calls: Texts<calls::Origin>,
    /// The output of running commands, each with the other content of its tool call.
    outputs: Texts<Vec<Json>>,
}

impl Translator {
    /// For live updates.
    pub fn live(understood: Understood) -> Self {
        Translator { understood, ..Translator::default() }
    }

    /// For folded history.
    pub fn history(understood: Understood) -> Self {
        Translator { is_history: true, ..Translator::live(understood) }
    }

    /// Takes the next update, its [kind](crate::update_kind), and the subagent that sent it, if one did.
    #[inline]
    pub fn translate(&mut self, kind: &str, update: &str, subagent: Option<&str>) -> Translation {
        if kind == "agent_message_chunk" && subagent.is_none() && !self.plans.ends_mid_line {
            return Translation::Same;
        }
        self.translate_rare(kind, update, subagent)
    }

    fn translate_rare(&mut self, kind: &str, update: &str, subagent: Option<&str>) -> Translation {
        let Understood { plans, notices, compaction, subagents, .. } = self.understood;
        let fields = || Object::parse(update);
        let hidden = subagent.filter(|_| !subagents);
        match (kind, hidden) {
            ("tool_call" | "tool_call_update", _) => match self.tool_call(update, subagent) {
                Translation::Same if hidden.is_some() => Some(fields()).into(),
                translation => translation,
            },
            ("notice", _) if !notices => Translation::Plain(notice_as_text(&fields())),
            ("notice", Some(_)) => Some(fields()).into(),
            ("subagent_update", _) if !subagents => self.subagent(&fields(), subagent).into(),
            ("session_message" | "session_message_chunk", _) if !subagents => self.message(&fields(), subagent).into(),
            ("agent_message_chunk", Some(subagent)) => self.subagent_says(&fields(), subagent).into(),
            // A subagent's options, usage and plans would pass for those of the root.
            (_, Some(_)) => Translation::Nothing,
            ("compaction_update" | "compaction_summary_chunk", _) if !compaction => self.compaction(&fields()).into(),
            ("plan_update", _) if !plans => self.plans.updated(&fields(), subagent).into(),
            ("plan_removed", _) if !plans => self.plans.removed(&fields(), subagent).into(),
            ("agent_message_chunk", _) if subagent.is_none() => Some(self.plans.set_apart(fields())).into(),
            _ => Translation::Same,
        }
    }
}

/// A `notice` with this severity and title.
pub fn notice(severity: &str, title: &str) -> Object {
    Object::default().with("sessionUpdate", "notice").with("severity", severity).with("title", title)
}

/// A quotation in the reply. Its content has the notice in `_meta.acpd.notice`, for a client that shows it apart.
pub fn notice_as_text(notice: &Object) -> Json {
    let text = match notice_parts(notice) {
        (title, Some(description)) => format!("**{title}** {description}"),
        (title, None) => format!("**{title}**"),
    };
    let quoted = String::from_iter(text.lines().map(|line| format!("> {line}\n")));
    let mut original = notice.clone();
    original.remove("sessionUpdate");
    let mut content = text_block(&format!("\n\n{quoted}\n")).fields();
    content.set_path(&["_meta", "acpd", "notice"], original);
    reply(content.into()).into()
}

/// What a notice says, as plain text.
pub fn notice_text(notice: &Object) -> String {
    match notice_parts(notice) {
        (title, Some(description)) => format!("{title} {description}"),
        (title, None) => title,
    }
}

/// The title, which ends in one colon if a description follows, and that description.
fn notice_parts(notice: &Object) -> (String, Option<String>) {
    let title = notice.string("title").map(cut_message).unwrap_or_default();
    match notice.string("description").map(cut_message).filter(|description| !description.is_empty()) {
        Some(description) => (format!("{}:", title.trim_end_matches(':')), Some(description)),
        None => (title, None),
    }
}

/// A code block that nothing in `text` can close.
pub fn fenced(language: &str, text: &str) -> String {
    let fence = fence_for(text);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// The line that ends a code block of `text`.
pub fn fence_for(text: &str) -> String {
    let (mut longest, mut run, mut next) = (0, 0, 0);
    for at in memchr::memchr_iter(b'`', text.as_bytes()) {
        (run, next) = (if at == next { run + 1 } else { 1 }, at + 1);
        longest = longest.max(run);
    }
    "`".repeat((longest + 1).max(3))
}

/// The text of a content block or of a list of them. Any other block goes by its type and address.
pub fn text_of(content: &Json) -> String {
    let blocks: Vec<Object> = content.decode().unwrap_or_else(|| vec![content.fields()]);
    let text = |block: &Object| {
        let name = Vec::from_iter(["type", "uri"].into_iter().filter_map(|key| block.string(key)));
        block.string("text").unwrap_or_else(|| format!("[{}]", name.join(" ")))
    };
    blocks.iter().map(text).reduce(|all, text| all + "\n\n" + &text).unwrap_or_default()
}

fn text_block(text: &str) -> Json {
    Object::default().with("type", "text").with("text", text).into()
}

/// A part of a tool call's content.
fn text_part(text: &str) -> Json {
    Object::default().with("type", "content").with("content", text_block(text)).into()
}

fn reply(content: Json) -> Object {
    Object::default().with("sessionUpdate", "agent_message_chunk").with("content", content)
}
