//! The two kinds of socket that the daemon listens on.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio_util::either::Either;

pub(super) type Stream = Either<TcpStream, UnixStream>;

pub(super) fn descriptor(stream: &Stream) -> BorrowedFd<'_> {
    match stream {
        Either::Left(stream) => stream.as_fd(),
        Either::Right(stream) => stream.as_fd(),
    }
}

/// The listening sockets.
pub struct Sockets {
    pub(crate) network: TcpListener,
    /// The one in the data directory.
    pub(crate) owners: Option<UnixListener>,
}

pub(super) enum Arrival {
    Network(TcpStream, std::net::SocketAddr),
    Owners(UnixStream),
}

impl Sockets {
    /// Cancel safe.
    pub(super) async fn accept(&self) -> io::Result<Arrival> {
        let owners = futures_util::future::OptionFuture::from(self.owners.as_ref().map(UnixListener::accept));
        tokio::select! {
            Some(accepted) = owners => accepted.map(|(stream, _)| Arrival::Owners(stream)),
            accepted = self.network.accept() => accepted.map(|(stream, peer)| Arrival::Network(stream, peer)),
        }
    }
}
