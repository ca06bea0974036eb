//! Each kind of search, and each kind of text.

use crate::*;
use acpd_testkit::{Daemon, stated};

/// Each text, the queries that find it and nothing else, and those that find nothing.
const CASES: &[(&str, &[&str], &[&str])] = &[
    ("The Kingfisher dives", &["kingfisher", "DIVES kingFISHER", "kingf", "div ki"], &["fisher", "kingfisher swims"]),
    (
        "reset by peer, the connection",
        &["connection reset", "\"by peer the\"", "“reset by”"],
        &["\"connection reset\""],
    ),
    ("an exact wording", &["\"exact wording\"", "\"exact\" word"], &["\"exact word\"", "\"an wording\""]),
    ("call parse_config_file()", &["config", "parse_config", "parseConfigFile", "file parse"], &["config_parse"]),
    ("new XMLHttpRequest", &["http", "xmlhttprequest", "HttpReq", "xml_http", "xmlht"], &["ttp"]),
    ("use getX now", &["\"getx now\"", "\"x now\"", "\"use get\"", "get_x"], &["\"get now\""]),
    (
        "see src/ledger/totals.rs:42",
        &["ledger", "totals.rs", "src/ledger/tot", "ledger/t", "rs:42"],
        &["totals/ledger"],
    ),
    ("un café naïve", &["cafe", "CAFÉ", "cafe\u{301}", "naive"], &["cafes"]),
    ("re\u{301}sume\u{301} of Zoe", &["résumé", "resume", "Zoë"], &[]),
    ("Große Straße in Łódź", &["strasse", "GROSSE", "lodz"], &[]),
    ("Все ТЕСТЫ проходят", &["тесты", "проход"], &["ходят"]),
    ("数据库连接失败了", &["连接", "数据库", "失败 数据", "库"], &["接连", "数库"]),
    ("合計が二回計算されたパスワード", &["計算", "二回", "パスワード", "ﾊﾟｽ"], &["バス", "算計"]),
    ("在main函数里", &["main", "函数", "main函数"], &[]),
    ("데이터베이스 연결이 끊김", &["연결", "데이터베이스"], &[]),
];

#[tokio::test]
async fn words_are_found_by_their_starts_and_parts_in_any_order_case_and_accent() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    for (text, ..) in CASES {
        client.turn(&session, &say(&[text])).await;
    }
    for (text, finding, missing) in CASES {
        for query in *finding {
            assert_eq!(find(&mut client, query, "snippet").await, [*text], "{query}");
        }
        for query in *missing {
            assert_eq!(find(&mut client, query, "snippet").await, [""; 0], "{query}");
        }
    }
}

#[tokio::test]
async fn no_input_is_a_syntax_error() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    client.turn(&session, &say(&["left AND right, or NOT near"])).await;
    for query in ["left\"", "(left", "left*", "-left", "^left +", "left:", "NOT left", "left OR", "NEAR(", "{left}\0"] {
        assert_eq!(find(&mut client, query, "kind").await, ["reply"], "{query}");
    }
    for query in ["", " ", "\"", "\"\"", "*", "_", "'; DROP TABLE words; --", "%", "\u{301}", "🙂", &"z ".repeat(500)]
    {
        assert_eq!(find(&mut client, query, "kind").await, [""; 0], "{query}");
    }
    let longest = "x".repeat(stated("A search"));
    assert!(find(&mut client, &longest, "kind").await.is_empty());
    assert_eq!(client.err("_acpd/search", json!({"query": longest + "x"})).await["code"], -32602);
}

#[tokio::test]
async fn a_word_that_is_split_across_chunks_and_searches_is_found_once_with_its_place() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    let lead = "Nothing here is of any interest at all. ".repeat(9);
    let script =
        format!("{} ;; gate on ;; {}", say(&[&lead, "The alba"]), say(&["tro", "ss\n\tsoars.", &lead, "Over."]));
    let prompt = client.prompt(&session, &script).await;
    client.until_text(&session, "alba").await;
    assert_eq!(find(&mut client, "\"alba\"", "kind").await, ["reply"], "a running turn is searched");
    daemon.agent.open_gate("on");
    let last = client.until_text(&session, "Over.").await;
    client.stop_reason(&prompt).await;

    assert!(find(&mut client, "\"alba\"", "kind").await.is_empty());
    let [hit] = &search(&mut client, json!({"query": "soars albatross"})).await[..] else { panic!("not one hit") };
    assert_eq!((&hit["sessionId"], hit["eventId"].as_u64()), (&json!(session), last.event_id()));
    assert_eq!([1, 2, 3].map(|at| &hit["pieces"][at]), ["albatross", " ", "soars"]);
    let snippet = hit["snippet"].as_str().unwrap();
    assert!(snippet.contains("at all. The albatross soars.Nothing") && snippet.len() < 220, "{snippet}");
}

