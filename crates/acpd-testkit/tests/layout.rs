//! The top-level modules of each crate depend on each other in one direction only.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The modules that each module uses.
type Graph = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_shipped_crate_has_a_cycle_of_modules() {
    let crates = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    let is_shipped = |root: &&PathBuf| {
        std::fs::read_to_string(root.join("Cargo.toml")).is_ok_and(|text| !text.contains("publish = false"))
    };
    let cycles: Vec<_> =
        crates.iter().filter(is_shipped).map(|root| (name(root), in_cycles(graph(&root.join("src"))))).collect();
    assert!(cycles.iter().any(|(name, _)| name == "acpd-bridge"));
    assert!(cycles.iter().all(|(_, graph)| graph.is_empty()), "these modules use each other: {cycles:#?}");
}

#[test]
fn a_cycle_is_found_through_a_group_a_re_export_and_super() {
    let src = tempfile::tempdir().unwrap();
    for (file, text) in [
        ("lib.rs", "pub use b::{Inner, Thing};"),
        ("a.rs", "use crate::{leaf::{top, X}, Thing};"),
        ("b.rs", "fn f() { super::a::g() }"),
        ("leaf.rs", "// See crate::a."),
        ("top.rs", "use crate::a;"),
    ] {
        std::fs::write(src.path().join(file), text).unwrap();
    }
    assert_eq!(Vec::from_iter(in_cycles(graph(src.path())).into_keys()), ["a", "b"]);
}

/// What is left once every module that uses none, or that none uses, has been taken away.
fn in_cycles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        graph.values_mut().for_each(|used| used.retain(|other| before.contains_key(other)));
        graph.retain(|module, used| !used.is_empty() && before.values().any(|used| used.contains(module)));
        if graph == before {
            return graph;
        }
    }
}

fn graph(src: &Path) -> Graph {
    let modules: Vec<_> = entries(src).into_iter().filter(|path| !matches!(&*name(path), "lib" | "main")).collect();
    let mut homes: BTreeMap<_, _> = modules.iter().map(|path| (name(path), name(path))).collect();
    for import in code(&src.join("lib.rs")).split("use ").skip(1).filter_map(|rest| rest.split(';').next()) {
        let mut words = import.split(|letter| !is_word(letter)).filter(|word| !matches!(*word, "" | "crate"));
        if let Some(home) = words.next().and_then(|first| homes.get(first)).cloned() {
            for item in words {
                homes.entry(item.into()).or_insert(home.clone());
            }
        }
    }
    let mut graph = Graph::new();
    for module in &modules {
        let used = names_from_root(module, 1).into_iter().filter_map(|item| homes.get(&item).cloned());
        graph.entry(name(module)).or_default().extend(used.filter(|other| *other != name(module)));
    }
    graph
}

/// The names that a file or folder, `depth` modules below the crate's root, takes from that root.
fn names_from_root(path: &Path, depth: usize) -> Vec<String> {
    if path.is_dir() {
        let below = |file: &PathBuf| names_from_root(file, depth + usize::from(name(file) != "mod"));
        return entries(path).iter().flat_map(below).collect();
    }
    let code = code(path).replace(&"super::".repeat(depth), "crate::");
    code.split("crate::").skip(1).flat_map(first_segments).collect()
}

/// `a` of `a::b`, and `a` and `d` of `{a::{b, c}, d}`.
fn first_segments(path: &str) -> Vec<String> {
    let word = |text: &str| text.trim_start().chars().take_while(|&letter| is_word(letter)).collect();
    let (mut names, mut depth) = (vec![word(path)], 0);
    for (at, letter) in path.char_indices() {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        match (depth, letter) {
            (..=0, _) => break,
            (1, '{' | ',') => names.push(word(&path[at + 1..])),
            _ => {}
        }
    }
    names
}

/// Without comments and unit tests.
fn code(file: &Path) -> String {
    let is_source = file.extension().is_some_and(|extension| extension == "rs") && name(file) != "tests";
    let text = if is_source { std::fs::read_to_string(file).unwrap_or_default() } else { String::new() };
    let lines = text.lines().take_while(|line| !line.ends_with("mod tests {"));
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn name(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}
