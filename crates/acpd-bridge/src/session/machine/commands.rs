//! Slash commands in a prompt: who may send one, and where among the blocks an agent looks for it.

use crate::Action;
use crate::agent::presets::Known;
use acpd_wire::{Json, Object};

/// The right that it takes to send the `prompt` in `params`. `/logout` signs the agent out for everyone.
pub fn prompt_needs(params: &Object) -> Action {
    // Agents pass over blocks that they cannot read, so any block may turn out to be the first.
    let blocks = blocks_of::<Json>(params).unwrap_or_default();
    let mut texts = blocks.iter().filter_map(|block| block.fields().string("text"));
    match texts.any(|text| command_in(&text).is_some_and(|name| name.eq_ignore_ascii_case("logout"))) {
        true => Action::SignInAgent,
        false => Action::Prompt,
    }
}

/// The blocks of a prompt. Anything but a list is turned away unparsed, since the parser's complaint would copy it.
pub(super) fn blocks_of<T: serde::de::DeserializeOwned>(params: &Object) -> Option<Vec<T>> {
    params.raw("prompt").filter(|prompt| prompt.text().starts_with('['))?.decode()
}

/// Moves a command that came with attachments to where the agent looks for one.
pub(super) fn with_command_in_place(params: Object, agent: Option<Known>) -> Object {
    let Some(mut blocks) = params.get::<Vec<Object>>("prompt").filter(|blocks| blocks.len() > 1) else { return params };
    // What a person typed comes before the attachments or after them.
    let last_text = blocks.iter().rposition(|block| block.raw("text").is_some());
    let command = |at: usize| Some((at, blocks[at].string("text").filter(|text| command_in(text).is_some())?));
    let Some((at, text)) = command(0).or_else(|| command(last_text?)) else { return params };
    let command = blocks.remove(at);
    if agent.is_some_and(Known::reads_command_last) {
        blocks.push(command);
    } else {
        // Some agents join the texts with nothing between them, which would change the command's name.
        let has_more_text = blocks.iter().any(|block| block.raw("text").is_some());
        blocks.insert(0, if has_more_text { command.with("text", text + "\n") } else { command });
    }
    params.with("prompt", blocks)
}

/// The name of the command that `text` begins with, read as loosely as any agent reads it. A path or a comment is none.
fn command_in(text: &str) -> Option<&str> {
    // JavaScript counts the byte order mark as a space.
    let is_space = |c: char| c.is_whitespace() || c == '\u{feff}';
    let name = text.trim_start_matches(is_space).strip_prefix('/')?.split(is_space).find(|word| !word.is_empty())?;
    (name.starts_with(char::is_alphanumeric) && !name.contains('/')).then_some(name)
}
