//! What an agent can do, of the things that ACP has it show only in a session.

use acpd_bridge::Bridge;
use acpd_bridge::catalog::SessionQuery;
use acpd_bridge::inspect::Inspector;

const SESSIONS_LOOKED_AT: usize = 8;

/// Each holds until the agent has shown otherwise, since a client may ask once, before its first session.
pub(super) struct Abilities {
    pub models: bool,
    pub modes: bool,
    pub usage: bool,
}

impl Abilities {
    /// From its latest sessions, in any directory. One that cannot be read shows nothing.
    pub async fn of(bridge: &Bridge, inspector: &Inspector) -> Self {
        let (mut models, mut modes, mut usage) = (None, None, None);
        let (caller, agent) = (inspector.caller(), Some(inspector.agent().name().into()));
        let latest = bridge.list(caller, SessionQuery { agent, limit: SESSIONS_LOOKED_AT, ..SessionQuery::default() });
        for summary in latest.await.unwrap_or_default().sessions {
            let Ok(session) = bridge.stored_session(caller, &summary.session_id).await else { continue };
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
