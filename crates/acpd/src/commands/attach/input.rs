//! Where the chat's lines come from.

use crate::commands::editor::{Editor, Pane, Purpose, TIME_TO_NOTICE};
use crate::commands::keyboard;
use rustix::termios::{QueueSelector, tcflush};
use std::io::{self, IsTerminal};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

pub enum Input {
    Editor(Editor),
    /// From a pipe, or from a terminal that can only edit a line by itself.
    Lines(Lines),
    /// The person is leaving.
    Ended,
}

impl Input {
    pub fn open() -> Self {
        if Editor::is_possible() {
            return Input::Editor(Editor::start());
        }
        Input::Lines(Lines {
            typed: keyboard::listen_with_times(io::stdin()),
            questions_shown: 0,
            deaf_until: None,
            heard_from: None,
        })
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
    pub async fn next(&mut self, questions_shown: u64) -> Option<(String, Purpose)> {
        match self {
            Input::Editor(editor) => editor.next().await,
            Input::Lines(lines) => Some((lines.next(questions_shown).await?, Purpose::Answer)),
            Input::Ended => std::future::pending().await,
        }
    }
}

pub struct Lines {
    typed: mpsc::Receiver<(Instant, String)>,
    questions_shown: u64,
    deaf_until: Option<Instant>,
    /// An entry that began before this is dropped.
    heard_from: Option<Instant>,
}

impl Lines {
    /// A terminal cannot be given a draft back, so what is typed there around a new question is dropped. Cancel safe.
    async fn next(&mut self, questions_shown: u64) -> Option<String> {
        if std::mem::replace(&mut self.questions_shown, questions_shown) != questions_shown && io::stdin().is_terminal()
        {
            self.deaf_until = Some(Instant::now() + TIME_TO_NOTICE);
        }
        if let Some(time) = self.deaf_until {
            while let Ok(line) = timeout_at(time, self.typed.recv()).await {
                line?;
            }
            let _ = tcflush(io::stdin(), QueueSelector::IFlush);
            // A line that was read just before may not have been given its time yet.
            (self.deaf_until, self.heard_from) = (None, Some(Instant::now() + TIME_TO_NOTICE / 5));
        }
        loop {
            let (began, text) = self.typed.recv().await?;
            if self.heard_from.is_none_or(|time| began >= time) {
                return Some(text);
            }
        }
    }
}
