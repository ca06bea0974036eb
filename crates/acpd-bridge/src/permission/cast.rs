//! An answer as it was cast in a consensus, and when two answers say the same.

use crate::{Caller, Error, Result};
use acpd_wire::{Json, Object, Question};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Each voter's answer is kept, in memory and in each checkpoint, until the request is settled.
const MAX_ANSWER_BYTES: usize = 256 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cast {
    pub caller: Caller,
    pub answer: Object,
    /// It is equal for answers that give the same values, and empty for one that gives none.
    pub values: String,
}

impl Cast {
    pub fn new(question: Question, caller: Caller, answer: Object) -> Self {
        Cast { caller, values: digest_of_values(question, &answer), answer }
    }

    pub fn check_size(answer: &Object) -> Result<()> {
        match answer.size() > MAX_ANSWER_BYTES {
            true => Err(Error::Invalid(format!("An answer in a consensus has at most {MAX_ANSWER_BYTES} bytes"))),
            false => Ok(()),
        }
    }
}

/// The agent gets the whole answer, so every field counts but the choice itself and `_meta`.
fn digest_of_values(question: Question, answer: &Object) -> String {
    if question == Question::Elicitation && answer.string("action").as_deref() != Some("accept") {
        return String::new();
    }
    let whole = Json::of(answer);
    let Some(Value::Object(mut fields)) = whole.decode() else { return format!("{:x}", Sha256::digest(whole.text())) };
    let is_blank = |value: &Value| value.is_null() || value.as_object().is_some_and(|fields| fields.is_empty());
    fields.retain(|key, value| !matches!(key.as_str(), "outcome" | "action" | "_meta") && !is_blank(value));
    if fields.is_empty() {
        return String::new();
    }
    let mut values = Value::Object(fields);
    values.sort_all_objects();
    // A list in a form is a multiple choice, whose order means nothing.
    let form = values.get_mut("content").and_then(Value::as_object_mut).filter(|_| question == Question::Elicitation);
    for list in form.into_iter().flat_map(|form| form.values_mut()).filter_map(Value::as_array_mut) {
        list.sort_by_cached_key(Value::to_string);
    }
    format!("{:x}", Sha256::digest(values.to_string()))
}
