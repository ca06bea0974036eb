//! JSON-RPC envelopes, line framing, the names of the Agent Client Protocol, and the types of acpd's own
//! [events](event), [methods](extension) and [`_meta` fields](meta).
//!
//! An agent's payloads stay text: only the envelope and the few fields that route a message are parsed.
//!
//! ```
//! use acpd_wire::Message;
//!
//! let line = r#"{"jsonrpc":"2.0","id":"a","method":"session\/prompt","params":{"n":1.50}}"#;
//! let Ok(Message::Request { method, params, .. }) = Message::parse(line) else { panic!() };
//! assert_eq!((method.as_str(), params.text()), ("session/prompt", r#"{"n":1.50}"#));
//! ```

#![warn(missing_docs)]

pub mod aside;
pub mod changes;
#[cfg(test)]
mod declarations;
pub mod event;
pub mod extension;
mod fit;
mod framing;
pub mod hub;
mod id;
mod json;
mod message;
pub mod meta;
pub mod method;
mod people;
pub mod plain;
mod request;
pub mod search;
mod shared;
mod snapshot;
mod structure;
mod summary;
mod text;
#[cfg(test)]
mod typescript;
mod update;
mod wording;

pub use fit::{MAX_PAYLOAD_BYTES, shrink, shrink_json, split_or_shrink};
pub use framing::{LineBuffer, LineTooLong};
pub use id::{AgentSessionId, BallotId, ClientId, PromptId, SessionId};
pub use json::{Chunks, Escape, Json, Object};
pub use message::{Malformed, Message, RequestId, RpcError, RpcResult};
pub use people::{Participant, Role, Sender};
pub use request::{Agreement, OpenRequest, Policy, Question, Voting, answer_of_kind, request_title};
pub use shared::{SHARED_FROM_BYTES, SharedText};
pub use snapshot::{RESENT_SNAPSHOTS, snapshot_key};
pub use structure::{MAX_DEPTH, MAX_VALUES, OverLimit, check_limits, flatten, members};
pub use summary::{Activity, AgentStatus, Failure, PendingPrompt, Summary, TitleSource, UsageLimit};
pub use text::{clean, clean_lines, clean_owned, mend, one_line};
pub use update::{TextChunk, Update, UpdateParser, update_kind};
