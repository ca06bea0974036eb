//! A line editor on a thread of its own, with output above the line that is being typed.

mod guard;
mod history;
mod keys;
mod menu;
mod pane;
mod quiet;

pub use guard::TIME_TO_NOTICE;
pub use pane::{Entry, Pane, Purpose};

use crate::text::Paint;
use quiet::Quiet;
use reedline::{ColumnarMenu, Completer, CompletionResult, EditCommand, Highlighter};
use reedline::{MenuBuilder, Reedline, ReedlineMenu, Signal, Span, StyledText, Suggestion};
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::Duration;
use tokio::sync::mpsc;

const MENU: &str = "commands";
/// How soon output shows.
const FRAME: Duration = Duration::from_millis(30);

/// Dropping it gives the terminal back.
pub struct Editor {
    pub pane: Pane,
    /// Each with the number of the question that it was typed for.
    lines: mpsc::Receiver<(String, Option<u64>)>,
    thread: Option<JoinHandle<()>>,
}

impl Editor {
    /// It draws on stderr, and asks the terminal where the cursor is on stdout.
    pub fn is_possible() -> bool {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal() && !is_dumb
    }

    pub fn start() -> Self {
        let mut editor = Reedline::create();
        let pane = Pane::new(editor.repaint_signal());
        let menu = menu::Completions(ColumnarMenu::default().with_name(MENU).with_marker(""));
        let editor = editor
            .with_external_printer(pane.clone())
            .with_poll_interval(FRAME)
            .with_break_signal(pane.interruption.clone())
            .with_status_line(Box::new(pane.clone()))
            .with_highlighter(Box::new(pane.clone()))
            .with_history(Box::new(history::Prompts::open(pane.clone())))
            .with_completer(Box::new(pane.clone()))
            .with_menu(ReedlineMenu::EngineCompleter(Box::new(menu)))
            .with_quick_completions(true)
            .with_partial_completions(true)
            .with_edit_mode(Box::new(keys::Keys::new(pane.clone())))
            .with_ansi_colors(Paint::of(&io::stdout()).is_on())
            .use_bracketed_paste(true);
        let ((sender, lines), own_pane) = (mpsc::channel(16), pane.clone());
        let thread = std::thread::spawn(move || {
            read_lines(editor, &own_pane, &sender);
            // A terminal that has gone fails the next write too, which reports it.
            let _ = own_pane.close();
        });
        Editor { pane, lines, thread: Some(thread) }
    }

    /// Gives `None` once the person has left. Cancel safe.
    pub async fn next(&mut self) -> Option<(String, Purpose)> {
        let (line, question) = self.lines.recv().await?;
        Some((line, self.pane.lock().purpose(question)))
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.lines.close();
        self.pane.interruption.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn read_lines(mut editor: Reedline, pane: &Pane, lines: &mpsc::Sender<(String, Option<u64>)>) {
    let _quiet = Quiet::begin();
    loop {
        let mut state = pane.lock();
        if let Some(text) = state.next_line(editor.current_buffer_contents()) {
            editor.run_edit_commands(&[EditCommand::Clear, EditCommand::InsertString(text)]);
        }
        let question = state.answering;
        drop(state);
        pane.begin_reading();
        match editor.read_line(pane) {
            Ok(Signal::Success(line)) => {
                pane.end_reading();
                // The history is a convenience, and a full disk must not end the chat.
                let _ = editor.sync_history();
                if lines.blocking_send((line.trim_end().into(), question)).is_err() {
                    return;
                }
            }
            Ok(Signal::CtrlC(dropped)) if !dropped.is_empty() => pane.end_reading(),
            Ok(Signal::ExternalBreak(_)) if !lines.is_closed() => {}
            Ok(Signal::ExternalBreak(typed)) => {
                // An unused cue is erased, and what was typed behind one stays in view.
                let _ = io::stderr().write_all(if typed.is_empty() { b"\r\x1b[J" } else { b"\n\x1b[J" });
                return;
            }
            _ => return,
        }
    }
}

impl Highlighter for Pane {
    fn highlight(&self, line: &str, _: usize) -> StyledText {
        // The editor finds the cursor by its byte, so a mask has as many as the secret.
        let text = if self.lock().is_masked { "*".repeat(line.len()) } else { line.into() };
        StyledText { buffer: vec![(Default::default(), text)] }
    }
}

impl Completer for Pane {
    fn complete(&mut self, line: &str, cursor: usize) -> CompletionResult {
        let (typed, state) = (line.get(..cursor).unwrap_or(line), self.lock());
        let fits = |whole: &str| whole.starts_with(typed) && whole.contains(' ') == typed.contains(' ');
        let fitting = state.completions.iter().filter(|(whole, _)| !state.is_masked && fits(whole));
        CompletionResult::fresh(Vec::from_iter(fitting.map(|(whole, description)| Suggestion {
            value: whole.clone(),
            description: Some(description.clone()),
            span: Span::new(0, typed.len()),
            append_whitespace: true,
            ..Suggestion::default()
        })))
    }
}
