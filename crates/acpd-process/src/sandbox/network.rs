//! The only ways out of a sandbox's network: ports on its loopback, whose connections this process serves outside.

use super::bubblewrap::Prepared;
use super::proxy::Proxy;
use super::{Host, Reach, Refusal};
use crate::os::NetworkNamespace;
use crate::threads;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

/// It lies below the ports that the kernel hands out, and no usual server takes it.
const PROXY_PORT: u16 = 31281;

/// A sandbox whose program waits until its network is ready.
pub(crate) struct Opening {
    reach: Reach,
    /// bubblewrap says here which process is inside.
    facts: PipeReader,
    go_on: PipeWriter,
}

impl Opening {
    pub(super) fn prepare(reach: &Reach, command: &mut Prepared) -> io::Result<Opening> {
        let ((facts, facts_writer), (go_on_reader, go_on)) = (io::pipe()?, io::pipe()?);
        command.descriptor("--info-fd", facts_writer);
        command.descriptor("--block-fd", go_on_reader);
        let proxy = format!("http://127.0.0.1:{PROXY_PORT}");
        for (name, value) in [("HTTP_PROXY", &*proxy), ("HTTPS_PROXY", &proxy), ("NO_PROXY", "localhost,127.0.0.1,::1")]
        {
            command.variable(name, Some(value));
            command.variable(name.to_lowercase(), Some(value));
        }
        Ok(Opening { reach: reach.clone(), facts, go_on })
    }

    /// Gives `None` if bubblewrap has failed, since its exit says best why.
    pub async fn open(self) -> io::Result<Option<Network>> {
        let Opening { reach, facts, mut go_on } = self;
        let find = move || {
            let facts = serde_json::Deserializer::from_reader(facts).into_iter::<serde_json::Value>().next();
            let pid = facts.and_then(|facts| facts.ok()?["child-pid"].as_u64()).ok_or(ErrorKind::NotFound)?;
            NetworkNamespace::of(pid)
        };
        let namespace = match threads::detached(find).await? {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            found => Arc::new(found?),
        };
        let hosts = Vec::from_iter(reach.all().cloned());
        let (proxy, serving) = Proxy::new(reach);
        let mut network =
            Network { refusals: proxy.refusals(), proxy, namespace, forwarded: Vec::new(), _serving: serving };
        network.proxy.serve(network.listen(PROXY_PORT).await?, None);
        network.forward(&hosts).await?;
        let _ = go_on.write_all(b"\n");
        Ok(Some(network))
    }
}

/// Dropping it ends every connection.
pub(crate) struct Network {
    proxy: Arc<Proxy>,
    namespace: Arc<NetworkNamespace>,
    forwarded: Vec<u16>,
    /// All that have been refused so far.
    pub refusals: watch::Receiver<Vec<Refusal>>,
    _serving: DropGuard,
}

impl Network {
    pub async fn allow(&mut self, hosts: Vec<Host>) {
        // This fails if a program inside has taken the port, and then that program serves it.
        let _ = self.forward(&hosts).await;
        self.proxy.allow(hosts);
    }

    async fn forward(&mut self, hosts: &[Host]) -> io::Result<()> {
        for host in hosts.iter().filter(|host| host.is_loopback()) {
            if let Some(port) = host.port.filter(|port| !self.forwarded.contains(port)) {
                self.forwarded.push(port);
                self.proxy.serve(self.listen(port).await?, Some(host.clone()));
            }
        }
        Ok(())
    }

    async fn listen(&self, port: u16) -> io::Result<TcpListener> {
        let namespace = self.namespace.clone();
        let listener = threads::detached(move || namespace.listen(port)).await?;
        let named = |cause| io::Error::other(format!("the port {port} cannot be opened in the sandbox: {cause}"));
        TcpListener::from_std(listener.map_err(named)?)
    }
}
