//! What the agent says: logged as it came, and read only as far as the state needs.

use super::choices::PendingChoice;
use super::state::{Change, MAX_TITLE_CHARS, Title, Tool};
use super::{Effect, Link, Machine, RECAP_OPENING};
use crate::MAX_NAME_BYTES;
use crate::agent::instance::{Heard, Line};
use crate::agent::presets::{Aside, Translated, translate_notification};
use crate::log::{Event, kind};
use crate::permission::rules::Verdict;
use crate::session::options::{Choice, Options, offered, with_select_options};
use acpd_wire::event::{AgentNotification, ModeChanged, ModelSwitched, TitleChanged};
use acpd_wire::{AgentSessionId, Json, Object, RpcError, TitleSource, meta, method, snapshot_key, update_kind};
use serde::Deserialize;
use serde_json::json;

/// Past this many of each, further tool calls are not closed for the agent, further subagents are not heard, and
/// further plans are not told from their earlier versions.
const MAX_TRACKED: usize = 4096;
/// How much of the text that follows a reported failure goes into the error.
const REASON_CHARS: usize = 1000;

/// Whether an agent's name for something is short enough to be kept in the state.
pub(super) fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
}

impl Machine {
    pub(super) fn hear(&mut self, lines: &[Line], verdicts: &[(u64, Verdict)]) {
        let bytes =
            lines.iter().map(|line| if let Heard::Update(update) = line.heard { update.len() } else { 0 }).sum();
        self.draft.reserve(lines.len(), bytes);
        for line in lines {
            // An earlier daemon logged this one.
            if line.end <= self.read {
                continue;
            }
            self.read = line.end;
            let subagent = Some(&*line.session).filter(|id| self.has_subagent(id));
            let scoped = |params: &Json| {
                let mut fields = params.fields();
                fields.remove("sessionId");
                subagent.iter().fold(fields, |fields, subagent| fields.with("sessionId", subagent))
            };
            match &line.heard {
                Heard::Update(update) if subagent.is_none() => self.updated(update, None, None),
                Heard::Update(update) => self.updated(update, subagent, Some(scoped(&Json::empty()))),
                Heard::Notification { method, params } if method == method::UPDATE => {
                    let mut extra = scoped(params);
                    if let Some(update) = extra.remove("update") {
                        self.updated(update.text(), subagent, Some(extra).filter(|extra| !extra.is_empty()));
                    }
                }
                Heard::Notification { method, params } => self.notified(method, params, scoped(params)),
                Heard::Request { id, method, params } => {
                    let verdict = verdicts.iter().find(|(end, _)| *end == line.end).map(|(_, verdict)| verdict);
                    self.requested(id.clone(), method.clone(), scoped(params), verdict);
                }
                Heard::TurnEnd { number, outcome } => self.answered(*number, self.as_reported(outcome)),
                Heard::Withdrawn(id) => self.withdrawn(id),
            }
        }
        if lines.first().is_some_and(|line| !matches!(line.heard, Heard::Withdrawn(_))) {
            self.touch();
        }
    }

    fn is_listening(&self) -> bool {
        matches!(self.live.link, Link::Awake | Link::Joining) && !self.has_ended()
    }

    fn updated(&mut self, update: &str, subagent: Option<&str>, extra: Option<Object>) {
        let update_kind = update_kind(update);
        let wanted =
            self.is_listening() || self.live.link == Link::Restoring && update_kind == "available_commands_update";
        let names_a_recap = update_kind == "session_info_update" && update.contains(RECAP_OPENING);
        if !wanted || names_a_recap || !update.starts_with('{') {
            return;
        }
        if update_kind == "agent_message_chunk" && subagent.is_none() {
            if self.takes_as_mode(update) {
                return;
            }
            self.note_reason(update);
        }
        let as_selects = (update_kind == "config_option_update").then(|| with_select_options(update)).flatten();
        let update = as_selects.as_ref().map_or(update, Json::text);
        let with_output = self.terminals.show_output_in(&update_kind, update);
        let data = with_output.as_ref().map_or(update, Json::text);
        let extra = extra.map(Json::from);
        let event =
            self.log(Event { kind: kind::UPDATE, extra: extra.as_ref().map(Json::text), data, ..Event::default() });
        if update_kind.ends_with("_chunk") {
            self.live.may_resend = false;
            return;
        }
        let fields = || Object::parse(update);
        match (&*update_kind, subagent) {
            ("tool_call" | "tool_call_update", _) => self.track_tool(update, update_kind == "tool_call", subagent),
            ("subagent_update", _) => self.track_subagent(&fields()),
            (_, Some(_)) => return,
            ("current_mode_update", _) => {
                if let Some(mode) = fields().string("currentModeId").filter(|mode| is_name(mode)) {
                    self.change_options(Some("current_mode_update"), |options| options.apply(Choice::Mode(mode)));
                }
            }
            ("usage_update", _) => self.note_usage(),
            ("config_option_update", _) => {
                if let Some(list) = offered(&fields(), "configOptions") {
                    self.change_options(Some("config_option_update"), |options| options.replace_config(list));
                }
            }
            ("session_info_update", _) => {
                if let Some(has_failed) = self.live.hello.known.and_then(|known| known.reports_failure(&fields())) {
                    self.live.reported_failure = has_failed.then(String::new);
                }
                if let Some(notice) = self.live.hello.known.and_then(|known| known.retry_in(&fields())) {
                    self.emit_raw(kind::UPDATE, None, notice);
                }
                if let Some(title) = fields().string("title") {
                    self.set_title(&title, TitleSource::Auto, None);
                } else if fields().iter().any(|(key, value)| key == "title" && value.is_null()) {
                    self.clear_agents_title();
                }
            }
            _ => {}
        }
        let room = self.state.snapshots.len() < MAX_TRACKED;
        if let Some(key) = snapshot_key(&update_kind, update)
            .filter(|key| is_name(key) && (room || self.state.snapshots.contains_key(key)))
        {
            self.record(Change::Snapshot { key, event });
        }
    }

