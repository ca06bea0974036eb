//! An HTTP proxy that leads only to the hosts that a sandbox may reach.

use super::{Host, Reach, Refusal, is_public};
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use parking_lot::RwLock;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Further connections wait.
const MAX_CONNECTIONS: usize = 256;
/// Further hosts are refused without a report.
const MAX_REFUSALS: usize = 64;
/// For each of a host's addresses.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

type Reply = Response<Either<Incoming, Full<Bytes>>>;
/// Every task of one connection holds it.
type Seat = Arc<OwnedSemaphorePermit>;

pub struct Proxy {
    reach: RwLock<Reach>,
    outer: Matcher,
    refusals: watch::Sender<Vec<Refusal>>,
    seats: Arc<Semaphore>,
    ended: CancellationToken,
}

enum Failure {
    Refused(Refusal),
    Other(StatusCode, String),
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(cause: E) -> Self {
        Failure::Other(StatusCode::BAD_GATEWAY, cause.to_string())
    }
}

impl Proxy {
    pub fn new(reach: Reach) -> (Arc<Proxy>, DropGuard) {
        let variable = |name| reach.outer_proxy.get(name).cloned().unwrap_or_default();
        let outer = Matcher::builder().all(variable("all_proxy")).no(variable("no_proxy"));
        let outer = outer.http(variable("http_proxy")).https(variable("https_proxy")).build_lossy();
        let (ended, seats) = (CancellationToken::new(), Semaphore::new(MAX_CONNECTIONS).into());
        let proxy = Proxy { reach: reach.into(), outer, refusals: Default::default(), seats, ended: ended.clone() };
        (proxy.into(), ended.drop_guard())
    }

    pub fn refusals(&self) -> watch::Receiver<Vec<Refusal>> {
        self.refusals.subscribe()
    }

    pub fn allow(&self, mut hosts: Vec<Host>) {
        let mut reach = self.reach.write();
        hosts.retain(|host| !reach.hosts.contains(host));
        reach.hosts.extend(hosts);
    }

    /// With `forwarded`, each connection goes straight there.
    pub fn serve(self: &Arc<Self>, listener: TcpListener, forwarded: Option<Host>) {
        let this = self.clone();
        self.spawn(async move {
            while let Ok(seat) = this.seats.clone().acquire_owned().await {
                match listener.accept().await {
                    Ok((client, _)) => this.spawn(this.clone().connection(client, forwarded.clone(), seat.into())),
                    Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
                }
            }
        });
    }

    fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) {
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(work));
    }

    async fn connection(self: Arc<Self>, mut client: TcpStream, forwarded: Option<Host>, seat: Seat) -> io::Result<()> {
        client.set_nodelay(true)?;
        if let Some(host) = forwarded {
            return copy_bidirectional(&mut client, &mut connect(&addresses(&host).await?).await?).await.map(drop);
        }
        let service = hyper::service::service_fn(|request| async {
            Ok::<_, Infallible>(self.pass_on(request, &seat).await.unwrap_or_else(|failure| self.explain(failure)))
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.half_close(true).preserve_header_case(true);
        server.serve_connection(TokioIo::new(client), service).with_upgrades().await.map_err(io::Error::other)
    }

    async fn pass_on(&self, mut request: Request<Incoming>, seat: &Seat) -> Result<Reply, Failure> {
        let (uri, is_tunnel) = (request.uri().clone(), request.method() == Method::CONNECT);
        let port = if is_tunnel {
            uri.port_u16()
        } else {
            (uri.scheme_str() == Some("http")).then(|| uri.port_u16().unwrap_or(80))
        };
        let unclear = || Failure::Other(StatusCode::BAD_REQUEST, "send CONNECT HOST:PORT, or an http:// URL".into());
        let server = uri.host().zip(port).and_then(|(name, port)| Host::at(name, port)).ok_or_else(unclear)?;
        let outer = self.outer.intercept(&format!("{}://{server}", if is_tunnel { "https" } else { "http" }).parse()?);
        let outer = outer.filter(|_| !server.is_loopback());
        let (stream, client) = (self.dial(&server, outer.as_ref()).await?, hyper::upgrade::on(&mut request));
        if is_tunnel && outer.is_none() {
            self.join(client, async { Ok(stream) }, seat);
            return Ok(Response::new(Either::Right(Full::default())));
        }
        // The next hop must see the very server that was checked.
        let (authority, path) = (server.to_string(), uri.path_and_query().map_or("/", |path| path.as_str()));
        let authority = if is_tunnel { &authority } else { authority.strip_suffix(":80").unwrap_or(&authority) };
        *request.uri_mut() = match &outer {
            Some(_) if is_tunnel => authority.parse::<Uri>(),
            Some(_) => format!("http://{authority}{path}").parse(),
            None => path.parse(),
        }?;
        let headers = request.headers_mut();
        headers.insert(HOST, HeaderValue::from_str(authority)?);
        headers.remove("proxy-connection");
        headers.remove(PROXY_AUTHORIZATION);
        headers.extend(outer.and_then(|outer| Some((PROXY_AUTHORIZATION, outer.basic_auth()?.clone()))));

        let mut builder = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) = builder.preserve_header_case(true).handshake(TokioIo::new(stream)).await?;
        self.spawn(connection.with_upgrades());
        let mut reply = sender.send_request(request).await?;
        if reply.status() == StatusCode::SWITCHING_PROTOCOLS || is_tunnel && reply.status().is_success() {
            let upstream = hyper::upgrade::on(&mut reply);
            self.join(client, async { upstream.await.map(TokioIo::new) }, seat);
        }
        Ok(reply.map(Either::Left))
    }

    fn join<S: tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin + Send>(
        &self,
        client: OnUpgrade,
        upstream: impl Future<Output = hyper::Result<S>> + Send + 'static,
        seat: &Seat,
    ) {
        let seat = seat.clone();
        self.spawn(async move {
            let (_seat, mut upstream) = (seat, upstream.await.ok()?);
            copy_bidirectional(&mut TokioIo::new(client.await.ok()?), &mut upstream).await.ok()
        });
    }

    /// A name is looked up only if it is allowed, since the lookup itself carries data out.
    async fn dial(&self, server: &Host, outer: Option<&Intercept>) -> Result<TcpStream, Failure> {
        if !self.reach.read().lists(server) {
            let is_usual = matches!(server.port, Some(80 | 443)) && !server.is_loopback();
            let host = Host { port: server.port.filter(|_| !is_usual), ..server.clone() };
            return Err(Failure::Refused(Refusal { host, name: None }));
        }
        let mut found = match addresses(server).await {
            // Behind a proxy, often only that proxy can look names up.
            Err(_) if outer.is_some() => Vec::new(),
            found => found?,
        };
        let as_host = |address: &SocketAddr| Host { name: address.ip().to_canonical().to_string(), port: server.port };
        let is_trusted = self.reach.read().trusted.iter().any(|host| host.covers(server));
        let is_closed = |address: &mut SocketAddr| {
            !is_trusted && !is_public(address.ip()) && !self.reach.read().lists(&as_host(address))
        };
        let closed = Vec::from_iter(found.extract_if(.., is_closed));
        // An outer proxy may pick any of the addresses.
        if let Some(address) = closed.first().filter(|_| found.is_empty() || outer.is_some()) {
            return Err(Failure::Refused(Refusal { host: as_host(address), name: Some(server.name.clone()) }));
        }
        if let Some(outer) = outer.map(Intercept::uri) {
            let unknown = || io::Error::other("the outer proxy's URL must begin with http://");
            let host = Host::of_url(&outer.to_string()).filter(|_| outer.scheme_str() == Some("http"));
            found = addresses(&host.ok_or_else(unknown)?).await?;
        }
        Ok(connect(&found).await?)
    }

    fn explain(&self, failure: Failure) -> Reply {
        let (status, why) = match failure {
            Failure::Other(status, why) => (status, why),
            Failure::Refused(refusal) => {
                let why = format!("{} is not allowed. Ask the user to allow it", refusal.host);
                self.refusals.send_if_modified(|all| {
                    let is_new = all.len() < MAX_REFUSALS && !all.iter().any(|other| other.host == refusal.host);
                    all.extend(is_new.then_some(refusal));
                    is_new
                });
                (StatusCode::FORBIDDEN, why)
            }
        };
        let mut reply = Response::new(Either::Right(format!("The sandbox's proxy: {why}.\n").into()));
        *reply.status_mut() = status;
        reply
    }
}

async fn addresses(host: &Host) -> io::Result<Vec<SocketAddr>> {
    Ok(lookup_host((host.name.as_str(), host.port.unwrap_or_default())).await?.collect())
}

async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
    for address in addresses {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}
