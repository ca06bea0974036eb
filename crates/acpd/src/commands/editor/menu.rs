//! The menu of completions. The editor's own shows a notice when nothing fits, and this one shows nothing.

use reedline::{ColumnarMenu, Completer, Editor, Menu, MenuEvent, MenuSettings, Painter, Suggestion};

pub struct Completions(pub ColumnarMenu);

impl Menu for Completions {
    fn menu_string(&self, available_lines: u16, has_colour: bool) -> String {
        if self.get_values().is_empty() { String::new() } else { self.0.menu_string(available_lines, has_colour) }
    }

    fn settings(&self) -> &MenuSettings {
        self.0.settings()
    }

    fn is_active(&self) -> bool {
        self.0.is_active()
    }

    fn set_active(&mut self, active: bool) {
        self.0.set_active(active)
    }

    fn clear_input(&mut self) {
        self.0.clear_input()
    }

    fn menu_event(&mut self, event: MenuEvent) {
        self.0.menu_event(event)
    }

    fn can_quick_complete(&self) -> bool {
        self.0.can_quick_complete()
    }

    fn can_partially_complete(&mut self, updated: bool, editor: &mut Editor, completer: &mut dyn Completer) -> bool {
        self.0.can_partially_complete(updated, editor, completer)
    }

    fn update_values(&mut self, editor: &mut Editor, completer: &mut dyn Completer) {
        self.0.update_values(editor, completer)
    }

    fn reset_position(&mut self) {
        self.0.reset_position()
    }

    fn update_working_details(&mut self, editor: &mut Editor, completer: &mut dyn Completer, painter: &Painter) {
        self.0.update_working_details(editor, completer, painter)
    }

    fn replace_in_buffer(&self, editor: &mut Editor) {
        self.0.replace_in_buffer(editor)
    }

    fn menu_required_lines(&self, columns: u16) -> u16 {
        self.0.menu_required_lines(columns)
    }

    fn min_rows(&self) -> u16 {
        self.0.min_rows()
    }

    fn get_values(&self) -> &[Suggestion] {
        self.0.get_values()
    }
}
