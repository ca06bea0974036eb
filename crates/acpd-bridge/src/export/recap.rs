//! A short account of a history, for an agent that does not remember it. No model is asked.
//!
//! It reads only the two ends of the log, so its time does not grow with the session.

use super::Format;
use super::items::{Body, Item, Items, Speaker};
use crate::log::Events;
use crate::session::machine::{Forgotten, Machine, RECAP_OPENING};
use crate::transcript::Reading;
use crate::{Result, Session};
use acpd_wire::{Json, Object};
use futures_util::{Stream, TryStreamExt};
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;

const MAX_BYTES: usize = 64_000;
/// A longer message loses its middle.
const MESSAGE_BYTES: usize = 12_000;
/// For the plan, and for the list of files.
const LIST_BYTES: usize = 4000;
/// For a tool call or a note.
const LINE_BYTES: usize = 300;
/// How far it looks from either end.
const MAX_PAGES: usize = 12;
const PAGE_ENTRIES: usize = 400;
/// A longer export goes on being written while the agent reads the recap.
const EXPORT_WAIT: Duration = Duration::from_millis(200);
const GAP: &str = "[Some of the conversation is left out here.]\n\n";
const END: &str = "[End of the recap. The user's new message follows.]\n\n";

impl Session {
    /// Gives the recap, which is empty if nothing was said, and writes the export that it names.
    pub(crate) async fn recap(&self, history: Forgotten) -> Result<String> {
        let resources = &self.driver().resources;
        let mut path = resources.store.export_path(self.id());
        if let Some(sandbox) = self.driver().key().sandbox {
            path = resources.pool.sandboxes.handouts(&sandbox.id).join("transcript.md");
        }
        let file = tokio::fs::File::create(&path).await;
        let (export, id, slices) = (file.is_ok().then_some(path), self.id().clone(), self.export(Format::Markdown));
        let writing = resources.tasks.spawn(async move {
            if let Err(error) = async { save(slices, file?).await }.await {
                tracing::warn!(session = id.as_str(), "the transcript for a recap could not be written: {error}");
            }
        });
        let snapshots = self.driver().look(Machine::latest).snapshots;
        let plan = snapshots.into_iter().filter(|(key, _)| key.starts_with("plan")).map(|(_, event)| event).max();
        let make = move |reading: &Reading| write(reading, history, plan, export.as_deref()).map(Arc::new);
        let transcript = self.transcript().until(history.until);
        let recap = transcript.share(format!("recap {}", history.after), make).await?;
        let _ = tokio::time::timeout(EXPORT_WAIT, writing).await;
        Ok(recap.to_string())
    }
}

async fn save(slices: impl Stream<Item = Result<String>>, mut file: tokio::fs::File) -> io::Result<()> {
    let mut slices = std::pin::pin!(slices);
    while let Some(slice) = slices.try_next().await.map_err(io::Error::other)? {
        file.write_all(slice.as_bytes()).await?;
    }
    file.flush().await
}

fn write(reading: &Reading, history: Forgotten, plan: Option<u64>, export: Option<&Path>) -> io::Result<String> {
    let Some(first) = request_after(reading, history.after)? else { return Ok(String::new()) };
    let recent = recent_items(reading, first.event_id)?;
    let last = match recent.iter().rfind(|item| is_request(item)) {
        Some(item) => Some(item.clone()),
        None => request_after(reading, history.last_turn_after.max(first.event_id))?,
    };
    let head = format!(
        "{RECAP_OPENING} of the conversation so far, which you have not seen. It is a record: do not do again what \
         it shows as done.{}]\n\n{}",
        export.map(|path| format!(" The whole transcript is in the file {}", path.display())).unwrap_or_default(),
        entry(&first).unwrap_or_default()
    );
    let plan = plan.filter(|event| *event > history.after).map(|event| reading.event(event)).transpose()?;
    let plan = plan.map(|events| items_in(&events, reading)).transpose()?.and_then(|mut items| items.pop());
    let tail = [
        section("The plan:", plan.map(|item| plan_text(&item.body)).unwrap_or_default()),
        section("Files that the agent changed in the latest turns:", changed_files(&recent)),
        END.into(),
    ]
    .concat();

    // The latest request is kept, even if its turn was too long to show.
    let last_entry = last.as_ref().and_then(entry).unwrap_or_default();
    let mut room = MAX_BYTES.saturating_sub(head.len() + tail.len() + last_entry.len() + 2 * GAP.len());
    let mut shown = Vec::new();
    let mut oldest_shown = u64::MAX;
    for (item, text) in recent.iter().rev().map(|item| (item, entry(item).unwrap_or_default())) {
        let is_last_request = last.as_ref().is_some_and(|last| last.event_id == item.event_id);
        let Some(left) = room.checked_sub(if is_last_request { 0 } else { text.len() }) else { break };
        (room, oldest_shown) = (left, item.event_id);
        shown.push(text);
    }
    if last.is_some_and(|last| last.event_id < oldest_shown) {
        shown.extend([GAP.into(), last_entry]);
    }
    if recent.first().is_some_and(|oldest| oldest.event_id < oldest_shown || !recent.is_whole) {
        shown.push(GAP.into());
    }
    Ok([head].into_iter().chain(shown.into_iter().rev()).chain([tail]).collect())
}

fn is_request(item: &Item) -> bool {
    matches!(item.body, Body::Text(Speaker::User, _) | Body::Attachment(Speaker::User, _))
}

fn items_in(entries: &Events, reading: &Reading) -> io::Result<Vec<Item>> {
    let mut items = Items::default();
    entries.lend(|| entries.iter().try_for_each(|entry| items.take(&entry, reading)))?;
    Ok(items.drain(true).map(reduced).collect())
}