    /// Whether a piece of the reply only announces a mode, and so is not to be shown.
    fn takes_as_mode(&mut self, chunk: &str) -> bool {
        let Some(mode) = self.live.hello.known.and_then(|known| known.mode_in_chunk(chunk)) else { return false };
        // The model can write the same words, and must not choose the mode. It is silent while a tool runs.
        if !self.state.open_tools.is_empty() {
            self.change_options(None, |options| options.apply(Choice::Mode(mode)));
            return true;
        }
        // This echoes a mode that acpd has asked for, and takes from the answer.
        self.choice_in_flight().is_some() || self.state.turn.as_ref().is_none_or(|turn| turn.number.is_none())
    }

    fn note_reason(&mut self, chunk: &str) {
        if let Some(reason) = self.live.reported_failure.as_mut().filter(|reason| reason.is_empty()) {
            let text = Object::parse(chunk).child("content").string("text");
            reason.extend(text.unwrap_or_default().trim().chars().take(REASON_CHARS));
        }
    }

    /// An agent may report a failure, and then end the turn as if all were well.
    fn as_reported(&self, answer: &Result<Json, RpcError>) -> Result<Json, RpcError> {
        match (answer, &self.live.reported_failure) {
            (Ok(result), Some(reason)) if result.fields().get("stopReason") == Some("end_turn") => {
                Err(RpcError::new(RpcError::INTERNAL, format!("The agent's turn failed. {reason}").trim_end()))
            }
            (Ok(result), None) if self.live.was_blocked => {
                let mut result = result.fields();
                meta::write(&mut result, &meta::PromptResultMeta { blocked: true });
                Ok(result.into())
            }
            _ => answer.clone(),
        }
    }

    fn notified(&mut self, method: &str, params: &Json, scoped: Object) {
        if !self.is_listening() {
            return;
        }
        if let Some(aside) = self.live.hello.known.and_then(|known| known.aside(method, params, &self.state.setup)) {
            return match aside {
                Aside::Notice(notice) => drop(self.emit_raw(kind::UPDATE, None, notice)),
                // A hook may also stop a turn that the model has answered, and that one has finished.
                Aside::StoppedByHook => self.live.was_blocked = self.live.may_resend,
                Aside::Nothing => {}
            };
        }
        match translate_notification(method, params) {
            Some(Translated::Mode(name) | Translated::Model(name)) if !is_name(&name) => {}
            Some(Translated::Mode(mode)) => self.change_options(None, |options| options.apply(Choice::Mode(mode))),
            Some(Translated::Model(model)) => self.change_options(None, |options| options.apply(Choice::Model(model))),
            Some(Translated::Title(title)) if title.starts_with(RECAP_OPENING) => {}
            Some(Translated::Title(title)) => self.announce_title(&title, TitleSource::Auto, None),
            Some(Translated::Event { kind, data }) => drop(self.emit_raw(kind, None, data)),
            None => drop(self.emit(None, AgentNotification { method: method.into(), params: scoped.into() })),
        }
    }

    fn track_tool(&mut self, update: &str, creates: bool, subagent: Option<&str>) {
        #[derive(Deserialize)]
        struct ToolCall {
            #[serde(rename = "toolCallId")]
            id: String,
            status: Option<String>,
        }
        self.live.may_resend = false;
        let Ok(ToolCall { id, status }) = serde_json::from_str(update) else { return };
        let tool = Tool { subagent: subagent.map(Into::into), id };
        let is_open = self.state.open_tools.contains(&tool);
        match status.as_deref() {
            Some("completed" | "failed") if is_open => self.record(Change::ToolClosed(tool)),
            Some("completed" | "failed") => {}
            _ if creates && !is_open && is_name(&tool.id) && self.state.open_tools.len() < MAX_TRACKED => {
                self.record(Change::ToolOpened(tool))
            }
            _ => {}
        }
    }

