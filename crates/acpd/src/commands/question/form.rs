//! A form, filled in one field and one line at a time.

use crate::commands::editor::Entry;
use crate::commands::screen::Screen;
use crate::text::{BOLD, DIM, items, safe_line, str_of};
use clap::builder::styling::Style;
use serde_json::{Map, Value, json};
use std::collections::VecDeque;
use std::io;

pub struct Form {
    /// Those that have no answer yet.
    fields: VecDeque<Field>,
    pub content: Map<String, Value>,
}

struct Field {
    key: String,
    /// As in an elicitation's `requestedSchema`.
    schema: Value,
    choices: Vec<Choice>,
    is_required: bool,
    /// Any text is an answer too, and several choices are one text.
    is_loose: bool,
}

struct Choice {
    value: Value,
    title: String,
    description: String,
}

impl Form {
    /// From an elicitation's `requestedSchema`.
    pub fn of_schema(schema: &Value) -> Self {
        let fields = schema["properties"].as_object().into_iter().flatten().map(|(key, field)| Field {
            key: key.clone(),
            schema: field.clone(),
            choices: choices_of(field),
            is_required: items(&schema["required"]).iter().any(|name| name == key),
            is_loose: false,
        });
        Form { fields: fields.collect(), content: Map::new() }
    }

    /// Qwen Code takes a text for each of its questions, under that question's place.
    pub fn of_questions(questions: &[Value]) -> Self {
        let fields = questions.iter().enumerate().map(|(place, question)| {
            let kind = if question["multiSelect"] == true { "array" } else { "string" };
            let choices = items(&question["options"]).iter();
            Field {
                key: place.to_string(),
                schema: json!({"type": kind, "title": question["question"]}),
                choices: choices.map(|it| Choice::new(&it["label"], &it["label"], &it["description"])).collect(),
                is_required: true,
                is_loose: true,
            }
        });
        Form { fields: fields.collect(), content: Map::new() }
    }

    pub fn is_complete(&self) -> bool {
        self.fields.is_empty()
    }

    pub fn asks_for_secret(&self) -> bool {
        self.fields.front().is_some_and(Field::is_secret)
    }

    /// Shows the next field.
    pub fn ask(&self, screen: &mut Screen) -> io::Result<()> {
        self.fields.front().map_or(Ok(()), |field| field.ask(screen))
    }

    /// Takes a line as the answer to the next field, or says what is wrong with it.
    pub fn fill(&mut self, line: &str) -> Result<(), String> {
        let Some(field) = self.fields.front() else { return Ok(()) };
        if let Some(value) = field.value_of(line)? {
            self.content.insert(field.key.clone(), value);
        }
        self.fields.pop_front();
        Ok(())
    }
}

