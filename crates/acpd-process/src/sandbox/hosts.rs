//! Which hosts a sandbox may reach.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

/// As in the DNS.
const MAX_NAME_BYTES: usize = 253;

/// `HOST`, `*.DOMAIN` or `HOST:PORT`. Without a port it stands for every port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Host {
    /// In lower case, and for an address in its usual spelling.
    pub(super) name: String,
    pub(super) port: Option<u16>,
}

/// Where a sandbox's proxy leads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reach {
    /// A name among these leads to a private address only if that address is among them too.
    pub hosts: Vec<Host>,
    /// These lead to any address.
    pub trusted: Vec<Host>,
    /// The variables that name an outer proxy, in lower case.
    pub outer_proxy: BTreeMap<String, String>,
}

/// A connection that the proxy did not make.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    /// Allowing this would let it through.
    pub host: Host,
    /// The allowed name that led there, if `host` is a private address.
    pub name: Option<String>,
}

impl Host {
    /// The server that an `http` or `https` URL names.
    pub fn of_url(url: &str) -> Option<Host> {
        let url: hyper::Uri = url.trim().parse().ok()?;
        let usual = [("http", 80), ("https", 443)].into_iter().find(|(scheme, _)| url.scheme_str() == Some(scheme))?;
        Host::at(url.host()?, url.port_u16().unwrap_or(usual.1))
    }

    /// One server, and never a pattern.
    pub(super) fn at(name: &str, port: u16) -> Option<Host> {
        format!("{name}:{port}").parse().ok().filter(|_| !name.starts_with('*'))
    }

    /// Whether it stands for all that `other` does.
    pub fn covers(&self, other: &Host) -> bool {
        let is_below = |domain| other.name.ends_with(domain);
        let is_same =
            self.name == other.name || self.name == "localhost" && ["127.0.0.1", "::1"].contains(&&*other.name);
        (is_same || self.name.strip_prefix('*').is_some_and(is_below))
            && self.port.is_none_or(|_| self.port == other.port)
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.name == "localhost" || self.name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("{text:?} is not HOST, *.DOMAIN or HOST:PORT");
        let (name, port) = match text.rsplit_once(':').filter(|_| text.parse::<Ipv6Addr>().is_err()) {
            Some((name, port)) if !text.ends_with(']') => {
                (name, Some(port.parse().ok().filter(|port| *port > 0).ok_or_else(wrong)?))
            }
            _ => (text, None),
        };
        let name = match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.to_canonical().to_string(),
            Err(_) => {
                let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
                let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
                let mut labels = name.strip_prefix("*.").unwrap_or(&name).split('.');
                let is_valid = labels.all(|label| !label.is_empty() && label.bytes().all(fits));
                Some(name).filter(|name| is_valid && name.len() <= MAX_NAME_BYTES).ok_or_else(wrong)?
            }
        };
        let host = Host { name, port };
        match host.is_loopback() && port.is_none() {
            true => Err(format!("{text:?} would open every port of this machine; name one, as in {host}:5432")),
            false => Ok(host),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.contains(':') { write!(f, "[{}]", self.name) } else { f.write_str(&self.name) }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Host> for String {
    fn from(host: Host) -> String {
        host.to_string()
    }
}

impl Reach {
    pub(super) fn all(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().chain(&self.trusted)
    }

    pub(super) fn lists(&self, server: &Host) -> bool {
        self.all().any(|host| host.covers(server))
    }
}

/// Whether an address is on the internet, and not on this machine, its networks or a range that is set aside.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_set_aside =
                matches!(address.octets(), [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            !(is_set_aside || address.is_private() || address.is_loopback() || address.is_link_local())
        }
        IpAddr::V6(address) => match address.segments() {
            // These two ranges lead to the IPv4 address that they hold.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_only_what_it_names() {
        for (pattern, server, covers) in [
            ("Example.com.", "example.com:22", true),
            ("example.com", "www.example.com:443", false),
            ("*.example.com", "a.b.example.com:443", true),
            ("*.example.com", "example.com:443", false),
            ("*.example.com", "notexample.com:443", false),
            ("example.com:443", "example.com:80", false),
            ("localhost:80", "[::1]:80", true),
            ("10.0.0.1", "[::ffff:10.0.0.1]:80", true),
            ("fd00::1", "[fd00:0::1]:80", true),
        ] {
            assert_eq!(pattern.parse::<Host>().unwrap().covers(&server.parse().unwrap()), covers, "{pattern} {server}");
        }
        for wrong in ["", "*", "*.", "a..b", "a b", "a:0", "a:x", "https://a", "a/b", "localhost", "127.0.0.2", "[::1]"]
        {
            assert!(wrong.parse::<Host>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn an_address_is_not_public_in_any_spelling_of_a_private_one() {
        let private = "0.0.0.0 10.1.1.1 100.64.0.1 127.0.0.1 169.254.0.1 172.16.0.1 192.168.0.1 255.255.255.255 :: ::1 \
                       fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1::";
        private.split(' ').for_each(|text| assert!(!is_public(text.parse().unwrap()), "{text}"));
        "203.0.113.1 2001:db8::1 64:ff9b::cb00:7101".split(' ').for_each(|it| assert!(is_public(it.parse().unwrap())));
    }
}
