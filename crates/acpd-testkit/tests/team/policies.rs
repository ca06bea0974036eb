//! The four policies, each with voters on REST, `/acp` over HTTP and WebSocket in one session.

use crate::support::*;
use acpd_testkit::{Acp, Daemon, DaemonBuilder, Endpoint, Reply, Sse, Transport, stated};
use serde_json::{Value, json};

fn under(policy: &str) -> DaemonBuilder {
    Daemon::builder().args(["--permission-policy", policy])
}

fn selected(option: &str) -> Value {
    json!({"outcome": {"outcome": "selected", "optionId": option}})
}

/// A session with one client on each front.
struct Room {
    session: String,
    socket: Acp,
    http: Acp,
    /// It sends its client id.
    rest: Endpoint,
    events: Sse,
    request: String,
}

impl Room {
    async fn of([socket, http, rest]: [&Endpoint; 3]) -> Room {
        let (mut socket, mut http) = (socket.acp(Transport::WebSocket).await, http.acp(Transport::Http1).await);
        let session = socket.new_session().await;
        http.load(&session).await;
        let rest = join(rest, &session).await;
        let events = rest.events(&format!("/session/{session}/events"), None).await;
        Room { session, socket, http, rest, events, request: String::new() }
    }

    /// The client on the WebSocket prompts, and the agent asks.
    async fn ask(&mut self) {
        self.socket.prompt(&self.session, "ask").await;
        self.request = self.next("permission_request").await["requestId"].as_str().unwrap().to_owned();
    }

    async fn next(&mut self, kind: &str) -> Value {
        self.events.until_type(kind).await.pop().unwrap().json["data"].clone()
    }

    async fn vote(&self, voter: &Endpoint, outcome: Value) -> Reply {
        voter.post(&format!("/session/{}/permission/{}", self.session, self.request), outcome).await
    }

    async fn outcome(&mut self) -> Value {
        let resolved = self.next("permission_resolved").await;
        self.next("turn_complete").await;
        resolved["outcome"].get("optionId").unwrap_or(&resolved["outcome"]["outcome"]).clone()
    }
}

async fn join(caller: &Endpoint, session: &str) -> Endpoint {
    let joined = caller.post(&format!("/session/{session}/load"), json!({})).await.expect(200);
    caller.with_header("x-qwen-client-id", joined["clientId"].as_str().unwrap())
}

async fn answer(client: &mut Acp, request: &str, result: Value) {
    let is_it = |frame: &acpd_testkit::Frame| {
        frame["method"] == "session/request_permission" && frame["params"]["_meta"]["qwen"]["requestId"] == request
    };
    let question = client.wait("the request", is_it).await;
    client.answer(&question, result).await;
}

async fn team(daemon: &Daemon) -> [Endpoint; 3] {
    [
        person(daemon, "ann", "operator").await,
        person(daemon, "bob", "approver").await,
        person(daemon, "cy", "approver").await,
    ]
}

#[tokio::test]
async fn the_first_valid_vote_on_any_front_decides() {
    let daemon = under("first-responder").start().await;
    let mut room = Room::of(team(&daemon).await.each_ref()).await;
    for front in 0..3 {
        room.ask().await;
        for option in ["__cancelled__", "always"] {
            assert_eq!(room.vote(&room.rest, selected(option)).await.expect(400)["code"], "invalid_option_id");
        }
        match front {
            0 => answer(&mut room.socket, &room.request, selected("reject")).await,
            1 => answer(&mut room.http, &room.request, selected("reject")).await,
            _ => drop(room.vote(&room.rest, selected("reject")).await.expect(200)),
        }
        assert_eq!(room.outcome().await, "reject");
        room.vote(&room.rest, selected("allow")).await.expect(404);
    }
    assert_eq!(daemon.agent.answers().len(), 3);
}

#[tokio::test]
async fn a_designated_prompter_may_answer_from_another_device_and_nobody_else() {
    let daemon = under("designated").start().await;
    let people = team(&daemon).await;
    let mut room = Room::of(people.each_ref()).await;
    room.ask().await;
    for other in [&room.rest, &daemon.endpoint] {
        assert_eq!(room.vote(other, selected("allow")).await.expect(403)["reason"], "designated_mismatch");
    }
    answer(&mut room.http, &room.request, selected("allow")).await;
    for _ in 0..3 {
        room.next("permission_forbidden").await;
    }
    room.vote(&people[0], selected("reject")).await.expect(200);
    assert_eq!(room.outcome().await, "reject");
}

