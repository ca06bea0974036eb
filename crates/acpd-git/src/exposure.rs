//! What in a directory the person's own git would trust, so that a confined program must not write it.

use crate::Checkout;
use crate::checkout::small_file;
use crate::git::Git;
use crate::name::as_path;
use std::fs;
use std::path::{Path, PathBuf};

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
    /// The tops of the projects in a directory that is not itself in a repository.
    pub projects: Vec<PathBuf>,
    /// The text of a `.gitconfig` for a confined git.
    pub settings: String,
}

impl Exposure {
    /// Without the `git` program, it finds only the repositories.
    pub fn of(directory: &Path) -> Exposure {
        let mut exposure = Exposure::default();
        let checkout = Checkout::find(directory);
        exposure.read_settings(checkout.as_ref().map_or(directory, Checkout::top), true);
        let inner = Vec::from_iter(directories_near(directory).iter().filter_map(|top| Checkout::at(top)));
        exposure.projects.extend(inner.iter().filter(|_| checkout.is_none()).map(|inner| inner.top.clone()));
        for checkout in checkout.into_iter().chain(inner) {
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
        let settings = small_file(&checkout.common_dir.join("config")).unwrap_or_default();
        let settings = String::from_utf8_lossy(&settings).to_lowercase();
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
        // An agent can dress up any other directory as a bare repository, with settings of its own.
        let git = Git::inspecting(if Checkout::at(top).is_some() { top } else { "/".as_ref() });
        let listed = git.args("config -z --list --show-origin").output().unwrap_or_default();
        let listed = Vec::from_iter(listed.split(|byte| *byte == 0).map(String::from_utf8_lossy));
        let from = |base: &Path, path: &str| match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => base.join(path),
        };
        for [origin, setting] in listed.as_chunks::<2>().0 {
            let is_ours = origin.starts_with("command line");
            let Some((key, value)) = setting.split_once('\n').filter(|(_, value)| !value.is_empty() && !is_ours) else {
                continue;
            };
            let (section, name) = key.rsplit_once('.').unwrap_or_default();
            if key == "core.hookspath" {
                // Husky's hooks only call the scripts in the directory above them.
                let hooks = from(top, value);
                self.trusted
                    .extend(hooks.parent().filter(|above| hooks.ends_with("_") && *above != top).map(Into::into));
                self.trusted.push(hooks);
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

/// `directory` and those below it, as far as a short search finds them.
pub(crate) fn directories_near(directory: &Path) -> Vec<PathBuf> {
    let (mut found, mut entries) = (vec![directory.to_owned()], 0..MAX_ENTRIES);
    for place in 0..MAX_DIRECTORIES {
        let Some(next) = found.get(place) else { break };
        for (entry, _) in fs::read_dir(next).into_iter().flatten().flatten().zip(&mut entries) {
            let is_skipped = [".git", "node_modules", "target"].iter().any(|name| entry.file_name() == *name);
            if entry.file_type().is_ok_and(|it| it.is_dir()) && !is_skipped {
                found.push(entry.path());
            }
        }
    }
    found.truncate(MAX_DIRECTORIES);
    found
}
