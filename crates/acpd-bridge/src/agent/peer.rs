//! The way back to the client that caused a request.

use acpd_wire::{Json, RpcError};
use futures_util::future::BoxFuture;

/// A client that the agent's own requests can be passed to: files, terminals and questions about one request.
pub trait Peer: Send + Sync {
    /// Whether the client is still there and has said that it can serve this request.
    fn can(&self, method: &str, params: &Json) -> bool;

    /// Fails if the client leaves before it answers. Dropping the future withdraws the request.
    fn call(&self, method: &str, params: Json) -> BoxFuture<'static, Result<Json, RpcError>>;
}
