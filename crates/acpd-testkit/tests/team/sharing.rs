//! Links and tokens for one session, from their making to their end. `roles.rs` shows that they learn nothing else.

use crate::support::*;
use acpd_testkit::{Acp, Daemon, Endpoint, Transport};
use serde_json::{Value, json};

async fn with_session(person: &Endpoint) -> (Acp, String) {
    let mut client = person.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    (client, session)
}

async fn share(sharer: &mut Acp, session: &str, role: &str) -> Result<Value, Value> {
    sharer.call("_acpd/share/create", json!({"sessionId": session, "role": role})).await
}

async fn following(person: &Endpoint, session: &str) -> Acp {
    let mut client = person.acp(Transport::WebSocket).await;
    client.load(session).await;
    client
}

/// Has the agent ask, and gives the params of a vote that allows it.
async fn ask(prompter: &mut Acp, session: &str) -> Value {
    prompter.prompt(session, "ask").await;
    let request = prompter.permission().await["params"]["_meta"]["qwen"]["requestId"].clone();
    json!({"sessionId": session, "requestId": request, "outcome": {"outcome": "selected", "optionId": "allow"}})
}

#[tokio::test]
async fn a_link_opens_once_outlasts_a_crash_and_is_listed_and_revoked_by_the_command() {
    let mut daemon = Daemon::builder().args(["--public-url", "https://agents.example/a"]).start().await;
    let (_, session) = with_session(&daemon).await;
    let url = stdout(daemon.run(&["share", &session, "--role", "approver", "--expires", "2h"]).await);
    let code = code_in(&url);
    let secret = code["code"].as_str().unwrap();
    assert_eq!(url, format!("https://agents.example/a/#code={secret}&session={session}\n"));
    stdout(daemon.run(&["share", &session]).await);
    daemon.kill().await;
    daemon.start_again().await;

    daemon.with_token(secret).get("/acpd/me").await.expect(401);
    let browser = daemon.without_token().with_header("user-agent", "Firefox/137.0 on Android");
    let (first, second) =
        tokio::join!(browser.post("/acpd/sign-in", code.clone()), browser.post("/acpd/sign-in", code.clone()));
    assert_eq!(first.status + second.status, 200 + 401);
    let token = if first.status == 200 { first } else { second }.json["token"].as_str().unwrap().to_owned();
    daemon.kill().await;
    for file in files_under(&daemon.data) {
        let stored = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
        assert!(!stored.contains(secret) && !stored.contains(&token), "{file:?}");
    }
    daemon.start_again().await;
    daemon.without_token().post("/acpd/sign-in", code.clone()).await.expect(401);
    daemon.without_token().post("/acpd/sign-in", json!({"code": token})).await.expect(401);

    let guest = daemon.with_token(&token);
    let links: Value =
        serde_json::from_str(&stdout(daemon.run(&["share", &session, "--list", "--json"]).await)).unwrap();
    let hours = |link: &Value| (link["expiresAt"].as_f64().unwrap() - link["createdAt"].as_f64().unwrap()) / 3.6e6;
    assert_eq!([&links[0], &links[1]].map(|link| hours(link).round()), [2.0, 24.0]);
    let me = json!({"name": links[0]["name"], "role": "approver", "session": session});
    assert_eq!(guest.get("/acpd/me").await.expect(200), me);
    assert_has(
        stdout(daemon.run(&["share", &session, "--list"]).await),
        &["Firefox on Android", "(not opened)", "viewer"],
    );
    assert_has(stdout(daemon.run(&["token", "list"]).await), &["Firefox on Android", "not opened", &session]);

    let mut watching = following(&guest, &session).await;
    let (link, (_, other)) = (links[0]["shareId"].as_str().unwrap(), with_session(&daemon).await);
    assert_has(complaint(daemon.run(&["share", &other, "--revoke", link]).await), &["no link"]);
    stdout(daemon.run(&["share", &session, "--revoke", link]).await);
    watching.ended().await;
    guest.get("/acpd/me").await.expect(401);
    let trail = audit_trail(&daemon, "token").await;
    assert!(trail.iter().all(|record| record["session"] == session), "{trail:?}");
    let actions = Vec::from_iter(trail.iter().map(|record| &record["detail"]["action"]));
    assert_eq!(actions, ["share", "share", "signIn", "revoke"]);
}

