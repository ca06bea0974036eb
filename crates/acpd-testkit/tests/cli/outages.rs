//! The editor never notices an outage.

use crate::editor::Editor;
use acpd_testkit::{Daemon, Flow, Proxy, Transport, eventually, sequence};
use proptest::collection::vec;
use proptest::prelude::{Strategy, any};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use std::cell::Cell;

const TRANSPORTS: [&str; 2] = ["websocket", "http"];
const PERMISSION: &str = "session/request_permission";

/// Lets `bytes` pass one way, and then cuts: at once, or after swallowing what comes next.
struct Fault {
    way: usize,
    bytes: usize,
    swallows: bool,
}

impl Fault {
    /// Up to three for each turn, so that some hit the reconnection after another. A turn is about 4 KB towards the
    /// editor, and a reconnection 1 KB towards the daemon.
    fn plan(turns: usize) -> Vec<Vec<Fault>> {
        let fault = (0..2usize, 0..4000usize, any::<bool>());
        let plan = vec(vec(fault, 0..=3), turns).new_tree(&mut TestRunner::deterministic()).unwrap().current();
        let sized = |(way, bytes, swallows): (usize, usize, bool)| {
            let bytes = [bytes / 4, bytes][way];
            Fault { way, bytes: if swallows { bytes.saturating_sub(600) } else { bytes }, swallows }
        };
        plan.into_iter().map(|faults| faults.into_iter().map(sized).collect()).collect()
    }

    async fn strike(&self, proxy: &Proxy, is_swallowing: &Cell<bool>) {
        let (way, cuts) = (self.way, proxy.cuts());
        let set = |flow| if way == 0 { proxy.set(flow, Flow::Pass) } else { proxy.set(Flow::Pass, flow) };
        let passing = async |more| {
            let goal = proxy.bytes()[way] + more;
            eventually("traffic", async || proxy.bytes()[way] >= goal).await;
        };
        if !self.swallows {
            set(Flow::CutAfter(self.bytes));
            return eventually("a cut", async || proxy.cuts() > cuts).await;
        }
        passing(self.bytes).await;
        set(Flow::Swallow);
        is_swallowing.set(true);
        passing(1).await;
        proxy.cut();
        is_swallowing.set(false);
    }
}

