//! The routes that a token for one session may reach. Any other is refused, so a new route is closed to it.

use super::problem::Problem;
use acpd_bridge::{Bridge, Caller};

/// These tell a caller only of itself. `/acp` has its own list of methods.
const OPEN: [&str; 5] = ["/acp", "/acpd/me", "/acpd/push", "/acpd/sign-in-codes", "/acpd/sign-out"];
/// These find a session, which the bridge does only among those that the caller may see.
const IN_A_SESSION: [&str; 2] = ["/session/", "/permission/"];

pub(super) fn check(bridge: &Bridge, caller: &Caller, path: &str) -> Result<(), Problem> {
    match OPEN.contains(&path) || IN_A_SESSION.iter().any(|start| path.starts_with(start)) {
        true => Ok(()),
        false => Ok(bridge.check_unconfined(caller)?),
    }
}
