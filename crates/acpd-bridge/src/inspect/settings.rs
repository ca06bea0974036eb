//! Writes an agent's own settings for a directory.

use super::{Inspector, Setting};
use crate::agent::presets::SettingsEditor;
use crate::workspace::{FileErrorKind, Target, TextWindow};
use crate::{Action, Bridge, Caller, Choice, Choose, Error, Gates, Result, Session};
use serde_json::json;
use std::sync::LazyLock;

/// Two edits of one file at once would lose one of them.
static EDITING: LazyLock<Gates> = LazyLock::new(Gates::default);

impl Inspector {
    /// Whether [`persist`](Self::persist) knows where this agent keeps its settings.
    pub fn can_persist(&self) -> bool {
        self.bridge.hooks().settings_writer.is_some() || self.settings_editor().is_some()
    }

    /// Writes a setting for this directory. A running agent is not told.
    pub async fn persist(&self, setting: Setting) -> Result<()> {
        self.authorize(Action::ManageAgent)?;
        match (&self.bridge.hooks().settings_writer, self.settings_editor()) {
            (Some(writer), _) => writer.write(self.agent.name(), self.agent.cwd(), setting.clone()).await?,
            (None, Some(editor)) => self.edit_file(editor, &setting).await?,
            (None, None) => return Err(Error::Unsupported("Writing a setting".into())),
        }
        match setting {
            Setting::Mode(mode) => {
                self.audit(json!({"action": "mode_persisted", "mode": mode}));
                self.bridge.resources().store.persist_mode(self.agent.name(), self.agent.cwd(), &mode).await?;
            }
            Setting::Tool { name, enabled } => {
                self.audit(json!({"action": "tool_toggled", "tool": name, "enabled": enabled}));
            }
        }
        Ok(())
    }

    fn settings_editor(&self) -> Option<&'static SettingsEditor> {
        self.known()?.settings_editor()
    }

    async fn edit_file(&self, editor: &SettingsEditor, setting: &Setting) -> Result<()> {
        let (files, target) = (self.files()?, Target::new(self.agent.cwd(), editor.file));
        let path = self.agent.cwd().join(editor.file).display().to_string();
        let _editing = EDITING.enter(path.clone()).await;
        let failed = |why: String| Error::Invalid(format!("{path} is left as it was: {why}"));
        let text = match files.read_text(target.clone(), TextWindow { exact: true, ..TextWindow::default() }).await {
            Ok(file) => file.content,
            Err(error) if error.kind == FileErrorKind::PathNotFound => String::new(),
            Err(error) => return Err(failed(error.message)),
        };
        let edited = (editor.edit)(&text, setting).map_err(failed)?;
        files.write_text(target, edited).await.map_err(|error| failed(error.message))
    }
}

impl Bridge {
    /// Switches a session's mode as [`Session::choose`] does, and gives the mode that it was in. With `persist`, later
    /// sessions in its directory begin in that mode too.
    pub async fn set_mode(
        &self,
        caller: &Caller,
        session: &Session,
        mode: String,
        persist: bool,
    ) -> Result<Option<String>> {
        let options = session.view().options;
        if persist {
            // The setting is written before the agent is asked, and an unknown mode there could stop its next start.
            options.check_mode(&mode)?;
            self.inspect_session(caller, session)?.persist(Setting::Mode(mode.clone())).await?;
        }
        session.choose(caller, Choose { choice: Choice::Mode(mode), persisted: persist }).await?;
        Ok(options.mode)
    }
}
