//! A repository with a history of turns, and ways to look at both.

use acpd_git::{Checkout, Checkpoints, Error, History, Limits, Restored, Totals, Undo};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub const FORCE: Undo = Undo { from: None, unrecorded: None, force: true };

/// Each file's mode and bytes, or a link's target.
pub type Files = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub struct World {
    pub root: PathBuf,
    pub top: PathBuf,
    /// Where the turns happen.
    pub directory: PathBuf,
    pub checkpoints: Checkpoints,
    turns: Cell<u64>,
    _scratch: tempfile::TempDir,
}

pub fn checkpoints_in(data: &Path, max_store_bytes: u64) -> Checkpoints {
    let limits = Limits { max_file_bytes: 1 << 20, max_store_bytes, private: Vec::new() };
    Checkpoints::new(data.join("checkpoints"), data.join("kept"), limits)
}

impl World {
    /// `script` runs in a new repository.
    pub fn new(script: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let (top, checkpoints) = (root.join("repo"), checkpoints_in(&root.join("data"), 1 << 30));
        fs::create_dir(&top).unwrap();
        let world = World { directory: top.clone(), root, top, checkpoints, turns: Cell::new(0), _scratch: scratch };
        world
            .sh(&format!("git init -q -b main; git config user.name A; git config user.email a@example.com\n{script}"));
        world
    }

    /// Runs a script at the top. `save` commits everything.
    pub fn try_sh(&self, script: &str) -> Output {
        let script = format!("save() {{ git add -A; git commit -qm saved; }}\n{script}");
        let mut sh = Command::new("sh");
        sh.args(["-ec", &script]).current_dir(&self.top).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let settings = "'maintenance.auto=false' 'protocol.file.allow=always' 'user.name=A' 'user.email=a@example.com'";
        sh.env("HOME", &self.root).env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_PARAMETERS", settings);
        sh.output().unwrap()
    }

    pub fn sh(&self, script: &str) -> String {
        let output = self.try_sh(script);
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    pub fn history(&self) -> History {
        self.checkpoints.history("one", Checkout::find(&self.directory).unwrap())
    }

    /// Does something with the history, which must leave every `.git` as it is.
    pub fn gently<T>(&self, work: impl FnOnce(History) -> T) -> T {
        let before = files_in(&self.top, true);
        let outcome = work(self.history());
        assert_same(&before, &files_in(&self.top, true));
        outcome
    }

    pub fn turn(&self, script: &str) -> Totals {
        self.turn_of(|| drop(self.sh(script)))
    }

    pub fn turn_of(&self, work: impl FnOnce()) -> Totals {
        let turn = self.turns.get() + 1;
        self.turns.set(turn);
        self.gently(|history| history.begin(turn, || true)).unwrap();
        work();
        self.gently(|history| history.end(turn, || true)).unwrap()
    }

    pub fn undo(&self, undo: Undo) -> Result<Restored, Error> {
        self.gently(|history| history.undo(undo))
    }

    pub fn redo(&self) -> Result<Restored, Error> {
        self.gently(|history| history.redo(false))
    }

    pub fn files(&self) -> Files {
        files_in(&self.top, false)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.top.join(path)).unwrap()
    }

    pub fn changed(&self, turn: Option<u64>) -> Vec<String> {
        self.gently(|history| history.changes(turn)).unwrap().files.into_iter().map(|file| file.path).collect()
    }

    /// Runs a turn, and checks that undo and redo give exactly the files from before and after it.
    pub fn round_trip(&self, script: &str) -> Vec<String> {
        let before = self.files();
        self.turn(script);
        let (after, changed) = (self.files(), self.changed(Some(self.turns.get())));
        self.undo(Undo::default()).unwrap();
        assert_same(&before, &self.files());
        self.redo().unwrap();
        assert_same(&after, &self.files());
        changed
    }

    /// The files that the undo names when it refuses. It must have changed nothing.
    pub fn conflicts(&self, undo: Undo) -> Vec<String> {
        let before = self.files();
        let Err(Error::Conflict { files, .. }) = self.undo(undo) else { panic!("there was no conflict") };
        assert_same(&before, &self.files());
        files
    }

    /// The content of every object in the store.
    pub fn stored(&self) -> String {
        self.sh("for store in ../data/checkpoints/stores/*; do git --git-dir=$store cat-file --batch-all-objects --batch; done")
    }
}

/// The files outside every `.git`, or those inside.
pub fn files_in(top: &Path, in_git: bool) -> Files {
    let (mut files, mut left) = (Files::new(), Vec::from_iter(top.exists().then(|| top.to_owned())));
    while let Some(path) = left.pop() {
        let (found, name) = (fs::symlink_metadata(&path).unwrap(), path.strip_prefix(top).unwrap());
        let is_in_git = name.iter().any(|part| part == ".git");
        if found.is_dir() {
            left.extend(
                fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()).filter(|_| in_git || !is_in_git),
            );
        } else if is_in_git == in_git {
            let link = || fs::read_link(&path).map(|target| target.into_os_string().into_vec()).unwrap_or_default();
            let content = if found.is_file() { fs::read(&path).unwrap() } else { link() };
            files.insert(name.into(), (found.permissions().mode(), content));
        }
    }
    files
}

#[track_caller]
pub fn assert_same(expected: &Files, found: &Files) {
    let show = |it: Option<&(u32, Vec<u8>)>| {
        it.map(|(mode, bytes)| format!("{mode:o} {:.200}", String::from_utf8_lossy(bytes)))
    };
    for path in expected.keys().chain(found.keys()).filter(|path| expected.get(*path) != found.get(*path)).take(1) {
        panic!("{path:?} should be {:?}, and is {:?}", show(expected.get(path)), show(found.get(path)));
    }
}
