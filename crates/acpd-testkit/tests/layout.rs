//! What may use what. A new crate or module needs a row here.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "layout/checks.rs"]
mod checks;
#[path = "layout/source.rs"]
mod source;

use checks::{BELOW, Table};
use std::path::{Path, PathBuf};

// A row names parts, and what they may use. Parts of one row may not use each other.

const CRATES: &Table = &[
    ("acpd", BELOW),
    ("acpd-hub", "acpd-server acpd-bridge acpd-wire"),
    ("acpd-server", "acpd-bridge acpd-client acpd-wire"),
    ("acpd-bridge", "acpd-git acpd-process acpd-wire"),
    ("acpd-client", "acpd-wire"),
    ("acpd-git acpd-process acpd-wire", ""),
];

const SERVER: &Table = &[
    ("server", BELOW),
    ("admin", BELOW),
    ("listening uplink", BELOW),
    ("listener", "access seats site tally tls"),
    ("acp console rest", BELOW),
    ("notify", BELOW),
    ("dialect_status", "qwen"),
    ("qwen", "options"),
    ("access bodies probe", BELOW),
    ("app", BELOW),
    ("site", BELOW),
    ("options seats", BELOW),
    ("tls", BELOW),
    ("error outbound pipe sse tally translation vault", ""),
];

const BRIDGE: &Table = &[
    ("inspect", BELOW),
    ("bridge export", BELOW),
    ("directory", BELOW),
    ("session", BELOW),
    ("authority changes hooks permission search transcript", BELOW),
    ("store", "budget caller clock error log seldom"),
    ("agent", "clock error gates settings tasks workspace"),
    ("workspace", "error"),
    ("settings tasks", "caller error"),
    ("error", "caller exit"),
    ("log", "budget clock seldom"),
    ("budget caller clock exit gates seldom stats", ""),
];

const HUB: &Table = &[
    ("server", BELOW),
    ("routes", BELOW),
    ("door search warden", BELOW),
    ("dispatch presence", BELOW),
    ("feed relay reports", BELOW),
    ("herald", BELOW),
    ("notices", BELOW),
    ("hub", BELOW),
    ("person", BELOW),
    ("roster", BELOW),
    ("tunnel", BELOW),
    ("headers inflow store", ""),
];

const SESSION: &Table = &[("handle", BELOW), ("driver", "machine"), ("machine", BELOW), ("options params", "")];

/// Each row has a crate, a folder in its `src`, and the table for the modules in that folder.
const MODULES: &[(&str, &str, &Table)] = &[
    ("acpd-hub", "", HUB),
    ("acpd-server", "", SERVER),
    ("acpd-bridge", "", BRIDGE),
    ("acpd-bridge", "session", SESSION),
];

const IO_LOCKS_AND_CLOCKS: &str = "std::fs std::io std::net std::process std::thread std::env tokio rustix rusqlite \
                                   parking_lot Mutex RwLock Instant::now SystemTime Timestamp::now Now::read now_ms( .elapsed(";
const AGENTS_AND_DIALECTS: &str = "qwen opencode claude codex gemini httpStatus __cancelled__ bridge-echo";
const HTTP: &str = "axum hyper http::";

/// Each row has a crate, a folder in its `src`, the paths that are excepted, and the words that the code may not have.
const BANNED_WORDS: &[(&str, &str, &str, &str)] = &[
    ("acpd-server", "qwen", "", HTTP),
    ("acpd-bridge", "", "", HTTP),
    ("acpd-bridge", "session/machine", "", IO_LOCKS_AND_CLOCKS),
    // The two files only list the names of agents' ignore files and variables.
    ("acpd-bridge", "", "agent/presets workspace/local/browse.rs inspect/preflight.rs", AGENTS_AND_DIALECTS),
];

fn crates() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn src(name: &str) -> PathBuf {
    crates().join(name).join("src")
}

#[test]
fn crates_use_only_what_their_rows_allow() {
    assert_eq!(checks::against_table(&source::crate_graph(crates()), CRATES), [""; 0]);
}

#[test]
fn modules_use_only_what_their_rows_allow() {
    let faults = Vec::from_iter(MODULES.iter().flat_map(|(name, folder, table)| {
        let faults = checks::against_table(&source::module_graph(&src(name), folder), table);
        faults.into_iter().map(move |fault| format!("{name}/src/{folder}: {fault}"))
    }));
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn no_shipped_crate_has_a_cycle_of_modules() {
    for name in source::crate_graph(crates()).keys() {
        let cycles = checks::in_cycles(source::module_graph(&src(name), ""));
        assert!(cycles.is_empty(), "these modules of {name} use each other: {cycles:#?}");
    }
}

#[test]
fn no_code_names_what_it_must_know_nothing_of() {
    let faults = Vec::from_iter(BANNED_WORDS.iter().flat_map(|(name, folder, except, words)| {
        let faults = checks::banned_words(&src(name), folder, except, words);
        faults.into_iter().map(move |fault| format!("{name}: {fault}"))
    }));
    assert!(faults.is_empty(), "{faults:#?}");
}
