//! Where the chat's lines come from.

use crate::commands::editor::{Editor, Pane};
use crate::commands::keyboard;
use std::io::{self, IsTerminal};
use tokio::sync::mpsc;

pub enum Input {
    Editor(Editor),
    /// From a pipe, or from a terminal that can only edit a line by itself.
    Lines(mpsc::Receiver<String>),
    /// The person is leaving.
    Ended,
}

impl Input {
    pub fn open() -> Self {
        if Editor::is_possible() { Input::Editor(Editor::start()) } else { Input::Lines(keyboard::listen(io::stdin())) }
    }

    pub fn pane(&self) -> Option<&Pane> {
        match self {
            Input::Editor(editor) => Some(&editor.pane),
            _ => None,
        }
    }

    /// Whether the terminal may have dropped the end of one of these lines.
    pub fn may_have_cut(&self, text: &str) -> bool {
        let is_raw_terminal = matches!(self, Input::Lines(_)) && io::stdin().is_terminal();
        is_raw_terminal && text.lines().any(|line| line.len() >= keyboard::TERMINAL_LINE_BYTES)
    }

    /// Gives `None` once, when the person leaves. Cancel safe.
    pub async fn next(&mut self) -> Option<String> {
        match self {
            Input::Editor(editor) => editor.next().await,
            Input::Lines(lines) => lines.recv().await,
            Input::Ended => std::future::pending().await,
        }
    }
}