async fn take_turn(editor: &mut Editor, session: &str, turn: usize) {
    let asks = turn.is_multiple_of(3);
    let step = if asks { format!(r#"ask {{"toolCall":{{"toolCallId":"t{turn}"}}}}"#) } else { "mix 2".into() };
    let prompt = editor.prompt(session, &format!("echo turn {turn} ;; flood 3 40 ;; {step} ;; echo end")).await;
    if asks {
        let dialog = editor.incoming(PERMISSION).await;
        editor.choose(&dialog, ["allow", "reject"][turn % 2]).await;
    }
    assert_eq!(editor.stop_reason(&prompt).await, "end_turn");
}

/// What an editor shows of one turn for each list of faults, and how often its link was cut.
async fn converse(daemon: &Daemon, transport: &str, plan: Vec<Vec<Fault>>) -> (Vec<Value>, usize) {
    let (mut editor, proxy, session) = Editor::behind_proxy(daemon, &["--transport", transport]).await;
    for (turn, faults) in plan.iter().enumerate() {
        let is_swallowing = Cell::new(false);
        let sabotage = async {
            for fault in faults {
                fault.strike(&proxy, &is_swallowing).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = sabotage => {}
            () = take_turn(&mut editor, &session, turn) => {}
        }
        if is_swallowing.get() { proxy.cut() } else { proxy.set(Flow::Pass, Flow::Pass) }
    }
    let shown = editor.frames.iter().skip(2).filter_map(|frame| match frame["method"].as_str() {
        Some("session/update") => Some(frame["params"]["update"].clone()),
        Some(PERMISSION) => Some(frame["params"]["toolCall"].clone()),
        Some(method) if method.starts_with('_') => None,
        _ => Some(frame.message.clone()),
    });
    (shown.collect(), proxy.cuts())
}

async fn a_bad_link_gives_what_a_clean_one_does(transport: &str) {
    const TURNS: usize = 200;
    let (clean, daemon) = tokio::join!(Daemon::start(), Daemon::start());
    let ((expected, _), (shown, cuts)) = tokio::join!(
        converse(&clean, transport, Vec::from_iter((0..TURNS).map(|_| Vec::new()))),
        converse(&daemon, transport, Fault::plan(TURNS)),
    );
    shown.iter().zip(&expected).enumerate().for_each(|(at, (shown, expected))| assert_eq!(shown, expected, "at {at}"));
    assert_eq!(shown.len(), expected.len());
    let prompts = |daemon: &Daemon| {
        Vec::from_iter(daemon.agent.received("session/prompt").iter().map(|call| call["params"]["prompt"].clone()))
    };
    assert_eq!(prompts(&daemon), prompts(&clean));
    assert_eq!(daemon.agent.answers().len(), TURNS.div_ceil(3));
    assert!(daemon.agent.received("session/cancel").is_empty());
    assert!(cuts > 30, "only {cuts} cuts");
    println!("{transport}: {} frames, {cuts} cuts", shown.len());
}

#[tokio::test]
async fn two_hundred_turns_survive_seeded_cuts_over_websocket() {
    a_bad_link_gives_what_a_clean_one_does("websocket").await;
}

#[tokio::test]
async fn two_hundred_turns_survive_seeded_cuts_over_http() {
    a_bad_link_gives_what_a_clean_one_does("http").await;
}

#[tokio::test]
async fn a_link_that_dies_in_silence_is_found_by_pings() {
    let daemon = Daemon::start().await;
    for transport in TRANSPORTS {
        let flags = ["--transport", transport, "--ping-interval-ms", "200"];
        let (mut editor, proxy, session) = Editor::behind_proxy(&daemon, &flags).await;
        proxy.set(Flow::Swallow, Flow::Swallow);
        let prompt = editor.prompt(&session, "echo once").await;
        editor.logs("does not answer").await;
        proxy.cut();
        assert_eq!(editor.stop_reason(&prompt).await, "end_turn");
        assert_eq!(editor.text(&session), "once");
    }
}

#[tokio::test]
async fn a_dialog_stays_and_an_answer_given_offline_arrives() {
    let daemon = Daemon::start().await;
    let (mut editor, proxy, session) = Editor::behind_proxy(&daemon, &[]).await;
    let prompt = editor.prompt(&session, "ask").await;
    let dialog = editor.incoming(PERMISSION).await;
    editor.go_offline(&proxy).await;
    editor.choose(&dialog, "allow").await;
    proxy.set_offline(false);
    assert_eq!(editor.stop_reason(&prompt).await, "end_turn");
    assert_eq!(daemon.agent.answers()[0]["result"]["outcome"]["optionId"], "allow");
    assert_eq!((editor.count(PERMISSION), editor.count("$/cancel_request")), (1, 0));
}

#[tokio::test]
async fn a_dialog_that_someone_else_answered_meanwhile_is_withdrawn() {
    let daemon = Daemon::start().await;
    let (mut editor, proxy, session) = Editor::behind_proxy(&daemon, &[]).await;
    let prompt = editor.prompt(&session, "ask").await;
    let dialog = editor.incoming(PERMISSION).await;
    editor.go_offline(&proxy).await;
    crate::run(&daemon, &["deny"]).await.ok();
    proxy.set_offline(false);
    assert_eq!(editor.incoming("$/cancel_request").await["params"]["requestId"], dialog["id"]);
    assert_eq!(editor.stop_reason(&prompt).await, "end_turn");
}

#[tokio::test]
async fn a_cancel_given_offline_stops_its_own_turn_and_no_other() {
    let daemon = Daemon::start().await;
    let (mut editor, proxy, session) = Editor::behind_proxy(&daemon, &[]).await;
    let prompt = editor.prompt(&session, "echo first ;; hang").await;
    editor.until_text(&session, "first").await;
    editor.go_offline(&proxy).await;
    editor.cancel(&session).await;
    proxy.set_offline(false);
    assert_eq!(editor.stop_reason(&prompt).await, "cancelled");

    let prompt = editor.prompt(&session, "echo second ;; gate mine").await;
    editor.until_text(&session, "second").await;
    editor.go_offline(&proxy).await;
    editor.cancel(&session).await;
    daemon.agent.open_gate("mine");
    let mut phone = daemon.acp(Transport::WebSocket).await;
    phone.resume(&session).await;
    let theirs = phone.prompt(&session, "echo third ;; gate theirs").await;
    phone.until_text(&session, "third").await;
    proxy.set_offline(false);
    assert_eq!(editor.stop_reason(&prompt).await, "end_turn");
    editor.call("_acpd/session/get", json!({"sessionId": session})).await.unwrap();
    daemon.agent.open_gate("theirs");
    assert_eq!(phone.stop_reason(&theirs).await, "end_turn");
}

#[tokio::test]
async fn a_load_that_is_cut_short_shows_its_history_once() {
    let daemon = Daemon::start().await;
    for transport in TRANSPORTS {
        let (mut editor, proxy, session) = Editor::behind_proxy(&daemon, &["--transport", transport]).await;
        editor.turn(&session, "mix 300").await;
        let before = editor.text(&session).len();
        proxy.set(Flow::Pass, Flow::CutAfter(30_000));
        editor.call("session/load", editor.setup(Some(&session))).await.unwrap();
        assert_eq!(proxy.cuts(), 1);
        assert_eq!(sequence(&editor.text(&session)[before..]), Vec::from_iter(0..300));
    }
}

#[tokio::test]
async fn a_text_that_takes_several_frames_is_not_doubled() {
    let daemon = Daemon::start().await;
    let (mut editor, proxy, session) = Editor::behind_proxy(&daemon, &[]).await;
    proxy.set(Flow::Pass, Flow::CutAfter(12_000_000));
    assert_eq!(editor.turn(&session, "big 17000000").await.len(), 17_000_000);
    assert_eq!(proxy.cuts(), 1);
}

#[tokio::test]
async fn a_new_session_whose_answer_was_lost_is_made_once() {
    let daemon = Daemon::builder().agent(json!({"on": {"session/new": "echo early"}})).start().await;
    let proxy = Proxy::start(&daemon).await;
    let mut editor = Editor::start(&daemon, &[&proxy.url]).await;
    proxy.set(Flow::Pass, Flow::CutAfter(1));
    let session = editor.new_session().await;
    editor.until_text(&session, "early").await;
    assert_eq!((daemon.agent.received("session/new").len(), proxy.cuts()), (1, 1));
}

#[tokio::test]
async fn the_daemon_may_stop_and_start_between_turns() {
    let mut daemon = Daemon::start().await;
    let mut editor = Editor::start(&daemon, &[]).await;
    let session = editor.new_session().await;
    editor.turn(&session, "echo one").await;
    daemon.stop().await;
    let prompt = editor.prompt(&session, "recall").await;
    daemon.start_again().await;
    assert_eq!(editor.stop_reason(&prompt).await, "end_turn");
    assert_eq!(editor.text(&session), r#"one["echo one"]"#);
}

#[tokio::test]
async fn a_turn_and_its_dialog_outlive_a_restart_and_a_kill() {
    let mut daemon = Daemon::builder().args(["--adopt-window-ms", "60000"]).start().await;
    let mut editor = Editor::start(&daemon, &[]).await;
    let session = editor.new_session().await;
    let prompt = editor.prompt(&session, "flood 5 20 ;; ask ;; gate on ;; echo after").await;
    let dialog = editor.incoming(PERMISSION).await;
    crate::run(&daemon, &["restart"]).await.ok();
    editor.logs("connected again").await;
    daemon.kill().await;
    editor.choose(&dialog, "allow").await;
    daemon.agent.open_gate("on");
    daemon.start_again().await;
    assert_eq!(editor.stop_reason(&prompt).await, "end_turn");
    assert_eq!(sequence(&editor.text(&session)), [0, 1, 2, 3, 4]);
    assert!(editor.text(&session).ends_with("after"));
    assert_eq!((editor.count(PERMISSION), editor.count("$/cancel_request")), (1, 0));
    assert_eq!(daemon.agent.received("session/prompt").len(), 1);
}

#[tokio::test]
async fn a_turn_that_a_stop_ends_is_answered_and_not_run_again() {
    let mut daemon = Daemon::start().await;
    let mut editor = Editor::start(&daemon, &[]).await;
    let session = editor.new_session().await;
    let prompt = editor.prompt(&session, "echo begun ;; hang").await;
    editor.until_text(&session, "begun").await;
    daemon.restart().await;
    assert_eq!(editor.response(&prompt).await.unwrap_err()["data"]["errorKind"], "daemon_shutdown");
    assert_eq!(editor.turn(&session, "echo next").await, "next");
    assert_eq!(daemon.agent.received("session/prompt").len(), 2);
}

#[tokio::test]
async fn an_editor_that_stops_reading_loses_nothing_and_can_still_cancel() {
    let daemon = Daemon::start().await;
    let mut editor = Editor::start(&daemon, &[]).await;
    let session = editor.new_session().await;
    let prompt = editor.prompt(&session, "flood 3000 4000 ;; ask").await;
    crate::until_state(&daemon, "waiting", 1).await;
    editor.cancel(&session).await;
    daemon.agent_receives("session/cancel", 1).await;
    assert_eq!(editor.stop_reason(&prompt).await, "cancelled");
    assert_eq!(sequence(&editor.text(&session)), Vec::from_iter(0..3000));
}

#[tokio::test]
async fn each_answer_comes_before_the_next_turn_when_several_ended_in_an_outage() {
    let daemon = Daemon::start().await;
    for transport in TRANSPORTS {
        let (mut editor, proxy, session) = Editor::behind_proxy(&daemon, &["--transport", transport]).await;
        let first = format!(r#"gate {transport} ;; echo a ;; result {{"stopReason":"end_turn","usage":7}}"#);
        let mut prompts = Vec::new();
        for script in [&first, "echo b ;; fail -32603 no credit", "echo c"] {
            prompts.push(editor.prompt(&session, script).await);
        }
        editor.wait("the queue", |frame| frame["params"]["data"]["text"] == "echo c").await;
        editor.go_offline(&proxy).await;
        daemon.agent.open_gate(transport);
        crate::run(&daemon, &["wait", &session]).await.ok();
        proxy.set_offline(false);
        assert_eq!(editor.response(&prompts[0]).await.unwrap()["usage"], 7);
        assert_eq!(editor.response(&prompts[1]).await.unwrap_err()["message"], "no credit");
        assert_eq!(editor.stop_reason(&prompts[2]).await, "end_turn");
        editor.turn(&session, "echo d").await;
        let order = editor.frames.iter().skip(2).filter_map(|frame| {
            frame.chunk(&session, "agent_message_chunk").or(frame.get("method").is_none().then_some("."))
        });
        assert_eq!(String::from_iter(order), "a.b.c.d.", "{transport}");
    }
}

#[tokio::test]
async fn a_session_that_was_closed_or_deleted_in_an_outage_stays_so_and_the_editor_hears_of_it() {
    let daemon = Daemon::start().await;
    let mut other = daemon.acp(Transport::WebSocket).await;
    for (method, states) in [("session/delete", json!([])), ("_acpd/session/end", json!(["closed"]))] {
        let (mut editor, proxy, session) = Editor::behind_proxy(&daemon, &[]).await;
        editor.go_offline(&proxy).await;
        other.ok(method, json!({"sessionId": session})).await;
        proxy.set_offline(false);
        editor.wait("the end", |frame| frame["params"]["kind"] == "session_closed").await;
        let listed = other.ok("_acpd/session/list", json!({})).await;
        assert_eq!(
            Value::from_iter(listed["sessions"].as_array().unwrap().iter().map(|it| it["state"].clone())),
            states
        );
    }
}

#[tokio::test]
async fn a_long_history_that_is_cut_near_its_end_is_shown_once() {
    let daemon = Daemon::start().await;
    let (mut editor, proxy, session) = Editor::behind_proxy(&daemon, &[]).await;
    let before = editor.turn(&session, "flood 140 100000").await.len();
    proxy.set(Flow::Pass, Flow::CutAfter(13_000_000));
    editor.call("session/load", editor.setup(Some(&session))).await.unwrap();
    assert_eq!((sequence(&editor.text(&session)[before..]), proxy.cuts()), (Vec::from_iter(0..140), 1));
}