impl Choice {
    fn new(value: &Value, title: &Value, description: &Value) -> Self {
        let title = safe_line(&plain(if title.is_string() { title } else { value }));
        Choice { value: value.clone(), title, description: safe_line(str_of(description)) }
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn choices_of(field: &Value) -> Vec<Choice> {
    let holder = field.get("items").unwrap_or(field);
    let names = holder.get("enumNames").unwrap_or(&field["enumNames"]);
    let titled = items(&holder["oneOf"]).iter().chain(items(&holder["anyOf"]));
    let titled = titled.map(|it| Choice::new(&it["const"], &it["title"], &it["description"]));
    let bare = items(&holder["enum"]).iter().enumerate();
    titled.chain(bare.map(|(place, value)| Choice::new(value, &names[place], &Value::Null))).collect()
}

impl Field {
    fn kind(&self) -> &str {
        str_of(&self.schema["type"])
    }

    fn is_secret(&self) -> bool {
        self.schema["format"] == "password" || self.schema["_meta"]["codex"]["isSecret"] == true
    }

    fn ask(&self, screen: &mut Screen) -> io::Result<()> {
        screen.say(BOLD, &safe_line(self.schema["title"].as_str().unwrap_or(&self.key)))?;
        if let Some(description) = self.schema["description"].as_str() {
            screen.say(DIM, description)?;
        }
        for (place, Choice { title, description, .. }) in self.choices.iter().enumerate() {
            let colon = if description.is_empty() { "" } else { ": " };
            screen.say(Style::new(), &format!("  {}) {title}{colon}{description}", place + 1))?;
        }
        let wanted = match (self.kind(), self.choices.is_empty()) {
            ("array", true) => "Values, with commas",
            ("array", false) => "Numbers, with commas",
            (_, false) | ("number", _) => "A number",
            ("integer", _) => "A whole number",
            ("boolean", _) => "y or n",
            _ => match str_of(&self.schema["format"]) {
                "date" => "A date, as 2030-12-31",
                "date-time" => "A time, as 2030-12-31T18:30:00Z",
                _ => "Your answer",
            },
        };
        let otherwise = match &self.schema["default"] {
            _ if self.is_loose && !self.choices.is_empty() => ", or your own words".into(),
            Value::Null if self.is_required => String::new(),
            Value::Null => ", or Enter to skip".into(),
            _ if self.is_secret() => ", or Enter for the default".into(),
            default => format!(", or Enter for {}", crate::text::clip(&safe_line(&plain(default)), 30)),
        };
        screen.cue(&format!("{wanted}{otherwise}: "), if self.is_secret() { Entry::Secret } else { Entry::Answer })
    }

    /// `None` leaves the field out.
    fn value_of(&self, line: &str) -> Result<Option<Value>, String> {
        let text = line.trim();
        if text.is_empty() {
            return match &self.schema["default"] {
                Value::Null if self.is_required => Err("This needs an answer.".into()),
                Value::Null => Ok(None),
                default => Ok(Some(default.clone())),
            };
        }
        let parts = || text.split(',').map(str::trim).filter(|part| !part.is_empty());
        let value = match self.kind() {
            "array" if self.is_loose => {
                let texts = parts().map(|part| self.chosen(part).map_or(part.into(), |value| plain(&value)));
                Vec::from_iter(texts).join(", ").into()
            }
            _ if self.is_loose => self.chosen(text).unwrap_or(text.into()),
            "array" => {
                let mut values = Vec::new();
                for part in parts() {
                    let value = if self.choices.is_empty() { part.into() } else { self.chosen(part)? };
                    if !values.contains(&value) {
                        values.push(value);
                    }
                }
                self.within(values.len() as f64, ["minItems", "maxItems"], "Choose", "")?;
                values.into()
            }
            _ if !self.choices.is_empty() => self.chosen(text)?,
            "boolean" => super::yes_or_no(text).ok_or("Answer with y or n.")?.into(),
            kind @ ("number" | "integer") => {
                let number = text.parse::<serde_json::Number>().map_err(|_| "That is not a number.")?;
                if kind == "integer" && number.is_f64() {
                    return Err("That is not a whole number.".into());
                }
                self.within(number.as_f64().unwrap_or_default(), ["minimum", "maximum"], "Enter", "")?;
                number.into()
            }
            _ => {
                self.within(line.chars().count() as f64, ["minLength", "maxLength"], "Enter", " characters")?;
                match str_of(&self.schema["format"]) {
                    "date" => text.parse::<jiff::civil::Date>().map_err(|_| "That is not a date.")?.to_string().into(),
                    "date-time" => {
                        text.parse::<jiff::Timestamp>().map_err(|_| "That is not a time.")?.to_string().into()
                    }
                    _ => line.into(),
                }
            }
        };
        Ok(Some(value))
    }

    /// A choice goes by its number on the screen, or else by its title.
    fn chosen(&self, text: &str) -> Result<Value, String> {
        let by_number = text.parse::<usize>().ok().and_then(|number| self.choices.get(number.checked_sub(1)?));
        let choice = by_number.or_else(|| self.choices.iter().find(|choice| choice.title.eq_ignore_ascii_case(text)));
        choice.map(|choice| choice.value.clone()).ok_or_else(|| format!("Choose from 1 to {}.", self.choices.len()))
    }

    fn within(&self, amount: f64, bounds: [&str; 2], verb: &str, unit: &str) -> Result<(), String> {
        match bounds.map(|bound| self.schema[bound].as_f64()) {
            [Some(least), _] if amount < least => Err(format!("{verb} at least {least}{unit}.")),
            [_, Some(most)] if amount > most => Err(format!("{verb} at most {most}{unit}.")),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(field: Value, line: &str) -> Result<Value, String> {
        let mut form = Form::of_schema(&json!({"properties": {"it": field}, "required": ["it"]}));
        form.fill(line).map(|()| form.content["it"].clone())
    }

    #[test]
    fn a_line_becomes_a_value_of_the_fields_type_or_is_refused() {
        let many = json!({"type": "array", "maxItems": 2, "items": {"enum": ["a", "b", "c"]}});
        let one = json!({"type": "string", "oneOf": [{"const": "pg", "title": "Postgres"}]});
        let count = json!({"type": "integer", "minimum": 1, "default": 4});
        for (field, line, value) in [
            (&many, "3, a, 3", Ok(json!(["c", "a"]))),
            (&many, "1,2,3", Err("Choose at most 2.")),
            (&many, "", Err("This needs an answer.")),
            (&one, "postgres", Ok(json!("pg"))),
            (&one, "0", Err("Choose from 1 to 1.")),
            (&count, "", Ok(json!(4))),
            (&count, "0", Err("Enter at least 1.")),
            (&count, "1.5", Err("That is not a whole number.")),
            (&json!({"type": "boolean"}), "No", Ok(json!(false))),
            (&json!({"type": "string", "minLength": 2}), "é", Err("Enter at least 2 characters.")),
            (&json!({"type": "string", "format": "date"}), "2030-02-30", Err("That is not a date.")),
            (&json!(7), "odd", Ok(json!("odd"))),
        ] {
            assert_eq!(filled(field.clone(), line), value.map_err(String::from), "{field} {line:?}");
        }
    }
}
