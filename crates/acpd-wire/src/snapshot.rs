//! Snapshots: the updates that replace the earlier ones of their kind.

use crate::Object;

/// The snapshots that follow the result of a resume if they lie before its cursor. The others stay in the history.
pub const RESENT_SNAPSHOTS: [&str; 3] = ["available_commands_update", "usage_update", "prompt_suggestions_update"];

/// The key under which only the latest such update counts, if it is a snapshot.
pub fn snapshot_key(update_kind: &str, update: &str) -> Option<String> {
    match update_kind {
        "plan" | "session_info_update" => Some(update_kind.to_owned()),
        "plan_update" | "plan_removed" => {
            let fields = Object::parse(update);
            let id = fields.string("planId").or_else(|| fields.child("plan").string("planId"))?;
            Some(format!("plan:{id}"))
        }
        other => RESENT_SNAPSHOTS.contains(&other).then(|| other.to_owned()),
    }
}
