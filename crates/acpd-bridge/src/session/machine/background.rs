//! Work that an agent leaves running after its turn, such as a build or a development server.
//!
//! Sessions share a process tree, so a job counts for each session whose agent was active when the job began.

use super::state::Change;
use super::{Link, Machine};
use acpd_wire::AgentSessionId;
use std::ops::RangeInclusive;

/// A job may begin a little before or after the agent says anything of it.
const SLACK_MS: u64 = 1000;

#[derive(Clone, Default)]
pub(super) struct Background {
    /// When the agent was active, in milliseconds since 1970, since the last look that found no job.
    active: Option<RangeInclusive<u64>>,
    has_jobs: bool,
}

impl Machine {
    /// Whether the session may have started a job, so that a look at the process tree is worth its cost.
    pub fn may_have_jobs(&self) -> bool {
        self.live.background.active.is_some()
    }

    /// Whether the last look found a job of the session's.
    pub fn has_jobs(&self) -> bool {
        self.live.background.has_jobs
    }

    pub(super) fn note_activity(&mut self) {
        let (active, now) = (&mut self.live.background.active, self.now.ms);
        *active = Some(active.as_ref().map_or(now, |earlier| *earlier.start())..=now);
    }

    pub(super) fn note_subagent(&mut self, id: AgentSessionId, is_running: bool) {
        if self.state.running_subagents.contains(&id) != is_running {
            self.record(Change::SubagentRuns(id, is_running));
            self.advance();
        }
    }

    pub(super) fn has_background_work(&self) -> bool {
        self.has_jobs() || !self.state.running_subagents.is_empty()
    }

    /// An earlier daemon knew when the agent was active. This one takes any job for the session's own.
    pub(super) fn claim_earlier_jobs(&mut self) {
        self.live.background.active = Some(0..=self.now.ms);
    }

    /// `began` has the start of each job that was in the process tree at `looked_at`.
    pub(super) fn jobs_seen(&mut self, began: &[u64], looked_at: u64) {
        let Some(active) = self.live.background.active.clone() else { return };
        let until = if self.state.turn.is_some() { u64::MAX } else { active.end() + SLACK_MS };
        let has_jobs = began.iter().any(|began| (active.start().saturating_sub(SLACK_MS)..=until).contains(began));
        let had_jobs = std::mem::replace(&mut self.live.background.has_jobs, has_jobs);
        if !has_jobs && until < looked_at {
            self.live.background.active = None;
        }
        if had_jobs && !has_jobs {
            // An agent may take a turn of its own when its job ends.
            self.touch();
            self.advance();
        }
    }

    /// Leaving the process puts the session's jobs at an end, sooner or later, so the session says so.
    pub(super) fn abandon_jobs(&mut self) {
        let had_work = self.has_background_work();
        self.live.background = Background::default();
        if had_work && !self.state.closed {
            let why = if self.live.link == Link::Asleep { "has ended" } else { "has to be stopped" };
            let message = format!("The agent {why}, and with it the work that it was running in the background.");
            self.tell_everyone("background_work_ended", &message);
        }
    }
}
