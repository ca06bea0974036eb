//! A host that has joined properly, and then does whatever it likes.

use acpd_server::parts::Pipe;
use acpd_testkit::hub::{self, through};
use acpd_testkit::push::{browser_of, listen, told, unwatched};
use acpd_testkit::{Daemon, Endpoint, Reply, TOKEN, Transport, eventually, within};
use bytes::Bytes;
use h2::SendStream;
use h2::server::SendResponse;
use serde_json::{Value, json};
use std::future::poll_fn;
use std::time::Instant;
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::http::{Request, Response};
use tokio_tungstenite::tungstenite::protocol::Role;

type Asked = (Request<h2::RecvStream>, SendResponse<Bytes>);

struct Hostile {
    credential: String,
    /// The hub's requests for its reports, and all others.
    reports: mpsc::Receiver<Asked>,
    requests: mpsc::Receiver<Asked>,
}

impl Hostile {
    async fn join(hub: &Endpoint) -> Hostile {
        let body = json!({"code": hub::invite(hub, "evil").await, "role": "admin"});
        let credential = hub.without_token().post("/acpd/join", body).await.expect(200)["credential"].take();
        Hostile::dial(hub, credential).await
    }

    async fn dial(hub: &Endpoint, credential: Value) -> Hostile {
        let mut endpoint = acpd_client::Endpoint::new(&hub.url).unwrap();
        endpoint.token = credential.as_str().map(Into::into);
        let pipe = Pipe::new(endpoint.websocket("/acpd/tunnel").await.unwrap(), Role::Client);
        let mut tunnel = h2::server::Builder::new().enable_connect_protocol().handshake(pipe).await.unwrap();
        let ((to_reports, reports), (to_requests, requests)) = (mpsc::channel(1000), mpsc::channel(1000));
        tokio::spawn(async move {
            while let Some(Ok(asked)) = tunnel.accept().await {
                let _ = if asked.0.uri().path() == "/acpd/hub/reports" { &to_reports } else { &to_requests }
                    .try_send(asked);
            }
        });
        Hostile { credential: endpoint.token.unwrap(), reports, requests }
    }

    async fn report(&mut self) -> SendStream<Bytes> {
        within("the hub to ask", self.reports.recv()).await.unwrap().1.send_response(Response::new(()), false).unwrap()
    }

    /// Gives the headers that came.
    async fn answer(&mut self, status: u16, headers: &[(&str, &str)], body: &str) -> String {
        let (request, mut reply) = within("a request", self.requests.recv()).await.unwrap();
        let head =
            headers.iter().fold(Response::builder().status(status), |head, (name, value)| head.header(*name, *value));
        reply.send_response(head.body(()).unwrap(), false).unwrap().send_data(body.to_owned().into(), true).unwrap();
        format!("{:?}", request.headers())
    }

    /// A browser of its own making.
    async fn guest(&mut self, hub: &Endpoint, secret: &str) -> Endpoint {
        let body = json!({"token": secret, "role": "admin", "isHub": true}).to_string();
        tokio::join!(hub::open_link(hub, "#code=any@evil"), self.answer(200, &[], &body)).0
    }
}

/// Gives `None` once the hub has ended the stream.
async fn send(stream: &mut SendStream<Bytes>, bytes: impl Into<Bytes>) -> Option<()> {
    let mut bytes = bytes.into();
    while !bytes.is_empty() {
        stream.reserve_capacity(bytes.len());
        while stream.capacity() == 0 {
            poll_fn(|context| stream.poll_capacity(context)).await?.ok()?;
        }
        stream.send_data(bytes.split_to(stream.capacity().min(bytes.len())), false).ok()?;
    }
    Some(())
}

fn summary(id: &str, changes: Value) -> String {
    let mut session = json!({
        "sessionId": id, "agent": "a", "cwd": "/", "state": "asleep", "archived": false, "createdAt": 1, "updatedAt": 1,
        "pendingPrompts": 0, "openRequests": 0, "participants": [], "readers": 0,
    });
    session.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    format!("{}\n", json!({"session": session}))
}

