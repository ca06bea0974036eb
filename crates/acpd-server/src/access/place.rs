//! Where a request comes from, which decides whether it needs a token and whether it counts as local.

use super::hosts::{HostKind, Hosts};
use super::problem::Problem;
use crate::Options;
use crate::seats::Accepted;
use acpd_bridge::agent::process::Peer;
use axum::http::{HeaderName, Request, Version, header};

/// Whoever sends one of these speaks for someone else.
const PROXY_HEADERS: [HeaderName; 6] = [
    header::FORWARDED,
    header::VIA,
    HeaderName::from_static("x-forwarded-for"),
    HeaderName::from_static("x-forwarded-host"),
    HeaderName::from_static("x-forwarded-proto"),
    HeaderName::from_static("x-real-ip"),
];

/// Where a request comes from.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// It came over the Unix socket, from the daemon's user and from outside every agent's process tree.
    pub is_owners: bool,
    /// It came from this machine, and shows no sign of a proxy or an agent.
    pub seems_direct: bool,
    /// It also names this machine as its `Host`.
    pub seems_local: bool,
    /// The operator has said that a proxy is in front, and a proxy need show no sign.
    pub is_behind_proxy: bool,
}

impl Place {
    /// Checks the `Host` of a request from the network.
    pub(super) fn of<B>(
        connection: &Accepted,
        request: &Request<B>,
        host: &str,
        hosts: &Hosts,
        options: &Options,
    ) -> Result<Place, Problem> {
        // By default nginx adds no header, but it speaks HTTP/1.0, which browsers and SDKs do not.
        let is_forwarded =
            request.headers().keys().any(|name| PROXY_HEADERS.contains(name)) || request.version() <= Version::HTTP_10;
        let is_behind_proxy = options.is_published_elsewhere();
        if let Some(process) = connection.process.get() {
            // A web page reaches the socket if someone has forwarded a port to it. A command may name any short host.
            let is_page =
                request.headers().contains_key(header::ORIGIN) || host.contains('.') && hosts.check(host).is_err();
            let is_owners = *process == Peer::Owner && !is_forwarded && !is_page;
            return Ok(Place { is_owners, seems_direct: is_owners, seems_local: is_owners, is_behind_proxy });
        }
        let seems_direct = connection.is_near && !is_forwarded;
        let seems_local = hosts.check(host)? == HostKind::Own && seems_direct;
        Ok(Place { is_owners: false, seems_direct, seems_local, is_behind_proxy })
    }
}
