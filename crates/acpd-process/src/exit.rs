//! The end of a program.

use serde::{Deserialize, Serialize};
use std::fmt;

/// How a program ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    /// Its exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// The name of the signal that ended it, such as `SIGKILL`.
    pub signal: Option<String>,
    /// The last few kilobytes of stderr.
    pub stderr: String,
}

impl Exit {
    /// These words come before the quotation of `stderr`, wherever an exit is described.
    pub const QUOTE: &str = "Its stderr ends with:";
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, &self.signal) {
            (Some(code), _) => write!(f, "exited with code {code}")?,
            (None, Some(signal)) => write!(f, "was killed by {signal}")?,
            (None, None) => f.write_str("ended")?,
        }
        match self.stderr.trim() {
            "" => Ok(()),
            stderr => write!(f, ". {}\n{stderr}", Exit::QUOTE),
        }
    }
}
