//! The values of `docs/limits.md`. A test that takes its number from here keeps the page true.

use std::time::Duration;

const PAGE: &str = include_str!("../../../docs/limits.md");

/// Each limit's name, value and setting.
pub fn rows() -> impl Iterator<Item = [&'static str; 3]> {
    let rows = PAGE.lines().filter(|line| line.starts_with("| ") && !line.starts_with("| Limit |"));
    rows.map(|row| [1, 2, 3].map(|column| row.split('|').nth(column).unwrap().trim()))
}

/// The page's value, as a count, bytes or milliseconds.
pub fn stated(limit: &str) -> usize {
    let [_, value, _] = rows().find(|row| row[0] == limit).unwrap_or_else(|| panic!("the page lacks {limit:?}"));
    let (number, unit) = value.split_once(' ').unwrap_or((value, ""));
    let units = [
        ("", 1),
        ("bytes", 1),
        ("KiB", 1 << 10),
        ("MiB", 1 << 20),
        ("GiB", 1 << 30),
        ("s", 1000),
        ("min", 60_000),
        ("h", 3_600_000),
    ];
    let factor = units.into_iter().find(|(name, _)| *name == unit).unwrap().1;
    number.replace(',', "").replace("none", "0").parse::<usize>().unwrap() * factor
}

/// The page's value for a time.
pub fn stated_time(limit: &str) -> Duration {
    Duration::from_millis(stated(limit) as u64)
}
