//! Edits Qwen Code's settings for a directory, keeping their comments and layout.

use crate::agent::presets::{Setting, SettingsEditor};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstNode, CstRootNode};

pub(crate) const EDITOR: SettingsEditor = SettingsEditor { file: ".qwen/settings.json", edit };

fn edit(text: &str, setting: &Setting) -> Result<String, String> {
    let root = CstRootNode::parse(text, &ParseOptions::default()).map_err(|error| error.to_string())?;
    let tools = root.object_value_or_create().and_then(|settings| settings.object_value_or_create("tools"));
    let tools = tools.ok_or("it, or its `tools`, is not an object")?;
    match setting {
        Setting::Mode(mode) => match tools.get("approvalMode") {
            Some(current) => current.set_value(mode.as_str().into()),
            None => drop(tools.append("approvalMode", mode.as_str().into())),
        },
        Setting::Tool { name, enabled } => {
            let disabled = tools.array_value_or_create("disabled").ok_or("`tools.disabled` is not a list")?;
            let is_it = |entry: &CstNode| {
                entry.as_string_lit().and_then(|text| text.decoded_value().ok()).is_some_and(|text| text == *name)
            };
            let listed: Vec<_> = disabled.elements().into_iter().filter(is_it).collect();
            if *enabled {
                listed.into_iter().for_each(CstNode::remove);
            } else if listed.is_empty() {
                disabled.append(name.as_str().into());
            }
        }
    }
    Ok(root.to_string())
}
