//! Runs a command for a terminal or the shell: its output as text, within bounds, and the end of its whole tree.

use super::Workspaces;
use crate::{Error, Result};
use acpd_process::channel::{Channel, ChannelFactory, Exit, Launch, Stop};
use bytes::BytesMut;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const SHELL_TIME_LIMIT: Duration = Duration::from_secs(120);
/// This much of a command's output is reported as it comes. Of the rest only the end is, once the command is over.
const LIVE_BYTES: usize = 1024 * 1024;
const CLOSING_BYTES: usize = 64 * 1024;
const READ_BYTES: usize = 16 * 1024;

/// Agents and people write for bash.
static SHELL: LazyLock<PathBuf> = LazyLock::new(|| which::which("bash").unwrap_or_else(|_| "/bin/sh".into()));

/// What became of a shell command.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ShellResult {
    /// How its shell ended.
    pub exit: Exit,
    /// All that `on_output` was given.
    pub output: String,
    /// It was cancelled, or ran out of time.
    pub aborted: bool,
}

/// Runs a shell command for at most 120 s, with stdout and stderr merged.
///
/// No process that it started outlives the call, also when the future is dropped.
pub async fn run_shell(
    workspaces: &Workspaces,
    channels: &dyn ChannelFactory,
    cwd: &Path,
    command: &str,
    cancel: CancellationToken,
    on_output: impl FnMut(&str) + Send,
) -> Result<ShellResult> {
    run_shell_for(SHELL_TIME_LIMIT, workspaces, channels, cwd, command, cancel, on_output).await
}

/// The same with another limit.
pub async fn run_shell_for(
    limit: std::time::Duration,
    workspaces: &Workspaces,
    channels: &dyn ChannelFactory,
    cwd: &Path,
    command: &str,
    cancel: CancellationToken,
    mut on_output: impl FnMut(&str) + Send,
) -> Result<ShellResult> {
    let line = command.to_owned();
    // The first command searches `PATH` for the shell.
    let words = workspaces.off_thread_roaming(cwd, move || in_shell(&line)).await?;
    let started = Command::start(channels, words, cwd.to_owned(), Vec::new()).await;
    let mut running = started.map_err(|error| match error.downcast::<acpd_process::descriptors::Exhausted>() {
        Ok(exhausted) => exhausted.into(),
        Err(error) => Error::Invalid(format!("The command could not be started: {error}")),
    })?;
    let (mut output, mut excerpt, mut aborted) = (String::new(), Excerpt::default(), false);
    let mut report = |text: &str| {
        output.push_str(text);
        on_output(text);
    };
    let abort = async {
        let _ = tokio::time::timeout(limit, cancel.cancelled()).await;
        aborted = true;
    };
    let exit = running.finish(abort, |text| excerpt.push(text, &mut report)).await;
    excerpt.close(report);
    running.end().await;
    Ok(ShellResult { exit, output, aborted })
}

pub fn in_shell(line: &str) -> Vec<String> {
    vec![SHELL.to_string_lossy().into(), "-c".into(), line.into()]
}

/// A started command. Dropping it kills its tree.
pub struct Command(Channel);

impl Command {
    pub async fn start(
        channels: &dyn ChannelFactory,
        command: Vec<String>,
        cwd: PathBuf,
        env: Vec<(String, Option<String>)>,
    ) -> io::Result<Self> {
        channels.open(Launch { command, cwd, env, terminal: true, sandbox: None }).await.map(Command)
    }

    /// Passes on the output, in whole characters, until the command exits. It is killed when `kill` resolves.
    pub async fn finish(&mut self, kill: impl Future<Output = ()>, mut on_text: impl FnMut(&str)) -> Exit {
        let Channel { output, control, .. } = &mut self.0;
        let mut drain = std::pin::pin!(async {
            let (mut buffer, mut offset) = (BytesMut::with_capacity(READ_BYTES), output.start());
            while let Ok(length @ 1..) = output.read(&mut buffer).await {
                on_text(&String::from_utf8_lossy(&buffer.split_to(whole_characters(&buffer))));
                offset += length as u64;
                output.release(offset);
                buffer.reserve(READ_BYTES);
                // A command that never pauses must not hold the thread.
                tokio::task::yield_now().await;
            }
            on_text(&String::from_utf8_lossy(&buffer));
            control.exited().await
        });
        tokio::select! {
            exit = &mut drain => exit,
            () = kill => {
                control.stop(Stop::Immediate);
                drain.await
            }
        }
    }

    /// Resolves once no process of its tree is left.
    pub async fn end(self) {
        self.0.control.stop(Stop::Immediate);
        self.0.control.gone().await;
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        self.0.control.stop(Stop::Immediate);
    }
}

/// The length of `bytes` without a last character that the next read may complete.
fn whole_characters(bytes: &[u8]) -> usize {
    bytes.len() - bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len())
}

