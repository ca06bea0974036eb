//! Puts the parts together, and takes them down in order.

use crate::access::{Gate, Keys, Problem};
use crate::admin::{Admin, Order};
use crate::listener::{self, Closing, Listener, Sockets};
use crate::tls::Tls;
use crate::{App, Options, Secrets, StartError, acp, admin, console, notify, rest};
use acpd_bridge::Bridge;
use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::timeout;

/// How long requests have to get their response, and streams to write their last events.
const CLOSING_TIME: Duration = Duration::from_secs(2);

/// Serves a bridge on one socket. It runs on tasks of its own, until [`Server::stop`].
pub struct Server {
    app: App,
    admin: Admin,
    closing: Closing,
    tls: Option<Arc<Tls>>,
    orders: mpsc::Receiver<Order>,
    local_url: String,
}

impl Server {
    /// Begins to serve on a socket that is bound already.
    pub async fn start(
        bridge: Bridge,
        socket: TcpListener,
        options: Options,
        secrets: Secrets,
    ) -> Result<Self, StartError> {
        let (server, accept) = Server::prepare(bridge, socket, None, options, secrets).await?;
        accept();
        Ok(server)
    }

    /// Does the part of [`start`](Self::start) that can fail. Connections wait, and the bridge is asked nothing about
    /// sessions, until the closure is called.
    ///
    /// On the `owners` socket this process's user needs no token, except from inside an agent's process tree.
    pub async fn prepare(
        bridge: Bridge,
        socket: TcpListener,
        owners: Option<UnixListener>,
        options: Options,
        secrets: Secrets,
    ) -> Result<(Self, impl FnOnce()), StartError> {
        let bound = socket.local_addr()?;
        if secrets.optional && !bound.ip().is_loopback() {
            return Err(StartError::OpenToTheNetwork(bound.ip()));
        }
        let network = listener::adopt(socket, options.stall_timeout)?;
        let sockets = Sockets { network, owners: owners.map(listener::adopt_owners).transpose()? };
        let tls = Tls::load(options.tls.as_ref(), options.acme.as_ref(), Arc::new(bridge.catalog().clone()))?;
        let local_url = format!("{}://{}{}", options.scheme(), reachable(bound), options.base_path);
        let (ordering, orders) = mpsc::channel(1);
        let keys = Arc::new(Keys::load(bridge.catalog().clone(), &secrets).await?);
        let app = App::new(bridge, options, &local_url);
        let admin = Admin::new(app.clone(), keys.clone(), ordering);
        let (gate, closing) = (Gate::new(app.clone(), keys, bound, routes(&app, &admin)), Closing::default());
        let listener = Listener::new(app.clone(), gate, tls.clone(), closing.clone());
        let push = admin.push.clone();
        let server = Server { app: app.clone(), admin, closing, tls, orders, local_url };
        Ok((server, move || {
            notify::Notifier::start(&app, push);
            app.tasks.spawn(listener.run(sockets));
        }))
    }

    /// How a program on this machine reaches it, base path included.
    pub fn local_url(&self) -> &str {
        &self.local_url
    }

    /// Makes `/acpd/status` say why the last restart was undone.
    pub fn report_failed_restart(&self, cause: &str) {
        let _ = self.admin.restart_error.set(cause.to_owned());
    }

    /// Reads the certificate and key again, and says whether there are any. After a failure the old ones stay.
    pub fn reload_tls(&self) -> Result<bool, StartError> {
        self.tls.as_ref().map_or(Ok(false), |tls| tls.reload())
    }

    /// Waits for an admin's `acpd stop` or `acpd restart`. Cancel safe.
    pub async fn next_order(&mut self) -> Order {
        self.orders.recv().await.unwrap_or(Order::Stop)
    }

    /// Stops accepting and lets the requests under way get their responses. Streams stay open.
    pub async fn drain(&mut self) {
        self.orders.close();
        self.closing.begun.cancel();
        self.closing.unanswered.close();
        let _ = timeout(CLOSING_TIME, self.closing.unanswered.wait()).await;
    }

    /// Ends every stream and connection. Stop or suspend the bridge first, so that clients hear how their turns ended.
    pub async fn stop(self) {
        self.closing.begun.cancel();
        self.app.shutdown.cancel();
        self.app.tasks.close();
        let _ = timeout(CLOSING_TIME, self.app.tasks.wait()).await;
    }
}

fn routes(app: &App, admin: &Admin) -> Router {
    let mut routes = rest::router(app).merge(admin::router(admin.clone()));
    if app.options.acp_http {
        routes = routes.merge(acp::router(app));
    }
    if app.options.web {
        routes = routes.merge(console::router());
    }
    let unknown = async |method: Method, uri: Uri| Problem::not_found(format!("No route is {method} {}", uri.path()));
    let mismatched = async |method: Method, uri: Uri| {
        Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", format!("{} takes no {method}", uri.path()))
    };
    routes.method_not_allowed_fallback(mismatched).fallback(unknown).with_state(app.clone())
}

fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
        _ => bound,
    }
}
