//! Finds what a confined turn has left deeper in a project, where no mount can keep it from being made.

use crate::Checkout;
use crate::exposure::directories_near;
use crate::git::Git;
use crate::name::{as_path, bytes, records, shown};
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// What would run outside, if someone started git or an agent beside it.
#[derive(Debug, Default)]
pub struct Planted {
    /// The directories that have become repositories, bare ones too.
    pub repositories: BTreeSet<String>,
    /// The paths of agents' settings.
    pub settings: BTreeSet<String>,
}

impl Planted {
    /// Looks for what has changed since `time` wherever git lists a file, and in the ignored directories near the top.
    /// `names` are those of agents' settings. They are guarded in `start` and above it.
    pub fn since(time: SystemTime, checkout: &Checkout, start: &Path, names: &[&str]) -> crate::Result<Planted> {
        let list = Git::inspecting(&checkout.top).args("ls-files -z -c -o --exclude-standard --sparse");
        let listed = checkout.within(list).output()?;
        let own = checkout.directory();
        let mut paths = BTreeSet::from_iter(directories_near(&own));
        for path in records(&listed).map(|path| checkout.top.join(as_path(path))) {
            // Few files have to be looked at: settings, and what may be a repository that git does not enter.
            let is_setting = path.iter().any(|part| names.iter().any(|name| part == *name));
            for path in path.ancestors().skip(usize::from(!is_setting && !bytes(&path).ends_with(b"/"))) {
                if !path.starts_with(&own) || !paths.insert(path.into()) {
                    break;
                }
            }
        }
        paths.extend(checkout.gitlinks()?.iter().map(|path| checkout.top.join(as_path(path))));

        let is_new = |path: &Path| {
            let changed = path.symlink_metadata().map(|found| found.ctime().unsigned_abs());
            changed.is_ok_and(|changed| UNIX_EPOCH + Duration::from_secs(changed + 1) >= time)
        };
        let named = |path: &Path| match path.strip_prefix(&checkout.top).map(bytes) {
            Ok(b"") | Err(_) => ".".to_owned(),
            Ok(path) => shown(path.strip_suffix(b"/").unwrap_or(path)),
        };
        let is_open = |setting: &&Path| {
            names.iter().any(|name| setting.ends_with(name))
                && setting.parent().is_some_and(|it| !start.starts_with(it))
        };
        let mut planted = Planted::default();
        for path in paths.iter().filter(|path| is_new(path)) {
            let is_bare = path.join("refs").is_dir() && path.join("objects").is_dir() && is_new(&path.join("HEAD"));
            if is_bare || !start.starts_with(path) && is_new(&path.join(".git")) {
                planted.repositories.insert(named(path));
            }
            let made = Vec::from_iter(names.iter().map(|name| path.join(name)).filter(|path| is_new(path)));
            planted.settings.extend(path.ancestors().chain(made.iter().map(AsRef::as_ref)).filter(is_open).map(named));
        }
        Ok(planted)
    }
}