#[tokio::test]
async fn a_token_is_confined_whether_or_not_the_daemon_runs_and_so_are_its_browsers() {
    let mut daemon = Daemon::start().await;
    let (mut owner, session) = with_session(&daemon).await;
    let other = owner.new_session().await;
    let mut tokens = Vec::new();
    for name in ["running", "stopped"] {
        let create = async |role: &str, session: &str| {
            let line = format!("token create {name} --role {role} --session {session} --data-dir $ROOT/data");
            run_bare(&daemon, &Vec::from_iter(line.split(' '))).await
        };
        for role in ["operator", "admin"] {
            assert_has(complaint(create(role, &session).await), &["Only a viewer or an approver"]);
        }
        assert_has(complaint(create("viewer", "later").await), &["no session"]);
        tokens.push(stdout(create("viewer", &session).await).trim().to_owned());
        if name == "running" {
            let code = daemon.with_token(&tokens[0]).post("/acpd/sign-in-codes", json!({})).await.expect(200);
            tokens.push(guest(&daemon, &code).await.token.unwrap());
            daemon.stop().await;
        }
    }
    daemon.start_again().await;
    for token in tokens {
        let listed =
            stdout(daemon.command(&["ls", "--all", "--json"]).env("ACPD_TOKEN", &token).output().await.unwrap());
        assert!(listed.contains(&session) && !listed.contains(&other), "{listed}");
        daemon.with_token(&token).get(&format!("/session/{other}/export")).await.expect(404);
    }
    daemon.post("/acpd/tokens", json!({"name": "early", "role": "viewer", "session": "later"})).await.expect(404);
    assert_has(
        share(&mut daemon.acp(Transport::Http1).await, &session, "operator").await.unwrap_err(),
        &["Only a viewer"],
    );
}

#[tokio::test]
async fn a_link_ends_with_the_credential_that_made_it() {
    let mut daemon = Daemon::start().await;
    let ann = json!({"name": "ann", "role": "operator", "expiresInMs": 3_600_000});
    let made = daemon.post("/acpd/tokens", ann).await.expect(201);
    let ann = daemon.with_token(made["token"].as_str().unwrap());
    let phone = guest(&daemon, &ann.post("/acpd/sign-in-codes", json!({})).await.expect(200)).await;
    let (mut by_token, session) = with_session(&ann).await;
    let (opened, unopened) =
        (share(&mut by_token, &session, "viewer").await, share(&mut by_token, &session, "viewer").await);
    let from_phone = share(&mut phone.acp(Transport::WebSocket).await, &session, "viewer").await.unwrap();
    assert_eq!(from_phone["share"]["expiresAt"], made["credential"]["expiresMs"]);
    assert_eq!(from_phone["share"]["sharedBy"], "ann");
    let guests = [guest(&daemon, &from_phone).await, guest(&daemon, &opened.unwrap()).await];
    daemon.restart().await;

    let [of_phone, of_token] = guests.map(|guest| guest.at(&daemon.url));
    let mut watching = [following(&of_phone, &session).await, following(&of_token, &session).await];
    phone.at(&daemon.url).post("/acpd/sign-out", json!({})).await.expect(204);
    watching[0].ended().await;
    of_token.get("/acpd/me").await.expect(200);
    daemon.delete("/acpd/tokens/ann").await.expect(204);
    watching[1].ended().await;
    person(&daemon, "ann", "operator").await;
    daemon.restart().await;
    for guest in [of_phone, of_token] {
        guest.at(&daemon.url).get("/acpd/me").await.expect(401);
    }
    daemon.without_token().post("/acpd/sign-in", code_in(unopened.unwrap()["url"].as_str().unwrap())).await.expect(401);
}

#[tokio::test]
async fn the_owner_shares_with_no_token_and_the_guest_is_no_owner() {
    let mut daemon = Daemon::start().await;
    let (_, session) = with_session(&daemon).await;
    let url = stdout(run_bare(&daemon, &["share", &session, "--data-dir", "$ROOT/data"]).await);
    assert!(url.starts_with(&format!("{}/#code=", daemon.url)), "{url}");
    let guest = guest(&daemon, &json!({"url": url})).await;
    daemon.restart().await;
    let guest = guest.at(&daemon.url);
    assert_eq!(guest.get("/acpd/me").await.expect(200)["session"], session);
    guest.get("/acpd/tokens").await.expect(403);
}

