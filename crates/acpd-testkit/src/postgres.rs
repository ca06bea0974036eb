//! A PostgreSQL server of a test's own, on loopback. Its programs are on `PATH`, or where Debian puts them.

use crate::process::{self, Process};
use crate::{Signal, eventually};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub url: String,
    port: String,
    child: Option<Child>,
    scratch: TempDir,
}

impl Postgres {
    pub async fn start() -> Postgres {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let (url, scratch) = (format!("postgres://hub@127.0.0.1:{port}/postgres"), tempfile::tempdir().unwrap());
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(&scratch, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut server = Postgres { url, port, child: None, scratch };
        let made =
            server.command("initdb").args(["-D", "data", "-U", "hub", "-A", "trust", "-E", "UTF8", "-N"]).output();
        assert!(made.as_ref().expect("PostgreSQL is installed").status.success(), "{made:?}");
        server.start_again().await;
        server
    }

    pub async fn start_again(&mut self) {
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-p", &self.port, "-k", "", "-c", "fsync=off"]);
        // What a killed server leaves of this kind of shared memory goes with its directory.
        command.args(["-c", "dynamic_shared_memory_type=mmap", "-c", "shared_buffers=32MB"]);
        self.child = Some(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let mut ask = self.command("pg_isready");
        ask.args(["-q", "-h", "127.0.0.1", "-p", &self.port, "-U", "hub", "-d", "postgres"]);
        eventually("PostgreSQL", async || ask.status().unwrap().success()).await;
    }

    /// Makes every query of `table` wait, until the result is dropped.
    pub async fn lock(&self, table: &str) -> impl Sized + use<> {
        let mut holder = self.psql().stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        writeln!(holder.stdin.as_mut().unwrap(), "BEGIN; LOCK {table};").unwrap();
        self.await_locks(table, "granted AND mode = 'AccessExclusiveLock'", 1).await;
        holder
    }

    /// Waits until `pg_locks` has so many locks on `table` of which `condition` holds.
    pub async fn await_locks(&self, table: &str, condition: &str, count: usize) {
        let query =
            format!("SELECT count(*) >= {count} FROM pg_locks WHERE relation = '{table}'::regclass AND {condition}");
        eventually("a table's locks", async || self.psql().args(["-c", &query]).output().unwrap().stdout == b"t\n")
            .await;
    }

    fn psql(&self) -> Command {
        let mut command = self.command("psql");
        command.args(["-XAt", &self.url]);
        command
    }

    /// `kill -9` of all its processes.
    pub async fn kill(&mut self) {
        let pid = self.child.as_ref().unwrap().id();
        // It must start no process between the look and the kill.
        process::suspend(pid).await;
        let all = process::trees(|process| process.pid == pid);
        all.iter().for_each(|process| process::signal(process.pid, Signal::KILL));
        self.child.take().unwrap().wait().unwrap();
        eventually("PostgreSQL to end", async || !all.iter().any(Process::is_running)).await;
    }

    fn command(&self, program: &str) -> Command {
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let debians = versions.map(|version| version.path().join("bin").join(program)).max();
        let mut command = Command::new(debians.unwrap_or(PathBuf::from(program)));
        command.current_dir(&self.scratch).stdin(Stdio::null()).env("LC_ALL", "C");
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            process::signal(child.id(), Signal::QUIT);
            let _ = child.wait();
        }
    }
}
