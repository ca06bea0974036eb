//! Keeps one tunnel to the hub open, whatever happens to the network.

use super::{Link, State, Uplink, tunnel};
use crate::access::{DaemonDoor, Gate};
use acpd_bridge::catalog::now_ms;
use acpd_client::Error;
use acpd_wire::hub::TUNNEL_PATH;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// From the start of one attempt to the start of the next.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A tunnel that ends sooner counts as a failure, so that two daemons with one credential do not spin.
const STEADY: Duration = Duration::from_secs(1);
const CLOCK_CHECK: Duration = Duration::from_secs(2);
/// If the clock is this much further on than the timers, the machine was suspended.
const CLOCK_JUMP: Duration = Duration::from_secs(10);

pub(super) async fn for_ever(uplink: Arc<Uplink>, link: Arc<Link>, gate: Gate<DaemonDoor>) {
    let mut failures = 0;
    loop {
        let mut began = Instant::now();
        let attempt = async {
            let socket = link.membership.endpoint()?.websocket(TUNNEL_PATH).await?;
            tracing::info!(hub = link.membership.url, "Connected to the hub as {}", link.membership.name);
            link.state.send_replace(State { is_connected: true, since_ms: now_ms(), error: None });
            let cause = tunnel::serve(&uplink, &link, &gate, socket).await;
            if began.elapsed() > STEADY {
                (failures, began) = (0, Instant::now());
            }
            Ok(cause)
        };
        let cause = tokio::select! {
            ended = attempt => ended.unwrap_or_else(explain),
            () = woken() => "this machine was suspended".into(),
        };
        link.state.send_modify(|state| {
            if state.error.as_ref() != Some(&cause) {
                tracing::warn!(hub = link.membership.url, "Not connected to the hub: {cause}");
            }
            let since_ms = if state.is_connected { now_ms() } else { state.since_ms };
            *state = State { is_connected: false, since_ms, error: Some(cause) };
        });
        tokio::select! {
            () = sleep_until(began + pause(failures, random_share())) => failures = failures.saturating_add(1),
            () = woken() => failures = 0,
        }
    }
}

fn explain(error: Error) -> String {
    match error {
        Error::Refused { status: 401, .. } => {
            "the hub no longer knows this host; run `acpd hub leave`, and join with a new code".into()
        }
        other => other.to_string(),
    }
}

/// Chance spreads the hosts of a hub that restarts.
fn pause(failures: u32, share: f64) -> Duration {
    FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_PAUSE).mul_f64(0.5 + share / 2.0)
}

fn random_share() -> f64 {
    f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 255.0
}

/// Resolves after a suspend, when a socket still looks open and is long dead.
async fn woken() {
    loop {
        let before = now_ms();
        sleep(CLOCK_CHECK).await;
        if Duration::from_millis(now_ms().saturating_sub(before)) > CLOCK_CHECK + CLOCK_JUMP {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_vary_and_never_pass_fifteen_seconds() {
        let millis = |failures, share| pause(failures, share).as_millis();
        assert_eq!([millis(0, 0.0), millis(0, 1.0), millis(3, 1.0)], [50, 100, 800]);
        assert_eq!([millis(8, 1.0), millis(u32::MAX, 0.0), millis(u32::MAX, 1.0)], [15_000, 7500, 15_000]);
    }
}
