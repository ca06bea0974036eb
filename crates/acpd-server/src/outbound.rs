//! The HTTP clients with which the server calls others.

use acpd_bridge::agent::process::sandbox::is_public;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Url, redirect};
use std::error::Error;
use std::time::Duration;

const ATTEMPT_TIME: Duration = Duration::from_secs(10);
/// It is the same for a name that does not resolve, so that nobody learns which private names exist.
const NOT_PUBLIC: &str = "it is not a public HTTPS address";

/// Where a client may go. None follows a redirect.
#[derive(Clone, Copy)]
pub(crate) enum Reach {
    /// To an address in plain HTTP that the operator chose.
    Plain,
    /// To any address that the operator chose.
    Chosen,
    /// To an address that has passed [`check_public`]. Its name is checked again for each connection.
    Public,
}

impl Reach {
    pub fn of_chosen(url: &str) -> Reach {
        if url.starts_with("http:") { Reach::Plain } else { Reach::Chosen }
    }

    /// Reading the system's certificates blocks, and fails where there are none, so plain HTTP goes without.
    pub async fn client(self) -> Result<Client, String> {
        let build = move || {
            #[allow(deprecated, reason = "the daemon's one TLS provider is ring")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let builder = Client::builder()
                .user_agent(concat!("acpd/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none())
                .pool_max_idle_per_host(0)
                .timeout(ATTEMPT_TIME);
            let builder = match self {
                Reach::Plain => builder.tls_certs_only([]),
                Reach::Chosen => builder,
                // A proxy would resolve the name by itself.
                Reach::Public => builder.https_only(true).no_proxy().dns_resolver(PublicNames),
            };
            builder.build().map_err(|error| root_cause(&error))
        };
        tokio::task::spawn_blocking(build).await.map_err(|error| error.to_string())?
    }
}

/// For an address that a client has named.
pub(crate) async fn check_public(url: &Url) -> Result<(), &'static str> {
    let host = url.host_str().filter(|_| url.scheme() == "https").ok_or(NOT_PUBLIC)?;
    public_addresses(host.trim_matches(['[', ']'])).await.map(drop)
}

async fn public_addresses(host: &str) -> Result<Addrs, &'static str> {
    let found = Vec::from_iter(tokio::net::lookup_host((host, 0)).await.map_err(|_| NOT_PUBLIC)?);
    match found.iter().all(|address| is_public(address.ip())) {
        true => Ok(Box::new(found.into_iter())),
        false => Err(NOT_PUBLIC),
    }
}

struct PublicNames;

impl Resolve for PublicNames {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(public_addresses(name.as_str()).await?) })
    }
}

pub(crate) fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_name_that_has_come_to_mean_this_machine_is_not_connected_to() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        server.set_nonblocking(true).unwrap();
        let url = format!("https://localhost:{}/", server.local_addr().unwrap().port());
        let error = Reach::Public.client().await.unwrap().post(url).send().await.unwrap_err();
        assert_eq!(root_cause(&error), NOT_PUBLIC);
        assert_eq!(server.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    }
}
