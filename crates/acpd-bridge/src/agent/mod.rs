//! Agents: how they are described, started, shared among sessions and spoken to.

pub mod channel;
pub mod presets;
pub mod process;
