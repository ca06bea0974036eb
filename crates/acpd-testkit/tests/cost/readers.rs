//! Stalled viewers share what they wait for, and hold up nobody who reads.

use crate::*;
use acpd_testkit::{stated, within};
use futures_util::StreamExt;
use futures_util::future::join_all;
use reqwest::Response;

/// The daemon's buffers for one socket that takes nothing.
const SOCKET_BYTES: usize = 320 * 1024;

/// A response, and what has been read of it.
struct Stalled(Response, Vec<u8>);

impl Stalled {
    /// Reads enough to know that the daemon has made what comes next, or has nothing more to send.
    async fn on(viewer: &Endpoint, session: &str, route: &str) -> Stalled {
        let method = if route == "load" { "POST" } else { "GET" };
        let request = viewer.request(method, &format!("/session/{session}/{route}")).header("last-event-id", "0");
        let mut this = Stalled(within(route, request.send()).await.unwrap(), Vec::new());
        while this.1.len() < 32 * 1024 && this.read().await {}
        this
    }

    async fn read(&mut self) -> bool {
        let chunk = within("more of a response", self.0.chunk()).await.unwrap();
        chunk.iter().for_each(|chunk| self.1.extend_from_slice(chunk));
        let end = String::from_utf8_lossy(&self.1[self.1.len().saturating_sub(300)..]);
        chunk.is_some() && !end.contains("replay_complete")
    }

    async fn finish(mut self) -> String {
        while self.read().await {}
        String::from_utf8(self.1).unwrap()
    }
}

async fn with_image(daemon: &Daemon, bytes: usize) -> String {
    let (session, image) =
        (begin(daemon).await, json!({"type": "image", "mimeType": "image/png", "data": "A".repeat(bytes)}));
    let prompt = json!({"prompt": [image, {"type": "text", "text": "echo seen"}]});
    daemon.post(&format!("/session/{session}/prompt"), prompt).await.expect(202);
    idle(daemon, &session).await;
    session
}

/// A new daemon on the same logs, so that its peak is the readers' alone.
async fn begin_anew(daemon: &mut Daemon) -> Endpoint {
    daemon.stop().await;
    daemon.start_again().await;
    person(daemon, &format!("viewer{}", daemon.pid()), "viewer").await
}

/// Gives what a reader gets while they stall, which is also what one of them gets in the end.
async fn assert_200_cost_what_2_do(daemon: &mut Daemon, session: &str, route: &str) -> String {
    let viewer = begin_anew(daemon).await;
    let stall = |count| join_all((0..count).map(|_| Stalled::on(&viewer, session, route)));
    let (mut first, of_two) = (stall(2).await, peak(daemon));
    let _others = stall(198).await;
    let whole = Stalled::on(&viewer, session, route).await.finish().await;
    let more = peak(daemon) - of_two;
    println!("{route}: {} MiB with 2 stalled viewers, and {} MiB more with 200", of_two / MIB, more / MIB);
    assert!(more <= 198 * SOCKET_BYTES, "{route}: {} MiB more", more / MIB);
    assert_eq!(first.remove(0).finish().await.len(), whole.len(), "{route}");
    whole
}

#[tokio::test]
async fn stalled_viewers_of_an_image_that_fits_no_frame_cost_a_cursor_each() {
    let mut daemon = capped().start().await;
    let session = with_image(&daemon, 30 * MIB).await;
    for route in ["transcript", "events"] {
        assert!(assert_200_cost_what_2_do(&mut daemon, &session, route).await.contains("left out"));
    }
    assert!(assert_200_cost_what_2_do(&mut daemon, &session, "export?format=jsonl").await.len() > 30 * MIB);
}

#[tokio::test]
async fn stalled_viewers_share_an_image_that_fits() {
    let mut daemon = capped().start().await;
    let session = with_image(&daemon, 2 * MIB).await;
    for route in ["transcript", "events", "load", "export?format=html"] {
        assert!(assert_200_cost_what_2_do(&mut daemon, &session, route).await.contains(&"A".repeat(2 * MIB)));
    }
}