#[tokio::test]
async fn under_the_shared_token_the_designated_one_is_a_client_whose_id_nobody_can_borrow() {
    let daemon = under("designated").start().await;
    let mut room = Room::of([&daemon.endpoint; 3]).await;
    let prompt = json!({"prompt": [{"type": "text", "text": "ask"}]});
    room.rest.post(&format!("/session/{}/prompt", room.session), prompt).await.expect(202);
    room.request = room.next("permission_request").await["requestId"].as_str().unwrap().to_owned();
    for client in [&mut room.socket, &mut room.http] {
        answer(client, &room.request, selected("allow")).await;
        room.events.until_type("permission_forbidden").await;
    }
    let borrower = room.rest.with_token(person(&daemon, "eve", "admin").await.token.as_ref().unwrap());
    assert_eq!(room.vote(&borrower, selected("allow")).await.expect(400)["code"], "invalid_client_id");
    room.vote(&room.rest, selected("reject")).await.expect(200);
    assert_eq!(room.outcome().await, "reject");
}

#[tokio::test]
async fn consensus_counts_each_person_once_and_only_those_who_were_there() {
    let daemon = under("consensus").start().await;
    let people = team(&daemon).await;
    let mut room = Room::of(people.each_ref()).await;
    let mut second_device = people[2].acp(Transport::WebSocket).await;
    second_device.load(&room.session).await;
    let mut onlookers = Vec::new();
    for name in ["val", "vic"] {
        onlookers.push(person(&daemon, name, "viewer").await.acp(Transport::WebSocket).await);
        onlookers.last_mut().unwrap().load(&room.session).await;
    }
    room.ask().await;

    room.vote(&room.rest, selected("allow")).await.expect(200);
    assert_eq!(room.next("permission_partial_vote").await["quorum"], 2);
    answer(&mut second_device, &room.request, selected("allow")).await;
    second_device.ok("session/list", json!({})).await;
    room.vote(&join(&people[2], &room.session).await, selected("allow")).await.expect(200);
    let latecomer = join(&person(&daemon, "lee", "admin").await, &room.session).await;
    room.vote(&latecomer, selected("allow")).await.expect(403);

    answer(&mut room.http, &room.request, selected("reject")).await;
    assert_eq!(room.next("permission_partial_vote").await["optionTallies"], json!({"allow": 1, "reject": 1}));
    answer(&mut room.socket, &room.request, selected("reject")).await;
    assert_eq!(room.outcome().await, "reject");
}

#[tokio::test]
async fn under_the_shared_token_each_client_votes_and_a_cancel_ends_a_split() {
    let daemon = under("consensus").args(["--consensus-quorum", "3"]).start().await;
    let mut room = Room::of([&daemon.endpoint; 3]).await;
    for last in ["allow", "reject"] {
        room.ask().await;
        for client in [&mut room.socket, &mut room.http] {
            answer(client, &room.request, selected("allow")).await;
            room.events.until_type("permission_partial_vote").await;
        }
        room.vote(&room.rest, selected(last)).await.expect(200);
        if last == "reject" {
            room.socket.cancel(&room.session).await;
        }
        assert_eq!(room.outcome().await, if last == "allow" { "allow" } else { "cancelled" });
    }
}

#[tokio::test]
async fn under_local_only_a_vote_through_a_proxy_does_not_count() {
    let daemon = under("local-only").start().await;
    let proxied = [("x-forwarded-for", "127.0.0.1"), ("forwarded", "for=127.0.0.1"), ("x-real-ip", "127.0.0.1")];
    let mut room = Room::of(proxied.map(|(name, value)| daemon.with_header(name, value)).each_ref()).await;
    room.ask().await;
    for client in [&mut room.socket, &mut room.http] {
        answer(client, &room.request, selected("allow")).await;
        room.events.until_type("permission_forbidden").await;
    }
    assert_eq!(room.vote(&room.rest, selected("allow")).await.expect(403)["reason"], "remote_not_allowed");
    room.vote(&daemon, selected("reject")).await.expect(200);
    assert_eq!(room.outcome().await, "reject");
}