/// Keeps only what a recap could show, so that pages of large items need not be held.
fn reduced(mut item: Item) -> Item {
    match &mut item.body {
        Body::Text(_, text) => *text = without_middle(text, MESSAGE_BYTES),
        Body::Attachment(_, block) => *block = Json::of(&attachment_name(&block.fields())),
        Body::Tool(call) => {
            let (title, status) =
                (call.string("title").map(|title| without_middle(&title, LINE_BYTES)), call.string("status"));
            *call = Object::default().with("title", title).with("status", status).with("files", files_changed_by(call));
        }
        Body::Decision(text, _) | Body::Note(text) => item.body = Body::Note(without_middle(text, LINE_BYTES)),
        Body::Plan(_) => {}
    }
    item
}

/// The first thing that a person said after this event, with words rather than an attachment if it had both.
fn request_after(reading: &Reading, mut after: u64) -> io::Result<Option<Item>> {
    for _ in 0..MAX_PAGES {
        let page = reading.page_after(after, PAGE_ENTRIES)?;
        let items = items_in(&page.entries, reading)?.into_iter().skip_while(|item| !is_request(item));
        let request = items.take_while(is_request).min_by_key(|item| matches!(item.body, Body::Attachment(..)));
        if request.is_some() || page.until >= reading.last_event_id() {
            return Ok(request);
        }
        after = page.until;
    }
    Ok(None)
}

/// The last items of a history, oldest first.
struct Recent {
    items: Vec<Item>,
    /// They reach back as far as was asked.
    is_whole: bool,
}

impl std::ops::Deref for Recent {
    type Target = [Item];

    fn deref(&self) -> &[Item] {
        &self.items
    }
}

fn recent_items(reading: &Reading, after: u64) -> io::Result<Recent> {
    let (mut until, mut items) = (reading.last_event_id(), Vec::<Item>::new());
    for _ in 0..MAX_PAGES {
        if until <= after {
            break;
        }
        let page = reading.until(until).last_page(PAGE_ENTRIES)?;
        let mut earlier = items_in(&page.entries, reading)?;
        earlier.retain(|item| item.event_id > after);
        // A page may end in the middle of a reply.
        if let Some(Body::Text(Speaker::Agent, start)) = earlier.last().map(|item| &item.body)
            && let Some(Body::Text(Speaker::Agent, rest)) = items.first_mut().map(|item| &mut item.body)
        {
            *rest = without_middle(&[start.as_str(), rest].concat(), MESSAGE_BYTES);
            earlier.pop();
        }
        items.splice(..0, earlier);
        until = page.after;
    }
    Ok(Recent { items, is_whole: until <= after })
}

/// Thoughts and the output of tools are left out.
fn entry(item: &Item) -> Option<String> {
    let (label, text) = match &item.body {
        Body::Text(Speaker::User, text) => ("User", text.clone()),
        Body::Text(Speaker::Agent, text) => ("Agent", text.clone()),
        Body::Text(Speaker::Summary, text) => ("The agent's summary", text.clone()),
        Body::Attachment(Speaker::User, name) => ("The user attached", name.parse().ok()?),
        Body::Tool(call) => {
            let status = call.string("status").map(|status| format!(" ({})", without_middle(&status, LINE_BYTES)));
            ("Tool call", call.string("title")? + &status.unwrap_or_default())
        }
        Body::Note(text) => ("Note", text.clone()),
        _ => return None,
    };
    Some(format!("{label}: {}\n\n", text.trim()))
}

fn section(title: &str, text: String) -> String {
    if text.is_empty() { text } else { format!("{title}\n{}\n\n", without_middle(text.trim_end(), LIST_BYTES)) }
}

fn plan_text(plan: &Body) -> String {
    let line = |step: &Object| Some(format!("- [{}] {}\n", step.string("status")?, step.string("content")?));
    match plan {
        Body::Plan(steps) => steps.decode::<Vec<Object>>().iter().flatten().filter_map(line).collect(),
        Body::Text(_, text) => text.clone(),
        _ => String::new(),
    }
}

fn attachment_name(block: &Object) -> String {
    let uri = block.string("uri").or_else(|| block.child("resource").string("uri"));
    without_middle(&uri.or_else(|| block.string("mimeType")).unwrap_or_default(), LINE_BYTES)
}

fn files_changed_by(call: &Object) -> BTreeSet<PathBuf> {
    let list = |key| call.get::<Vec<Object>>(key).unwrap_or_default().into_iter();
    let changes_files = matches!(call.get("kind"), Some("edit" | "delete" | "move"));
    let places = list("content").filter(|content| content.get("type") == Some("diff"));
    let places = places.chain(list("locations").filter(|_| changes_files));
    places.filter(|_| call.get("status") == Some("completed")).filter_map(|place| place.get("path")).collect()
}

fn changed_files(items: &[Item]) -> String {
    let files = |item: &Item| if let Body::Tool(call) = &item.body { call.get::<Vec<String>>("files") } else { None };
    let files: BTreeSet<_> = items.iter().filter_map(files).flatten().collect();
    files.iter().map(|file| format!("- {file}\n")).collect()
}

fn without_middle(text: &str, max_bytes: usize) -> String {
    const CUT: &str = " […] ";
    if text.len() <= max_bytes {
        return text.into();
    }
    let half = (max_bytes - CUT.len()) / 2;
    [&text[..text.floor_char_boundary(half)], CUT, &text[text.ceil_char_boundary(text.len() - half)..]].concat()
}
