//! What each key does.

use super::{MENU, Pane};
use reedline::{EditCommand, EditMode, Emacs, KeyCode, KeyModifiers, PromptEditMode, ReedlineEvent, ReedlineRawEvent};

pub struct Keys {
    bindings: Emacs,
    pane: Pane,
}

impl Keys {
    pub fn new(pane: Pane) -> Self {
        let mut keys = reedline::default_emacs_keybindings();
        let complete = ReedlineEvent::UntilFound(vec![ReedlineEvent::Menu(MENU.into()), ReedlineEvent::MenuNext]);
        keys.add_binding(KeyModifiers::NONE, KeyCode::Tab, complete);
        // Some terminals keep Alt-Enter for themselves.
        let new_line = ReedlineEvent::Edit(vec![EditCommand::InsertNewline]);
        keys.add_binding(KeyModifiers::CONTROL, KeyCode::Char('o'), new_line);
        Keys { bindings: Emacs::new(keys), pane }
    }
}

impl EditMode for Keys {
    fn parse_event(&mut self, event: ReedlineRawEvent) -> ReedlineEvent {
        let mut state = self.pane.lock();
        state.guard.key();
        match self.bindings.parse_event(event) {
            // Nobody can tell whether this line is a prompt or a hasty answer.
            ReedlineEvent::Enter if state.question_waits() => ReedlineEvent::None,
            event => event,
        }
    }

    fn edit_mode(&self) -> PromptEditMode {
        self.bindings.edit_mode()
    }
}
