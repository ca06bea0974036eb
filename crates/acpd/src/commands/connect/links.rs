//! Learns where the directories that an editor names really are. The daemon resolves symbolic links, so its agents
//! speak of paths that the editor does not know.

use super::paths::{Prefixes, may_hold_path};
use acpd_wire::extension::{ListSessions, Method, SessionList};
use acpd_wire::{Json, Message, RequestId};
use std::path::PathBuf;
use tokio::sync::mpsc;

/// The oldest are forgotten. Questions about all of them must fit among the calls of one connection.
const MAX_DIRECTORIES: usize = 256;
/// Past this many bytes at once, asking the daemon costs less than searching a whole reply for paths.
const MAX_SEARCHED: usize = 16 * 1024;

pub struct Links {
    /// The daemon is on this machine, so the disk answers for it.
    is_local: bool,
    /// The one that was named last comes first.
    directories: Vec<Directory>,
    /// A daemon tells the real path only of a directory that has sessions, and any request may have made one.
    may_learn: bool,
    to_daemon: mpsc::Sender<Message>,
    /// The open questions, each with the directory that it is about.
    questions: Vec<(RequestId, PathBuf)>,
    /// Lines for the editor that wait for the answers.
    held: String,
}

struct Directory {
    spelt: PathBuf,
    real: Option<PathBuf>,
}

impl Links {
    /// Also gives the questions that must be sent to the daemon.
    pub fn new(is_local: bool) -> (Self, mpsc::Receiver<Message>) {
        let (to_daemon, to_send) = mpsc::channel(MAX_DIRECTORIES);
        let (directories, may_learn, questions, held) = Default::default();
        (Links { is_local, directories, may_learn, to_daemon, questions, held }, to_send)
    }

    /// Takes the directories that a request names, if any, as paths of the daemon's machine.
    pub fn requested(&mut self, directories: impl IntoIterator<Item = PathBuf>) {
        for spelt in directories.into_iter().filter(|path| path.is_absolute()) {
            self.directories.retain(|known| known.spelt != spelt);
            let real = self.is_local.then(|| spelt.canonicalize().ok()).flatten();
            self.directories.insert(0, Directory { spelt, real });
        }
        self.directories.truncate(MAX_DIRECTORIES);
        self.may_learn = !self.is_local && self.directories.iter().any(|known| known.real.is_none());
    }

    /// Takes lines from the daemon, and gives those that can go to the editor now.
    pub fn pass(&mut self, lines: String) -> String {
        if self.questions.is_empty() {
            self.held = lines;
        } else {
            for line in lines.split_inclusive('\n') {
                if !self.learn_from(line) {
                    self.held.push_str(line);
                }
            }
        }
        if self.questions.is_empty() && self.may_learn && (self.held.len() > MAX_SEARCHED || may_hold_path(&self.held))
        {
            self.ask();
        }
        if self.questions.is_empty() { self.release() } else { String::new() }
    }

    /// Gives the lines that are held, for when no answer can come any more.
    pub fn release(&mut self) -> String {
        std::mem::take(&mut self.held)
    }

    /// From each real directory to the editor's name for it.
    pub fn prefixes(&self) -> Prefixes<'_> {
        self.directories.iter().filter_map(|known| Some((known.real.as_deref()?, &*known.spelt))).collect()
    }

    fn ask(&mut self) {
        self.may_learn = false;
        for Directory { spelt, .. } in self.directories.iter().filter(|known| known.real.is_none()) {
            let id = RequestId::from(uuid::Uuid::new_v4().to_string().as_str());
            let query = ListSessions { cwd: Some(spelt.clone()), limit: Some(1), ..ListSessions::default() };
            if self.to_daemon.try_send(Message::request(id.clone(), ListSessions::NAME, Json::of(&query))).is_ok() {
                self.questions.push((id, spelt.clone()));
            }
        }
    }

    /// Says whether the line answers one of the questions.
    fn learn_from(&mut self, line: &str) -> bool {
        let Ok(Message::Response { id, outcome }) = Message::parse(line) else { return false };
        let Some((_, spelt)) = self.questions.extract_if(.., |(asked, _)| *asked == id).next() else { return false };
        let list = outcome.ok().and_then(|result| result.parse::<SessionList>().ok());
        if let Some(known) = self.directories.iter_mut().find(|known| known.spelt == spelt) {
            known.real = list.and_then(|mut list| list.sessions.pop()).map(|session| session.cwd);
        }
        true
    }
}
