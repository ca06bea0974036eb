//! `/metrics`, in the OpenMetrics text format. No label names a session or a person.

use super::Answer;
use crate::App;
use crate::access::{Grant, Problem};
use acpd_bridge::{Action, Activity, Counters, Stats, TURN_BUCKET_SECONDS};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, text};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::{MetricType, TypedMetric};
use prometheus_client::registry::Registry;
use std::collections::BTreeMap;
use std::fmt;

const ACTIVITIES: [(&str, Activity); 5] = [
    ("waiting", Activity::Waiting),
    ("running", Activity::Running),
    ("idle", Activity::Idle),
    ("asleep", Activity::Asleep),
    ("closed", Activity::Closed),
];

pub async fn scrape(State(app): State<App>, grant: Grant) -> Answer<impl IntoResponse> {
    app.bridge.authorize(&grant.caller, Action::Watch)?;
    let (stats, connections) = (app.bridge.stats(), app.seats.count());
    let (refusals, drops) = (app.refusals.counts(), app.drops.counts());
    let (mut registry, mut page) = (Registry::with_prefix("acpd"), String::new());
    registry.register_collector(Box::new(Metrics { stats, connections, refusals, drops }));
    text::encode(&mut page, &registry)
        .map_err(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", cause.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], page))
}

#[derive(Debug)]
struct Metrics {
    stats: Stats,
    connections: (usize, usize),
    refusals: BTreeMap<String, u64>,
    drops: BTreeMap<String, u64>,
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (mut page, stats, counters) = (Page(encoder), &self.stats, &self.stats.counters);
        let states = ACTIVITIES.map(|(name, state)| (name, gauge(stats.sessions.get(&state).copied().unwrap_or(0))));
        page.family("sessions", "Sessions in memory.", "state", states)?;
        page.family("turns", "Turns that have ended.", "outcome", counts(&counters.turns))?;
        page.turn_durations(counters)?;
        page.one("open_requests", "Requests that wait for a person.", gauge(stats.open_requests))?;
        let oldest = ConstGauge::new(stats.oldest_request.as_secs_f64());
        page.one("oldest_request_age_seconds", "How long the oldest of them has waited.", oldest)?;
        page.one("readers", "Streams that follow a session.", gauge(stats.readers))?;
        page.one("reader_lag_events", "How far the slowest of them is behind.", gauge(stats.largest_lag as usize))?;
        page.one("log_written_bytes", "Bytes appended to session logs.", ConstCounter::new(counters.log_bytes))?;
        page.one("log_writes", "Appends to session logs.", ConstCounter::new(counters.log_writes))?;
        let writing = ConstCounter::new(counters.log_write_time.as_secs_f64());
        page.one("log_write_seconds", "The time that those took.", writing)?;
        page.one("agent_processes", "Running agent processes.", gauge(stats.agent_processes))?;
        page.one("agent_starts", "Agent processes started.", ConstCounter::new(stats.agent_starts))?;
        page.one("agent_crashes", "Agent processes that ended unasked.", ConstCounter::new(stats.agent_crashes))?;
        page.family("refusals", "Commands refused, on any front.", "cause", counts(&counters.refusals))?;
        page.family("http_refusals", "HTTP requests answered with an error.", "cause", counts(&self.refusals))?;
        page.family("drops", "Connections and streams that the daemon cut off.", "cause", counts(&self.drops))?;
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        page.one("tasks", "Live tasks of the async runtime.", gauge(tasks))?;
        let connections = [("trusted", gauge(self.connections.0)), ("stranger", gauge(self.connections.1))];
        page.family("connections", "Open connections, by whether they have shown a token.", "kind", connections)
    }
}

fn gauge(count: usize) -> ConstGauge {
    ConstGauge::new(count as i64)
}

fn counts(by_name: &BTreeMap<impl AsRef<str>, u64>) -> impl Iterator<Item = (&str, ConstCounter)> {
    by_name.iter().map(|(name, count)| (name.as_ref(), ConstCounter::new(*count)))
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn one(&mut self, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
        metric.encode(self.0.encode_descriptor(name, help, None, metric.metric_type())?)
    }

    fn family<'a, M: EncodeMetric + TypedMetric>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        members: impl IntoIterator<Item = (&'a str, M)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, M::TYPE)?;
        members.into_iter().try_for_each(|(value, metric)| metric.encode(family.encode_family(&[(label, value)])?))
    }

    fn turn_durations(&mut self, counters: &Counters) -> fmt::Result {
        let buckets = Vec::from_iter(TURN_BUCKET_SECONDS.into_iter().chain([f64::INFINITY]).zip(counters.turn_buckets));
        let (sum, count) = (counters.turn_time.as_secs_f64(), counters.turn_buckets.iter().sum());
        self.0
            .encode_descriptor("turn_duration_seconds", "How long turns ran.", None, MetricType::Histogram)?
            .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    }
}
