//! The Host check, which keeps out a page whose own name has been pointed at this machine.
//!
//! The port is ignored, so that tunnels and port mappings work.

use super::problem::Problem;
use crate::Options;
use axum::http::{StatusCode, Uri};
use std::net::IpAddr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HostKind {
    /// A name of this machine.
    Own,
    /// A name that leads here through a proxy, a tunnel or a container's network.
    Foreign,
}

pub(super) struct Hosts {
    /// Empty on a loopback bind. On any other, IP literals pass as well.
    machine_names: Vec<String>,
    /// In lower case; a leading `*` stands for anything.
    added: Vec<String>,
}

impl Hosts {
    pub fn new(options: &Options, bound: IpAddr) -> Self {
        let name = rustix::system::uname().nodename().to_string_lossy().to_ascii_lowercase();
        let short = name.split('.').next().unwrap_or_default();
        let machine_names = match bound.is_loopback() {
            true => Vec::new(),
            false => vec![format!("{short}.local"), short.to_owned(), name.clone()],
        };
        let public = options.public_url.as_ref().and_then(|url| url.parse::<Uri>().ok());
        let added = options.allow_hosts.iter().map(String::as_str).chain(public.as_ref().and_then(Uri::host));
        let added = added.chain(["host.docker.internal"]).map(|host| name_of(host).to_ascii_lowercase());
        Hosts { machine_names, added: added.collect() }
    }

    pub fn check(&self, host: &str) -> Result<HostKind, Problem> {
        let name = name_of(host);
        let is_own = match name.parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback() || !self.machine_names.is_empty(),
            Err(_) => {
                let names = self.machine_names.iter().map(String::as_str);
                ["localhost", "*.localhost"].into_iter().chain(names).any(|pattern| matches(pattern, name))
            }
        };
        if is_own {
            return Ok(HostKind::Own);
        }
        if self.added.iter().any(|pattern| matches(pattern, name)) {
            return Ok(HostKind::Foreign);
        }
        let message =
            format!("Invalid Host header {name:?}; to accept it, start acpd with --allow-host or --public-url");
        Err(Problem::new(StatusCode::FORBIDDEN, "host_not_allowed", message))
    }
}

/// Without the port, the brackets of an IPv6 address, or a final dot.
fn name_of(host: &str) -> &str {
    let has_port = |(name, port): &(&str, &str)| {
        port.bytes().all(|digit| digit.is_ascii_digit()) && (name.ends_with(']') || !name.contains(':'))
    };
    let name = host.rsplit_once(':').filter(has_port).map_or(host, |(name, _)| name);
    name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).or(name.strip_suffix('.')).unwrap_or(name)
}

fn matches(pattern: &str, name: &str) -> bool {
    let compared = match pattern.strip_prefix('*') {
        Some(suffix) => name.len().checked_sub(suffix.len()).and_then(|start| name.get(start..)).zip(Some(suffix)),
        None => Some((name, pattern)),
    };
    !name.is_empty() && compared.is_some_and(|(name, pattern)| name.eq_ignore_ascii_case(pattern))
}

#[cfg(test)]
mod tests {
    use super::HostKind::{Foreign, Own};
    use super::*;

    #[test]
    fn each_bind_accepts_its_own_names_and_the_added_ones() {
        let options = Options {
            allow_hosts: vec!["Box.lan:8080".into(), "*.tunnel.example".into()],
            public_url: Some("https://agents.example/a".into()),
            ..Options::default()
        };
        let (loopback, wide) = (Hosts::new(&options, [127, 0, 0, 1].into()), Hosts::new(&options, [0; 4].into()));
        for (host, on_loopback, elsewhere) in [
            ("LOCALHOST:9", Some(Own), Some(Own)),
            ("app.localhost.", Some(Own), Some(Own)),
            ("127.0.0.2", Some(Own), Some(Own)),
            ("[::1]:4170", Some(Own), Some(Own)),
            ("192.0.2.7:4170", None, Some(Own)),
            ("[2001:db8::1]", None, Some(Own)),
            ("box.lan", Some(Foreign), Some(Foreign)),
            ("a.tunnel.example:443", Some(Foreign), Some(Foreign)),
            ("agents.example", Some(Foreign), Some(Foreign)),
            ("nottunnel.example", None, None),
            ("localhost.other.example", None, None),
            ("127.0.0.1.other.example", None, None),
            ("localhost:1@other.example", None, None),
            ("", None, None),
        ] {
            assert_eq!((loopback.check(host).ok(), wide.check(host).ok()), (on_loopback, elsewhere), "{host}");
        }
        assert_eq!(wide.check(&rustix::system::uname().nodename().to_string_lossy()).ok(), Some(Own));
    }
}
