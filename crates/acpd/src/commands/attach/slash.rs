//! The chat's own commands, and their help and completions beside the agent's.

use crate::commands::settings::Setting;
use crate::text::{clip, items, safe_line, str_of};
use serde_json::Value;

const DESCRIPTION_COLUMNS: usize = 70;

#[derive(Clone, Copy, PartialEq)]
pub enum Slash {
    Help,
    Steer,
    Interrupt,
    Cancel,
    Queue,
    Deny,
    Mode,
    Model,
    Recap,
    Detach,
}

/// Each with its name, its arguments and what it does.
const OWN: [(Slash, &str, &str, &str); 10] = [
    (Slash::Steer, "/steer", "TEXT", "say this to the agent in its running turn"),
    (Slash::Interrupt, "/interrupt", "TEXT", "stop the running turn, and run this next"),
    (Slash::Cancel, "/cancel", "", "stop the running turn"),
    (Slash::Queue, "/queue", "[remove|first|edit ID]", "list the prompts that wait, or change one"),
    (Slash::Deny, "/deny", "[TEXT]", "reject the request on the screen, and say why"),
    (Slash::Mode, "/mode", "[ID]", "list the agent's modes, or switch to one"),
    (Slash::Model, "/model", "[ID]", "list its models, or switch to one"),
    (Slash::Recap, "/recap", "", "show what the agent was told of a history that it lacked"),
    (Slash::Detach, "/detach", "", "leave, as /quit, /exit and Ctrl-D do; the turn goes on"),
    (Slash::Help, "/help", "", "show this"),
];

const KEYS: &str = "Alt-Enter or Ctrl-O begins another line. Up and Ctrl-R find earlier prompts.\n\
                    Tab completes these and the agent's own commands; //NAME sends /NAME to the agent.";

/// The command that a line begins with, and the rest of the line.
pub fn parse(line: &str) -> Option<(Slash, &str)> {
    let (name, rest) = first_word(line);
    let name = if matches!(name, "/quit" | "/exit") { "/detach" } else { name };
    OWN.iter().find(|own| own.1 == name).map(|own| (own.0, rest))
}

pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

pub fn help() -> String {
    let lines = OWN.map(|(_, name, arguments, does)| format!("  {:<31}{does}\n", format!("{name} {arguments}")));
    lines.concat() + KEYS
}

/// The line that runs each command in an `available_commands_update`, and what it does.
pub fn agents_commands(update: &Value) -> Vec<(String, String)> {
    let commands = items(&update["availableCommands"]).iter().map(|command| {
        let line = format!("/{}", safe_line(str_of(&command["name"])));
        let description = clip(&safe_line(str_of(&command["description"])), DESCRIPTION_COLUMNS);
        (if parse(&line).is_some() { format!("/{line}") } else { line }, description)
    });
    commands.collect()
}

pub fn completions(agents_commands: &[(String, String)], settings: &[Setting]) -> Vec<(String, String)> {
    let own = OWN.iter().map(|(_, name, _, does)| (name.to_string(), does.to_string()));
    let values = settings.iter().flat_map(|setting| {
        setting.values.iter().map(|(id, name)| (format!("/{} {}", setting.what, safe_line(id)), safe_line(name)))
    });
    own.chain(agents_commands.iter().cloned()).chain(values).collect()
}
