//! What in a directory the person's own git would trust, so that a confined program must not write it.

use crate::Checkout;
use crate::git::Git;
use crate::name::{as_path, records, shown};
use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The search for repositories inside a directory goes broad first, and reads this many directories at most.
const MAX_DIRECTORIES: usize = 400;
const MAX_ENTRIES: usize = 20_000;
/// The person's settings that a confined git needs to make the same commits. None holds a secret.
const PASSED_ON: [&str; 11] = [
    "user.name",
    "user.email",
    "core.autocrlf",
    "core.eol",
    "core.excludesfile",
    "core.attributesfile",
    "core.hookspath",
    "init.defaultbranch",
    "filter.lfs.clean",
    "filter.lfs.smudge",
    "filter.lfs.process",
];
/// The last words of the settings whose value is a command.
const COMMANDS: [&str; 8] = ["fsmonitor", "clean", "smudge", "process", "driver", "textconv", "command", "external"];

/// What git does in one directory.
#[derive(Debug, Default)]
pub struct Exposure {
    /// Git runs these, or takes settings from them. Some do not exist yet.
    pub trusted: Vec<PathBuf>,
    /// A confined git must be able to read these.
    pub needed: Vec<PathBuf>,
    /// The text of a `.gitconfig` for a confined git.
    pub settings: String,
}

impl Exposure {
    /// Without the `git` program, it finds only the repositories.
    pub fn of(directory: &Path) -> Exposure {
        let mut exposure = Exposure::default();
        let checkout = Checkout::find(directory);
        exposure.read_settings(checkout.as_ref().map_or(directory, Checkout::top), true);
        for checkout in checkout.into_iter().chain(inner_checkouts(directory)) {
            exposure.add_repository(&checkout, directory);
        }
        exposure
    }

    fn add_repository(&mut self, checkout: &Checkout, directory: &Path) {
        let dot_git = checkout.top.join(".git");
        if self.trusted.contains(&dot_git) {
            return;
        }
        self.trusted.extend([dot_git, checkout.git_dir.clone(), checkout.common_dir.clone()]);
        let hooks = fs::read_dir(checkout.common_dir.join("hooks")).into_iter().flatten().flatten();
        let linked = hooks.filter(|hook| hook.file_type().is_ok_and(|it| it.is_symlink()));
        self.trusted.extend(linked.filter_map(|hook| hook.path().canonicalize().ok()));
        // Asking git about each of many repositories would slow the start, and few have such settings.
        let settings = fs::read_to_string(checkout.common_dir.join("config")).unwrap_or_default().to_lowercase();
        let names_files = COMMANDS.iter().chain(&["hookspath", "[include"]).any(|word| settings.contains(word));
        if names_files && !directory.starts_with(&checkout.top) {
            self.read_settings(&checkout.top, false);
        }
        let modules = checkout.top.join(".gitmodules");
        if modules.symlink_metadata().is_ok() {
            // Without that file, the next sandbox would not look for submodules.
            self.trusted.push(modules);
            self.add_submodules(&checkout.top, &checkout.gitlinks().unwrap_or_default(), directory);
        }
    }

    pub(crate) fn add_submodules(&mut self, top: &Path, paths: &[Vec<u8>], directory: &Path) {
        for inner in paths.iter().map(|path| top.join(as_path(path))) {
            match Checkout::at(&inner) {
                Some(checkout) => self.add_repository(&checkout, directory),
                // Git would take a repository that appears in an empty submodule for that submodule.
                None => self.trusted.push(inner),
            }
        }
    }

    fn read_settings(&mut self, top: &Path, is_own: bool) {
        let listed = Git::at(top).args("config -z --list --show-origin").output().unwrap_or_default();
        let listed = Vec::from_iter(listed.split(|byte| *byte == 0).map(String::from_utf8_lossy));
        let from = |base: &Path, path: &str| match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => base.join(path),
        };
        for [origin, setting] in listed.as_chunks::<2>().0 {
            let Some((key, value)) = setting.split_once('\n').filter(|(_, value)| !value.is_empty()) else { continue };
            let (section, name) = key.rsplit_once('.').unwrap_or_default();
            if key == "core.hookspath" {
                self.trusted.push(from(top, value));
            } else if section.starts_with("include") && name == "path" {
                let file = top.join(origin.trim_start_matches("file:"));
                self.trusted.push(from(file.parent().unwrap_or(top), value));
            } else if COMMANDS.contains(&name) {
                let words = value.split([' ', '"', '\'']).filter_map(|word| from(top, word).canonicalize().ok());
                self.trusted.extend(words.filter(|path| path.is_file()));
            }
            if is_own && PASSED_ON.contains(&key) {
                let is_path = section == "core" && (name.ends_with("file") || name.ends_with("path"));
                self.needed.extend(is_path.then(|| from(top, value)).filter(|path| !path.starts_with(top)));
                let value = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
                let section =
                    section.split_once('.').map_or(section.into(), |(kind, name)| format!("{kind} \"{name}\""));
                self.settings += &format!("[{section}]\n\t{name} = \"{value}\"\n");
            }
        }
    }
}

/// The repositories in a checkout that are not ignored and whose `.git` has changed since `time`.
pub fn repositories_made(checkout: &Checkout, time: SystemTime) -> crate::Result<Vec<String>> {
    let list = Git::at(&checkout.top).without_hooks().args("ls-files -z -v -c -o --exclude-standard --sparse");
    let listed = checkout.within(list).output()?;
    // One that a confined agent has committed is in the index, marked as unchanged.
    let paths = records(&listed).filter(|record| record.starts_with(b"h ") || record.ends_with(b"/"));
    let is_new = |path: &&[u8]| {
        let changed = checkout.top.join(as_path(path)).join(".git").symlink_metadata().map(|found| found.ctime());
        changed.is_ok_and(|changed| UNIX_EPOCH + Duration::from_secs(changed.unsigned_abs() + 1) >= time)
    };
    Ok(paths.filter_map(|record| record.get(2..)).filter(is_new).map(shown).collect())
}

/// The work trees below `directory`, as far as a short search finds them.
fn inner_checkouts(directory: &Path) -> Vec<Checkout> {
    let (mut found, mut waiting, mut entries) = (Vec::new(), VecDeque::from([directory.to_owned()]), 0..MAX_ENTRIES);
    for _ in 0..MAX_DIRECTORIES {
        let Some(next) = waiting.pop_front() else { break };
        for (entry, _) in fs::read_dir(&next).into_iter().flatten().flatten().zip(&mut entries) {
            let name = entry.file_name();
            if name == ".git" {
                found.extend(Checkout::at(&next));
            } else if entry.file_type().is_ok_and(|it| it.is_dir()) && name != "node_modules" && name != "target" {
                waiting.push_back(entry.path());
            }
        }
    }
    found
}
