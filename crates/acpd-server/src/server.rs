//! Puts the parts together, and takes them down in order.

use crate::access::{DaemonDoor, Keys};
use crate::admin::{Admin, Order};
use crate::listening::Listening;
use crate::uplink::Uplink;
use crate::{App, Options, Secrets, StartError, acp, admin, console, notify, rest};
use acpd_bridge::Bridge;
use axum::Router;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use tokio::sync::mpsc;

/// Serves a bridge on one socket. It runs on tasks of its own, until [`Server::stop`].
pub struct Server {
    admin: Admin,
    listening: Listening,
    orders: mpsc::Receiver<Order>,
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
        let (listening, sockets) = Listening::new(socket, owners, options, Arc::new(bridge.catalog().clone()))?;
        let (ordering, orders) = mpsc::channel(1);
        let keys = Arc::new(Keys::load(bridge.catalog().clone(), &secrets).await?);
        let app = App::new(bridge, listening.site.clone());
        let uplink = Uplink::new(app.clone(), keys.clone());
        let admin = Admin::new(app.clone(), keys.clone(), uplink.clone(), ordering);
        let gate = listening.gate(DaemonDoor { app: app.clone(), keys }, routes(&app, &admin));
        let serving = listening.serve(sockets, gate.clone());
        let push = admin.push.clone();
        Ok((Server { admin, listening, orders }, move || {
            notify::Notifier::start(&app, push);
            uplink.start(gate);
            app.tasks.spawn(serving);
        }))
    }

    /// How a program on this machine reaches it, base path included.
    pub fn local_url(&self) -> &str {
        &self.listening.local_url
    }

    /// Makes `/acpd/status` say why the last restart was undone.
    pub fn report_failed_restart(&self, cause: &str) {
        let _ = self.admin.restart_error.set(cause.to_owned());
    }

    /// Reads the certificate and key again, and says whether there are any. After a failure the old ones stay.
    pub fn reload_tls(&self) -> Result<bool, StartError> {
        self.listening.reload_tls()
    }

    /// Waits for an admin's `acpd stop` or `acpd restart`. Cancel safe.
    pub async fn next_order(&mut self) -> Order {
        self.orders.recv().await.unwrap_or(Order::Stop)
    }

    /// Stops accepting and lets the requests under way get their responses. Streams stay open.
    pub async fn drain(&mut self) {
        self.orders.close();
        self.listening.drain().await;
    }

    /// Ends every stream and connection. Stop or suspend the bridge first, so that clients hear how their turns ended.
    pub async fn stop(self) {
        self.admin.uplink.stop();
        self.listening.stop().await;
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
    routes.with_state(app.clone())
}
