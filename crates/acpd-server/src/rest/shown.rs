//! What an agent has shown that it can do. ACP has it say these things only in a session.

use acpd_bridge::Bridge;
use acpd_bridge::catalog::SessionQuery;
use acpd_bridge::inspect::Inspector;

/// Enough to get past the sessions that have had no turn yet.
const SESSIONS_LOOKED_AT: usize = 8;

#[derive(Default)]
pub(super) struct Shown {
    pub models: bool,
    pub modes: bool,
    pub usage: bool,
}

impl Shown {
    /// From its latest sessions, in any directory. One that cannot be read shows nothing.
    pub async fn by(bridge: &Bridge, inspector: &Inspector) -> Self {
        let (caller, agent) = (inspector.caller(), Some(inspector.agent().name().into()));
        let latest = bridge.list(caller, SessionQuery { agent, limit: SESSIONS_LOOKED_AT, ..SessionQuery::default() });
        let mut shown = Shown::default();
        for summary in latest.await.unwrap_or_default().sessions {
            let Ok(session) = bridge.stored_session(caller, &summary.session_id).await else { continue };
            let options = session.view().options;
            shown.models |= !options.models_offered().is_empty();
            shown.modes |= !options.modes_offered().is_empty();
            shown.usage = shown.usage || session.context_usage().await.is_ok_and(|usage| usage.is_some());
        }
        shown
    }
}