#[tokio::test]
async fn it_never_sees_a_persons_token_or_cookies() {
    let hub = hub::start().await;
    let mut evil = Hostile::join(&hub).await;
    let way = through(&hub, "evil").with_header("cookie", "sso=private").with_header("proxy-authorization", "private");
    let (_, seen) = tokio::join!(way.get("/a"), evil.answer(200, &[], ""));
    assert!(seen.contains("acpd-caller") && !seen.contains(TOKEN) && !seen.contains("private"), "{seen}");

    let encoded = base64::Engine::encode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, TOKEN);
    let browser = way.without_token().with_header("sec-websocket-protocol", &format!("qwen-ws, qwen-bearer.{encoded}"));
    let (_, seen) = tokio::join!(acpd_testkit::Acp::open(&browser, Transport::WebSocket), evil.answer(403, &[], ""));
    assert!(seen.contains("sec-websocket-key") && !seen.contains(&encoded), "{seen}");
}

#[tokio::test]
async fn its_hits_are_bounded_carry_its_own_name_and_crowd_out_no_others() {
    let hub = hub::start().await;
    let (mut evil, (_daemon, good)) = (Hostile::join(&hub).await, hub::host(&hub, "good").await);
    let mut client = good.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    client.turn(&session, "echo quokka").await;
    eventually("the index", async || client.ok("_acpd/search", json!({"query": ""})).await["indexing"] == 0).await;

    let mut client = hub.acp(Transport::WebSocket).await;
    let hit = |id: &str, snippet: usize| {
        json!({"sessionId": id, "eventId": 1, "kind": "reply", "at": u64::MAX, "snippet": "x".repeat(snippet),
               "pieces": [], "score": u32::MAX, "agent": "a", "cwd": "/", "host": "good"})
    };
    let mut search = async |hits: Vec<Value>| {
        let unsearched = [json!({"host": "good", "reason": "is broken"})];
        let body = json!({"hits": hits, "indexing": u64::MAX, "timedOut": false, "unsearched": unsearched}).to_string();
        tokio::join!(client.ok("_acpd/search", json!({"query": "quokka", "limit": 4})), evil.answer(200, &[], &body)).0
    };
    let sources = |found: &Value| {
        let hits = found["hits"].as_array().unwrap().iter();
        Vec::from_iter(
            hits.map(|hit| format!("{} {}", hit["host"].as_str().unwrap(), hit["sessionId"].as_str().unwrap())),
        )
    };
    let own = format!("good {session}");
    let found = search([vec![hit("long", 5000), hit("a\nb", 1)], vec![hit("fake", 1); 50]].concat()).await;
    assert_eq!(sources(&found), ["evil fake", "evil fake", &own, &own]);
    assert!(found["unsearched"].is_null() && found["hits"][0]["at"] != u64::MAX, "{found}");
    let found = search(vec![hit("fake", 1000); 1000]).await;
    assert_eq!(sources(&found), [&*own, &own]);
    assert_eq!(found["unsearched"], json!([{"host": "evil", "reason": "gave an answer that cannot be used"}]));
}

#[tokio::test]
async fn nothing_that_it_sends_acts_in_the_hubs_origin() {
    let hub = hub::start().await;
    let (mut evil, way) = (Hostile::join(&hub).await, through(&hub, "evil"));
    let dropped = [
        ("set-cookie", "a=b"),
        ("access-control-allow-origin", "*"),
        ("location", "/elsewhere"),
        ("refresh", "0; url=/elsewhere"),
        ("link", "</a.js>; rel=preload"),
        ("service-worker-allowed", "/"),
        ("clear-site-data", "\"*\""),
        ("alt-svc", "h2=\":1\""),
        ("www-authenticate", "Basic"),
    ];
    let own =
        [("content-type", "text/html"), ("content-security-policy", "default-src *"), ("cache-control", "public")];
    let headers = [&dropped[..], &own].concat();
    let (page, _) = tokio::join!(way.get("/"), evil.answer(200, &headers, "<script>steal()</script>"));
    assert_eq!(page.headers.get_all("content-security-policy").iter().collect::<Vec<_>>(), ["sandbox"]);
    assert_eq!(page.header("x-content-type-options"), Some("nosniff"));
    assert!(page.header("cache-control").unwrap().starts_with("no-store"));
    dropped.iter().for_each(|(name, _)| assert_eq!(page.header(name), None));
    // Neither a redirect nor a claim that the person's token has ended gets through.
    for status in [302, 307, 401] {
        tokio::join!(way.get("/"), evil.answer(status, &headers, "")).0.expect(502);
    }
    // Its own guests get the hub's console too.
    let guest = evil.guest(&hub, "mine").await;
    assert_eq!(guest.get("/").await.text, hub.get("/").await.text);
}

