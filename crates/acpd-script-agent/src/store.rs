//! The directory that a test shares with every process of its agent.

use crate::Config;
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::sync::watch;

const POLL: Duration = Duration::from_millis(5);

/// Holds the agent's configuration, its sessions, the gates and the journal. Every method panics on an I/O error.
#[derive(Clone)]
pub struct Store {
    directory: PathBuf,
    /// Wakes waiters in this process. Polling would make a paused clock run.
    changes: Option<watch::Sender<()>>,
}

impl Store {
    /// For agents that are processes.
    pub fn new(directory: impl Into<PathBuf>) -> Store {
        let directory = directory.into();
        fs::create_dir_all(directory.join("sessions")).expect("create the agent's directory");
        Store { directory, changes: None }
    }

    /// For agents that run [`in_memory`](crate::in_memory), each with a clone of this.
    pub fn in_memory(directory: impl Into<PathBuf>) -> Store {
        Store { changes: Some(watch::Sender::new(())), ..Store::new(directory) }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Sets the [`Config`] of the processes that start from now on.
    pub fn configure(&self, config: &Value) {
        serde_json::from_value::<Config>(config.clone()).expect("a valid configuration");
        let draft = self.directory.join("config.draft");
        fs::write(&draft, config.to_string()).expect("write the configuration");
        fs::rename(draft, self.directory.join("config.json")).expect("write the configuration");
    }

    /// Lets every `gate NAME` step pass, now and later.
    pub fn open_gate(&self, name: &str) {
        self.append(&self.gate(name), b"");
    }

    /// Adds a session as if it had been begun in the agent's own terminal, with `(prompt, reply)` turns.
    pub fn seed(&self, session: &str, cwd: &Path, turns: &[(&str, &str)]) {
        self.remember(session, &json!({"sessionId": session, "cwd": cwd}));
        for (prompt, reply) in turns {
            self.remember(session, &json!({"user": prompt}));
            self.remember(session, &json!({"agent": reply}));
        }
    }

    /// Every line that any process received, byte for byte, each after that process's pid and a space.
    pub fn raw_journal(&self) -> String {
        read(&self.directory.join("journal"))
    }

    /// Every message that any process received, with `pid` added. A process's life is marked by the methods `$start`
    /// (with `cwd` and `env` in its `params`) and `$eof`.
    pub fn journal(&self) -> Vec<Value> {
        let entry = |line: &str| {
            let (pid, message) = line.split_once(' ')?;
            let mut message = serde_json::from_str(message).unwrap_or_else(|_| json!({"unreadable": message}));
            message.as_object_mut()?.insert("pid".into(), pid.parse::<u32>().ok()?.into());
            Some(message)
        };
        self.raw_journal().split_inclusive('\n').filter(|line| line.ends_with('\n')).filter_map(entry).collect()
    }

    /// The journal's requests and notifications of one method.
    pub fn received(&self, method: &str) -> Vec<Value> {
        self.journal().into_iter().filter(|message| message["method"] == method).collect()
    }

    /// The journal's answers to the agent's own requests.
    pub fn answers(&self) -> Vec<Value> {
        self.journal().into_iter().filter(|message| message.get("method").is_none()).collect()
    }

    /// Waits, with no deadline, until `found` gives something.
    pub async fn until<T>(&self, mut found: impl FnMut(&Store) -> Option<T>) -> T {
        let mut changes = self.changes.as_ref().map(watch::Sender::subscribe);
        loop {
            if let Some(value) = found(self) {
                return value;
            }
            match &mut changes {
                Some(changes) => changes.changed().await.expect("`self` holds a sender"),
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    pub(crate) fn config(&self) -> Config {
        match read(&self.directory.join("config.json")).as_str() {
            "" => Config::default(),
            text => serde_json::from_str(text).expect("a valid configuration"),
        }
    }

    pub(crate) async fn pass_gate(&self, name: &str) {
        self.until(|store| store.gate(name).exists().then_some(())).await;
    }

    pub(crate) fn record(&self, pid: u32, line: &[u8]) {
        self.append(&self.directory.join("journal"), &[format!("{pid} ").as_bytes(), line, b"\n"].concat());
    }

    /// A session is `{sessionId, cwd}`, then `{user}` and `{agent}` entries.
    pub(crate) fn remember(&self, session: &str, entry: &Value) {
        self.append(&self.session_file(session), format!("{entry}\n").as_bytes());
    }

    pub fn session(&self, session: &str) -> Vec<Value> {
        entries(&self.session_file(session))
    }

    pub(crate) fn sessions(&self) -> Vec<Vec<Value>> {
        let files = fs::read_dir(self.directory.join("sessions")).expect("list the sessions");
        files.flatten().map(|file| entries(&file.path())).filter(|entries| !entries.is_empty()).collect()
    }

    pub(crate) fn delete(&self, session: &str) {
        fs::write(self.session_file(session), "").expect("empty a session");
    }

    fn session_file(&self, session: &str) -> PathBuf {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(session);
        self.directory.join(format!("sessions/{hash:x}"))
    }

    fn gate(&self, name: &str) -> PathBuf {
        self.directory.join(format!("gate-{name}"))
    }

    fn append(&self, path: &Path, bytes: &[u8]) {
        let file = File::options().create(true).append(true).open(path);
        file.and_then(|mut file| file.write_all(bytes)).expect("append to the agent's directory");
        if let Some(changes) = &self.changes {
            changes.send_replace(());
        }
    }
}

fn read(path: &Path) -> String {
    match fs::read(path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        Err(error) => panic!("cannot read {}: {error}", path.display()),
    }
}

fn entries(path: &Path) -> Vec<Value> {
    read(path).lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
