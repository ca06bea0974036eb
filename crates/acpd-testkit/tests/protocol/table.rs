//! `acp-v1-names.txt` lists the methods and update kinds of the ACP v1 schema, the unstable ones included.

#[test]
fn the_manual_has_one_row_for_every_name_in_the_schema() {
    let manual = include_str!("../../../../docs/protocol.md");
    let rows = |name: &str| manual.lines().filter(|line| line.starts_with(&format!("| `{name}` |"))).count();
    let amiss: Vec<_> = include_str!("acp-v1-names.txt").lines().filter(|name| rows(name) != 1).collect();
    assert!(amiss.is_empty(), "docs/protocol.md needs exactly one row for each of {amiss:?}");
}
