//! How each agent takes a message in the middle of a turn, and how it says that a usage limit is reached.

use super::Known;
use crate::agent::Hello;
use acpd_wire::{Json, Object, RpcError, UsageLimit};
use jiff::Timestamp;
use serde_json::json;

/// Qwen asks this between its batches of tools.
pub const ASK_FOR_STEERS: &str = "craft/drainMidTurnQueue";
/// It drops what one answer has beyond this many.
pub const STEERS_AT_ONCE: usize = 10;
const QUOTA_EXCEEDED: i64 = -32003;
/// Gemini uses the HTTP status as the code.
const TOO_MANY_REQUESTS: i64 = 429;
/// Qwen and opencode pass on only the provider's words.
const LIMIT_WORDS: [&str; 7] = [
    "quota exhausted",
    "quota exceeded",
    "your current quota",
    "your daily quota",
    "usage limit",
    "rate limit",
    "too many requests",
];
pub const QUOTA_NOTICE: &str = "quota/status_update";

#[derive(Clone, Copy, PartialEq)]
pub enum Steering {
    /// The agent is sent `_session/steering`, and says whether it took the message.
    ByRequest,
    /// The agent asks for messages when it can use them.
    WhenAsked,
    /// A second `session/prompt` joins the first.
    ByPrompt,
}

impl Hello {
    pub(crate) fn steering(&self) -> Option<Steering> {
        match self.known {
            _ if self.result.child("_meta").child("steering").get("supported") == Some(true) => {
                Some(Steering::ByRequest)
            }
            Some(Known::Qwen) => Some(Steering::WhenAsked),
            Some(Known::Opencode) => Some(Steering::ByPrompt),
            _ => None,
        }
    }

    /// Whether a rejected request ends the agent's turn, and leaves unanswered what was steered into it.
    pub(crate) fn stops_on_rejection(&self) -> bool {
        matches!(self.known, Some(Known::Qwen | Known::Codex | Known::Opencode))
    }
}

/// Without this, a steer that comes too late starts a turn that no response ends.
pub fn steering_params(mut prompt: Object) -> Object {
    prompt.set_path(&["_meta", "steering", "idleBehavior"], "promptRequired");
    prompt
}

/// The answer to [`ASK_FOR_STEERS`], given the blocks of each message.
pub fn steers_answer(messages: impl Iterator<Item = Vec<Object>>) -> Json {
    // Qwen drops a link from such a message, and reads the same in words.
    let readable = |block: Object| match block.string("uri").filter(|_| block.get("type") == Some("resource_link")) {
        Some(uri) => json!({"type": "text", "text": format!("\n{uri}\n")}).into(),
        None => Json::from(block),
    };
    let item =
        |blocks: Vec<Object>| Object::default().with("content", Vec::from_iter(blocks.into_iter().map(readable)));
    Object::default().with("items", Vec::from_iter(messages.map(item))).with("hasQueuedPrompt", false).into()
}

/// Reads an agent's error. The time is there only if the agent gave it.
pub fn usage_limit_in(error: &RpcError) -> Option<UsageLimit> {
    let data = error.data.as_ref().map(Json::fields).unwrap_or_default();
    let words = String::from_iter(error.cause().chars().take(1000)).to_lowercase().replace("disk quota", "");
    let is_limit = matches!(error.code, QUOTA_EXCEEDED | TOO_MANY_REQUESTS)
        || data.get("errorKind") == Some("rate_limit")
        || LIMIT_WORDS.iter().any(|limit| words.contains(limit));
    let stated = || reset_in(&data)?.as_millisecond().try_into().ok();
    // Claude also reports on limits that it is only near to.
    let claudes = Some(data.child("rateLimit")).filter(|limit| limit.get("status") == Some("rejected"));
    let resets_at = || stated().or_else(|| claudes?.get::<u64>("resetsAt")?.checked_mul(1000));
    is_limit.then(|| UsageLimit { resets_at: resets_at() })
}

fn reset_in(fields: &Object) -> Option<Timestamp> {
    fields.string("resetsAt")?.parse().ok()
}

/// Claude's error lacks the time if a turn's first request met the limit. Its last [`QUOTA_NOTICE`] has it then.
pub fn with_reset_from(quota: &Json, error: RpcError, now: Timestamp) -> RpcError {
    let list = |fields: &Object, key| fields.get::<Vec<Object>>(key).unwrap_or_default().into_iter();
    let reset_of = |pool: Object| {
        let exceeded = list(&pool, "meters").filter(|meter| meter.get("status") == Some("exceeded"));
        exceeded.map(|meter| reset_in(&meter)).collect::<Option<Vec<_>>>()?.into_iter().max()
    };
    let exhausted = list(&quota.fields(), "pools").filter(|pool| pool.get("state") == Some("exhausted"));
    match exhausted.filter_map(reset_of).filter(|reset| *reset > now).min() {
        Some(reset) if usage_limit_in(&error) == Some(UsageLimit { resets_at: None }) => {
            let data = error.data.as_ref().map(Json::fields).unwrap_or_default();
            RpcError { data: Some(data.with("resetsAt", reset.to_string()).into()), ..error }
        }
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_time_is_read_and_never_guessed() {
        let read =
            |code, data| usage_limit_in(&RpcError::new(code, "try at 3pm").with_data(data)).map(|it| it.resets_at);
        assert_eq!(read(-32003, json!({"resetsAt": "1970-01-01T01:00:01+01:00"})), Some(Some(1000)));
        assert_eq!(read(-32003, json!({"resetsAt": "soon"})), Some(None));
        assert_eq!(read(429, json!(null)), Some(None));
        let claudes = |status| json!({"errorKind": "rate_limit", "rateLimit": {"status": status, "resetsAt": 2}});
        assert_eq!(read(-32603, claudes("rejected")), Some(Some(2000)));
        assert_eq!(read(-32603, claudes("allowed_warning")), Some(None));
        assert_eq!(read(-32004, json!({"resetsAt": "1970-01-01T00:00:01Z"})), None);
        assert_eq!(read(-32603, json!({"details": "Quota exhausted: it will reset at noon"})), Some(None));
        assert_eq!(read(-32603, json!({"details": "Disk quota exceeded"})), None);
    }

    #[test]
    fn a_notice_gives_a_limit_its_time_only_while_that_lies_ahead() {
        let meter = |status, second| json!({"status": status, "resetsAt": format!("1970-01-01T00:00:0{second}Z")});
        let meters = [meter("exceeded", 2), meter("exceeded", 5), meter("ok", 9)];
        let quota = json!({"pools": [{"state": "exhausted", "meters": meters}]}).into();
        let read = |code, second| {
            let error = with_reset_from(&quota, RpcError::new(code, ""), Timestamp::from_second(second).unwrap());
            usage_limit_in(&error).map(|limit| limit.resets_at)
        };
        assert_eq!([read(429, 1), read(429, 6), read(500, 1)], [Some(Some(5000)), Some(None), None]);
    }
}
