//! Prompts, their queue and votes.

use crate::*;

#[tokio::test]
async fn a_turn_follows_its_cursor_and_names_its_prompt_and_sender() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let admitted = talk.prompt("echo hi").await;
    let events = talk.outcome(&admitted).await;
    assert_eq!(names(&events), ["user_message_chunk", "agent_message_chunk", "turn_complete"]);
    for (event, id) in
        events.iter().filter(|event| event.id.is_some()).zip(admitted["lastEventId"].as_u64().unwrap() + 1..)
    {
        let envelope = &event.json;
        assert_eq!((event.id, &envelope["id"], &envelope["v"]), (Some(id), &json!(id), &json!(1)));
        assert_eq!(event.event.as_deref(), envelope["type"].as_str());
        assert_eq!([&envelope["data"]["sessionId"], &envelope["originatorClientId"]], [&talk.id, &talk.client]);
        assert_eq!(envelope["promptId"], admitted["promptId"]);
    }
}

#[tokio::test]
async fn a_bad_prompt_is_refused_before_the_agent_hears_of_it() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    for body in [json!({}), json!({"prompt": []}), json!({"prompt": ["text"]}), json!({"prompt": "text"})] {
        refused(talk.post("/prompt", body).await, 400, "invalid_request");
    }
    for deadline in [json!(0), json!(-1), json!(1.5), json!("1")] {
        refused(
            talk.post("/prompt", json!({"prompt": [{}], "deadlineMs": deadline})).await,
            400,
            "invalid_deadline_ms",
        );
    }
    talk.turn("echo").await;
    assert_eq!(daemon.agent.received("session/prompt").len(), 1);
}

#[tokio::test]
async fn a_prompt_with_line_breaks_and_a_lone_surrogate_stays_one_frame() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let body = "{\"prompt\": [\r\n{\"type\": \"text\",\n\"text\": \"echo a\\n\\nid: 9\\ud83d\"}\n]}";
    let admitted = Reply::of(talk.endpoint.request("POST", &talk.path("/prompt")).body(body)).await.expect(202);
    assert_eq!(said(&talk.outcome(&admitted).await), "a\n\nid: 9\u{fffd}");
}

#[tokio::test]
async fn cancel_stops_the_running_prompt_and_the_queue_goes_on() {
    let daemon = Daemon::builder().args(["--max-pending-prompts-per-session", "3"]).start().await;
    let talk = Talk::begin(&daemon).await;
    let mut stream = talk.events(Some(0)).await;
    talk.prompt("echo started ;; hang").await;
    stream.until(|event| name(&event.json) == "agent_message_chunk").await;
    let (removed, last) = (talk.prompt("echo never").await, talk.prompt("echo last").await);
    assert_eq!(refused(talk.post("/prompt", say("echo")).await, 503, "prompt_queue_full")["pendingCount"], 3);
    let pending = talk.get("/pending-prompts").await.expect(200);
    let states: Vec<_> = pending["pendingPrompts"].as_array().unwrap().iter().map(|one| text(&one["state"])).collect();
    assert_eq!(states, ["running", "queued", "queued"]);

    let path = talk.path(&format!("/pending-prompts/{}", text(&removed["promptId"])));
    for was_there in [true, false] {
        assert_eq!(talk.endpoint.delete(&path).await.expect(200)["removed"], was_there);
    }
    talk.post("/cancel", json!({})).await.expect(204);
    let events = stream.until(ends(&last)).await;
    let order = "pending_prompt_added pending_prompt_added pending_prompt_completed turn_complete prompt_cancelled \
                 turn_complete pending_prompt_started user_message_chunk agent_message_chunk turn_complete";
    assert_eq!((names(&events).join(" ").as_str(), said(&events).as_str()), (order, "last"));
}

#[tokio::test]
async fn a_failure_a_crash_and_a_deadline_each_end_one_turn_and_not_the_session() {
    let daemon = Daemon::builder().args(["--prompt-deadline-ms", "600000"]).start().await;
    let talk = Talk::begin(&daemon).await;
    let hurried = json!({"prompt": say("hang")["prompt"], "deadlineMs": 1});
    for (body, code) in
        [(say("fail -32603 no"), "-32603"), (say("crash"), "channel_closed"), (hurried, "prompt_deadline_exceeded")]
    {
        let end = talk.outcome(&talk.post("/prompt", body).await.expect(202)).await.pop().unwrap().json;
        assert_eq!((name(&end), &end["data"]["code"]), ("turn_error", &json!(code)));
        assert_eq!(talk.get("/status").await.expect(200)["turnError"]["code"], code);
    }
    assert_eq!(said(&talk.turn("echo fine").await), "fine");
}

