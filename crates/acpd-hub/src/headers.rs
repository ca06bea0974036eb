//! What may pass between a person and a host. Both are lists of what is allowed, so that nothing new slips through:
//! no token or cookie reaches a host, and nothing from a host acts in the hub's origin.

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};

const BOTH_WAYS: [&str; 3] = ["content-type", "content-length", "content-encoding"];
const PREFIXES: [&str; 2] = ["acp-", "x-qwen-"];
const TO_HOST: [&str; 7] = [
    "accept",
    "accept-encoding",
    "idempotency-key",
    "last-event-id",
    "sec-websocket-key",
    "sec-websocket-version",
    "user-agent",
];
const FROM_HOST: [&str; 4] = ["allow", "content-disposition", "retry-after", "x-accel-buffering"];
const FORCED: [(HeaderName, &str); 3] = [
    (header::CONTENT_SECURITY_POLICY, "sandbox"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store, no-transform"),
];

pub fn to_host(sent: &HeaderMap) -> HeaderMap {
    only(sent, &TO_HOST)
}

pub fn from_host(sent: &HeaderMap) -> HeaderMap {
    let mut headers = only(sent, &FROM_HOST);
    headers.extend(FORCED.map(|(name, value)| (name, HeaderValue::from_static(value))));
    headers
}

/// ACP's own, which are all that a WebSocket's handshake carries.
pub fn of_protocol(sent: &HeaderMap) -> HeaderMap {
    sent.iter().filter(|(name, _)| is_protocols(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn only(sent: &HeaderMap, names: &[&str]) -> HeaderMap {
    let passes = |name: &HeaderName| BOTH_WAYS.iter().chain(names).any(|known| name == known) || is_protocols(name);
    sent.iter().filter(|(name, _)| passes(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn is_protocols(name: &HeaderName) -> bool {
    PREFIXES.iter().any(|prefix| name.as_str().starts_with(prefix))
}
