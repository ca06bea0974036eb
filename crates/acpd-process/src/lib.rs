//! Starts programs, confines them, and ends their process trees. It knows nothing of sessions or of what the programs say.
//!
//! A *keeper* starts one program, feeds its stdin, drains its stderr and ends its process tree. [`Keepers`] runs each
//! keeper as a process, which can outlive the daemon; [`ChildProcesses`] runs the same code as a task. Either way the
//! daemon speaks to it over a socket, and reads the program's stdout directly. Both implement
//! [`channel::ChannelFactory`], as does [`memory::InMemory`], which starts no process.

#![warn(missing_docs)]

pub mod channel;
mod children;
pub mod conceal;
mod connection;
pub mod descriptors;
mod exit;
mod ids;
mod input;
mod keeper;
mod keepers;
mod links;
pub mod memory;
mod os;
mod output;
mod peers;
mod program;
mod protocol;
pub mod sandbox;
mod spawn;
mod spool;
mod stderr;
mod threads;

pub use children::ChildProcesses;
pub use descriptors::{raise_descriptor_limit, restore_descriptor_limit};
pub use keeper::keeper_main;
pub use keepers::{KeeperOptions, Keepers, is_insider};
pub use links::{resolve, resolve_noting};
pub use os::{Ceiling, ShortPath, anonymous_file, boot_id};
pub use peers::Peer;
