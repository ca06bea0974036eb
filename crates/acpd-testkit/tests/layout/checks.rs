//! Compares the source with the tables. Each check gives a sentence for each fault.

use crate::source::{self, Graph};
use std::path::Path;

/// A row names parts, and the parts that they may use. `BELOW` stands for those of all later rows.
pub type Table = [(&'static str, &'static str)];

pub const BELOW: &str = "BELOW";

/// Finds the uses that `table` does not allow, and the parts that only the graph or only the table has.
pub fn against_table(graph: &Graph, table: &Table) -> Vec<String> {
    let parts_from = |row: usize| table[row..].iter().flat_map(|(parts, _)| parts.split_whitespace());
    let mut faults = Vec::new();
    for (part, used) in graph {
        let Some(row) = table.iter().position(|(parts, _)| parts.split_whitespace().any(|name| name == part)) else {
            faults.push(format!("{part} has no row; it uses {used:?}"));
            continue;
        };
        let named = table[row].1.split_whitespace();
        let allowed = Vec::from_iter(named.flat_map(|name| match name {
            BELOW => parts_from(row + 1).collect(),
            name => vec![name],
        }));
        let refused = used.iter().filter(|other| !allowed.contains(&other.as_str()));
        faults.extend(refused.map(|other| format!("{part} may not use {other}")));
    }
    let missing = parts_from(0).filter(|part| !graph.contains_key(*part));
    faults.into_iter().chain(missing.map(|part| format!("{part} does not exist"))).collect()
}

/// What is left once every part that uses none, or that none uses, has been taken away.
pub fn in_cycles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        graph.values_mut().for_each(|used| used.retain(|other| before.contains_key(other)));
        graph.retain(|module, used| !used.is_empty() && before.values().any(|used| used.contains(module)));
        if graph == before {
            return graph;
        }
    }
}

/// Finds each of `words`, in any case, in the code in `src/folder`. The paths in `except` are relative to `src`.
pub fn banned_words(src: &Path, folder: &str, except: &str, words: &str) -> Vec<String> {
    let is_excepted = |file: &Path| except.split_whitespace().any(|path| file.starts_with(src.join(path)));
    let files = source::files(&src.join(folder));
    let mut faults = Vec::from_iter(files.is_empty().then(|| format!("{folder} has no code")));
    for file in files.iter().filter(|file| !is_excepted(file)) {
        let (text, name) = (source::searchable(src, file), file.strip_prefix(src).unwrap().display());
        let found = words.split_whitespace().filter(|word| text.contains(&word.to_lowercase()));
        faults.extend(found.map(|word| format!("{name} names {word}")));
    }
    faults
}

fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (file, text) in files {
        std::fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
        std::fs::write(root.path().join(file), text).unwrap();
    }
    root
}

#[test]
fn a_cycle_is_found_through_a_group_a_re_export_and_super() {
    let src = tree(&[
        ("lib.rs", "pub use b::{Inner, Thing};"),
        ("a.rs", "use crate::{leaf::{top, X}, Thing};"),
        ("b.rs", "fn f() { super::a::g() }"),
        ("leaf.rs", "// See crate::a."),
        ("top.rs", "use crate::a;"),
    ]);
    assert_eq!(Vec::from_iter(in_cycles(source::module_graph(src.path(), "")).into_keys()), ["a", "b"]);
}

#[test]
fn a_table_refuses_uses_upwards_sideways_and_past_its_list_and_stays_complete() {
    let src = tree(&[
        ("lib.rs", "pub use outer::Top;"),
        ("outer/mod.rs", "pub use top::Top; use self::left::Left;"),
        ("outer/top.rs", "use super::{Left, right::{self, Right as Other}, low};"),
        ("outer/left.rs", "use crate::outer::right;"),
        ("outer/right/mod.rs", "use super::low::Low;"),
        ("outer/right/deep.rs", "use super::Own; use super::super::Left;"),
        ("outer/low.rs", "fn f(_: crate::Top) {}\n#[cfg(test)]\nmod tests {\nuse crate::outer::left; }"),
        ("outer/new.rs", ""),
    ]);
    let table = [("top", "left right"), ("left right", BELOW), ("low old", "")];
    let expected = [
        "left may not use right",
        "low may not use top",
        "new has no row; it uses {}",
        "right may not use left",
        "top may not use low",
        "old does not exist",
    ];
    assert_eq!(against_table(&source::module_graph(src.path(), "outer"), &table), expected);
}

#[test]
fn a_crate_is_held_to_what_it_ships_with() {
    let crates = tree(&[
        ("acpd-a/Cargo.toml", "[package]\n[dependencies]\nacpd-b.workspace = true\n"),
        ("acpd-b/Cargo.toml", "[package]\n[dev-dependencies]\nacpd-a.workspace = true\n"),
        ("acpd-kit/Cargo.toml", "[package]\npublish = false\n"),
    ]);
    let faults = against_table(&source::crate_graph(crates.path()), &[("acpd-a acpd-b", "")]);
    assert_eq!(faults, ["acpd-a may not use acpd-b"]);
}

#[test]
fn a_word_is_found_in_a_group_a_name_and_a_string_but_not_in_a_comment_or_an_exception() {
    let src = tree(&[
        ("pure/a.rs", "// tokio\nuse std::{io, fs::File};"),
        ("pure/b.rs", "struct QwenThing; const KEY: &str = \"httpStatus\";"),
        ("pure/allowed/c.rs", "use tokio;"),
        ("pure/tests.rs", "use tokio;"),
    ]);
    let mut faults = banned_words(src.path(), "pure", "pure/allowed", "std::fs tokio qwen httpStatus");
    faults.sort();
    assert_eq!(faults, ["pure/a.rs names std::fs", "pure/b.rs names httpStatus", "pure/b.rs names qwen"]);
    assert_eq!(banned_words(src.path(), "moved", "", "tokio"), ["moved has no code"]);
}
