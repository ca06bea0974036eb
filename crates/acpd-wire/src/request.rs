//! The requests from an agent that people answer.

use crate::event::Standing;
use crate::{BallotId, Json, Object, PromptId, method};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// What the agent asks a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum Question {
    /// May it use a tool?
    Permission,
    /// A form to fill in, or a link to visit.
    Elicitation,
}

impl Question {
    /// The ACP method that asks it.
    pub fn method(self) -> &'static str {
        match self {
            Question::Permission => method::REQUEST_PERMISSION,
            Question::Elicitation => method::ELICIT,
        }
    }

    /// The answer that decides nothing.
    pub fn cancelled(self) -> Json {
        match self {
            Question::Permission => json!({"outcome": {"outcome": "cancelled"}}).into(),
            Question::Elicitation => json!({"action": "cancel"}).into(),
        }
    }
}

/// Who decides a permission request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// The first valid vote.
    #[default]
    FirstResponder,
    /// The sender of the prompt; anyone if the prompt was anonymous.
    Designated,
    /// The first option to reach the quorum among those present when the request was raised.
    Consensus,
    /// The first vote from the daemon's own machine.
    LocalOnly,
}

/// A request from the agent that waits for a person.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct OpenRequest {
    /// A vote names the request by this.
    pub request_id: BallotId,
    /// The event that announced it.
    pub event_id: u64,
    /// What is asked.
    pub kind: Question,
    /// The agent's params, with `sessionId` only if a subagent asks.
    #[cfg_attr(test, ts(type = "acp.RequestParams"))]
    pub params: Object,
    /// The prompt whose turn raised it.
    pub prompt_id: Option<PromptId>,
    /// Milliseconds since 1970.
    pub created_at: u64,
    /// Under consensus, the data of a `permission_partial_vote` event.
    pub standing: Option<Standing>,
    /// How it stands for the caller who asked. A view that is made for nobody has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub voting: Option<Voting>,
}

/// What one caller may do about an open request, and who has voted.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Voting {
    /// Whether a vote from the caller would count now.
    pub may_vote: bool,
    /// A sentence on who decides.
    pub who_decides: String,
    /// The votes so far, under consensus.
    pub tally: Vec<Agreement>,
}

/// Those who chose one option with the same values. The values may be secrets, and are never shown.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Agreement {
    /// For an elicitation, it is `accept` or `decline`.
    pub option_id: String,
    /// What to call each of them.
    pub voters: Vec<String>,
    /// Whether the caller is among them.
    pub is_own: bool,
}

impl OpenRequest {
    /// The answer that selects an option by its kind, such as `allow_once` or `reject_once`. If the agent offers none
    /// of that kind, as for any elicitation, it is the answer that aborts the request.
    pub fn answer(&self, option_kind: &str) -> Object {
        answer_of_kind(&self.params, option_kind).unwrap_or_else(|| self.kind.cancelled().fields())
    }
}

/// The answer that selects the first option of this `kind` in the params of a permission request.
pub fn answer_of_kind(params: &Object, kind: &str) -> Option<Object> {
    let offers: Vec<Object> = params.get("options")?;
    let id = offers.iter().find(|offer| offer.string("kind").as_deref() == Some(kind))?.string("optionId")?;
    Some(Object::default().with("outcome", json!({"outcome": "selected", "optionId": id})))
}

/// What a request with these params is about: its tool call's title, or its message.
pub fn request_title(params: &Object) -> Option<String> {
    params.child("toolCall").string("title").or_else(|| params.string("message")).map(crate::text::cut_message)
}