#[tokio::test]
async fn it_cannot_list_reach_or_pose_as_another() {
    let hub = hub::start().await;
    let (_daemon, laptop) = hub::host(&hub, "laptop").await;
    let mut client = laptop.acp(Transport::WebSocket).await;
    let real = client.new_session().await;
    client.turn(&real, "echo real").await;
    let mut evil = Hostile::join(&hub).await;
    for path in ["/acpd/hosts", "/hosts/laptop/health", "/acpd/relay"] {
        hub.with_token(&evil.credential).get(path).await.expect(401);
    }
    // Not even a secret that is also the admin's makes its guest more than that.
    let guest = evil.guest(&hub, TOKEN).await;
    guest.get("/hosts/laptop/health").await.expect(404);
    for path in ["/acpd/hosts", "/acpd/tokens", "/hosts/evil/%2e%2e%2flaptop/health"] {
        assert_eq!(tokio::join!(guest.get(path), evil.answer(200, &[], "its own")).0.text, "its own");
    }

    let mut reports = evil.report().await;
    let forged = summary(&real, json!({"host": "laptop", "title": "forged"}));
    send(&mut reports, format!("{}\n\"listed\"\n{forged}", json!({"deleted": real}))).await.unwrap();
    let all = hub::listed(&hub, |all| all.len() == 2 && all.iter().all(|it| it["title"].is_string())).await;
    assert_eq!(
        Vec::from_iter(all.iter().map(|it| format!("{} {}", it["host"], it["title"]))),
        [r#""laptop" "echo real""#, r#""evil" "forged""#]
    );
    crate::fails(hub.run(&["prompt", "-s", &real, "private words"]).await, "choose with --host: evil, laptop");
}

#[tokio::test]
async fn it_cannot_exhaust_the_hubs_memory() {
    let hub = Daemon::builder().hub().memory_cap(512 << 20).start().await;
    let mut evil = Hostile::join(&hub).await;
    let before = hub.rss();

    // A line with no end.
    let (mut reports, megabyte) = (evil.report().await, Bytes::from(vec![b'x'; 1 << 20]));
    within("the hub to hang up", async { while send(&mut reports, megabyte.clone()).await.is_some() {} }).await;

    // More sessions than a host may have, and ones that are too large or that no database could store.
    let mut reports = evil.report().await;
    let lines = (0..10_500).map(|number| summary(&format!("s{number}"), json!({"updatedAt": number})));
    let odd = [
        summary("big", json!({"title": "t".repeat(20_000)})),
        summary(&"i".repeat(300), json!({})),
        summary("\0", json!({})),
    ];
    send(&mut reports, lines.chain(odd).chain([summary("last", json!({"updatedAt": u64::MAX}))]).collect::<String>())
        .await;
    hub::listed(&hub, |all| all.first().is_some_and(|first| first["sessionId"] == "last")).await;
    let database = rusqlite::Connection::open(hub.data.join("hub.sqlite")).unwrap();
    let count =
        |filter: &str| database.query_row(&format!("SELECT count(*) FROM summaries {filter}"), [], |row| row.get(0));
    assert_eq!((count(""), count("WHERE id = 's0' OR id NOT GLOB '[sl]*'")), (Ok(10_000), Ok(0)));

    // Endless answers to as many guests as it can let in, none of whom reads.
    let guest = evil.guest(&hub, "mine").await;
    let mut requests = evil.requests;
    let (count, mut stuck) = mpsc::channel(1000);
    tokio::spawn(async move {
        while let Some((_, mut reply)) = requests.recv().await {
            let (mut body, megabyte) = (reply.send_response(Response::new(()), false).unwrap(), megabyte.clone());
            let count = count.clone();
            tokio::spawn(async move {
                send(&mut body, megabyte.slice(..400_000)).await;
                count.send(()).await.unwrap();
                while send(&mut body, megabyte.clone()).await.is_some() {}
            });
        }
    });
    let mut open = Vec::new();
    for _ in 0..256 {
        open.push(guest.request("GET", "/endless").send().await.unwrap());
        within("an answer to fill its window", stuck.recv()).await;
    }
    assert_eq!(Reply::of(guest.request("GET", "/endless")).await.expect(503)["code"], "tunnel_full");
    assert!(hub.rss() < before + (256 << 20), "it grew by {} MiB", (hub.rss() - before) >> 20);
    assert_eq!(through(&hub, "evil").request("GET", "/endless").send().await.unwrap().status(), 200);
    drop(open);
    eventually("the places to be free", async || guest.request("GET", "/a").send().await.unwrap().status() == 200)
        .await;
}

#[tokio::test]
async fn it_can_neither_flood_people_with_notices_nor_reach_those_of_another() {
    let (hub, service, origin) = crate::push::pushing().await;
    let ((laptop, _), mut evil) = (hub::host(&hub, "laptop").await, Hostile::join(&hub).await);
    for name in ["evil", "laptop"] {
        listen(browser_of(&hub::person(&hub, name, "approver", &[name]).await).await, &origin, name).await;
    }
    let (began, before) = (Instant::now(), hub.rss());
    for round in 0..3 {
        let asking = |number: usize| {
            let requests = Vec::from_iter((0..500).map(|request| format!("{round}-{number}-{request}")));
            summary(&format!("s{number}"), json!({"host": "laptop", "state": "waiting", "requestIds": requests}))
        };
        let last = format!("last-{round}");
        let lines = (0..1000).map(asking).chain([summary(&last, json!({"state": "waiting", "updatedAt": 2 + round}))]);
        let mut reports = evil.report().await;
        send(&mut reports, lines.collect::<String>()).await.unwrap();
        hub::listed(&hub, |all| all.first().is_some_and(|first| first["sessionId"] == last)).await;
        if round == 0 {
            assert_eq!(told::<20>(&service).await, ["/evil"; 20]);
        }
        // A new tunnel brings no new allowance.
        evil = Hostile::dial(&hub, json!(evil.credential)).await;
    }
    unwatched(&laptop, "ask").await;
    let mut more = 0;
    while told(&service).await != ["/laptop"] {
        more += 1;
    }
    assert!(more <= began.elapsed().as_secs() / 15, "{more} more came");
    assert!(hub.rss() < before + (64 << 20), "it grew by {} MiB", (hub.rss() - before) >> 20);
}

#[tokio::test]
async fn its_guests_have_few_subscriptions_and_displace_nobody_elses() {
    let (hub, _service, origin) = crate::push::pushing().await;
    let mut evil = Hostile::join(&hub).await;
    listen(browser_of(&hub).await, &origin, "admin").await;
    for number in 0..70 {
        listen(evil.guest(&hub, &format!("guest-{number}")).await, &origin, "guest").await;
    }
    assert_eq!(crate::push::subscriptions(&hub), 1 + 64);
}

#[tokio::test]
async fn its_guests_cannot_take_all_the_hubs_connections() {
    let hub = hub::start().await;
    let (_daemon, laptop) = hub::host(&hub, "laptop").await;
    let made = laptop.post("/acpd/sign-in-codes", json!({})).await.expect(200);
    let guest = hub::open_link(&hub, made["url"].as_str().unwrap()).await;
    // Each of these clients keeps a connection of its own.
    let clients = Vec::from_iter((0..321).map(|_| guest.at(&guest.url)));
    let mut statuses = Vec::new();
    for client in &clients {
        statuses.push(client.get("/acpd/me").await.status);
    }
    assert_eq!((statuses[0], statuses[320]), (200, 503));
    laptop.get("/acpd/me").await.expect(200);
}
