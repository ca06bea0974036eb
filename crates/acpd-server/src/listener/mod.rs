//! Accepts sockets and speaks HTTP/1.1, HTTP/2 and TLS on them.

mod socket;
mod stream;
mod streams;

pub use stream::Sockets;
pub(crate) use streams::{Streams, watched};

use crate::access::{Door, Gate, MAX_HEAD_BYTES};
use crate::seats::Accepted;
use crate::site::Site;
use crate::tls::Tls;
use acpd_bridge::agent::process::Peer;
use futures_util::FutureExt;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use socket::Socket;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use stream::{Arrival, Stream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// What is buffered for one stream before its writer has to wait.
pub(crate) const BUFFER_BYTES: usize = 64 * 1024;
/// Where hyper gives up on a request's head, with a bare 431. It also counts a few bytes for each header.
pub(crate) const HEAD_BUFFER_BYTES: usize = MAX_HEAD_BYTES + 8 * 1024;
/// What the kernel holds of one socket beyond the bytes in flight. More makes a flood slower and a stall dearer.
#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 128 * 1024;
/// Each SSE stream holds one for good, so this has to be far above the sessions that one client watches.
const MAX_H2_STREAMS: u32 = 4096;

/// The end of accepting.
#[derive(Clone, Default)]
pub(crate) struct Closing {
    pub begun: CancellationToken,
    /// Requests that have no response yet, and connections that have yet to send their first.
    pub unanswered: TaskTracker,
}

pub(crate) struct Listener<D> {
    site: Arc<Site>,
    closing: Closing,
    gate: Gate<D>,
    tls: Option<Arc<Tls>>,
    http: auto::Builder<Streams>,
}

impl<D: Door> Listener<D> {
    pub fn new(site: Arc<Site>, gate: Gate<D>, tls: Option<Arc<Tls>>, closing: Closing) -> Self {
        let mut http = auto::Builder::new(Streams(site.clone()));
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(site.options.header_timeout)
            .max_buf_size(HEAD_BUFFER_BYTES);
        http.http2()
            .timer(TokioTimer::new())
            .max_concurrent_streams(MAX_H2_STREAMS)
            .max_header_list_size(HEAD_BUFFER_BYTES as u32)
            .max_send_buf_size(BUFFER_BYTES)
            .keep_alive_interval(site.options.stall_timeout / 2)
            .keep_alive_timeout(site.options.stall_timeout);
        Listener { site, closing, gate, tls, http }
    }

    /// Accepts until closing time. Open streams go on until the site's shutdown.
    pub async fn run(self, sockets: Sockets) {
        if let Some(tls) = self.tls.clone() {
            tls.restore().await;
            tokio::spawn(self.closing.begun.clone().run_until_cancelled_owned(tls.renew()));
        }
        let listener = Arc::new(self);
        loop {
            let accepted = tokio::select! {
                // A drain no longer waits for a connection that is taken after it has begun. The next daemon takes it.
                biased;
                () = listener.closing.begun.cancelled() => return,
                accepted = sockets.accept() => accepted,
            };
            match accepted {
                Ok(arrival) => {
                    match arrival {
                        Arrival::Network(stream, peer) => listener.clone().admit(stream, peer),
                        Arrival::Owners(stream) => listener.clone().admit_process(stream),
                    }
                    // A newcomer gets to show its token, and a displaced stranger to close, before the next one comes.
                    tokio::task::yield_now().await;
                    listener.site.seats.make_room().await;
                }
                Err(cause) if cause.kind() == std::io::ErrorKind::ConnectionAborted => {}
                Err(cause) => {
                    tracing::warn!("Cannot accept a connection: {cause}");
                    listener.site.seats.displace_stranger();
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    fn admit(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) {
        let _ = stream.set_nodelay(true);
        let peer = peer.ip().to_canonical();
        let is_near = peer.is_loopback() || stream.local_addr().is_ok_and(|own| own.ip().to_canonical() == peer);
        let connection = Accepted::new(peer, is_near, self.site.seats.take());
        let socket = self.watched(Stream::Left(stream), &connection);
        let (tasks, held) = (self.site.tasks.clone(), connection.clone());
        let first = self.closing.unanswered.token();
        // Two spawns, so that a plain connection's task has no room for TLS in it.
        let task = match self.tls.clone() {
            None => tasks.spawn(self.serve(socket, held, first)),
            Some(tls) => tasks.spawn(async move {
                let handshake = Box::pin(timeout(self.site.options.header_timeout, tls.accept(socket)));
                let stream = match self.site.shutdown.run_until_cancelled(handshake).await {
                    Some(Ok(Ok(Some(stream)))) => Box::new(stream),
                    Some(Ok(Err(cause))) => {
                        self.site.drops.count("tls_handshake");
                        return tracing::debug!(%peer, "A TLS handshake failed: {cause}");
                    }
                    Some(Ok(Ok(None)) | Err(_)) | None => return,
                };
                self.serve(stream, held, first).await;
            }),
        };
        connection.seat.occupy(task.abort_handle());
    }

    /// The Unix socket has no TLS. Its peer is examined once, so a connection keeps the rights of whoever made it.
    fn admit_process(self: Arc<Self>, stream: UnixStream) {
        let connection = Accepted::new(Ipv4Addr::LOCALHOST.into(), true, self.site.seats.take());
        let (held, first) = (connection.clone(), self.closing.unanswered.token());
        let task = self.site.tasks.clone().spawn(async move {
            let _ = held.process.set(Peer::of(&stream).await);
            let socket = self.watched(Stream::Right(stream), &held);
            self.serve(socket, held, first).await;
        });
        connection.seat.occupy(task.abort_handle());
    }

    fn watched(&self, stream: Stream, connection: &Arc<Accepted>) -> Socket {
        Socket::new(stream, connection.clone(), self.site.options.stall_timeout, self.site.drops.clone())
    }

    async fn serve<Io>(self: Arc<Self>, io: Io, connection: Arc<Accepted>, first: TaskTrackerToken)
    where
        Io: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let (first, has_spoken) = (Mutex::new(Some(first)), Notify::new());
        let service = service_fn(|request: hyper::Request<_>| {
            let is_h2 = request.version() == hyper::Version::HTTP_2;
            let unanswered = first.lock().take().inspect(|_| has_spoken.notify_one());
            let unanswered = unanswered.unwrap_or_else(|| self.closing.unanswered.token());
            let (listener, connection) = (self.clone(), connection.clone());
            // The gate checks the token in its first poll, so no other request of this connection comes in between.
            let answer = async move {
                let (path, base) = (request.uri().path(), &*listener.site.options.base_path);
                connection.seat.expect(path.strip_prefix(base).unwrap_or(path));
                listener.gate.answer(&connection, request).await
            };
            answer.map(move |response| {
                drop(unanswered);
                Ok::<_, Infallible>(if is_h2 { response.map(streams::watched) } else { response })
            })
        });
        let mut serving = pin!(self.http.serve_connection_with_upgrades(TokioIo::new(io), service));
        let patience = self.site.options.header_timeout;
        // hyper's own deadline covers only HTTP/1.1.
        let overstayed = || async {
            sleep(patience).await;
            if connection.seat.is_trusted() {
                std::future::pending().await
            }
        };
        // A graceful shutdown would drop a connection whose first request is still on its way.
        let closed = async {
            self.site.shutdown.run_until_cancelled(has_spoken.notified()).await;
            self.closing.begun.cancelled().await;
        };
        tokio::select! {
            biased;
            outcome = &mut serving => {
                if outcome.is_err_and(|error| error.downcast_ref().is_some_and(hyper::Error::is_parse)) {
                    self.site.drops.count("malformed");
                }
                return;
            }
            () = closed => {}
            () = overstayed() => {}
        }
        serving.as_mut().graceful_shutdown();
        tokio::select! {
            _ = serving => {}
            () = overstayed() => {}
        }
    }
}

/// Hands a bound socket to the runtime.
pub(crate) fn adopt(socket: std::net::TcpListener, stall_timeout: Duration) -> std::io::Result<TcpListener> {
    // Accepted sockets inherit these. Sandboxed kernels lack them, and `Socket` still bounds what is buffered.
    #[cfg(target_os = "linux")]
    {
        let options = socket2::SockRef::from(&socket);
        // The kernel takes heartbeats for a peer that has vanished for a quarter of an hour, unless told otherwise.
        // The floor leaves room for TCP's own retransmissions.
        let patience = stall_timeout.clamp(Duration::from_secs(30), Duration::from_millis(i32::MAX as u64));
        let _ = options.set_tcp_user_timeout(Some(patience));
        let _ = options.set_tcp_notsent_lowat(UNSENT_BYTES);
    }
    // The kernel lowers this to its own maximum. The default of 128 drops a burst of reconnects.
    rustix::net::listen(&socket, i32::from(i16::MAX))?;
    socket.set_nonblocking(true)?;
    TcpListener::from_std(socket)
}

/// The same for the Unix socket.
pub(crate) fn adopt_owners(socket: std::os::unix::net::UnixListener) -> std::io::Result<UnixListener> {
    socket.set_nonblocking(true)?;
    UnixListener::from_std(socket)
}

#[cfg(test)]
mod tests {
    use crate::{Options, Secrets, Server};
    use acpd_bridge::{AgentSpec, Bridge, Settings};
    use std::io::{ErrorKind, Read, Write};
    use std::net::{TcpListener, TcpStream};
    use std::time::Duration;

    /// In steps, since a paused clock does not wait for sockets.
    async fn pass(seconds: u64) {
        let end = tokio::time::Instant::now() + Duration::from_secs(seconds);
        while tokio::time::Instant::now() < end {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    #[tokio::test]
    async fn a_stranger_has_thirty_seconds() {
        let (data, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let builder = Bridge::builder(data.path())
            .workspace(project.path())
            .agent(AgentSpec::from_command(vec!["unused".into()]));
        let bridge = builder.settings(Settings { preheat: false, ..Settings::default() }).start().await.unwrap();
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let _server = Server::start(bridge, socket, Options::default(), Secrets::default()).await.unwrap();
        tokio::time::pause();

        // HTTP/2 is told to go away, and has as long again to do so.
        let h2_preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
        for (opening, seconds) in [("", 30), ("GET /health HTTP/1.1\r\nHost: loc", 30), (h2_preface, 60)] {
            let mut client = TcpStream::connect(address).unwrap();
            client.write_all(opening.as_bytes()).unwrap();
            client.set_nonblocking(true).unwrap();
            pass(seconds - 1).await;
            assert_eq!(client.read_to_end(&mut Vec::new()).unwrap_err().kind(), ErrorKind::WouldBlock, "{opening:?}");
            pass(2).await;
            // This blocks the runtime, so only a socket that is closed by now ends.
            client.set_nonblocking(false).unwrap();
            client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
            client.read_to_end(&mut Vec::new()).expect(opening);
        }
    }
}
