//! An elicitation, for a client that has no forms: a simple choice as a permission request, and the rest in words.

use super::{notice, text_part};
use crate::text::cut_message;
use crate::{Json, Object};
use serde_json::json;

const DECLINE: &str = "decline";
/// A form with more is no simple choice, and its words leave the others out.
const MAX_FIELDS: usize = 256;

struct Choice {
    value: Json,
    name: String,
    description: Option<String>,
}

fn fields_of(params: &Object) -> Vec<(String, Object)> {
    let properties = params.child("requestedSchema").child("properties");
    properties.iter().take(MAX_FIELDS + 1).map(|(name, field)| (name.to_owned(), field.fields())).collect()
}

/// The values that a field, or an item of a list, may have; none if it is free.
fn choices_of(field: &Object) -> Vec<Choice> {
    let named = |value: Json, name: Option<String>, description| {
        let name = name.or_else(|| value.parse().ok()).unwrap_or_else(|| value.to_string());
        Choice { value, name, description }
    };
    if field.string("type").as_deref() == Some("boolean") {
        return [(true, "Yes"), (false, "No")].map(|(is, name)| named(Json::of(&is), Some(name.into()), None)).into();
    }
    let titled: Vec<Object> = field.get("oneOf").or_else(|| field.get("anyOf")).unwrap_or_default();
    let titled = titled
        .iter()
        .filter_map(|one| Some(named(one.raw("const")?.clone(), one.string("title"), one.string("description"))));
    let bare: Vec<Json> = field.get("enum").unwrap_or_default();
    titled.chain(bare.into_iter().map(|value| named(value, None, None))).collect()
}

/// The name and the `content` of each answer, if one choice is all that the form needs.
fn answers_to(params: &Object) -> Option<Vec<(String, Object)>> {
    if params.string("mode").is_some_and(|mode| mode != "form") {
        return None;
    }
    let (required, fields): (Vec<String>, _) =
        (params.child("requestedSchema").get("required").unwrap_or_default(), fields_of(params));
    let is_asked = |(name, field): &&(String, Object)| {
        required.contains(name) || field.raw("items").is_some() || !choices_of(field).is_empty()
    };
    let answers = match Vec::from_iter(fields.iter().filter(is_asked))[..] {
        _ if fields.len() > MAX_FIELDS => Vec::new(),
        [] if fields.is_empty() => vec![("Accept".into(), Object::default())],
        [(name, field)] => {
            choices_of(field).into_iter().map(|one| (one.name, Object::default().with(name, one.value))).collect()
        }
        _ => Vec::new(),
    };
    (!answers.is_empty()).then_some(answers)
}

/// A field and its choices, as lines of a list.
fn describe((name, field): &(String, Object)) -> String {
    let line = |indent, name: String, description: Option<String>| {
        format!("{indent}- {name}{}\n", description.map(|text| format!(": {text}")).unwrap_or_default())
    };
    let choices = choices_of(field).into_iter().chain(choices_of(&field.child("items")));
    let title = line("", field.string("title").unwrap_or_else(|| name.clone()), field.string("description"));
    title + &String::from_iter(choices.map(|choice| line("  ", choice.name, choice.description)))
}

/// The params of a permission request that stands for the elicitation with these params, if it is a simple choice.
/// They have `_meta.acpd.question`, since no option may be chosen on a person's behalf.
pub fn choice_request(params: &Object, request_id: &str) -> Option<Object> {
    let option = |id: String, name: &str, kind| json!({"optionId": id, "name": name, "kind": kind});
    let answers = answers_to(params)?;
    let options = answers.iter().enumerate().map(|(n, (name, _))| option(format!("choice-{n}"), name, "allow_once"));
    let options = Vec::from_iter(options.chain([option(DECLINE.into(), "Do not answer", "reject_once")]));
    let fields = fields_of(params);
    let asked = fields.iter().filter(|(_, field)| !choices_of(field).is_empty());
    let call = Object::default()
        .with("toolCallId", params.string("toolCallId").unwrap_or_else(|| format!("question:{request_id}")))
        .with("title", params.string("message").map(cut_message).unwrap_or_else(|| "A question".into()))
        .with("content", Vec::from_iter(asked.map(|field| text_part(&describe(field)))));
    let mut request = Object::default().with("toolCall", call).with("options", options);
    params.raw("sessionId").into_iter().for_each(|subagent| request.set("sessionId", subagent));
    request.set_path(&["_meta", "acpd", "question"], true);
    Some(request)
}

/// The answer to the elicitation that `answer` means, if it answers the [`choice_request`].
pub fn choice_answer(params: &Object, answer: &Object) -> Option<Object> {
    let (outcome, action) = (answer.child("outcome"), |action| Object::default().with("action", action));
    if outcome.string("outcome")? == "cancelled" {
        return Some(action("cancel"));
    }
    let option = outcome.string("optionId")?;
    if option == DECLINE {
        return Some(action(DECLINE));
    }
    let place = option.strip_prefix("choice-")?.parse().ok()?;
    let (_, content) = answers_to(params)?.into_iter().nth(place)?;
    Some(action("accept").with("content", content))
}

/// A `notice` of what the elicitation with these params asks, and of how to answer it.
pub fn form_notice(params: &Object, session: &str) -> Object {
    let message = params.string("message").map(cut_message).unwrap_or_default();
    let link = params.string("url").map(|url| format!("{url}\n")).unwrap_or_default();
    let fields = String::from_iter(fields_of(params).iter().map(describe));
    let advice = format!(
        "Answer in the console (`acpd web`) or with `acpd attach {session}`, or decline with `acpd deny {session}`."
    );
    notice("warning", "The agent asks").with("description", format!("{message}\n{link}{fields}\n{advice}"))
}
