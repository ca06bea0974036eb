//! What the line editor's thread and the rest of the command share: the output that is still to be shown, and the cue.
//!
//! Whole lines are printed above the line that is being typed. A line that is still growing is drawn as a part of the
//! cue, so that a reply shows as it comes.

use super::guard::Guard;
use parking_lot::{Condvar, Mutex, MutexGuard};
use reedline::{Color, ExternalOutput, Prompt, PromptEditMode, PromptHistorySearch, RepaintSignal, StatusLine};
use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// With this much unshown, a writer waits for the terminal.
const MAX_UNSHOWN_BYTES: usize = 256 * 1024;

/// What a typed line is for.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Entry {
    #[default]
    Prompt,
    /// It stays out of the history.
    Answer,
    /// Likewise, and it is not shown.
    Secret,
}

/// What a line that has been entered may be taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Prompt,
    /// It is for the question on the screen, if there is one.
    Answer,
    /// Its question has gone.
    LateAnswer,
}

#[derive(Default)]
pub(super) struct State {
    unshown: String,
    /// How much of `unshown` is on the screen, in front of the cue.
    drawn: usize,
    /// The editor has ended the line that the next newline would end.
    skips_newline: bool,
    prompt_cue: String,
    status: String,
    /// The number of the latest question.
    question: u64,
    /// Its cue, while it is open.
    asking: Option<(String, Entry)>,
    pub guard: Guard,
    /// The question that the line being typed is for. Only the editor's thread changes it, between two reads.
    pub answering: Option<u64>,
    /// The prompt that was being typed when that question took over the line.
    draft: String,
    /// The line being typed may hold a secret, even if none is asked for any more.
    pub is_masked: bool,
    /// Replaces the prompt that is being typed.
    refill: Option<String>,
    /// Each line that Tab can make, and what it does.
    pub completions: Vec<(String, String)>,
    is_reading: bool,
    is_closed: bool,
}

#[derive(Clone)]
pub struct Pane {
    shared: Arc<(Mutex<State>, Condvar)>,
    repaint: RepaintSignal,
    /// Makes the editor return from its read.
    pub(super) interruption: Arc<AtomicBool>,
}

impl Pane {
    pub(super) fn new(repaint: RepaintSignal) -> Self {
        Pane { shared: Arc::default(), repaint, interruption: Arc::default() }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.shared.0.lock()
    }

    /// `text` has been made safe.
    pub fn write(&self, text: &str) -> io::Result<()> {
        let mut state = self.lock();
        self.shared.1.wait_while(&mut state, |state| state.is_reading && state.unshown.len() > MAX_UNSHOWN_BYTES);
        let text =
            if std::mem::take(&mut state.skips_newline) { text.strip_prefix('\n').unwrap_or(text) } else { text };
        // The editor counts rows to find its place again, and cannot measure a tab.
        state.unshown += &text.replace('\t', "    ");
        self.repaint.request_repaint();
        if state.is_closed { state.flush() } else { Ok(()) }
    }

    /// From now on, nothing that was typed for an earlier question is an answer.
    pub fn begin_question(&self) {
        let mut state = self.lock();
        state.question += 1;
        state.asking = None;
    }

    pub fn cue(&self, cue: &str, entry: Entry) {
        let mut state = self.lock();
        if entry == Entry::Prompt {
            if state.asking.take().is_none() && state.prompt_cue == cue {
                return;
            }
            state.prompt_cue = cue.into();
        } else if state.asking.replace((cue.into(), entry)).is_none() {
            state.guard = Guard::Unshown;
        }
        state.is_masked |= state.wants_secret();
        if state.is_outdated() {
            self.interruption.store(true, Ordering::Relaxed);
        }
        self.repaint.request_repaint();
    }

    /// A line under the one that is being typed.
    pub fn status(&self, status: &str) {
        if std::mem::replace(&mut self.lock().status, status.into()) != status {
            self.repaint.request_repaint();
        }
    }

    /// Replaces the prompt that is being typed.
    pub fn refill(&self, text: &str) {
        self.lock().refill = Some(text.into());
        self.interruption.store(true, Ordering::Relaxed);
    }

    pub fn complete_with(&self, completions: Vec<(String, String)>) {
        self.lock().completions = completions;
    }

    pub(super) fn begin_reading(&self) {
        self.lock().is_reading = true;
    }

    /// What was drawn in front of the cue stays on the screen, above the line that was typed.
    pub(super) fn end_reading(&self) {
        let mut state = self.lock();
        let drawn = std::mem::take(&mut state.drawn);
        if drawn > 0 {
            let has_ended = state.unshown[drawn..].starts_with('\n');
            state.unshown.drain(..drawn + usize::from(has_ended));
            state.skips_newline = !has_ended && state.unshown.is_empty();
        }
        state.is_reading = false;
        self.shared.1.notify_all();
    }

