//! Any text as a cursor gets a refusal, or exactly the rest of what is being paged through: events, a transcript,
//! the session list or a file. The server runs in this process, on a loopback port of its own.

#![no_main]

use acpd_bridge::Caller;
use acpd_fuzz::{RUNTIME, SCRATCH, converse, numbered_turns, with_bridge};
use acpd_server::{Options, Secrets, Server};
use arbitrary::Arbitrary;
use reqwest::header::HeaderValue;
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use std::sync::LazyLock;

const TOKEN: &str = "a-token-for-the-fuzzer";

#[derive(Arbitrary, Debug)]
enum Request<'a> {
    Events {
        last_event_id: &'a str,
    },
    /// Takes the cursor that follows a first page, and replaces its end.
    Page {
        of: Paged,
        first: u8,
        kept: u8,
        ending: &'a str,
    },
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Paged {
    Transcript,
    List,
    File,
}

struct Stage {
    client: Client,
    url: String,
    session: String,
    last_event_id: u64,
    _server: Server,
}

static STAGE: LazyLock<Stage> = LazyLock::new(|| {
    #[allow(deprecated, reason = "the provider that acpd itself uses")]
    rustls::crypto::ring::default_provider().install_default().unwrap();
    with_bridge(async |bridge| {
        for _ in 0..20 {
            converse(bridge, &[]).await.close(&Caller::owner()).unwrap();
        }
        // The stream of a closed session ends.
        let session = converse(bridge, &numbered_turns()[..2]).await;
        session.close(&Caller::owner()).unwrap();
        std::fs::write(SCRATCH.join("workspace/file"), String::from_iter((0..50).map(|n| format!("é{n}\n")))).unwrap();
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let secrets = Secrets { shared: Some(acpd_bridge::catalog::token_digest(TOKEN)), optional: false };
        let server = Server::start(bridge.clone(), socket, Options::default(), secrets).await.unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let (url, last_event_id) = (server.local_url().into(), session.last_event_id());
        Stage { client, url, session: session.id().to_string(), last_event_id, _server: server }
    })
});

/// `None` for a refusal, which must blame the client.
async fn send(request: RequestBuilder) -> Option<String> {
    let response = request.bearer_auth(TOKEN).send().await.unwrap();
    let (status, body) = (response.status(), response.text().await.unwrap());
    assert!(status.is_success() || status.is_client_error(), "{status} {body}");
    status.is_success().then_some(body)
}

impl Stage {
    async fn check_events(&self, last_event_id: &str) {
        let Ok(header) = HeaderValue::from_str(last_event_id) else { return };
        let request = self.client.get(format!("{}/session/{}/events", self.url, self.session));
        let stream = send(request.header("last-event-id", header)).await.unwrap_or_default();
        let ids: Vec<u64> = stream.lines().filter_map(|line| line.strip_prefix("id: ")?.parse().ok()).collect();
        let after = last_event_id.trim_matches([' ', '\t']).parse().unwrap_or(u64::MAX);
        assert_eq!(ids, Vec::from_iter((1..=self.last_event_id).filter(|&id| id > after)));
    }

    /// A page as one text, and the next cursor.
    async fn page(&self, of: Paged, limit: u8, cursor: Option<&str>) -> Option<(String, Option<String>)> {
        let workspace = SCRATCH.join("workspace").to_str().unwrap().replace('/', "%2F");
        let path = match of {
            Paged::Transcript => format!("/session/{}/transcript?limit={limit}", self.session),
            Paged::List => format!("/workspace/{workspace}/sessions?size={limit}"),
            Paged::File => format!("/file?path=file&limit={limit}"),
        };
        let request = self.client.get(format!("{}{path}", self.url)).query(&[("cursor", cursor)]);
        let page: Value = serde_json::from_str(&send(request).await?).unwrap();
        let each = |list: &str, field: &str| {
            let items = page[list].as_array().unwrap().iter();
            items.filter_map(|item| item.pointer(field)?.as_str()).collect::<String>()
        };
        let text = match of {
            Paged::Transcript => each("events", "/data/content/text"),
            Paged::List => each("sessions", "/sessionId"),
            Paged::File => page["content"].as_str().unwrap().replace('\n', ""),
        };
        Some((text, page["nextCursor"].as_str().map(Into::into)))
    }

    async fn check_page(&self, of: Paged, first: u8, kept: u8, ending: &str) {
        let (whole, _) = self.page(of, 100, None).await.unwrap();
        let (beginning, Some(cursor)) = self.page(of, first % 20 + 1, None).await.unwrap() else { return };
        assert_eq!(beginning + &self.page(of, 100, Some(&cursor)).await.unwrap().0, whole);
        let forged = [&cursor[..cursor.len().min(kept.into())], ending].concat();
        if let Some((rest, _)) = self.page(of, 100, Some(&forged)).await {
            let is_backwards = forged.starts_with("until");
            assert!(if is_backwards { whole.starts_with(&rest) } else { whole.ends_with(&rest) }, "{forged}: {rest}");
        }
    }
}

libfuzzer_sys::fuzz_target!(|request: Request| {
    match request {
        Request::Events { last_event_id } => RUNTIME.block_on(STAGE.check_events(last_event_id)),
        Request::Page { of, first, kept, ending } => RUNTIME.block_on(STAGE.check_page(of, first, kept, ending)),
    }
});
