//! The channel factories with real processes, below the bridge.

#![allow(clippy::unwrap_used)]

mod adoption;
mod kills;
mod pipes;
mod starting;
mod stopping;

use acpd_bridge::agent::channel::{Channel, ChannelFactory, Exit, Launch, Once, Stop};
use acpd_bridge::agent::process::{ChildProcesses, KeeperOptions, Keepers};
use acpd_testkit::process::{self, Process};
use acpd_testkit::{Signal, acpd_binary, within};
use bytes::{Bytes, BytesMut};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::TempDir;

/// Stays for good, deaf to SIGTERM, with no environment, parent or session in common with its ancestors.
const ESCAPEE: &str = r#"(env -i setsid /bin/sh -c 'trap "" TERM HUP; echo $$; exec sleep 600' &)"#;

fn options(dir: &Path) -> KeeperOptions {
    KeeperOptions { command: vec![acpd_binary().into(), "keeper".into()], ..KeeperOptions::for_current_exe(dir) }
}

/// A scratch directory. Dropping it kills whatever a failed test left working there.
struct Site {
    root: TempDir,
    /// Longer than a socket address can be.
    run: PathBuf,
}

impl Site {
    fn new() -> Site {
        let root = tempfile::tempdir().unwrap();
        Site { run: root.path().join("deep ".repeat(30)).join("run"), root }
    }

    fn keepers(&self) -> Keepers {
        Keepers::new(options(&self.run))
    }

    fn both(&self) -> [Box<dyn ChannelFactory>; 2] {
        [Box::new(self.keepers()), Box::new(ChildProcesses::new())]
    }

    fn shell(&self, script: &str) -> Launch {
        Launch {
            command: ["sh", "-c", script].map(Into::into).into(),
            cwd: self.root.path().into(),
            ..Launch::default()
        }
    }

    async fn start(&self, factory: &dyn ChannelFactory, script: &str) -> Program {
        Program::new(factory.open(self.shell(script)).await.unwrap())
    }

    async fn adopt(&self) -> Program {
        let mut channels = within("the adoption", self.keepers().adopt()).await;
        assert_eq!(channels.len(), 1);
        Program::new(channels.remove(0))
    }

    /// Keepers and programs alike.
    fn processes(&self) -> Vec<Process> {
        let root = self.root.path().canonicalize().unwrap();
        let works_here = |pid: &u32| std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|d| d.starts_with(&root));
        let pids = std::fs::read_dir("/proc").unwrap().flatten().filter_map(|e| e.file_name().to_str()?.parse().ok());
        pids.filter(works_here).filter_map(Process::find).collect()
    }

    fn keeper(&self) -> Process {
        self.processes().into_iter().find(|process| process.command().starts_with("acpd keeper")).unwrap()
    }

    fn files(&self) -> usize {
        std::fs::read_dir(&self.run).map_or(0, Iterator::count)
    }

    #[track_caller]
    fn assert_empty(&self) {
        assert_eq!(self.processes().iter().map(Process::command).collect::<Vec<_>>(), [""; 0]);
        assert_eq!(self.files(), 0);
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.processes().iter().for_each(|process| process::signal(process.pid, Signal::KILL));
    }
}

struct Program {
    channel: Channel,
    buffer: BytesMut,
    /// The stream offset of the first byte in `buffer`.
    offset: u64,
}

impl Program {
    fn new(channel: Channel) -> Program {
        Program { offset: channel.output.start(), channel, buffer: BytesMut::new() }
    }

    async fn fill(&mut self) -> usize {
        self.buffer.reserve(128 * 1024);
        within("output", self.channel.output.read(&mut self.buffer)).await.unwrap()
    }

    /// The next line, without its newline.
    async fn line(&mut self) -> String {
        let (mut line, mut length) = (Vec::new(), 0);
        while !line.ends_with(b"\n") {
            if length == self.buffer.len() {
                assert!(self.fill().await > 0, "the output ended");
            }
            length += std::io::BufRead::read_until(&mut &self.buffer[length..], b'\n', &mut line).unwrap();
        }
        drop(self.buffer.split_to(length));
        self.offset += length as u64;
        line.pop();
        String::from_utf8(line).unwrap()
    }

    async fn process(&mut self) -> Process {
        Process::find(self.line().await.parse().unwrap()).unwrap()
    }

    async fn rest(&mut self) -> String {
        while self.fill().await > 0 {}
        String::from_utf8(self.buffer.split().into()).unwrap()
    }

    fn release(&mut self) {
        self.channel.output.release(self.offset);
    }

    async fn send(&mut self, line: &str, once: Option<(&str, u64)>) {
        let once = once.map(|(lane, number)| Once { lane: lane.into(), number });
        within("the input", self.channel.input.send(Bytes::from(format!("{line}\n")), once)).await.unwrap();
    }

    /// Sends long lines until one is not taken, and drops that `send`. Says how many were sent before it.
    async fn fill_stdin(&mut self, line: &str) -> usize {
        let mut sent = 0;
        while tokio::time::timeout(Duration::from_millis(200), self.send(line, None)).await.is_ok() {
            sent += 1;
            assert!(sent < 4, "input piles up");
        }
        sent
    }

    async fn exited(&self) -> Exit {
        within("the exit", self.channel.control.exited()).await
    }

    async fn stop(&self, how: Stop) -> Exit {
        self.channel.control.stop(how);
        within("the end of the tree", self.channel.control.gone()).await;
        self.exited().await
    }
}
