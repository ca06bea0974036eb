//! A socket's life, from its binding to its last connection. A daemon and a hub differ only in the door and the routes.

use crate::access::{Door, Gate, Problem};
use crate::listener::{self, Closing, Listener, Sockets};
use crate::site::Site;
use crate::tls::Tls;
use crate::vault::Vault;
use crate::{Options, StartError};
use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

/// How long requests have to get their response, and streams to write their last events.
const CLOSING_TIME: Duration = Duration::from_secs(2);

/// A socket that is ready to be served.
pub struct Listening {
    /// What its routes share.
    pub site: Arc<Site>,
    /// How a program on this machine reaches it, base path included.
    pub local_url: String,
    bound: SocketAddr,
    closing: Closing,
    tls: Option<Arc<Tls>>,
}

impl Listening {
    /// Connections wait until [`serve`](Self::serve) gets the sockets.
    pub fn new(
        socket: TcpListener,
        owners: Option<UnixListener>,
        options: Options,
        vault: Arc<dyn Vault>,
    ) -> Result<(Self, Sockets), StartError> {
        let bound = socket.local_addr()?;
        let network = listener::adopt(socket, options.stall_timeout)?;
        let sockets = Sockets { network, owners: owners.map(listener::adopt_owners).transpose()? };
        let tls = Tls::load(options.tls.as_ref(), options.acme.as_ref(), vault)?;
        let local_url = format!("{}://{}{}", options.scheme(), reachable(bound), options.base_path);
        let (site, closing) = (Site::new(options, &local_url), Closing::default());
        Ok((Listening { site, local_url, bound, closing, tls }, sockets))
    }

    /// Puts the checks in front of the routes.
    pub fn gate<D: Door>(&self, door: D, routes: Router) -> Gate<D> {
        let unknown =
            async |method: Method, uri: Uri| Problem::not_found(format!("No route is {method} {}", uri.path()));
        let mismatched = async |method: Method, uri: Uri| {
            let message = format!("{} takes no {method}", uri.path());
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
        };
        Gate::new(self.site.clone(), door, self.bound, routes.method_not_allowed_fallback(mismatched).fallback(unknown))
    }

    /// Accepts connections until closing time. Spawn it among the site's tasks.
    pub fn serve<D: Door>(&self, sockets: Sockets, gate: Gate<D>) -> impl Future<Output = ()> + use<D> {
        Listener::new(self.site.clone(), gate, self.tls.clone(), self.closing.clone()).run(sockets)
    }

    /// Reads the certificate and key again, and says whether there are any. After a failure the old ones stay.
    pub fn reload_tls(&self) -> Result<bool, StartError> {
        self.tls.as_ref().map_or(Ok(false), |tls| tls.reload())
    }

    /// Stops accepting and lets the requests under way get their responses. Streams stay open.
    pub async fn drain(&self) {
        self.closing.begun.cancel();
        self.closing.unanswered.close();
        let _ = timeout(CLOSING_TIME, self.closing.unanswered.wait()).await;
    }

    /// Ends every stream and connection.
    pub async fn stop(self) {
        self.closing.begun.cancel();
        self.site.shutdown.cancel();
        self.site.tasks.close();
        let _ = timeout(CLOSING_TIME, self.site.tasks.wait()).await;
    }
}

fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
        _ => bound,
    }
}
