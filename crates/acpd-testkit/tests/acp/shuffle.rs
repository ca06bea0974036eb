//! Three clients do things in a seeded random order, and the promises must still hold.

use crate::{begin, join};
use acpd_testkit::Transport::{Http1, Http2, WebSocket};
use acpd_testkit::{Acp, Daemon, Frame};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use std::collections::HashSet;

const SCRIPTS: [&str; 8] =
    ["echo a", "flood 40 64", "pace 20 4000", "ask", "hang", "fail 500 no", "forget", "post ask ;; end ;; collect"];

#[derive(Clone, Debug)]
enum Step {
    Prompt(&'static str),
    Cancel,
    CancelLastPrompt,
    Answer,
    /// Closes the session, or reopens its stream.
    Leave,
    Load,
    Resume,
    SetMode(&'static str),
}

fn step() -> impl Strategy<Value = Step> {
    use Step::*;
    prop_oneof![
        40 => prop::sample::select(&SCRIPTS[..]).prop_map(Prompt),
        1 => Just(Prompt("echo a ;; exit 1")),
        5 => prop::sample::select(&["ask", "plan"][..]).prop_map(SetMode),
        50 => prop::sample::select(vec![Cancel, CancelLastPrompt, Answer, Leave, Leave, Load, Resume]),
    ]
}

struct Person {
    client: Acp,
    prompts: Vec<Value>,
    /// A cursor cannot bring back the response to a prompt that ended while detached, so each does one or the other.
    reopens_rather_than_closes: bool,
    /// While attached: the cursor in the last set-up result, and how many frames had been read by then.
    since: Option<(u64, usize)>,
}

impl Person {
    async fn take(&mut self, step: &Step, session: &str) {
        let client = &mut self.client;
        match step {
            Step::Prompt(script) => self.prompts.push(client.prompt(session, script).await),
            Step::Cancel => client.cancel(session).await,
            Step::CancelLastPrompt => {
                client.notify("$/cancel_request", json!({"requestId": self.prompts.last()})).await
            }
            Step::Answer => {
                let asked =
                    client.frames.iter().rfind(|frame| frame["method"] == "session/request_permission").cloned();
                client
                    .choose(
                        &asked.unwrap_or_else(|| Frame { message: json!({"id": "none"}), ..Frame::default() }),
                        "allow",
                    )
                    .await;
            }
            Step::Leave if !self.reopens_rather_than_closes => {
                self.check_event_ids();
                let _ = self.client.call("session/close", json!({"sessionId": session})).await;
                self.since = None;
            }
            Step::Load | Step::Resume => {
                self.check_event_ids();
                let result = match step {
                    Step::Load => self.client.load(session).await,
                    _ => self.client.resume(session).await,
                };
                self.since = Some((result["_meta"]["acpd"]["lastEventId"].as_u64().unwrap(), self.client.frames.len()));
            }
            Step::Leave => {
                if let Some((cursor, from)) = self.since {
                    let last = client.frames[from..].iter().rev().find_map(|frame| frame.sse_id);
                    client.open_stream(Some(session), last.or(Some(cursor))).await;
                }
            }
            Step::SetMode(mode) => {
                drop(client.call("session/set_mode", json!({"sessionId": session, "modeId": mode})).await)
            }
        }
    }

    fn check_event_ids(&self) {
        let Some((cursor, from)) = self.since else { return };
        let ids: Vec<_> =
            [cursor].into_iter().chain(self.client.frames[from..].iter().filter_map(Frame::event_id)).collect();
        assert!(ids.is_sorted_by(|earlier, later| earlier < later), "{ids:?}");
    }
}

async fn run(steps: Vec<(usize, Step)>) {
    let daemon = Daemon::builder()
        .args(["--max-pending-prompts-per-session", "0"])
        .agent(json!({"modes": ["ask", "plan"]}))
        .start()
        .await;
    let (mut owner, session) = begin(&daemon, WebSocket).await;
    let mut people = Vec::new();
    for transport in [WebSocket, Http1, Http2] {
        let client = join(&daemon, transport, &session).await;
        people.push(Person {
            since: Some((0, client.frames.len())),
            client,
            prompts: Vec::new(),
            reopens_rather_than_closes: transport == Http1,
        });
    }
    for (who, step) in &steps {
        people[*who].take(step, &session).await;
    }
    for person in &mut people {
        // The first takes what is queued; the second, the running turn.
        person.client.cancel(&session).await;
        person.client.cancel(&session).await;
    }
    for person in &mut people {
        for prompt in &person.prompts {
            let _ = person.client.response(prompt).await;
        }
    }
    let last = owner.prompt(&session, "echo last").await;
    let _ = owner.response(&last).await;

    for person in &mut people {
        person.take(&Step::Resume, &session).await;
        let responses = |prompt| person.client.frames.iter().filter(|frame| frame.is_response_to(prompt)).count();
        assert!(person.prompts.iter().all(|prompt| responses(prompt) == 1));
    }
    let ends = owner
        .frames
        .iter()
        .filter(|frame| matches!(frame["params"]["kind"].as_str(), Some("turn_complete" | "turn_error")));
    let ends: Vec<_> = ends.map(|frame| &frame["params"]["data"]["promptId"]).collect();
    let sent = 1 + people.iter().map(|person| person.prompts.len()).sum::<usize>();
    assert_eq!((ends.len(), HashSet::<_>::from_iter(&ends).len()), (sent, sent));
    let answers: Vec<_> =
        daemon.agent.answers().iter().map(|answer| (answer["pid"].clone(), answer["id"].clone())).collect();
    assert_eq!(HashSet::<_>::from_iter(&answers).len(), answers.len());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, max_shrink_iters: 0, failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_prompt_ends_once_and_is_answered_once_and_no_event_is_doubled(steps in prop::collection::vec((0..3usize, step()), 60)) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(run(steps));
    }
}
