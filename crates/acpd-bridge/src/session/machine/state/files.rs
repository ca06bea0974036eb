//! What a session remembers about its checkpoints. The checkpoints themselves are in their own store.

use acpd_wire::{Json, PromptId, RpcError};
use serde::{Deserialize, Serialize};

/// The agent is told of this many of the latest undos and redos.
const MAX_NOTICES: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Files {
    pub in_work_tree: bool,
    /// How many turns have started, which is the number of the latest.
    pub turns: u64,
    /// The last turn that has no checkpoint.
    pub unrecorded: Option<u64>,
    /// The turn whose second checkpoint is still to come.
    pub open: Option<OpenTurn>,
    /// These go before the next prompt.
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenTurn {
    pub turn: u64,
    pub prompt: PromptId,
    /// Whether its first checkpoint was made, once that is known.
    pub is_recorded: Option<bool>,
    /// The agent's answer, which clients get after the second checkpoint.
    pub answer: Option<Result<Json, RpcError>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FilesChange {
    InWorkTree(bool),
    Opened(PromptId),
    Recorded(bool),
    Answered(Result<Json, RpcError>),
    Closed,
    Notice(String),
}

impl Files {
    pub(super) fn apply(&mut self, change: FilesChange) {
        match change {
            FilesChange::InWorkTree(is_in) => self.in_work_tree = is_in,
            FilesChange::Opened(prompt) => {
                self.open = Some(OpenTurn { turn: self.turns, prompt, is_recorded: None, answer: None })
            }
            FilesChange::Recorded(is_recorded) => {
                let Some(open) = &mut self.open else { return };
                open.is_recorded = Some(is_recorded);
                self.unrecorded = if is_recorded { self.unrecorded } else { Some(open.turn) };
            }
            FilesChange::Answered(answer) => self.open.iter_mut().for_each(|open| open.answer = Some(answer.clone())),
            FilesChange::Closed => self.open = None,
            FilesChange::Notice(notice) => {
                self.notices.drain(..self.notices.len().saturating_sub(MAX_NOTICES - 1));
                self.notices.push(notice);
            }
        }
    }
}
