//! The bridge's errors, as this front sends them.

use acpd_bridge::Error;
use acpd_wire::{Json, RpcError};

/// Every error of the bridge reaches a client of `/acp` through this.
pub(super) fn to_rpc(error: Error) -> RpcError {
    let rpc = error.to_rpc();
    match error {
        // Qwen's SDK knows by this status that its vote came too late.
        Error::RequestNotFound(_) | Error::RequestSettled(_) => {
            let data = rpc.data.as_ref().map(Json::fields).unwrap_or_default();
            rpc.with_data(data.with("httpStatus", 404))
        }
        _ => rpc,
    }
}