#[tokio::test]
async fn only_one_who_may_cancel_the_turn_can_abort_its_request() {
    let daemon = under("designated").start().await;
    let (viewer, approver) = (person(&daemon, "val", "viewer").await, person(&daemon, "bob", "approver").await);
    let mut room = Room::of([&daemon, &viewer, &viewer]).await;
    room.ask().await;
    let abort = json!({"outcome": {"outcome": "cancelled"}});
    for voter in [&room.rest, &approver] {
        room.vote(voter, abort.clone()).await.expect(403);
    }
    room.http.cancel(&room.session).await;
    room.http.ok("session/list", json!({})).await;
    room.vote(&person(&daemon, "ann", "operator").await, abort).await.expect(200);
    assert_eq!(room.outcome().await, "cancelled");
    assert!(daemon.agent.received("session/cancel").is_empty());
}

#[tokio::test]
async fn where_a_vote_is_binding_only_an_admin_steps_around_it() {
    for (policy, is_binding) in [("consensus", true), ("local-only", true), ("designated", false)] {
        let agent = json!({"modes": ["default", "yolo"], "configOptions": [{"id": "mode", "name": "Mode", "category": "mode",
            "type": "select", "currentValue": "default",
            "options": [{"value": "default", "name": "default"}, {"value": "yolo", "name": "yolo"}]}]});
        let daemon = under(policy).args(["--enable-session-shell"]).agent(agent).start().await;
        for (role, is_refused) in [("operator", is_binding), ("admin", false)] {
            let caller = person(&daemon, role, role).await;
            let mut client = caller.acp(Transport::WebSocket).await;
            let session = client.new_session().await;
            let mut with_server = client.setup(None);
            with_server["mcpServers"] = json!([{"name": "a", "command": "true", "args": [], "env": []}]);
            for (method, params) in [
                ("session/set_mode", json!({"sessionId": session, "modeId": "yolo"})),
                ("session/set_config_option", json!({"sessionId": session, "configId": "mode", "value": "yolo"})),
                ("session/new", with_server),
                ("_qwen/session/shell", json!({"sessionId": session, "command": "true"})),
            ] {
                let outcome = client.call(method, params).await;
                assert_eq!(outcome.is_err(), is_refused, "{policy} {role} {method}: {outcome:?}");
            }
            let rest = join(&caller, &session).await;
            for (path, body) in [
                (format!("/session/{session}/approval-mode"), json!({"mode": "yolo"})),
                (format!("/session/{session}/shell"), json!({"command": "true"})),
                (format!("/session/{session}/load"), json!({"approvalMode": "yolo"})),
                ("/session".into(), json!({"sessionScope": "thread", "approvalMode": "yolo"})),
            ] {
                let reply = rest.post(&path, body).await;
                assert_eq!(reply.status, if is_refused { 403 } else { 200 }, "{policy} {role} {path}: {}", reply.text);
            }
        }
    }
}

#[tokio::test]
async fn qwens_own_policy_applies_unless_acpd_has_one() {
    let settings = r#"{"policy": {"permissionStrategy": "consensus", "consensusQuorum": 3}}"#;
    let qwen = || {
        let builder = Daemon::builder().file("bin/qwen", "#!/bin/sh\nexec $AGENT $STORE");
        let builder = builder.agent(json!({"modes": ["default"]}));
        builder.file("workspace/.qwen/settings.json", settings).agent_command(&["$ROOT/bin/qwen", "--acp"])
    };
    let daemon = qwen().start().await;
    let mut room = Room::of([&daemon.endpoint; 3]).await;
    room.ask().await;
    room.vote(&room.rest, selected("allow")).await.expect(200);
    assert_eq!(room.next("permission_partial_vote").await["quorum"], 3);

    let daemon = qwen().env("ACPD_PERMISSION_POLICY", "designated").start().await;
    assert_eq!(daemon.get("/capabilities").await.expect(200)["policy"]["permission"], "designated");
}

#[tokio::test]
async fn a_deadline_cancels_and_everyone_is_told() {
    let daemon = Daemon::builder().args(["--permission-response-timeout-ms", "50"]).start().await;
    let mut room = Room::of([&daemon.endpoint; 3]).await;
    room.ask().await;
    assert_eq!(room.outcome().await, "cancelled");
    for client in [&mut room.socket, &mut room.http] {
        assert_has(client.notice("permission_resolved").await, &["cancelled", "timeout"]);
    }
    assert_has(daemon.agent_is_answered(1).await, &["cancelled"]);
}

