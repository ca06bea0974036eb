//! What the line editor's thread and the rest of the command share: the output that is still to be shown, and the cue.
//!
//! Whole lines are printed above the line that is being typed. A line that is still growing is drawn as a part of the
//! cue, so that a reply shows as it comes.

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

#[derive(Default)]
pub(super) struct State {
    unshown: String,
    /// How much of `unshown` is on the screen, in front of the cue.
    drawn: usize,
    /// The editor has ended the line that the next newline would end.
    skips_newline: bool,
    cue: String,
    status: String,
    pub entry: Entry,
    /// The line being typed may hold a secret, even if none is asked for any more.
    pub is_masked: bool,
    /// Replaces the line being typed.
    pub refill: Option<String>,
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

    pub fn cue(&self, cue: &str, entry: Entry) {
        let mut state = self.lock();
        if state.cue == cue && state.entry == entry {
            return;
        }
        let drops_secret = state.entry == Entry::Secret && entry != Entry::Secret;
        (state.cue, state.entry) = (cue.into(), entry);
        state.is_masked |= entry == Entry::Secret;
        drop(state);
        self.repaint.request_repaint();
        if drops_secret {
            self.refill("");
        }
    }

    /// A line under the one that is being typed.
    pub fn status(&self, status: &str) {
        if std::mem::replace(&mut self.lock().status, status.into()) != status {
            self.repaint.request_repaint();
        }
    }

    /// Replaces the line that is being typed.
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
            "" => state.cue.clone().into(),
            growing => format!("{growing}\n{}", state.cue).into(),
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
