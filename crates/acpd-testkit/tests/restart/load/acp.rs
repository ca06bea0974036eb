//! Clients of `/acp` that do not reconnect: busy, slow and vanishing ones.

use super::{Heard, LAGGARD, Run, Turn};
use acpd_testkit::{Acp, Endpoint, Frame, Transport, sequence};
use serde_json::{Value, json};

const ENDINGS: [&str; 3] = ["session/close", "_acpd/session/end", "session/delete"];

pub(super) async fn prompt(run: &Run, name: &str, client: &mut Acp, session: &str) -> (Turn, Value) {
    let turn = run.next_turn(name, session);
    let id = client.request("session/prompt", json!({"sessionId": session, "prompt": turn.prompt()})).await;
    (turn, id)
}

/// Reads up to the end of a turn and checks it. A client that `votes` allows whatever is asked.
pub(super) async fn hear_turn(run: &Run, client: &mut Acp, session: &str, heard: &mut Heard, votes: bool) {
    let asks = |frame: &Frame| votes && frame["method"] == "session/request_permission";
    let ends = |frame: &Frame| matches!(frame["params"]["kind"].as_str(), Some("turn_complete" | "turn_error"));
    let end = loop {
        match client.wait("a turn's end", |frame| asks(frame) || ends(frame)).await {
            question if asks(&question) => client.choose(&question, "allow").await,
            end => break end,
        }
    };
    client.updates(session).into_iter().for_each(|update| heard.update(update));
    heard.turn_ends(run, session, &end["params"]["data"]);
}

/// On one connection, makes a session after another. The second prompt of each comes from a client that vanishes in
/// mid-turn. Then the history must hold both turns, and the session is left, ended or deleted.
pub async fn visit(run: &Run, daemon: &Endpoint, transport: Transport) {
    let (mut client, daemon) = (daemon.acp(transport).await, daemon.at(&daemon.url));
    for round in run.rounds(ENDINGS.len()) {
        let (name, session) = (format!("{transport:?}-{round}"), client.new_session().await);
        let mut heard = Heard::default();
        let (first, id) = prompt(run, &name, &mut client, &session).await;
        hear_turn(run, &mut client, &session, &mut heard, true).await;
        assert_eq!(client.stop_reason(&id).await, "end_turn");
        client.clear();

        let mut vanishing = daemon.acp(transport).await;
        vanishing.load(&session).await;
        let (second, _) = prompt(run, &name, &mut vanishing, &session).await;
        vanishing.until_text(&session, &format!("<{}", second.name)).await;
        drop(vanishing);
        hear_turn(run, &mut client, &session, &mut heard, true).await;

        let format = ["html", "md", "json", "jsonl"][round % 4];
        let export = daemon.get(&format!("/session/{session}/export?format={format}")).await;
        assert_eq!(sequence(&export.text), [first.sequence(), second.sequence()].concat(), "in {name}.{format}");
        client.ok(ENDINGS[round % ENDINGS.len()], json!({"sessionId": session})).await;
        client.close_stream(Some(&session));
        client.clear();
        run.rest(3).await;
    }
    client.close().await;
}

/// In each round one client reads only once a large turn is over, and must hear all of it. Two more never read, and
/// keep their sockets open until the next round.
pub async fn lag(run: &Run, daemon: &Endpoint) {
    let (daemon, mut frozen) = (daemon.at(&daemon.url), None);
    for round in run.rounds(1) {
        let transport = Transport::ALL[round % Transport::ALL.len()];
        let mut prompter = daemon.acp(Transport::WebSocket).await;
        let session = prompter.new_session().await;
        let (mut slow, mut deaf) = (daemon.acp(transport).await, daemon.acp(transport).await);
        slow.resume(&session).await;
        deaf.resume(&session).await;
        frozen = Some((deaf, daemon.events(&format!("/session/{session}/events"), None).await));

        prompt(run, LAGGARD, &mut prompter, &session).await;
        hear_turn(run, &mut prompter, &session, &mut Heard::default(), true).await;
        hear_turn(run, &mut slow, &session, &mut Heard::default(), false).await;
        prompter.ok("session/delete", json!({"sessionId": session})).await;
        drop((prompter, slow));
        run.rest(15).await;
    }
    drop(frozen);
}