#[tokio::test]
async fn a_link_that_has_expired_is_not_listed_and_does_not_open() {
    let daemon = Daemon::start().await;
    let (mut owner, session) = with_session(&daemon).await;
    let link = owner.ok("_acpd/share/create", json!({"sessionId": session, "expiresInMs": 50})).await;
    acpd_testkit::eventually("the link to expire", async || {
        owner.ok("_acpd/share/list", json!({"sessionId": session})).await["shares"] == json!([])
    })
    .await;
    daemon.without_token().post("/acpd/sign-in", code_in(link["url"].as_str().unwrap())).await.expect(401);
}

#[tokio::test]
async fn deleting_a_session_ends_its_guests_and_no_later_session_gets_its_id() {
    let daemon = Daemon::start().await;
    let chosen = json!({"sessionId": "6f1d2c3a-0000-4000-8000-000000000001"});
    let session = daemon.post("/session", chosen.clone()).await.expect(200)["sessionId"].as_str().unwrap().to_owned();
    let (mut owner, kept) = with_session(&daemon).await;
    let by_link = guest(&daemon, &share(&mut owner, &session, "viewer").await.unwrap()).await;
    daemon.post("/acpd/tokens", json!({"name": "val", "role": "viewer", "session": session})).await.expect(201);
    let of_kept = guest(&daemon, &share(&mut owner, &kept, "viewer").await.unwrap()).await;

    owner.ok("_acpd/session/end", chosen.clone()).await;
    by_link.get(&format!("/session/{session}/transcript")).await.expect(200);
    let mut watching = by_link.acp(Transport::WebSocket).await;
    owner.ok("session/delete", chosen.clone()).await;
    watching.ended().await;
    by_link.get("/acpd/me").await.expect(401);
    of_kept.get("/acpd/me").await.expect(200);
    assert_eq!(daemon.get("/acpd/tokens").await.expect(200)["tokens"].as_array().unwrap().len(), 1);
    daemon.post("/session", chosen).await.expect(409);
}

#[tokio::test]
async fn a_guest_of_a_fork_sees_its_history_and_not_where_that_came_from() {
    let daemon = Daemon::builder().agent(json!({"can": ["load", "resume", "fork"]})).start().await;
    let (mut owner, source) = with_session(&daemon).await;
    owner.turn(&source, "echo inherited").await;
    let fork = owner.ok("session/fork", owner.setup(Some(&source))).await["sessionId"].as_str().unwrap().to_owned();
    owner.turn(&source, "echo afterwards").await;
    let guest = guest(&daemon, &share(&mut owner, &fork, "viewer").await.unwrap()).await;
    let mut watching = following(&guest, &fork).await;
    assert_eq!(watching.text(&fork), "inherited");
    watching.ok("_acpd/session/get", json!({"sessionId": fork})).await;
    let events = guest.events(&format!("/session/{fork}/events"), Some(0)).await.until_type("replay_complete").await;
    let export = guest.get(&format!("/session/{fork}/export?format=json")).await.text;
    let seen = format!("{:?} {events:?} {export}", watching.frames);
    assert!(!seen.contains(&source) && !seen.contains("afterwards"), "{seen}");
    guest.get(&format!("/session/{source}/transcript")).await.expect(404);
}

#[tokio::test]
async fn a_turn_that_fails_for_a_removed_workspace_names_no_other() {
    let mut daemon = Daemon::builder().file("shown/.keep", "").start().await;
    let shown = json!({"path": daemon.root.join("shown")});
    daemon.post("/acpd/workspaces", shown.clone()).await.expect(200);
    let (_, session) = with_session(&daemon.with_workspace(daemon.root.join("shown"))).await;
    acpd_testkit::Reply::of(daemon.request("DELETE", "/acpd/workspaces").json(&shown)).await.expect(200);
    daemon.stop().await;
    daemon.start_again().await;
    let mut owner = daemon.acp(Transport::WebSocket).await;
    let guest = guest(&daemon, &share(&mut owner, &session, "viewer").await.unwrap()).await;
    let mut watching = following(&guest, &session).await;
    owner.prompt(&session, "echo a").await;
    let failure = watching.notice("turn_error").await.to_string();
    assert!(failure.contains("shown") && !failure.contains(daemon.workspace.to_str().unwrap()), "{failure}");
}