    /// From now on, output goes straight to the terminal.
    pub(super) fn close(&self) -> io::Result<()> {
        self.end_reading();
        let mut state = self.lock();
        state.is_closed = true;
        state.flush()
    }
}

impl State {
    pub fn purpose(&self, question: Option<u64>) -> Purpose {
        match question {
            None => Purpose::Prompt,
            Some(question) if question == self.question && self.asking.is_some() => Purpose::Answer,
            Some(_) => Purpose::LateAnswer,
        }
    }

    /// Whether a question is open that has not taken over the line yet.
    pub fn question_waits(&self) -> bool {
        self.asking.is_some() && self.answering != Some(self.question)
    }

    fn wants_secret(&self) -> bool {
        matches!(self.asking, Some((_, Entry::Secret))) && !self.question_waits()
    }

    /// Whether the editor must return from its read, for [`next_line`](Self::next_line).
    fn is_outdated(&self) -> bool {
        match self.purpose(self.answering) {
            Purpose::Prompt => self.question_waits() && self.guard == Guard::Passed,
            Purpose::Answer => self.is_masked && !self.wants_secret(),
            Purpose::LateAnswer => true,
        }
    }

    /// Sets a draft aside for a question, or brings it back. Gives the text that replaces `typed`, if any does.
    pub fn next_line(&mut self, typed: &str) -> Option<String> {
        if self.answering.is_some()
            && let Some(text) = self.refill.take()
        {
            self.draft = text;
        }
        if !self.is_outdated() {
            return self.refill.take();
        }
        let line = match self.purpose(self.answering) {
            Purpose::Prompt => {
                self.draft = self.refill.take().unwrap_or_else(|| typed.into());
                self.answering = Some(self.question);
                Some(String::new())
            }
            Purpose::Answer => Some(String::new()),
            Purpose::LateAnswer => {
                self.answering = None;
                // Half an answer may still serve as a prompt, unless it is a secret.
                Some(std::mem::take(&mut self.draft)).filter(|draft| !draft.is_empty() || self.is_masked)
            }
        };
        self.is_masked = self.wants_secret();
        line
    }

    fn cue(&self) -> &str {
        match (self.purpose(self.answering), &self.asking) {
            (Purpose::Prompt, _) => &self.prompt_cue,
            (Purpose::Answer, Some((cue, _))) => cue,
            _ => "",
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        stdout.write_all(std::mem::take(&mut self.unshown).as_bytes()).and_then(|()| stdout.flush())
    }
}

/// A growing line is broken at a third of the screen, since the editor cannot redraw what has scrolled away.
fn max_growing_bytes() -> usize {
    let size = rustix::termios::tcgetwinsize(io::stdout());
    size.map_or(0, |size| usize::from(size.ws_col) * usize::from(size.ws_row) / 3).max(80)
}

impl ExternalOutput for Pane {
    fn drain(&mut self) -> io::Result<Vec<String>> {
        let mut state = self.lock();
        state.guard.frame();
        if state.is_outdated() {
            self.interruption.store(true, Ordering::Relaxed);
        }
        if state.unshown.is_empty() {
            return Ok(Vec::new());
        }
        let (mut end, max) = (state.unshown.rfind('\n').map_or(0, |at| at + 1), max_growing_bytes());
        if state.unshown.len() - end > max {
            let last_word = state.unshown.rfind(' ').map(|at| at + 1);
            end = last_word.filter(|at| state.unshown.len() - at <= max).unwrap_or(state.unshown.len());
        }
        if end == 0 {
            return Ok(Vec::new());
        }
        let lines = String::from_iter(state.unshown.drain(..end));
        (state.drawn, state.skips_newline) = (0, state.unshown.is_empty() && !lines.ends_with('\n'));
        self.shared.1.notify_all();
        Ok(vec![lines])
    }
}

impl Prompt for Pane {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        let mut state = self.lock();
        if state.unshown.len() <= max_growing_bytes() && !state.unshown.contains('\n') {
            state.drawn = state.unshown.len();
        }
        match &state.unshown[..state.drawn] {
            "" => state.cue().to_owned().into(),
            growing => format!("{growing}\n{}", state.cue()).into(),
        }
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "  ".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!("(search: {}) ", crate::text::safe_line(&search.term)).into()
    }

    fn get_prompt_color(&self) -> Color {
        Color::Default
    }
}

impl StatusLine for Pane {
    fn status(&mut self, _: &str, _: usize, _: u16, _: bool) -> String {
        self.lock().status.clone()
    }
}
