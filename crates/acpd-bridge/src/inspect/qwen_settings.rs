//! Edits Qwen Code's settings for a directory, keeping their comments and layout.

use super::Setting;
use crate::workspace::{FileErrorKind, FileSystem, Target, TextWindow};
use crate::{Error, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstNode, CstRootNode};
use std::path::Path;

const FILE: &str = ".qwen/settings.json";

/// Two edits at once would lose one.
static EDITING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub(super) async fn write(files: &dyn FileSystem, cwd: &Path, setting: &Setting) -> Result<()> {
    let _editing = EDITING.lock().await;
    let failed = |why: String| Error::Invalid(format!("{} is left as it was: {why}", cwd.join(FILE).display()));
    let text = match files.read_text(Target::new(cwd, FILE), TextWindow { exact: true, ..TextWindow::default() }).await
    {
        Ok(file) => file.content,
        Err(error) if error.kind == FileErrorKind::PathNotFound => String::new(),
        Err(error) => return Err(failed(error.message)),
    };
    let edited = edit(&text, setting).map_err(failed)?;
    files.write_text(Target::new(cwd, FILE), edited).await.map_err(|error| failed(error.message))
}

fn edit(text: &str, setting: &Setting) -> std::result::Result<String, String> {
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