#[tokio::test]
async fn prompts_titles_commands_and_paths_are_found_and_thoughts_and_output_are_not() {
    let daemon = Daemon::builder().args(["--enable-session-shell"]).start().await;
    let (mut client, session) = begin(&daemon).await;
    let text = |text: &str| json!({"type": "text", "text": text});
    let steps = [
        json!({"sessionUpdate": "agent_thought_chunk", "content": text("pondering")}),
        json!({"sessionUpdate": "tool_call", "toolCallId": "a", "title": "Terminal"}),
        json!({"sessionUpdate": "tool_call", "toolCallId": "b", "title": "Edit", "locations": [{"path": "/w/otter.rs"}]}),
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "a", "rawInput": {"command": ["cargo", "nextest"]}}),
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "b", "status": "completed",
               "content": [{"type": "diff", "path": "/w/badger.rs", "newText": "spillage"}]}),
    ];
    let prompt = [text("Why is the walrus late?"), text(&steps.map(update).join(" ;; "))];
    client.ok("session/prompt", json!({"sessionId": session, "prompt": prompt})).await;
    assert_eq!(find(&mut client, "walrus", "kind").await, ["prompt"]);
    assert_eq!(find(&mut client, "cargo nextest", "snippet").await, ["Terminal · cargo nextest"]);
    assert_eq!(find(&mut client, "otter badger.rs", "kind").await, ["tool"]);
    assert!(find(&mut client, "pondering", "kind").await.is_empty());
    assert!(find(&mut client, "spillage", "kind").await.is_empty());

    client.ok("_qwen/session/shell", json!({"sessionId": session, "command": "true marmot"})).await;
    assert_eq!(find(&mut client, "marmot", "kind").await, ["tool"]);
    for title in ["Heron plan", "Stork plan"] {
        assert!(daemon.run(&["rename", &session, title]).await.status.success());
        assert_eq!(find(&mut client, "plan", "snippet").await, [title]);
    }
    assert!(daemon.run(&["archive", &session]).await.status.success());
    assert_eq!(find(&mut client, "walrus", "title").await, ["Stork plan"]);
}

#[tokio::test]
async fn a_call_that_asks_for_permission_is_one_hit_and_an_id_that_is_used_again_is_another() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    let call =
        |kind, id| update(json!({"sessionUpdate": kind, "toolCallId": id, "title": "make", "status": "completed"}));
    let ask = |id| format!(r#"post ask {{"toolCall":{{"toolCallId":"{id}","title":"m\u0061ke"}}}}"#);
    let steps = [call("tool_call", "a"), ask("a"), call("tool_call_update", "a"), ask("b"), call("tool_call", "b")];
    client
        .prompt(&session, &format!("{} ;; {} ;; echo over ;; collect", steps.join(" ;; "), call("tool_call", "b")))
        .await;
    client.until_text(&session, "over").await;
    assert_eq!(find(&mut client, "make", "kind").await, ["tool"; 3]);
}

#[tokio::test]
async fn whole_words_titles_and_phrases_come_first_and_then_the_latest() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    let best_last = ["red foxes", "fox is red", "fox was red", "red fox"];
    for text in [3, 1, 2, 0].map(|at| best_last[at]) {
        client.turn(&session, &say(&[text])).await;
    }
    assert!(find(&mut client, "red fox", "snippet").await.iter().rev().eq(best_last));
}

#[tokio::test]
async fn a_long_message_is_found_to_its_end_and_hits_are_bounded() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    let words = String::from_iter((0..30_000).map(|number| format!("w{number} ")));
    client.turn(&session, &format!("echo {words}")).await;
    // These lie around the places where the message is cut.
    for number in (10_940..10_960).chain([0, 29_998]) {
        let kinds = find(&mut client, &format!("\"w{number} w{}\"", number + 1), "kind").await;
        assert!(kinds.contains(&"reply".into()), "{number}");
    }

    let taken = stated("Text of one chunk that is searched");
    client.turn(&session, &format!("echo {}inside outside", " ".repeat(taken - 12) + "1 ")).await;
    assert!(!find(&mut client, "inside", "kind").await.is_empty());
    assert!(find(&mut client, "outside", "kind").await.is_empty());

    let most = stated("Hits of a search");
    let call = r#"{"sessionUpdate":"tool_call","toolCallId":"$N","title":"step","status":"completed"}"#;
    client.turn(&session, &format!("cork ;; repeat {} update {call}", most + 1)).await;
    for (limit, hits) in [(None, 20), (Some(3), 3), (Some(0), most), (Some(most + 1), most)] {
        assert_eq!(search(&mut client, json!({"query": "step", "limit": limit})).await.len(), hits);
    }
}
