//! Time, CPU and memory used since a starting point.

use crate::Options;
use crate::sys::{Server, cpu_ns, now};
use serde_json::{Value, json};

/// The server's figures are absent when there is no server, or no `--pid`.
pub struct Meter {
    pub server: Option<Server>,
    pub start: u64,
    pub rss: Option<f64>,
    server_cpu: u64,
    own_cpu: u64,
}

impl Meter {
    pub fn start(options: &Options) -> Self {
        let server = Some(options.number("pid", 0) as u32).filter(|&pid| pid != 0).map(Server);
        server.inspect(|server| server.reset_peak());
        Meter {
            server,
            rss: server.map(|server| server.memory_mib("VmRSS")),
            server_cpu: server.map_or(0, Server::cpu_ns),
            own_cpu: cpu_ns(0).unwrap_or(0),
            start: now(),
        }
    }

    pub fn cpu_ns(&self) -> Option<f64> {
        Some(self.server?.cpu_ns().saturating_sub(self.server_cpu) as f64)
    }

    /// How far the present (`VmRSS`) or peak (`VmHWM`) size is above the size at the start, in MiB.
    pub fn growth(&self, field: &str) -> Option<f64> {
        Some(self.server?.memory_mib(field) - self.rss?)
    }

    pub fn ms_until(&self, end: u64) -> f64 {
        end.saturating_sub(self.start).max(1) as f64 / 1e6
    }

    pub fn report(&self, updates: u64, end: u64) -> Value {
        let (ms, cpu) = (self.ms_until(end), self.cpu_ns());
        json!({
            "ms": ms,
            "updates_per_s": updates as f64 * 1e3 / ms,
            "cpu_pct": cpu.map(|ns| ns / 1e4 / ms),
            "cpu_us_per_update": cpu.map(|ns| ns / 1e3 / updates as f64),
            "drive_cpu_pct": (cpu_ns(0).unwrap_or(0) - self.own_cpu) as f64 / 1e4 / ms,
            "peak_rss_mib": self.server.map(|server| server.memory_mib("VmHWM")),
            "rss_growth_mib": self.growth("VmRSS"),
        })
    }
}

pub fn add_percentiles(report: &mut Value, mut ns: Vec<u64>) {
    ns.sort_unstable();
    for (name, q) in [("p50_us", 0.5), ("p99_us", 0.99), ("max_us", 1.0)] {
        if let Some(last) = ns.len().checked_sub(1) {
            report[name] = json!(ns[(last as f64 * q).round() as usize] as f64 / 1e3);
        }
    }
}
