//! What a person types or pastes.

use std::io::{BufRead, BufReader, Read};
use std::os::fd::AsFd;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::Instant;

/// Linux keeps this much of a line that is being typed, and drops the rest.
pub const TERMINAL_LINE_BYTES: usize = 4095;
/// Lines that follow each other sooner than this were pasted.
const PASTE_GAP: Duration = Duration::from_millis(20);

/// Each line from now on. On a terminal, lines that are pasted together come together.
pub fn listen(input: impl Read + AsFd + Send + 'static) -> mpsc::Receiver<String> {
    listen_as(input, |_, text| text)
}

/// Likewise, each with the time at which its first line was read. A paste may go on for long after that.
pub fn listen_with_times(input: impl Read + AsFd + Send + 'static) -> mpsc::Receiver<(Instant, String)> {
    listen_as(input, |began, text| (began, text))
}

fn listen_as<T: Send + 'static>(
    input: impl Read + AsFd + Send + 'static,
    wrap: fn(Instant, String) -> T,
) -> mpsc::Receiver<T> {
    let (sender, entries) = mpsc::channel(1);
    std::thread::spawn(move || {
        let (is_terminal, mut input) = (rustix::termios::isatty(&input), BufReader::new(input));
        loop {
            let mut entry = Vec::new();
            let (mut has_ended, mut began) = (false, None);
            while !has_ended && (entry.is_empty() || is_terminal && is_ready(input.get_ref())) {
                has_ended = !input.read_until(b'\n', &mut entry).is_ok_and(|length| length > 0);
                began.get_or_insert_with(Instant::now);
            }
            let text = String::from_utf8_lossy(&entry).trim_start_matches('\u{feff}').trim_end().to_owned();
            if entry.is_empty()
                || sender.blocking_send(wrap(began.unwrap_or_else(Instant::now), text)).is_err()
                || has_ended
            {
                break;
            }
        }
    });
    entries
}

/// It asks how much is waiting, because macOS cannot `poll` `/dev/tty`.
fn is_ready(input: &impl AsFd) -> bool {
    let has_input = || rustix::io::ioctl_fionread(input).is_ok_and(|waiting| waiting > 0);
    has_input() || {
        std::thread::sleep(PASTE_GAP);
        has_input()
    }
}
