//! The end of a program.

pub use acpd_process::channel::Exit;
