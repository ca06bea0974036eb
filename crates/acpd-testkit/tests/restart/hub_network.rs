//! Network namespaces and HAProxy, so that nothing here touches the machine's own network.

use acpd_testkit::eventually;
use std::fs;
use std::process::Stdio;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

/// The balancer's address for hosts, which take only HTTPS.
pub const HUB_ADDRESS: &str = "10.77.0.1";
/// Its address for clients.
pub const BALANCER: &str = "127.0.0.1:8080";

async fn shell(mut command: Command, script: &str) {
    let ran = command.args(["-ec", &format!("PATH=$PATH:/usr/sbin:/sbin; {script}")]).output().await.unwrap();
    assert!(ran.status.success(), "{script}: {ran:?}");
}

/// Gives this thread, and all that it starts, a network of its own.
pub async fn isolate() {
    // SAFETY: it takes no pointer, and changes only this thread's network.
    #[allow(unsafe_code)]
    let outcome = unsafe { libc::unshare(libc::CLONE_NEWNET) };
    assert_eq!(outcome, 0, "this suite needs root");
    shell(Command::new("sh"), &format!("ip link set lo up; ip address add {HUB_ADDRESS}/32 dev lo")).await;
}

/// A host's machine. It has one link, to the test's network, and nothing listens there.
pub struct Machine {
    pub address: String,
    /// What precedes a program that is to run there.
    pub enter: [String; 2],
    _holder: Child,
}

impl Machine {
    pub async fn new(number: usize) -> Machine {
        let holder = Command::new("unshare").args(["--net", "cat"]).stdin(Stdio::piped()).spawn().unwrap();
        let pid = holder.id().unwrap();
        let (namespace, own) = (format!("/proc/{pid}/ns/net"), fs::read_link("/proc/thread-self/ns/net").unwrap());
        eventually("a namespace", async || fs::read_link(&namespace).unwrap() != own).await;
        let (link, gateway, address) =
            (format!("to{number}"), format!("10.78.{number}.1"), format!("10.78.{number}.2"));
        let outside = format!(
            "ip link add name {link} type veth peer name out netns {pid}
             ip address add {gateway}/24 dev {link}; ip link set {link} up"
        );
        shell(Command::new("sh"), &outside).await;
        let inside = format!(
            "ip link set lo up; ip address add {address}/24 dev out; ip link set out up
             ip route add default via {gateway}"
        );
        let (enter, mut command) = (format!("--net={namespace}"), Command::new("nsenter"));
        command.args([&enter, "sh"]);
        shell(command, &inside).await;
        Machine { address, enter: ["nsenter".into(), enter], _holder: holder }
    }
}

/// It gives each request to the next replica in turn.
pub struct Balancer {
    pub certificate: String,
    _process: Child,
    _files: TempDir,
}

impl Balancer {
    pub async fn start(replicas: [String; 2]) -> Balancer {
        let made = rcgen::generate_simple_self_signed([HUB_ADDRESS.to_owned()]).unwrap();
        let (files, certificate, [one, other]) = (tempfile::tempdir().unwrap(), made.cert.pem(), replicas);
        let config = format!(
            "defaults
                mode http
                timeout connect 2s
                timeout client 1m
                timeout server 1m
                option redispatch 1
            listen hub
                maxconn 1000
                bind {BALANCER}
                bind {HUB_ADDRESS}:443 ssl crt both.pem
                balance roundrobin
                server one {one}
                server other {other}\n"
        );
        fs::write(files.path().join("config"), config).unwrap();
        fs::write(files.path().join("both.pem"), format!("{certificate}{}", made.signing_key.serialize_pem())).unwrap();
        let mut command = Command::new("haproxy");
        command.args(["-q", "-f", "config"]).env("PATH", "/usr/local/sbin:/usr/sbin:/usr/bin").current_dir(&files);
        let mut process = command.kill_on_drop(true).spawn().expect("HAProxy is installed");
        eventually("HAProxy", async || {
            assert_eq!(process.try_wait().unwrap(), None);
            TcpStream::connect(BALANCER).await.is_ok()
        })
        .await;
        Balancer { certificate, _process: process, _files: files }
    }
}
