//! The operations of `qwen serve`'s dialect, which REST and the `_qwen/*` methods of `/acp` both offer.
//!
//! An operation takes typed arguments and gives a typed result or an [`Error`]. It knows neither transport. The
//! comments on the fields of its request and result are their descriptions in the OpenAPI document.

pub mod controls;
pub mod discovery;
mod error;
pub mod files;
pub mod generation;
pub mod mcp;
pub mod params;
mod qwen_code;
pub mod reports;
pub mod workspace;

pub use error::{Error, McpFailure, Result};

use acpd_bridge::inspect::Inspector;
use acpd_bridge::{Bridge, Caller, Session};

/// A caller whose client id can be trusted, and the session that it names.
pub struct InSession {
    pub bridge: Bridge,
    pub caller: Caller,
    pub session: Session,
}

impl InSession {
    fn inspector(&self) -> Result<Inspector> {
        Ok(self.bridge.inspect_session(&self.caller, &self.session)?)
    }
}
