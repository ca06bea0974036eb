//! A list of steps as the one `plan`, and a written plan as part of the reply.

use super::texts::{ALL_BYTES, Texts};
use super::{reply, text_block};
use crate::{Json, Object};

#[derive(Default)]
pub(super) struct Plans {
    /// The key of the list that the client shows.
    list: Option<String>,
    /// What has been sent of each written plan.
    written: Texts<()>,
    /// The reply ends in a plan's last line, which the next message must not continue.
    pub ends_mid_line: bool,
}

fn key_of(plan: &Object, subagent: Option<&str>) -> String {
    Json::of(&(subagent, plan.string("planId"))).to_string()
}

fn list(entries: &Json) -> Object {
    Object::default().with("sessionUpdate", "plan").with("entries", entries)
}

impl Plans {
    pub fn updated(&mut self, update: &Object, subagent: Option<&str>) -> Option<Object> {
        let plan = update.child("plan");
        let key = key_of(&plan, subagent);
        if let Some(entries) = plan.raw("entries") {
            self.list = Some(key);
            return Some(update.raw("_meta").into_iter().fold(list(entries), |list, meta| list.with("_meta", meta)));
        }
        let text = plan.string("content").or_else(|| Some(format!("The plan is in {}\n", plan.string("uri")?)))?;
        // An agent that streams its plan sends all of it each time.
        let kept = if text.len() <= ALL_BYTES { text.clone() } else { String::new() };
        let (earlier, mut news) = (std::mem::replace(&mut self.written.entry(&key).text, kept), text);
        match news.starts_with(&earlier) {
            true => news.replace_range(..earlier.len(), ""),
            false => news.insert_str(0, "\n\n"),
        }
        if news.is_empty() {
            return None;
        }
        self.ends_mid_line = subagent.is_none() && !news.ends_with('\n');
        Some(reply(text_block(&news)).with("messageId", plan.string("planId").unwrap_or(key)))
    }

    pub fn removed(&mut self, update: &Object, subagent: Option<&str>) -> Option<Object> {
        let key = key_of(update, subagent);
        self.written.remove(&key);
        self.list.take_if(|shown| *shown == key).map(|_| list(&Json::of(&[(); 0])))
    }

    /// The chunk that follows a plan, as a new paragraph.
    pub fn set_apart(&mut self, mut chunk: Object) -> Object {
        self.ends_mid_line = false;
        if let Some(mut text) = chunk.child("content").string("text") {
            text.insert_str(0, "\n\n");
            chunk.set_path(&["content", "text"], text);
        }
        chunk
    }
}
