//! A TCP relay that fails as networks do.

use crate::Endpoint;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

/// What happens to the bytes that go one way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Flow {
    #[default]
    Pass,
    /// They are read and thrown away.
    Swallow,
    /// They wait, and so does a close.
    Freeze,
    /// This many more pass; then every connection is cut.
    CutAfter(usize),
}

#[derive(Default)]
struct State {
    /// Towards the daemon, and towards the client.
    flows: [Flow; 2],
    bytes: [usize; 2],
    cuts: usize,
    offline: bool,
    connections: usize,
}

/// Derefs to the [`Endpoint`] that leads through it. It runs on the test's runtime until it is dropped.
pub struct Proxy {
    pub endpoint: Endpoint,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Shared {
    state: watch::Sender<State>,
    sent: Mutex<Vec<u8>>,
}

impl Proxy {
    pub async fn start(target: &Endpoint) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, shared) = (target.address(), Arc::<Shared>::default());
        let endpoint = target.at(&target.url.replace(&address, &listener.local_addr().unwrap().to_string()));
        let for_relays = shared.clone();
        let task = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                relays.spawn(for_relays.clone().relay(client, address.clone()));
            }
        });
        Proxy { endpoint, shared, task }
    }

    /// Sets the flow of all connections, present and future, until the next cut.
    pub fn set(&self, to_daemon: Flow, to_client: Flow) {
        self.shared.state.send_modify(|state| state.flows = [to_daemon, to_client]);
    }

    /// Resets every connection at both ends. New ones pass.
    pub fn cut(&self) {
        self.shared.cut();
    }

    /// While it is offline, new connections are reset at once.
    pub fn set_offline(&self, offline: bool) {
        self.shared.state.send_modify(|state| state.offline = offline);
    }

    /// How many connections have come, refused ones included.
    pub fn connections(&self) -> usize {
        self.shared.state.borrow().connections
    }

    /// How many cuts there have been.
    pub fn cuts(&self) -> usize {
        self.shared.state.borrow().cuts
    }

    /// How many bytes have been passed or swallowed towards the daemon, and towards the client.
    pub fn bytes(&self) -> [usize; 2] {
        self.shared.state.borrow().bytes
    }

    /// All that clients have sent, as a logging proxy would see it.
    pub fn sent(&self) -> String {
        String::from_utf8_lossy(&self.shared.sent.lock().unwrap()).into_owned()
    }
}

impl Shared {
    fn cut(&self) {
        self.state.send_modify(|state| (state.cuts, state.flows) = (state.cuts + 1, Default::default()));
    }

    async fn relay(self: Arc<Self>, mut client: TcpStream, address: String) {
        self.state.send_modify(|state| state.connections += 1);
        let (cuts, offline) = (self.state.borrow().cuts, self.state.borrow().offline);
        let reset_on_drop =
            |socket: &TcpStream| rustix::net::sockopt::set_socket_linger(socket, Some(Default::default()));
        if !offline && let Ok(mut daemon) = TcpStream::connect(address).await {
            let _ = (client.set_nodelay(true), daemon.set_nodelay(true));
            let ((from_client, to_client), (from_daemon, to_daemon)) = (client.split(), daemon.split());
            let both =
                async { tokio::try_join!(self.pump(0, from_client, to_daemon), self.pump(1, from_daemon, to_client)) };
            tokio::select! {
                biased;
                () = self.until(|state| state.cuts != cuts) => {}
                ended = both => if ended.is_ok() { return },
            }
            let _ = reset_on_drop(&daemon);
        }
        let _ = reset_on_drop(&client);
    }

    async fn pump(&self, way: usize, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> std::io::Result<()> {
        let mut buffer = vec![0; 16 * 1024];
        loop {
            let read = from.read(&mut buffer).await;
            self.until(|state| state.flows[way] != Flow::Freeze).await;
            let bytes = &buffer[..read?];
            if bytes.is_empty() {
                return to.shutdown().await;
            }
            if way == 0 {
                self.sent.lock().unwrap().extend_from_slice(bytes);
            }
            let flow = self.state.borrow().flows[way];
            self.state.send_modify(|state| {
                state.bytes[way] += bytes.len();
                if let Flow::CutAfter(left) = &mut state.flows[way] {
                    *left = left.saturating_sub(bytes.len());
                }
            });
            match flow {
                Flow::Swallow => {}
                Flow::CutAfter(left) if left <= bytes.len() => {
                    let _ = to.write_all(&bytes[..left]).await;
                    self.cut();
                    return Err(std::io::ErrorKind::ConnectionReset.into());
                }
                _ => to.write_all(bytes).await?,
            }
        }
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(holds).await;
    }
}

impl Deref for Proxy {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}
