//! How a decision reads, in exports and on a terminal. The console gets the same words with its generated types.

use crate::Object;
use crate::event::{Decision, Outcome, PermissionOutcome, Unanswered};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Words {
    by_voter: &'static str,
    by_rule: &'static str,
    timeout: &'static str,
    accept: &'static str,
    decline: &'static str,
    cancel: &'static str,
}

pub(crate) const WORDS: Words = Words {
    by_voter: "by",
    by_rule: "by the rule",
    timeout: "nobody answered in time",
    accept: "answered",
    decline: "declined",
    cancel: "cancelled",
};

impl Decision {
    /// The id of the option that was chosen, if it is a permission request and was not cancelled.
    pub fn option_id(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Permission(PermissionOutcome::Selected { option_id }) => Some(option_id),
            _ => None,
        }
    }

    /// Says what was chosen. `request` is the agent's params, which name the options; one that they lack goes by its id.
    pub fn choice(&self, request: &Object) -> String {
        match (self.option_id(), &self.outcome) {
            (Some(id), _) => {
                let options: Vec<Object> = request.get("options").unwrap_or_default();
                let option = options.iter().find(|option| option.string("optionId").as_deref() == Some(id));
                let name = option.and_then(|option| option.string("name")).or_else(|| self.option_name.clone());
                name.unwrap_or_else(|| id.into())
            }
            (_, Outcome::Elicitation { action }) if action == "accept" => WORDS.accept.into(),
            (_, Outcome::Elicitation { action }) if action == "decline" => WORDS.decline.into(),
            _ => WORDS.cancel.into(),
        }
    }

    /// Says who decided, as in `by amy`, if voters or a rule did.
    pub fn decider(&self) -> Option<String> {
        let names = if self.voters.is_empty() { self.voter_name.clone() } else { Some(self.voters.join(", ")) };
        let voter = names.map(|names| format!("{} {names}", WORDS.by_voter));
        voter.or_else(|| Some(format!("{} \"{}\"", WORDS.by_rule, self.rule.as_ref()?)))
    }

    /// Says what was chosen, and by whom or why, as in `Allow, by amy`.
    pub fn describe(&self, request: &Object) -> String {
        let choice = self.choice(request);
        match (self.decider(), self.reason) {
            (Some(decider), _) => format!("{choice}, {decider}"),
            (None, Some(Unanswered::Timeout)) => format!("{choice} ({})", WORDS.timeout),
            (None, _) => choice,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Json;
    use serde_json::json;

    #[test]
    fn a_decision_names_the_choice_and_its_cause() {
        let request = Json::from(json!({"options": [{"optionId": "y", "name": "Allow"}]})).fields();
        let (selected, cancelled) =
            (|id| json!({"outcome": "selected", "optionId": id}), json!({"outcome": "cancelled"}));
        for (outcome, key, value, text) in [
            (selected("y"), "voterName", "amy", "Allow, by amy"),
            (selected("n"), "rule", "never", r#"n, by the rule "never""#),
            (cancelled.clone(), "reason", "timeout", "cancelled (nobody answered in time)"),
            (cancelled, "reason", "from_a_later_version", "cancelled"),
            (json!({"action": "decline"}), "newField", "", "declined"),
        ] {
            let decision = Json::from(json!({"requestId": "r", "outcome": outcome, key: value}));
            assert_eq!(decision.parse::<Decision>().unwrap().describe(&request), text);
        }
    }
}
