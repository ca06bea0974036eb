//! What a daemon holds, sampled from `/proc`, `/metrics` and its data directory.

use crate::keepers;
use acpd_testkit::Daemon;
use std::fs;
use std::os::unix::fs::MetadataExt;

pub struct Gauge {
    name: &'static str,
    /// How far its floor may rise. Work under way moves a floor by less; a leak of one in a hundred turns, by more.
    slack: u64,
    /// How much more it may be once all clients have left than in a new daemon. `None` for what is cached.
    left_over: Option<u64>,
}

const GAUGES: [Gauge; 8] = [
    Gauge { name: "daemon's memory, KiB", slack: 2048, left_over: None },
    Gauge { name: "largest keeper's, KiB", slack: 256, left_over: None },
    Gauge { name: "descriptors", slack: 12, left_over: Some(1) },
    Gauge { name: "threads", slack: 4, left_over: None },
    Gauge { name: "tasks", slack: 16, left_over: Some(0) },
    Gauge { name: "keepers", slack: 1, left_over: Some(0) },
    Gauge { name: "spools, KiB", slack: 1024, left_over: Some(0) },
    Gauge { name: "logs marked open", slack: 8, left_over: Some(0) },
];

/// A value for each of [`GAUGES`].
pub type Sample = [u64; GAUGES.len()];

pub async fn sample(daemon: &Daemon) -> Sample {
    let (metrics, keepers) = (daemon.get("/metrics").await.text, keepers(daemon));
    [
        status(daemon.pid(), "RssAnon:"),
        keepers.iter().map(|keeper| status(keeper.pid, "RssAnon:")).max().unwrap_or(0),
        daemon.descriptors() as u64,
        status(daemon.pid(), "Threads:"),
        number_after(&metrics, "acpd_tasks ").expect("the gauge acpd_tasks in /metrics"),
        keepers.len() as u64,
        keepers.iter().map(|keeper| spool_bytes(keeper.pid) / 1024).sum(),
        fs::read_dir(daemon.data.join("open")).unwrap().count() as u64,
    ]
}

fn number_after(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// 0 for a process that has just ended.
fn status(pid: u32, name: &str) -> u64 {
    number_after(&fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default(), name).unwrap_or(0)
}

fn spool_bytes(keeper: u32) -> u64 {
    let open = fs::read_dir(format!("/proc/{keeper}/fd")).into_iter().flatten().flatten().map(|entry| entry.path());
    let spools = open.filter(|link| fs::read_link(link).is_ok_and(|to| to.to_string_lossy().starts_with("/memfd:")));
    spools.filter_map(|link| Some(fs::metadata(link).ok()?.blocks() * 512)).sum()
}

/// The lowest value of each gauge in each quarter of the samples. Work comes and goes above a floor; a leak lifts it.
fn floors(samples: &[Sample]) -> [Sample; 4] {
    std::array::from_fn(|quarter| {
        let samples = &samples[quarter * samples.len() / 4..(quarter + 1) * samples.len() / 4];
        std::array::from_fn(|gauge| samples.iter().map(|sample| sample[gauge]).min().unwrap())
    })
}

fn exceeding(before: Sample, after: Sample, allowed: fn(&Gauge) -> Option<u64>) -> Vec<&'static str> {
    let exceeds = |(at, gauge): &(usize, &Gauge)| allowed(gauge).is_some_and(|more| after[*at] > before[*at] + more);
    GAUGES.iter().enumerate().filter(exceeds).map(|(_, gauge)| gauge.name).collect()
}

/// The gauges that have not levelled off. Caches fill in the first quarter.
pub fn rising(samples: &[Sample]) -> Vec<&'static str> {
    let [_, second, _, last] = floors(samples);
    exceeding(second, last, |gauge| Some(gauge.slack))
}

/// The gauges that have not come back down.
pub fn left_over(new: Sample, at_rest: Sample) -> Vec<&'static str> {
    exceeding(new, at_rest, |gauge| gauge.left_over)
}

pub fn print(new: Sample, samples: &[Sample], at_rest: Sample) {
    let row = |name: &str, cells: [String; 7]| println!("{name:22}{}", cells.map(|cell| format!("{cell:>9}")).concat());
    row("", ["new", "floor 1", "floor 2", "floor 3", "floor 4", "peak", "at rest"].map(String::from));
    let [first, second, third, last] = floors(samples);
    let peak: Sample = std::array::from_fn(|gauge| samples.iter().map(|sample| sample[gauge]).max().unwrap());
    for (at, gauge) in GAUGES.iter().enumerate() {
        row(gauge.name, [new, first, second, third, last, peak, at_rest].map(|sample| sample[at].to_string()));
    }
}

#[test]
fn a_slow_leak_is_told_from_bursts_and_from_a_cache_that_fills() {
    let sample = |second: u64| {
        let burst = if second % 7 < 5 { second } else { 0 };
        [second.min(200) * 50, 0, burst + second / 20, 0, burst, 0, 0, 0]
    };
    assert_eq!(rising(&Vec::from_iter((0..1000).map(sample))), ["descriptors"]);
}
