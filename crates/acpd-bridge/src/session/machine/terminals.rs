//! Shows the output of acpd's terminals in the tool calls that name them. A terminal id means nothing to a client
//! that did not make the terminal.

use super::{Alarm, Machine};
use crate::log::kind;
use crate::workspace::TerminalEvent;
use acpd_wire::event::{TerminalExit, TerminalOutput};
use acpd_wire::{Json, Object};
use serde_json::json;
use std::collections::VecDeque;

/// Tool calls name a terminal while it runs or soon after, so only the latest are kept, with the end of their output.
const KEPT_TERMINALS: usize = 32;
const SHOWN_BYTES: usize = 64 * 1024;
const SHOW_AFTER: std::time::Duration = std::time::Duration::from_millis(250);

#[derive(Default)]
struct Terminal {
    id: String,
    output: String,
    /// Output has come since its tool call was last brought up to date.
    unshown: bool,
    /// The tool call that names it, and that call's content.
    shown_in: Option<(String, Json)>,
}

#[derive(Default)]
pub(super) struct Terminals(VecDeque<Terminal>);

impl Terminals {
    fn get_or_add(&mut self, id: &str) -> Option<&mut Terminal> {
        if !self.0.iter().any(|terminal| terminal.id == id) {
            self.0.truncate(KEPT_TERMINALS - 1);
            self.0.push_front(Terminal { id: id.into(), ..Terminal::default() });
        }
        self.0.iter_mut().find(|terminal| terminal.id == id)
    }

    /// The update with the output so far after each terminal that it names; `None` if it names none of these.
    pub(super) fn show_output_in(&mut self, update_kind: &str, update: &str) -> Option<Json> {
        if self.0.is_empty() || !update_kind.starts_with("tool_call") {
            return None;
        }
        let fields = Object::parse(update);
        let (call, content) = (fields.string("toolCallId")?, fields.raw("content")?.clone());
        self.0.iter_mut().for_each(|terminal| drop(terminal.shown_in.take_if(|(other, _)| *other == call)));
        let (mut blocks, mut named) = (Vec::new(), false);
        for block in content.decode::<Vec<Json>>()? {
            let id = block.fields().string("terminalId");
            blocks.push(block);
            let Some(terminal) = self.0.iter_mut().find(|terminal| Some(&terminal.id) == id.as_ref()) else { continue };
            (terminal.shown_in, named) = (Some((call.clone(), content.clone())), true);
            if !terminal.output.is_empty() {
                let text = json!({"type": "text", "text": terminal.output});
                blocks.push(json!({"type": "content", "content": text, "_meta": {"acpd": {"terminalId": id}}}).into());
            }
        }
        named.then(|| fields.with("content", blocks).into())
    }
}

impl Machine {
    pub(super) fn terminal_created(&mut self, id: &str) {
        self.terminals.get_or_add(id);
    }

    pub(super) fn terminal_event(&mut self, event: TerminalEvent) {
        if self.has_ended() {
            return;
        }
        match event {
            TerminalEvent::Output { terminal_id, text } => {
                if let Some(Terminal { output, unshown, .. }) = self.terminals.get_or_add(&terminal_id) {
                    output.push_str(&text);
                    output.drain(..output.ceil_char_boundary(output.len().saturating_sub(SHOWN_BYTES)));
                    // The longer the output, the rarer its repetition in the log.
                    let pause = SHOW_AFTER * (1 + output.len() / 4096) as u32;
                    if !std::mem::replace(unshown, true) {
                        self.set_alarm(Alarm::TerminalOutput(terminal_id.clone()), Some(pause));
                    }
                }
                self.emit(None, TerminalOutput { terminal_id, output: text });
            }
            TerminalEvent::Exited { terminal_id, exit } => {
                self.emit(
                    None,
                    TerminalExit { terminal_id: terminal_id.clone(), exit_code: exit.code, signal: exit.signal },
                );
                self.show_terminal_output(&terminal_id);
            }
        }
    }

    /// Brings the tool call that names a terminal up to date.
    pub(super) fn show_terminal_output(&mut self, id: &str) {
        self.live.alarms.remove(&Alarm::TerminalOutput(id.into()));
        let terminal = self.terminals.0.iter_mut().find(|terminal| terminal.id == id);
        let behind =
            terminal.and_then(|terminal| std::mem::take(&mut terminal.unshown).then(|| terminal.shown_in.clone())?);
        let Some((call, content)) = behind.filter(|_| !self.has_ended()) else { return };
        let update = Object::default().with("sessionUpdate", "tool_call_update").with("toolCallId", call);
        let update = Json::from(update.with("content", content));
        if let Some(update) = self.terminals.show_output_in("tool_call_update", update.text()) {
            self.emit_raw(kind::UPDATE, None, update);
        }
    }
}
