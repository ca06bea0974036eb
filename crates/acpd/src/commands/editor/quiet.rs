//! Keeps the terminal from acting on keys between two reads of the line editor.

use rustix::termios::{InputModes, LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};
use std::io::stdin;

/// After each line the editor goes back to the mode that it found. In the usual one, keys that come just then are
/// echoed, even those of a secret. Dropping this restores the usual mode.
pub struct Quiet(Option<Termios>);

impl Quiet {
    pub fn begin() -> Self {
        let usual = tcgetattr(stdin()).ok();
        if let Some(mut quiet) = usual.clone() {
            quiet.local_modes -= LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG | LocalModes::IEXTEN;
            quiet.input_modes -= InputModes::ICRNL;
            let _ = tcsetattr(stdin(), OptionalActions::Now, &quiet);
        }
        Quiet(usual)
    }
}

impl Drop for Quiet {
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(|usual| tcsetattr(stdin(), OptionalActions::Now, usual));
    }
}
