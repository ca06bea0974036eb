//! What an agent can do, among the things that ACP has it show only in a session.

use super::Inspector;
use crate::catalog::SessionQuery;

const SESSIONS_LOOKED_AT: usize = 8;

/// Each is true until the agent has shown otherwise, since a client may ask only once, before its first session.
#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    /// It offers a choice of models.
    pub models: bool,
    /// It offers a choice of modes.
    pub modes: bool,
    /// It reports how full its context is.
    pub usage: bool,
}

impl Inspector {
    /// Judges by the agent's latest sessions in any directory, skipping those that cannot be read.
    pub async fn abilities(&self) -> Abilities {
        let (mut models, mut modes, mut usage) = (None, None, None);
        let agent = Some(self.agent.name().into());
        let query = SessionQuery { agent, limit: SESSIONS_LOOKED_AT, ..SessionQuery::default() };
        for summary in self.bridge.list(&self.caller, query).await.unwrap_or_default().sessions {
            let Ok(session) = self.bridge.stored_session(&self.caller, &summary.session_id).await else { continue };
            let view = session.view();
            models = models.max(Some(!view.options.models_offered().is_empty()));
            modes = modes.max(Some(!view.options.modes_offered().is_empty()));
            let has_reported = session.context_usage().await.is_ok_and(|usage| usage.is_some());
            let has_had_a_turn = view.prompt_count > 0 && view.prompts.is_empty();
            usage = usage.max((has_reported || has_had_a_turn).then_some(has_reported));
            if [models, modes, usage] == [Some(true); 3] {
                break;
            }
        }
        let [models, modes, usage] = [models, modes, usage].map(|shown| shown.unwrap_or(true));
        Abilities { models, modes, usage }
    }
}
