//! The page itself: its defaults are the code's, and none of its rows lacks a test.

use crate::*;
use acpd_testkit::limits::rows;
use std::path::Path;

/// The limits whose test does not read the page, each with its value and that test.
const ELSEWHERE: &[(&str, &str, &str)] = &[
    // Tried with a lower setting. The first test below compares the default.
    ("Connections that have shown a token", "16,384", "strangers_cannot_fill_the_connections"),
    ("An agent whose daemon has died", "10 min", "the_tree_is_stopped_when_the_window_ends"),
    // Unit tests of the shipped crates, which have the page's number written out.
    ("Wait for a handshake, headers or a first token", "30 s", "a_stranger_has_thirty_seconds"),
    (
        "Wait for a client to read, answer a ping or send more",
        "60 s",
        "a_slow_reader_is_kept_and_one_that_stops_is_dropped",
    ),
    ("Life of a sign-in link", "5 min", "a_code_works_once_for_five_minutes_among_the_newest_few"),
    (
        "Time that a browser or a link may go unused",
        "30 days",
        "a_browser_ends_after_thirty_days_unused_and_takes_its_links_along",
    ),
    ("A checkpoint", "20 s", "a_slow_checkpoint_is_reported_and_the_turn_goes_on"),
    ("Run of a shell command", "120 s", "a_shell_command_is_killed_after_two_minutes_or_when_nobody_waits_for_it"),
    (
        "Params in flight on an `/acp` connection",
        "128 MiB",
        "large_messages_are_refused_while_others_fill_the_room_and_small_ones_never",
    ),
    ("Pending prompts of a session together", "64 MiB", "pending_prompts_are_bounded_in_bytes_too"),
    (
        "What all readers keep, besides the largest text",
        "96 MiB",
        "one_who_reads_keeps_its_text_up_to_the_limit_and_holds_nobody_up_for_long",
    ),
    (
        "Refusals of one token that the audit trail keeps",
        "10,000",
        "the_trail_keeps_the_newest_ten_thousand_refusals_of_a_token_and_all_else",
    ),
    ("Open requests of a session together", "64 MiB", "open_requests_are_bounded_in_bytes_too"),
];

#[tokio::test]
async fn the_page_has_each_setting_that_is_a_limit_with_its_default() {
    let help = capped().stopped().command(&["serve", "--help"]).env("COLUMNS", "1000").output().await.unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    let mut unlisted = Vec::from_iter(help.split("\n      --").filter(|entry| {
        let flag = entry.split_whitespace().next().unwrap();
        flag.starts_with("max-")
            || ["timeout-ms", "deadline-ms", "grace-ms", "window-ms"].iter().any(|end| flag.ends_with(end))
    }));
    for [limit, _, setting] in rows().filter(|row| !row[2].is_empty()) {
        let flag = format!("{} ", setting.trim_matches(['`', '-']));
        let entry = unlisted.extract_if(.., |entry| entry.starts_with(&flag)).next().expect(setting);
        let default = entry.split_once("[default: ").unwrap().1.split([',', ']']).next().unwrap();
        assert_eq!(stated(limit).to_string(), default, "{setting}");
    }
    assert!(unlisted.is_empty(), "{unlisted:#?}");
}

fn sources(directory: &Path) -> String {
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| match path.extension() {
        _ if path.is_dir() => sources(path),
        Some(extension) if extension == "rs" => std::fs::read_to_string(path).unwrap(),
        _ => String::new(),
    };
    paths.map(|path| read(&path)).collect()
}

#[test]
fn every_limit_on_the_page_has_a_test() {
    let all = sources(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap());
    let is_tested = |limit: &&str| match ELSEWHERE.iter().find(|(name, ..)| name == limit) {
        Some((.., test)) => all.contains(&format!("fn {test}(")),
        None => ["stated", "stated_time"].iter().any(|read| all.contains(&format!("{read}(\"{limit}\")"))),
    };
    let untested = Vec::from_iter(rows().map(|row| row[0]).filter(|limit| !is_tested(limit)));
    assert!(untested.is_empty(), "{untested:#?}");
    for (limit, value, test) in ELSEWHERE {
        assert!(rows().any(|row| row[..2] == [*limit, *value]), "{test} takes {limit:?} to be {value}");
    }
}
