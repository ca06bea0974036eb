//! The web console's static files. `console/check --write` builds them from `console/`.

use axum::Router;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use flate2::{Compression, read::GzEncoder};
use sha2::{Digest, Sha256};
use std::io::{self, Read};
use std::sync::Arc;
use tokio::sync::OnceCell;

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each file's path, type and content.
const FILES: [(&str, &str, &[u8]); 9] = [
    ("/", "text/html; charset=utf-8", include_bytes!("built/index.html")),
    ("/assets/app.js", SCRIPT, include_bytes!("built/assets/app.js")),
    ("/assets/app.css", "text/css; charset=utf-8", include_bytes!("built/assets/app.css")),
    ("/assets/highlight.js", SCRIPT, include_bytes!("built/assets/highlight.js")),
    ("/assets/icon.png", "image/png", include_bytes!("built/assets/icon.png")),
    ("/assets/licenses.txt", "text/plain; charset=utf-8", include_bytes!("built/assets/licenses.txt")),
    ("/icon.svg", "image/svg+xml", include_bytes!("built/icon.svg")),
    ("/manifest.webmanifest", "application/manifest+json", include_bytes!("built/manifest.webmanifest")),
    ("/sw.js", SCRIPT, include_bytes!("built/sw.js")),
];

/// Nothing inline, nothing from elsewhere, and no framing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src data:; \
                      connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 7] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    // The names stay the same across upgrades, so a browser asks each time whether its copy still holds.
    (header::CACHE_CONTROL, "no-cache"),
    (header::VARY, "Accept-Encoding"),
];

/// The routes of the files.
pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (path, content_type, content)| {
        let file = Arc::new(File { content_type, content, packed: OnceCell::new() });
        router.route(path, get(async move |request: HeaderMap| file.serve(&request).await))
    })
}

struct File {
    content_type: &'static str,
    content: &'static [u8],
    /// Made at the first request, so that a daemon whose console is never opened pays nothing.
    packed: OnceCell<Packed>,
}

struct Packed {
    /// Weak, since it stands for both encodings.
    etag: String,
    gzip: Bytes,
}

impl Packed {
    fn of(content: &[u8]) -> io::Result<Packed> {
        let mut gzip = Vec::new();
        GzEncoder::new(content, Compression::default()).read_to_end(&mut gzip)?;
        Ok(Packed { etag: format!("W/\"{:.32x}\"", Sha256::digest(content)), gzip: gzip.into() })
    }
}

impl File {
    async fn serve(&self, request: &HeaderMap) -> Result<Response, StatusCode> {
        let content = self.content;
        let pack = async || tokio::task::spawn_blocking(move || Packed::of(content)).await?;
        let packed = self.packed.get_or_try_init(pack).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        let lists = |name: HeaderName, wanted: &str| {
            let values = request.get_all(name).iter().filter_map(|value| value.to_str().ok());
            values.flat_map(|list| list.split(',')).any(|item| item.trim() == wanted)
        };
        let own = [(header::CONTENT_TYPE, self.content_type), (header::ETAG, &packed.etag)];
        Ok(if lists(header::IF_NONE_MATCH, &packed.etag) {
            (StatusCode::NOT_MODIFIED, HEADERS, own).into_response()
        } else if lists(header::ACCEPT_ENCODING, "gzip") {
            (HEADERS, own, [(header::CONTENT_ENCODING, "gzip")], packed.gzip.clone()).into_response()
        } else {
            (HEADERS, own, content).into_response()
        })
    }
}