#[tokio::test]
async fn past_64_open_requests_further_ones_are_cancelled() {
    let daemon = Daemon::start().await;
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    let limit = stated("Open requests of a session");
    client.prompt(&session, &format!("repeat {} post ask ;; collect", limit + 2)).await;
    assert_has(daemon.agent_is_answered(2).await, &["cancelled"]);
    client.wait("a warning", |frame| frame.to_string().contains("--max-open-requests-per-session")).await;
    for _ in 0..limit {
        client.permission().await;
    }
    assert_eq!((client.count("session/request_permission"), daemon.agent.answers().len()), (limit, 2));
}

#[tokio::test]
async fn a_person_who_changes_their_vote_no_longer_counts_for_the_first() {
    let daemon = under("consensus").start().await;
    let people = team(&daemon).await;
    let mut room = Room::of(people.each_ref()).await;
    room.ask().await;
    for (who, option, tallies) in [
        (0, "allow", json!({"allow": 1})),
        (0, "reject", json!({"reject": 1})),
        (1, "allow", json!({"allow": 1, "reject": 1})),
    ] {
        room.vote(&people[who], selected(option)).await.expect(200);
        assert_eq!(room.next("permission_partial_vote").await["optionTallies"], tallies);
    }
    room.vote(&people[1], selected("reject")).await.expect(200);
    assert_eq!(room.outcome().await, "reject");
}

#[tokio::test]
async fn beside_people_the_shared_token_has_one_vote() {
    let daemon = under("consensus").start().await;
    let ann = person(&daemon, "ann", "operator").await;
    let mut room = Room::of([&ann; 3]).await;
    room.ask().await;
    for _ in 0..2 {
        room.vote(&join(&daemon, &room.session).await, selected("allow")).await.expect(200);
    }
    assert_eq!(room.next("permission_partial_vote").await["optionTallies"], json!({"allow": 1}));
    room.vote(&ann, selected("reject")).await.expect(200);
    room.vote(&join(&daemon, &room.session).await, selected("reject")).await.expect(200);
    assert_eq!(room.outcome().await, "reject");
}

/// What the daemon tells this client of the session's first open request.
async fn voting(client: &mut Acp, session: &str) -> Value {
    client.ok("_acpd/session/get", json!({"sessionId": session})).await["requests"][0]["voting"].take()
}

#[tokio::test]
async fn each_caller_is_told_whether_their_vote_would_count_and_who_decides() {
    for (policy, may_vote, who) in [
        ("first-responder", [true, true, true, false], "An approver"),
        ("designated", [true, false, false, false], "Only ann, who sent the prompt"),
        ("local-only", [true, false, true, false], "own machine"),
        ("consensus", [true, true, false, false], "2 matching votes decide, among ann, bob, cy."),
    ] {
        let daemon = under(policy).start().await;
        let [ann, bob, cy] = team(&daemon).await;
        let mut room = Room::of([&ann, &bob, &cy]).await;
        room.ask().await;
        let (late, viewer) = (person(&daemon, "lee", "admin").await, person(&daemon, "val", "viewer").await);
        let callers = [ann, bob.with_header("x-forwarded-for", "127.0.0.1"), late, viewer];
        for (caller, may_vote) in callers.iter().zip(may_vote) {
            let told = voting(&mut caller.acp(Transport::WebSocket).await, &room.session).await;
            assert_eq!(told["mayVote"], may_vote, "{policy}: {told}");
            assert_has(&told["whoDecides"], &[who]);
            if !may_vote {
                room.vote(caller, selected("allow")).await.expect(403);
            }
        }
    }
}

