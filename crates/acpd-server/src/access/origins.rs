//! The Origin check and CORS.

use super::problem::Problem;
use crate::Options;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use std::net::SocketAddr;

pub(super) const REFUSED: &str = "origin_not_allowed";

const METHODS: &str = "GET, POST, PUT, PATCH, DELETE, OPTIONS";
const REQUEST_HEADERS: &str = "Authorization, Content-Type, Last-Event-ID, Idempotency-Key, X-Qwen-Client-Id, \
                               X-Qwen-Event-Epoch, Acp-Connection-Id, Acp-Session-Id, Acp-Qwen-Max-Queued";
const EXPOSED_HEADERS: &str =
    "Retry-After, Content-Disposition, X-Qwen-Event-Epoch, X-Qwen-SSE-Stream-Id, Acp-Connection-Id, Acp-Session-Id";

pub(super) struct Origins {
    allowed: Vec<String>,
}

impl Origins {
    pub fn new(options: &Options, bound: SocketAddr) -> Self {
        let loopback = ["localhost", "127.0.0.1", "[::1]"];
        let own = loopback.map(|name| format!("{}://{name}:{}", options.scheme(), bound.port()));
        let added = options.allow_origins.iter().chain(&options.public_url);
        Origins { allowed: own.iter().chain(added).map(|url| origin_of(url).to_owned()).collect() }
    }

    pub fn check(&self, origin: &HeaderValue, host: &str) -> Result<(), Problem> {
        let origin = String::from_utf8_lossy(origin.as_bytes());
        // `null`, which any sandboxed page can send, has no scheme.
        let accepted = origin.split_once("://").is_some_and(|(_, site)| {
            site.eq_ignore_ascii_case(host)
                || self.allowed.iter().any(|allowed| allowed == "*" || allowed.eq_ignore_ascii_case(&origin))
        });
        accepted.then_some(()).ok_or_else(|| {
            let message =
                format!("Request denied by CORS policy; to accept {origin:?}, start acpd with --allow-origin");
            Problem::new(StatusCode::FORBIDDEN, REFUSED, message)
        })
    }
}

/// As a browser writes it: with no path and no default port.
fn origin_of(url: &str) -> &str {
    let origin = url.match_indices('/').nth(2).map_or(url, |(end, _)| &url[..end]);
    origin.strip_suffix(if url.starts_with("https:") { ":443" } else { ":80" }).unwrap_or(origin)
}

/// A site that is let in may send any header; a client library's own must not make it fail.
pub(super) fn preflight(request: &HeaderMap) -> Response {
    let asked = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS).and_then(|asked| asked.to_str().ok());
    let allowed = asked.map_or(REQUEST_HEADERS.to_owned(), |asked| format!("{REQUEST_HEADERS}, {asked}"));
    let headers = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, METHODS),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, &allowed),
        (header::ACCESS_CONTROL_MAX_AGE, "86400"),
    ];
    (StatusCode::NO_CONTENT, headers).into_response()
}

pub(super) fn allow(origin: HeaderValue, response: &mut HeaderMap) {
    response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    // The official TypeScript client fetches with `credentials: "include"`. acpd itself reads no cookie.
    response.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
    response.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED_HEADERS));
    response.append(header::VARY, HeaderValue::from_static("Origin"));
}
