//! A flood over Streamable HTTP through a general HTTP client, which can also speak TLS and HTTP/2.

use crate::Options;
use crate::client::{Client, Result};
use crate::meter::Meter;
use crate::sys::now;
use crate::tally::Tally;
use crate::wire::{Decoder, Item};
use reqwest::header::HeaderMap;
use reqwest::{Certificate, Response};
use serde_json::{Value, json};
use std::error::Error;

type Attempt<T> = std::result::Result<T, Box<dyn Error>>;

pub fn flood(c: &mut Client, o: &Options) -> Result<Value> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|e| e.to_string())?;
    runtime.block_on(run(c.port, &c.cwd, o)).map_err(|error| format!("{error:?}"))
}

async fn run(port: u16, cwd: &str, o: &Options) -> Attempt<Value> {
    #[allow(deprecated, reason = "the provider that acpd itself uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let (scheme, roots) = match o.text("ca", "").as_str() {
        "" => ("http", None),
        file => ("https", Some(Certificate::from_pem(&std::fs::read(file)?)?)),
    };
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only(roots);
    let builder = if o.number("http", 1) == 2 { builder.http2_prior_knowledge() } else { builder.http1_only() };
    let mut acp =
        Acp { http: builder.build()?, url: format!("{scheme}://127.0.0.1:{port}/acp"), ids: HeaderMap::new() };

    let initialized = acp.post(0, "initialize", json!({"protocolVersion": 1})).await?;
    let connection = initialized.headers().get("acp-connection-id").ok_or("no Acp-Connection-Id")?;
    acp.ids.insert("acp-connection-id", connection.clone());
    let mut connection_stream = acp.stream().await?;
    acp.post(1, "session/new", json!({"cwd": cwd, "mcpServers": []})).await?;
    let created = result(&mut connection_stream, 1, &mut Tally::default()).await?;
    let session = created["sessionId"].as_str().ok_or("no sessionId")?;
    acp.ids.insert("acp-session-id", session.parse()?);
    let mut session_stream = acp.stream().await?;

    let (count, bytes) = (o.number("count", 200_000), o.number("bytes", 64));
    let prompt = json!([{"type": "text", "text": format!("flood {count} {bytes}")}]);
    let (mut tally, meter) = (Tally::expecting(count, bytes), Meter::start(o));
    acp.post(2, "session/prompt", json!({"sessionId": session, "prompt": prompt})).await?;
    let ended = result(&mut session_stream, 2, &mut tally).await?;
    let mut report = meter.report(tally.unique, now());
    report["ok"] = json!(ended["stopReason"] == "end_turn" && tally.is_perfect());
    Ok(report)
}

struct Acp {
    http: reqwest::Client,
    url: String,
    ids: HeaderMap,
}

impl Acp {
    async fn post(&self, id: u64, method: &str, params: Value) -> reqwest::Result<Response> {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.http.post(&self.url).headers(self.ids.clone()).json(&request).send().await?.error_for_status()
    }

    async fn stream(&self) -> reqwest::Result<Response> {
        let request = self.http.get(&self.url).headers(self.ids.clone()).header("accept", "text/event-stream");
        request.send().await?.error_for_status()
    }
}

/// Reads `stream` up to the response to `id`, counting the marks on the way.
async fn result(stream: &mut Response, id: u64, tally: &mut Tally) -> Attempt<Value> {
    let (mut decoder, mut response) = (Decoder::events(), None);
    while response.is_none() {
        let (chunk, at) = (stream.chunk().await?.ok_or("the stream ended")?, now());
        decoder.feed(&chunk, &mut |item| {
            if let Item::Message(bytes) = item
                && !tally.takes(bytes, at)
                && let Ok(message) = serde_json::from_slice::<Value>(bytes)
                && message["id"] == id
            {
                response = Some(message["result"].clone());
            }
        });
    }
    Ok(response.unwrap_or_default())
}