/// The end of a text, within a limit and starting at a whole character.
pub struct Tail {
    text: String,
    limit: usize,
    total: usize,
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        Tail { text: String::new(), limit, total: 0 }
    }

    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.total += text.len();
        // Trimming only at twice the limit keeps the copying in proportion to the output.
        if self.text.len() > 2 * self.limit {
            self.text = self.text().to_owned();
        }
    }

    pub fn text(&self) -> &str {
        &self.text[self.text.ceil_char_boundary(self.text.len().saturating_sub(self.limit))..]
    }

    pub fn lost_bytes(&self) -> usize {
        self.total - self.text().len()
    }
}

/// The part of a command's output that people are shown: its beginning as it comes, then its end.
pub struct Excerpt {
    room: usize,
    rest: Tail,
}

impl Default for Excerpt {
    fn default() -> Self {
        Excerpt { room: LIVE_BYTES, rest: Tail::new(CLOSING_BYTES) }
    }
}

impl Excerpt {
    pub fn push(&mut self, text: &str, report: impl FnOnce(&str)) {
        let (live, rest) = text.split_at(text.floor_char_boundary(self.room));
        self.room = if rest.is_empty() { self.room - live.len() } else { 0 };
        self.rest.push(rest);
        if !live.is_empty() {
            report(live);
        }
    }

    pub fn close(self, report: impl FnOnce(&str)) {
        match (self.rest.lost_bytes(), self.rest.text()) {
            (_, "") => {}
            (0, rest) => report(rest),
            (lost, rest) => report(&format!("\n[{lost} bytes of output left out]\n{rest}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use acpd_process::channel::{Control, Input, Once, Output};
    use futures_util::FutureExt;
    use futures_util::future::BoxFuture;
    use std::sync::Arc;

    /// A program that says nothing and runs until it is stopped.
    #[derive(Clone, Default)]
    struct Endless {
        started: CancellationToken,
        stopped: CancellationToken,
    }

    impl ChannelFactory for Endless {
        fn open(&self, _: Launch) -> BoxFuture<'_, io::Result<Channel>> {
            self.started.cancel();
            let (output, input, control) = (Box::new(self.clone()), Box::new(self.clone()), Arc::new(self.clone()));
            Box::pin(async move { Ok(Channel { id: String::new(), note: None, output, input, control }) })
        }
    }

    impl Output for Endless {
        fn read<'a>(&'a mut self, _: &'a mut BytesMut) -> BoxFuture<'a, io::Result<usize>> {
            Box::pin(async { Ok(0) })
        }
    }

    impl Input for Endless {
        fn send(&mut self, _: bytes::Bytes, _: Option<Once>) -> BoxFuture<'_, io::Result<()>> {
            Box::pin(async { Ok(()) })
        }
    }

    impl Control for Endless {
        fn stop(&self, _: Stop) {
            self.stopped.cancel();
        }

        fn exited(&self) -> BoxFuture<'_, Exit> {
            Box::pin(async {
                self.gone().await;
                Exit::default()
            })
        }

        fn gone(&self) -> BoxFuture<'_, ()> {
            Box::pin(self.stopped.cancelled())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_shell_command_is_killed_after_two_minutes_or_when_nobody_waits_for_it() {
        for (patience, aborted) in [(121, Some(true)), (119, None)] {
            let program = Endless::default();
            let workspaces = Workspaces::open(Vec::new(), Vec::new()).await.unwrap();
            let mut running =
                Box::pin(run_shell(&workspaces, &program, Path::new("/"), "forever", CancellationToken::new(), |_| {}));
            // A paused clock would jump if this task slept while the workspace's thread works.
            while !program.started.is_cancelled() {
                assert!((&mut running).now_or_never().is_none());
                tokio::task::yield_now().await;
            }
            let outcome = tokio::time::timeout(Duration::from_secs(patience), running).await;
            assert_eq!(outcome.ok().map(|result| result.unwrap().aborted), aborted);
            assert!(program.stopped.is_cancelled());
        }
    }

    #[test]
    fn a_character_split_between_reads_waits_for_its_end() {
        let text = "aé€😀".as_bytes();
        let whole: Vec<_> = (0..=text.len()).map(|read| whole_characters(&text[..read])).collect();
        assert_eq!(whole, [0, 1, 1, 3, 3, 3, 6, 6, 6, 6, 10]);
    }

    #[test]
    fn a_tail_starts_at_a_character_and_counts_what_it_lost() {
        for (limit, kept) in [(0, ""), (2, ""), (3, "€"), (8, "€€"), (30, "€€€€€€€€€€")] {
            let mut tail = Tail::new(limit);
            (0..10).for_each(|_| tail.push("€"));
            assert_eq!((tail.text(), tail.lost_bytes()), (kept, 30 - kept.len()));
        }
    }

    #[test]
    fn an_excerpt_is_whole_until_it_must_say_what_is_missing() {
        let show = |text: &str| {
            let (mut excerpt, mut shown) = (Excerpt::default(), String::new());
            for piece in [text, "end"] {
                excerpt.push(piece, |live| shown += live);
            }
            excerpt.close(|rest| shown += rest);
            shown
        };
        let fits = "€".repeat(LIVE_BYTES / 3 + 100);
        assert!(show(&fits) == fits + "end");
        let shown = show(&"x".repeat(LIVE_BYTES + CLOSING_BYTES + 7));
        assert_eq!(shown.replace('x', ""), "\n[10 bytes of output left out]\nend");
    }
}