#[tokio::test]
async fn a_crash_does_not_tell_a_guest_what_the_process_wrote_for_another_session() {
    let daemon = Daemon::start().await;
    let (mut owner, session) = with_session(&daemon).await;
    let neighbour = owner.new_session().await;
    let guest = guest(&daemon, &share(&mut owner, &session, "viewer").await.unwrap()).await;
    let mut watching = following(&guest, &session).await;
    owner.prompt(&session, "echo begun ;; hang").await;
    watching.until_text(&session, "begun").await;
    let crash = owner.prompt(&neighbour, "stderr hidden words ;; exit 3").await;
    assert_has(owner.response(&crash).await.unwrap_err(), &["hidden words"]);
    assert_has(watching.notice("turn_error").await, &["code 3", "acpd status"]);
    watching.ok("_acpd/session/get", json!({"sessionId": session})).await;
    let export = guest.get(&format!("/session/{session}/export?format=json")).await.text;
    assert!(!format!("{:?} {export}", watching.frames).contains("hidden"));
    assert_has(stdout(daemon.run(&["status"]).await), &["hidden words"]);
}

#[tokio::test]
async fn no_link_of_an_operators_gets_round_a_policy_not_even_one_from_before_it() {
    let mut daemon = Daemon::start().await;
    let ann = person(&daemon, "ann", "operator").await;
    let (mut prompter, session) = with_session(&ann).await;
    let mut puppets = Vec::new();
    for _ in 0..2 {
        puppets.push(guest(&daemon, &share(&mut prompter, &session, "approver").await.unwrap()).await);
    }
    let vote = ask(&mut prompter, &session).await;
    assert_eq!(following(&puppets[0], &session).await.ok("session/permission", vote).await["decided"], true);
    assert_has(&prompter.notice("permission_resolved").await["voterName"], &["guest:"]);

    let usual = daemon.args.clone();
    for (policy, why) in [("consensus", "add a voter"), ("designated", "sender"), ("local-only", "own machine")] {
        daemon.stop().await;
        daemon.args = [usual.clone(), vec!["--permission-policy".into(), policy.into()]].concat();
        daemon.start_again().await;
        let mut prompter = following(&ann.at(&daemon.url), &session).await;
        assert_has(share(&mut prompter, &session, "approver").await.unwrap_err(), &[why]);
        assert_eq!(prompter.ok("_acpd/share/list", json!({"sessionId": session})).await["roles"], json!(["viewer"]));
        let mut present = Vec::new();
        for puppet in &puppets {
            present.push(following(&puppet.at(&daemon.url), &session).await);
        }
        let vote = ask(&mut prompter, &session).await;
        for puppet in &mut present {
            assert_eq!(
                puppet.err("session/permission", vote.clone()).await["data"]["errorKind"],
                "permission_forbidden"
            );
        }
        assert_eq!(prompter.ok("session/permission", vote).await["decided"], policy != "consensus");
    }
}

#[tokio::test]
async fn under_consensus_an_admins_guest_and_a_confined_token_each_have_one_vote() {
    let daemon = Daemon::builder().args(["--permission-policy", "consensus"]).start().await;
    let (mut owner, session) = with_session(&daemon).await;
    let by_link = guest(&daemon, &share(&mut owner, &session, "approver").await.unwrap()).await;
    let token = json!({"name": "cy", "role": "approver", "session": session});
    let by_token = daemon.with_token(daemon.post("/acpd/tokens", token).await.expect(201)["token"].as_str().unwrap());
    let mut tabs = Vec::new();
    for person in [&by_link, &by_link, &by_token] {
        tabs.push(following(person, &session).await);
    }
    let vote = ask(&mut owner, &session).await;
    for (tab, decides) in tabs.iter_mut().zip([false, false, true]) {
        assert_eq!(tab.ok("session/permission", vote.clone()).await["decided"], decides);
    }
}