#[tokio::test]
async fn stalled_viewers_of_a_long_history_hold_a_little_each_on_either_front() {
    let mut daemon = capped().start().await;
    let session = begin(&daemon).await;
    let call =
        json!({"sessionUpdate": "tool_call", "toolCallId": "t$N", "status": "completed", "title": "t".repeat(4000)});
    daemon.post(&format!("/session/{session}/prompt"), say(&format!("repeat 1000 update {call}"))).await.expect(202);
    idle(&daemon, &session).await;
    assert!(assert_200_cost_what_2_do(&mut daemon, &session, "events").await.contains("t999"));

    let viewer = begin_anew(&mut daemon).await;
    let stall = async || {
        let mut client = viewer.acp(Transport::WebSocket).await;
        let load = client.request("session/load", client.setup(Some(&session))).await;
        client.wait("an update", |frame| frame.update(&session).is_some()).await;
        (client, load)
    };
    let (mut first, of_two) = (join_all([stall(), stall()]).await, peak(&daemon));
    let _others = Vec::from_iter(futures_util::stream::iter(2..200).then(|_| stall()).collect::<Vec<_>>().await);
    let (client, load) = &mut first[0];
    client.response(load).await.unwrap();
    assert_eq!(client.updates(&session).len(), 1001);
    let more = peak(&daemon) - of_two;
    println!("session/load: {} MiB with 2 stalled viewers, and {} MiB more with 200", of_two / MIB, more / MIB);
    assert!(more <= 198 * 2 * SOCKET_BYTES, "{} MiB more", more / MIB);
}

#[tokio::test]
async fn viewers_who_stall_on_different_things_give_way_and_lose_nothing() {
    const BYTES: usize = 6 * MIB;
    let (mut daemon, room) = (capped().start().await, stated("What stalled readers keep, besides the largest text"));
    let mut sessions = Vec::new();
    for _ in 0..5 {
        let session = begin(&daemon).await;
        daemon.post(&format!("/session/{session}/prompt"), say(&format!("big {BYTES}"))).await.expect(202);
        idle(&daemon, &session).await;
        sessions.push(session);
    }
    let (viewer, mut stalled) = (begin_anew(&mut daemon).await, Vec::new());
    let before = peak(&daemon);
    for route in ["export?format=md", "export?format=html", "export?format=json", "transcript", "load"] {
        for session in &sessions {
            stalled.push((route, session, Stalled::on(&viewer, session, route).await));
        }
    }
    // The largest text, the newest one, and the making of the next.
    let (more, allowed) = (peak(&daemon) - before, room + 6 * BYTES + 25 * SOCKET_BYTES + 16 * MIB);
    assert!(more <= allowed && allowed < 20 * BYTES, "{} MiB", more / MIB);
    for (route, session, stalled) in stalled.into_iter().step_by(6) {
        let (late, fresh) = (stalled.finish().await, Stalled::on(&viewer, session, route).await.finish().await);
        assert!(late.len() == fresh.len() && late.len() > BYTES, "{route}");
        assert!(route.contains("json") || route == "load" || late == fresh, "{route}");
    }
}

#[tokio::test]
async fn a_stream_that_has_to_give_way_ends_and_its_client_resumes() {
    const BYTES: usize = 10 * MIB;
    let daemon = capped().start().await;
    let (session, viewer) = (begin(&daemon).await, person(&daemon, "viewer", "viewer").await);
    let (path, script) = (format!("/session/{session}/events"), format!("flood 6 {BYTES}"));
    daemon.post(&format!("/session/{session}/prompt"), say(&script)).await.expect(202);
    idle(&daemon, &session).await;
    let mut stalled = Vec::new();
    // The first two events are the prompt's echo and the first text.
    for after in 1..=6 {
        let mut response = viewer.request("GET", &path).header("last-event-id", after).send().await.unwrap();
        let mut taken = 0;
        while taken < 32 * 1024 {
            taken += within("a slice", response.chunk()).await.unwrap().unwrap().len();
        }
        stalled.push(response);
    }
    let ends = stalled.into_iter().map(|response| Box::pin(async { response.bytes().await.unwrap().len() }));
    assert!(within("a stream's end", futures_util::future::select_all(ends)).await.0 < BYTES);
    let events = viewer.events(&path, Some(5)).await.until_type("turn_complete").await;
    assert!(events.iter().any(|event| event.json.to_string().len() > BYTES));
}