#[tokio::test]
async fn a_repeated_key_joins_the_first_create_and_the_first_prompt() {
    let daemon = Daemon::start().await;
    let keyed = daemon.with_header("idempotency-key", "once");
    let (talk, again) = (Talk::begin(&keyed).await, Talk::begin(&keyed).await);
    assert_eq!(talk.id, again.id);
    let first = talk.prompt("echo once").await;
    talk.outcome(&first).await;
    assert_eq!(again.prompt("echo once").await, first);
    let in_body = json!({"prompt": [{}], "_meta": {"acpd": {"idempotencyKey": "once"}}});
    assert_eq!(daemon.post(&talk.path("/prompt"), in_body).await.expect(202), first);
    assert_eq!(daemon.agent.received("session/prompt").len(), 1);
}

#[tokio::test]
async fn a_request_waits_for_a_late_client_and_takes_one_answer() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let asked = talk.prompt("ask").await;
    let request = text(&next(&mut talk.events(Some(0)).await, "permission_request").await["requestId"]);

    let late = Talk::join(&daemon, &talk.id).await;
    let mut stream = late.events(None).await;
    let reminder = stream.next().await.unwrap();
    assert_eq!((reminder.id, &reminder.json["data"]["requestId"]), (None, &json!(request)));
    let status = late.get("/status").await.expect(200);
    assert_eq!(
        status["pendingInteractions"][0]["options"][0],
        json!({"optionId": "allow", "label": "Allow", "kind": "allow_once"})
    );

    let route = format!("/permission/{request}");
    refused(late.post(&route, json!({"outcome": "yes"})).await, 400, "invalid_request");
    refused(late.post(&route, select("__cancelled__")).await, 400, "invalid_option_id");
    let answer = json!({"outcome": select("allow")["outcome"], "answers": {"0": "blue"}});
    assert_eq!(late.endpoint.post(&route, answer.clone()).await.expect(200), json!({}));
    assert_eq!(talk.post(&route, select("reject")).await.expect(404)["requestId"], request);
    daemon.post("/permission/unknown", select("allow")).await.expect(404);
    assert_eq!(next(&mut stream, "permission_resolved").await["voterClientId"], late.client);
    next(&mut stream, "permission_already_resolved").await;
    talk.outcome(&asked).await;
    assert_eq!(daemon.agent.answers().iter().map(|one| &one["result"]).collect::<Vec<_>>(), [&answer]);
}

#[tokio::test]
async fn a_question_from_the_agent_is_answered_on_the_same_route() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    talk.prompt(r#"request elicitation/create {"mode":"form","message":"Which?","requestedSchema":{}}"#).await;
    let request = text(&next(&mut talk.events(Some(0)).await, "elicitation_request").await["requestId"]);
    assert_eq!(talk.get("/status").await.expect(200)["isWaitingForUserQuestion"], true);
    let answer = json!({"action": "accept", "content": {"colour": "blue"}});
    talk.post(&format!("/permission/{request}"), answer.clone()).await.expect(200);
    assert_eq!(daemon.agent_is_answered(1).await["result"], answer);
}

#[tokio::test]
async fn under_consensus_a_vote_is_counted_or_refused_with_its_reason() {
    let daemon = Daemon::builder().args(["--permission-policy", "consensus"]).start().await;
    let first = Talk::begin(&daemon).await;
    let second = Talk::join(&daemon, &first.id).await;
    let mut stream = first.events(Some(0)).await;
    first.prompt("ask").await;
    let route = format!("/permission/{}", text(&next(&mut stream, "permission_request").await["requestId"]));
    assert_eq!(
        refused(daemon.post(&route, select("allow")).await, 403, "permission_forbidden")["reason"],
        "designated_mismatch"
    );
    first.post(&route, select("allow")).await.expect(200);
    assert_eq!(next(&mut stream, "permission_partial_vote").await["votesNeeded"], 1);
    second.post(&route, select("allow")).await.expect(200);
    assert_eq!(daemon.agent_is_answered(1).await["result"], select("allow"));
}

#[tokio::test]
async fn a_key_in_latin_1_is_a_key() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let send = async || {
        let request = daemon.request("POST", &talk.path("/prompt")).header("idempotency-key", &b"caf\xe9"[..]);
        Reply::of(request.json(&say("echo once"))).await.expect(202)["promptId"].take()
    };
    assert_eq!(send().await, send().await);
}
