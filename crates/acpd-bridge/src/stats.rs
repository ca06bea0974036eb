//! Numbers for operators.

use crate::Activity;
use std::collections::BTreeMap;
use std::time::Duration;

/// The upper bounds, in seconds, of [`Counters::turn_buckets`].
pub const TURN_BUCKET_SECONDS: [f64; 10] = [0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, 14400.0];

/// What has happened since the bridge started.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// By outcome: `completed`, `cancelled` or `failed`.
    pub turns: BTreeMap<&'static str, u64>,
    /// How many turns fell in each bucket, not cumulative; the last counts those past every bound.
    pub turn_buckets: [u64; TURN_BUCKET_SECONDS.len() + 1],
    /// Of all turns together.
    pub turn_time: Duration,
    /// Appended to all logs.
    pub log_bytes: u64,
    /// One for each batch.
    pub log_writes: u64,
    /// Spent in those writes.
    pub log_write_time: Duration,
    /// By [`Error::code`](crate::Error::code).
    pub refusals: BTreeMap<&'static str, u64>,
}

impl Counters {
    pub(crate) fn wrote(&mut self, bytes: u64, took: Duration) {
        self.log_bytes += bytes;
        self.log_writes += 1;
        self.log_write_time += took;
    }

    pub(crate) fn turn_ended(&mut self, outcome: &'static str, took: Duration) {
        *self.turns.entry(outcome).or_default() += 1;
        self.turn_buckets[TURN_BUCKET_SECONDS.partition_point(|&bound| bound < took.as_secs_f64())] += 1;
        self.turn_time += took;
    }
}

/// A snapshot of a bridge.
#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// Totals since the start.
    pub counters: Counters,
    /// The sessions that are in memory.
    pub sessions: BTreeMap<Activity, usize>,
    /// Permission requests and questions that wait for a person.
    pub open_requests: usize,
    /// How long the oldest of them has waited.
    pub oldest_request: Duration,
    /// Cursors on all sessions.
    pub readers: usize,
    /// How many events the slowest reader is behind.
    pub largest_lag: u64,
    /// Running or stopping.
    pub agent_processes: usize,
    /// Since the bridge started.
    pub agent_starts: u64,
    /// Agents that ended without being asked to.
    pub agent_crashes: u64,
}
