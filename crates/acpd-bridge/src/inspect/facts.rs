//! What the log tells of a session, whatever its agent.

use crate::transcript::{Fit, Reading};
use crate::{Event, Result, Session, kind};
use acpd_wire::event::{Decision, Outcome, PermissionOutcome, PermissionResolved};
use acpd_wire::{Json, Object, update_kind};
use serde::Deserialize;
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// How full the model's context is, in tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct ContextUsage {
    /// What the context holds.
    pub used: u64,
    /// What it can hold.
    pub size: u64,
}

/// What became of some tool calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ToolTally {
    /// How many began.
    pub calls: u64,
    /// How many succeeded.
    pub completed: u64,
    /// How many failed.
    pub failed: u64,
    /// From each call's first event to its last, which includes the wait for a permission.
    pub duration_ms: u64,
    /// Permission requests that were granted.
    pub allowed: u64,
    /// Permission requests that were refused.
    pub rejected: u64,
}

impl Session {
    async fn latest(&self, update_kind: &str) -> Result<Object> {
        let events = self.transcript().fitted(Fit::Stub).latest(update_kind).await?;
        Ok(events.lend(|| events.last().map(|event| event.fields())).unwrap_or_default())
    }

    /// The slash commands that the agent last announced.
    pub async fn commands(&self) -> Result<Vec<Json>> {
        Ok(self.latest("available_commands_update").await?.get("availableCommands").unwrap_or_default())
    }

    /// What the agent last reported, if it has.
    pub async fn context_usage(&self) -> Result<Option<ContextUsage>> {
        Ok(Json::from(self.latest("usage_update").await?).parse().ok())
    }

    /// Counts the tool calls by their ACP kind. It reads the whole log.
    pub async fn tool_tallies(&self) -> Result<BTreeMap<String, ToolTally>> {
        let count = |reading: &Reading| {
            let mut counter = Counter::default();
            for events in reading.events(0) {
                let events = events?;
                events.lend(|| events.iter().for_each(|event| counter.take(&event)));
            }
            Ok(Arc::new(counter.tallies))
        };
        self.transcript().share("tool tallies".into(), count).await.map(Arc::unwrap_or_clone)
    }
}

#[derive(Default)]
struct Counter {
    tallies: BTreeMap<String, ToolTally>,
    /// The kind and start of each unfinished call.
    running: HashMap<String, (String, u64)>,
    /// The kind of tool and the options of each open request.
    asked: HashMap<String, (String, Vec<Value>)>,
}

impl Counter {
    fn take(&mut self, event: &Event) {
        match event.kind {
            kind::UPDATE if update_kind(event.data).starts_with("tool_call") => self.take_call(event),
            kind::PERMISSION_REQUEST => {
                let (request, call) = (event.fields(), event.fields().child("toolCall"));
                let running = call.string("toolCallId").and_then(|id| self.running.get(&id));
                let tool = running.map_or_else(|| kind_of(&call), |(tool, _)| tool.clone());
                let id = request.string("requestId").unwrap_or_default();
                self.asked.insert(id, (tool, request.get("options").unwrap_or_default()));
            }
            _ if let Some(PermissionResolved(decision)) = event.parse() => {
                self.take_decision(decision);
            }
            _ => {}
        }
    }

    fn take_call(&mut self, event: &Event) {
        let call = event.fields();
        let id = call.string("toolCallId").unwrap_or_default();
        if call.string("sessionUpdate").as_deref() == Some("tool_call") {
            self.tallies.entry(kind_of(&call)).or_default().calls += 1;
            self.running.insert(id.clone(), (kind_of(&call), event.at_ms));
        }
        if let Some(status @ ("completed" | "failed")) = call.string("status").as_deref()
            && let Some((tool, began)) = self.running.remove(&id)
        {
            let tally = self.tallies.entry(tool).or_default();
            *if status == "failed" { &mut tally.failed } else { &mut tally.completed } += 1;
            tally.duration_ms += event.at_ms.saturating_sub(began);
        }
    }

    fn take_decision(&mut self, decision: Decision) -> Option<()> {
        let (tool, options) = self.asked.remove(decision.request_id.as_str())?;
        let Outcome::Permission(PermissionOutcome::Selected { option_id: chosen }) = decision.outcome else {
            return None;
        };
        let allows = options.iter().find(|option| option["optionId"] == chosen)?["kind"].as_str()?.starts_with("allow");
        let tally = self.tallies.entry(tool).or_default();
        *if allows { &mut tally.allowed } else { &mut tally.rejected } += 1;
        Some(())
    }
}

fn kind_of(call: &Object) -> String {
    call.string("kind").unwrap_or_else(|| "other".into())
}
