//! The page itself: its defaults are the code's, and none of its rows lacks a test.

use crate::*;
use std::path::Path;

const PAGE: &str = include_str!("../../../../docs/limits.md");

/// The limits that a test of another suite tries, many of them on a fake clock.
const ELSEWHERE: &[(&str, &str)] = &[
    ("Connections that have shown a token", "strangers_cannot_fill_the_connections"),
    ("Unread replies of an `/acp` connection", "a_connection_whose_replies_pile_up_unread_is_dropped_whole"),
    ("`/acp` connections that have lost their stream", "clients_that_vanished_from_http_do_not_keep_others_out"),
    ("Requests in flight on an `/acp` connection", "requests_in_flight_are_bounded_and_a_cancel_still_gets_through"),
    ("Frame to a client", "long_text_is_split_and_only_its_last_piece_has_the_event_id"),
    ("Wait for a handshake, headers or a first token", "a_socket_that_never_gets_to_a_request_is_closed"),
    ("Wait for a client to read, answer a ping or send more", "a_slow_reader_is_kept_and_one_that_stops_is_dropped"),
    ("Life of a sign-in link", "a_code_works_once_for_five_minutes_among_the_newest_few"),
    ("Wrong tokens from an address in a minute", "the_brake_spares_ten_failures_and_every_valid_token"),
    ("Awake sessions", "at_the_limit_of_sessions_an_idle_one_with_no_client_sleeps_and_a_busy_one_does_not"),
    ("Open requests of a session", "past_64_open_requests_further_ones_are_cancelled"),
    ("Content blocks of a prompt", "a_prompt_of_too_many_blocks_is_refused"),
    ("Run of a shell command", "a_shell_command_is_killed_after_two_minutes_or_when_nobody_waits_for_it"),
    ("Turn", "a_deadline_that_the_operator_set_ends_the_turn_once_and_not_before"),
    ("Wait for an answer to a request", "a_deadline_cancels_and_everyone_is_told"),
    ("Idle time of a session", "idle_sessions_sleep_and_wake_with_their_context_while_busy_and_waiting_ones_stay"),
    ("Agent processes", "at_the_limit_of_agents_an_idle_one_makes_room_and_busy_ones_do_not"),
    ("Updates for a session that does not exist yet", "updates_for_sessions_that_never_come_to_exist_are_not_hoarded"),
    (
        "An agent's start, a session's creation, an ordinary call",
        "a_command_that_never_speaks_acp_times_out_and_is_killed",
    ),
    (
        "An agent's restoring of a session",
        "a_restore_that_never_ends_fails_its_prompt_and_a_cancel_does_not_wait_for_it",
    ),
    ("An ignored cancel", "an_ignored_cancel_ends_the_turn_once_after_its_grace_and_the_next_prompt_runs"),
    (
        "Other turns of that agent",
        "a_turn_that_outlasts_the_restart_grace_fails_with_the_reason_and_its_session_returns",
    ),
    (
        "An agent with no awake session",
        "a_process_exits_a_minute_after_its_last_session_sleeps_even_if_it_cannot_close_sessions",
    ),
    ("An agent whose daemon has died", "the_tree_is_stopped_when_the_window_ends"),
    ("An agent's exit after its stdin closes", "a_graceful_stop_escalates_and_reaches_every_descendant"),
    ("Terminals of a session on the host", "the_terminals_of_a_session_are_bounded"),
    (
        "Params in flight on an `/acp` connection",
        "large_messages_are_refused_while_others_fill_the_room_and_small_ones_never",
    ),
    (
        "A JSON-RPC id or method; the id of a session, mode, model or option; an option's value",
        "ids_and_names_have_at_most_1024_bytes",
    ),
    ("Pending prompts of a session together", "pending_prompts_are_bounded_in_bytes_too"),
    ("Open requests of a session together", "open_requests_are_bounded_in_bytes_too"),
    ("Params of new, load, resume or fork", "a_set_up_is_bounded_in_bytes_and_in_directories"),
    ("`additionalDirectories`", "a_set_up_is_bounded_in_bytes_and_in_directories"),
    ("Characters of a failure in a session's summary", "a_summary_has_only_the_start_of_a_long_failure"),
    ("Input that an agent has yet to read", "a_client_that_outruns_the_agent_is_refused_and_the_agent_lives"),
];

/// Each limit's name, value and setting.
fn rows() -> impl Iterator<Item = [&'static str; 3]> {
    let rows = PAGE.lines().filter(|line| line.starts_with("| ") && !line.starts_with("| Limit |"));
    rows.map(|row| [1, 2, 3].map(|column| row.split('|').nth(column).unwrap().trim()))
}

/// The page's value, as a count, bytes or milliseconds.
pub fn stated(limit: &str) -> usize {
    let [_, value, _] = rows().find(|row| row[0] == limit).unwrap_or_else(|| panic!("the page lacks {limit:?}"));
    let (number, unit) = value.split_once(' ').unwrap_or((value, ""));
    let units =
        [("", 1), ("bytes", 1), ("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30), ("s", 1000), ("min", 60_000)];
    let factor = units.into_iter().find(|(name, _)| *name == unit).unwrap().1;
    number.replace(',', "").replace("none", "0").parse::<usize>().unwrap() * factor
}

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
    let is_tested = |limit: &&str| match ELSEWHERE.iter().find(|(name, _)| name == limit) {
        Some((_, test)) => all.contains(&format!("fn {test}(")),
        None => all.contains(&format!("stated(\"{limit}\")")),
    };
    let untested = Vec::from_iter(rows().map(|row| row[0]).filter(|limit| !is_tested(limit)));
    assert!(untested.is_empty(), "{untested:#?}");
    assert!(ELSEWHERE.iter().all(|(limit, _)| rows().any(|row| row[0] == *limit)));
}