#[tokio::test]
async fn answers_to_a_form_agree_only_if_their_values_do() {
    let daemon = under("consensus").start().await;
    let people = team(&daemon).await;
    let mut room = Room::of(people.each_ref()).await;
    let form =
        json!({"mode": "form", "message": "Deploy where?", "requestedSchema": {"type": "object", "properties": {}}});
    room.socket.prompt(&room.session, &format!("request elicitation/create {form}")).await;
    let view = json!({"sessionId": room.session});
    acpd_testkit::eventually("the form", async || {
        room.socket.ok("_acpd/session/get", view.clone()).await["requests"][0].is_object()
    })
    .await;
    let request = room.socket.ok("_acpd/session/get", view).await["requests"][0]["requestId"].take();
    let session = room.session.clone();
    let vote = |content| json!({"sessionId": session, "requestId": request, "action": "accept", "content": content});

    let first = vote(json!({"to": "staging", "checks": ["a", "b"]}));
    assert_eq!(room.socket.ok("session/permission", first).await["decided"], false);
    let other = vote(json!({"to": "production", "checks": ["a", "b"]}));
    assert_eq!(room.http.ok("session/permission", other).await["decided"], false);
    let tally = voting(&mut room.http, &session).await["tally"].take();
    assert!(tally.as_array().unwrap().contains(&json!({"optionId": "accept", "voters": ["bob"], "isOwn": true})));
    assert!(tally.as_array().unwrap().contains(&json!({"optionId": "accept", "voters": ["ann"], "isOwn": false})));
    let too_long = vote(json!({"to": "x".repeat(stated("An answer under `consensus`"))}));
    assert!(room.http.call("session/permission", too_long).await.is_err());

    let same = vote(json!({"checks": ["b", "a"], "to": "staging"}));
    assert_eq!(room.http.ok("session/permission", same).await["decided"], true);
    assert_eq!(daemon.agent_is_answered(1).await["result"]["content"]["to"], "staging");
    let decision = room.socket.notice("elicitation_resolved").await;
    assert_eq!([&decision["voters"], &decision["subject"]], [&json!(["ann", "bob"]), &json!("Deploy where?")]);
}

#[tokio::test]
async fn a_revoked_person_loses_their_vote_their_seat_and_their_client_id() {
    let daemon = under("consensus").start().await;
    let people = team(&daemon).await;
    let mut room = Room::of([&people[0], &people[1], &people[0]]).await;
    let cy = join(&people[2], &room.session).await;
    room.ask().await;
    room.vote(&cy, selected("allow")).await.expect(200);
    assert_eq!(voting(&mut room.socket, &room.session).await["tally"][0]["voters"], json!(["cy"]));
    stdout(daemon.run(&["token", "revoke", "cy"]).await);
    for _ in 0..2 {
        let expected = json!({"mayVote": true, "whoDecides": "2 matching votes decide, among ann, bob.", "tally": []});
        assert_eq!(voting(&mut room.socket, &room.session).await, expected);
        for person in &people[..2] {
            room.vote(person, selected("allow")).await.expect(200);
        }
        let decision = room.next("permission_resolved").await;
        assert_eq!([&decision["voters"], &decision["optionName"]], [&json!(["ann", "bob"]), &json!("Allow")]);
        room.ask().await;
    }
}

#[tokio::test]
async fn a_vote_ends_when_its_token_expires() {
    let daemon = under("consensus").start().await;
    let people = team(&daemon).await;
    // Longer each time, in case a loaded machine lets the token lapse before it has voted.
    for life in [1000, 5000, 25_000] {
        let mut room = Room::of([&people[0], &people[1], &people[0]]).await;
        let new = json!({"name": format!("temp{life}"), "role": "approver", "expiresInMs": life});
        let temp = daemon.with_token(daemon.post("/acpd/tokens", new).await.expect(201)["token"].as_str().unwrap());
        let Ok(mut idle) = Acp::open(&temp, Transport::WebSocket).await else { continue };
        temp.post(&format!("/session/{}/load", room.session), json!({})).await;
        room.ask().await;
        if room.vote(&temp, selected("allow")).await.status != 200 {
            continue;
        }
        idle.ended().await;
        let expected = json!({"mayVote": true, "whoDecides": "2 matching votes decide, among ann, bob.", "tally": []});
        assert_eq!(voting(&mut room.socket, &room.session).await, expected);
        room.vote(&people[0], selected("allow")).await.expect(200);
        assert_eq!(voting(&mut room.socket, &room.session).await["tally"][0]["voters"], json!(["ann"]));
        return;
    }
    panic!("no token lasted until it had voted");
}

#[tokio::test]
async fn the_owner_is_not_called_the_shared_token() {
    let daemon = under("first-responder").start().await;
    let mut room = Room::of([&daemon.endpoint; 3]).await;
    room.ask().await;
    stdout(daemon.run_as_owner(&["approve", &room.session]).await);
    assert_eq!(room.next("permission_resolved").await["voters"], json!(["the owner"]));
    let view = room.socket.ok("_acpd/session/get", json!({"sessionId": room.session})).await;
    assert_eq!(view["session"]["participants"][0]["label"], "the shared token");
}
