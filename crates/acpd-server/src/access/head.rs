//! The limits on a request's URL and headers. hyper's own differ by HTTP version, and by how the bytes arrive.

use super::problem::Problem;
use axum::http::{Request, StatusCode, Version, header};

/// Fits the longest path of a file with every byte escaped.
const MAX_URL_BYTES: usize = 16 * 1024;
/// As many as hyper parses of HTTP/1.1.
const MAX_HEADERS: usize = 100;
/// The URL and the headers' names and values together.
pub(crate) const MAX_HEAD_BYTES: usize = 64 * 1024;

/// Gives the host that the request names.
pub(super) fn check<B>(request: &Request<B>) -> Result<&str, Problem> {
    let (url_bytes, headers) = (request.uri().path_and_query().map_or(0, |url| url.as_str().len()), request.headers());
    if url_bytes > MAX_URL_BYTES {
        let message = format!("The URL is over the limit of {MAX_URL_BYTES} bytes");
        return Err(Problem::new(StatusCode::URI_TOO_LONG, "url_too_long", message));
    }
    let header_bytes: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if headers.len() > MAX_HEADERS || url_bytes + header_bytes > MAX_HEAD_BYTES {
        let message = format!("A request has at most {MAX_HEADERS} headers, of {MAX_HEAD_BYTES} bytes with its URL");
        return Err(Problem::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "headers_too_large", message));
    }
    // A proxy might act on another of them (RFC 9112, 3.2).
    let hosts = headers.get_all(header::HOST).iter().count();
    if hosts > 1 || (hosts == 0 && request.version() == Version::HTTP_11) {
        return Err(Problem::invalid("A request has exactly one Host header"));
    }
    Ok(match request.uri().authority() {
        Some(authority) => authority.as_str(),
        None => headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default(),
    })
}