    /// Agents leave tool calls unfinished when a turn is cancelled or they crash.
    pub(super) fn close_tools(&mut self, which: impl Fn(&Tool) -> bool) {
        for tool in self.state.open_tools.clone().into_iter().filter(which) {
            let update = json!({"sessionUpdate": "tool_call_update", "toolCallId": tool.id, "status": "failed", "_meta": {"acpd": {"unfinished": true}}});
            let extra = tool.subagent.as_ref().map(|subagent| json!({"sessionId": subagent}).to_string());
            self.log(Event {
                kind: kind::UPDATE,
                extra: extra.as_deref(),
                data: &update.to_string(),
                ..Event::default()
            });
            self.record(Change::ToolClosed(tool));
        }
    }

    fn track_subagent(&mut self, update: &Object) {
        let is_new = |id: &AgentSessionId| *id != self.state.agent_id && !self.state.subagents.contains(id);
        let Some(id) = update.get::<AgentSessionId>("sessionId").filter(|id| is_name(id)) else { return };
        if is_new(&id) && self.state.subagents.len() < MAX_TRACKED {
            self.effects.push(Effect::RouteSubagent(id.clone()));
            self.record(Change::Subagent(id.clone()));
        }
        if let Some(state) = update.child("state").string("state").filter(|_| self.has_subagent(&id)) {
            self.note_subagent(id, state == "running");
        }
    }

    /// An agent may announce a change before it answers the call that asked for it, so that caller gets the credit.
    pub(super) fn change_options(&mut self, logged: Option<&str>, change: impl FnOnce(&mut Options)) {
        self.change_options_for(self.choice_in_flight().cloned().as_ref(), logged, change);
    }

    /// Publishes what `change` changes, except for the kind of update that the agent has just `logged` itself.
    pub(super) fn change_options_for(
        &mut self,
        chooser: Option<&PendingChoice>,
        logged: Option<&str>,
        change: impl FnOnce(&mut Options),
    ) {
        let (before, mut after) = (self.state.options.clone(), self.state.options.clone());
        change(&mut after);
        let by = chooser.and_then(|chooser| chooser.client.as_deref());
        if let Some(mode) = after.mode.as_ref().filter(|_| after.mode != before.mode) {
            let previous = before.mode.clone().unwrap_or_else(|| "default".into());
            let persisted = chooser.is_some_and(|chooser| chooser.persisted);
            self.emit(by, ModeChanged { previous, next: mode.clone(), persisted });
            if logged != Some("current_mode_update") {
                self.emit_raw(kind::UPDATE, by, json!({"sessionUpdate": "current_mode_update", "currentModeId": mode}));
            }
        }
        if let Some(model_id) = after.model.clone().filter(|_| after.model != before.model) {
            self.emit(by, ModelSwitched { model_id });
        }
        if after.config_options != before.config_options && logged != Some("config_option_update") {
            self.emit_raw(
                kind::UPDATE,
                by,
                json!({"sessionUpdate": "config_option_update", "configOptions": after.config_options}),
            );
        }
        if after != before {
            self.record(Change::Options(after.into()));
        }
    }

    /// Says whether the title changed.
    fn set_title(&mut self, text: &str, source: TitleSource, by: Option<&str>) -> bool {
        let title = Title { text: text.chars().take(MAX_TITLE_CHARS).collect(), source };
        if self.state.title.as_ref().is_some_and(|old| old.source > source || *old == title) {
            return false;
        }
        self.emit(by, TitleChanged { display_name: title.text.clone(), title_source: source });
        self.record(Change::Titled(title));
        true
    }

    /// A title that a person gave, or that comes from a prompt, is not the agent's to clear.
    fn clear_agents_title(&mut self) {
        if self.state.title.as_ref().is_some_and(|title| title.source == TitleSource::Auto) {
            self.emit(None, TitleChanged { display_name: String::new(), title_source: TitleSource::Auto });
            self.record(Change::Untitled);
        }
    }

    /// Sets a title that ACP clients have not seen in an update.
    pub(super) fn announce_title(&mut self, text: &str, source: TitleSource, by: Option<&str>) {
        if self.set_title(text, source, by) {
            let title = self.state.title.as_ref().map(|title| title.text.clone());
            let event =
                self.emit_raw(kind::UPDATE, by, json!({"sessionUpdate": "session_info_update", "title": title}));
            self.record(Change::Snapshot { key: "session_info_update".into(), event });
        }
    }
}
