//! Changes files in a work tree. All new content is on the disk before the first file is touched, and each file is
//! then replaced in one step. So a full disk changes nothing, and a crash leaves each file whole.

use crate::disk::{Disk, Stat, if_present, make_private_directory, paths_in, replace};
use crate::ledger::Ledger;
use crate::name::{as_path, is_within, join, shown, split, upwards};
use crate::objects::{LINK, Objects, Version};
use crate::{Checkout, Error, Result};
use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, symlinkat, unlinkat};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// The files that are there now.
pub type Found = HashMap<Vec<u8>, Stat>;

/// Written before any new content, so that the next call can clear up after a crash.
#[derive(Default, Serialize, Deserialize)]
struct Staging {
    files: Vec<Vec<u8>>,
    permissions: Vec<(Vec<u8>, u32)>,
}

pub struct Writing<'a> {
    checkout: &'a Checkout,
    ledger: &'a Ledger,
    disk: Disk,
    wanted: &'a BTreeMap<Vec<u8>, Option<Version>>,
    found: &'a Found,
    /// Each new file's temporary path, and its own.
    staged: Vec<(Vec<u8>, &'a [u8])>,
}

impl<'a> Writing<'a> {
    pub fn new(
        checkout: &'a Checkout,
        ledger: &'a Ledger,
        wanted: &'a BTreeMap<Vec<u8>, Option<Version>>,
        found: &'a Found,
    ) -> Result<Self> {
        Ok(Writing { checkout, ledger, disk: Disk::open(&checkout.top)?, wanted, found, staged: Vec::new() })
    }

    fn new_files(&self) -> impl Iterator<Item = (&'a Vec<u8>, &'a Version)> + use<'a> {
        self.wanted.iter().filter_map(|(path, version)| Some((path, version.as_ref()?)))
    }

    fn is_leaving(&self, path: &[u8]) -> bool {
        self.wanted.get(path).is_some_and(Option::is_none)
    }

    /// Fails if a file needs the place of something that is to stay. Not even force removes that.
    pub fn check_way(&mut self) -> Result<()> {
        let mut blocked = Vec::new();
        for (path, _) in self.new_files() {
            let mut is_free = self.found.contains_key(path) || self.will_be_empty(path)?;
            for above in upwards(path).skip(1) {
                is_free &= match self.wanted.get(above) {
                    Some(version) => version.is_none(),
                    None => self.disk.stat(above)?.is_none_or(|stat| stat.is_directory()),
                };
            }
            blocked.extend((!is_free || !is_within(path, &self.checkout.scope)).then_some(path));
        }
        let why = "Something else is in the place of these files; move it away first";
        if blocked.is_empty() { Ok(()) } else { Err(Error::conflict(why, blocked)) }
    }

    fn will_be_empty(&mut self, path: &[u8]) -> Result<bool> {
        match self.disk.stat(path) {
            Ok(Some(stat)) if stat.is_directory() => {
                for name in self.disk.entries(path)? {
                    if !self.will_be_empty(&join(path, &name))? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Ok(Some(_)) => Ok(self.is_leaving(path)),
            other => Ok(other.is_ok()),
        }
    }

    /// Writes the new content under other names, each in the nearest directory that exists.
    pub fn stage(&mut self, objects: &Objects, permissions: &HashMap<Vec<u8>, u32>) -> Result<()> {
        let (files, time) = (Vec::from_iter(self.new_files()), crate::disk::now().as_nanos());
        for (at, (path, _)) in files.iter().enumerate() {
            let directory = upwards(path).skip(1).find(|above| self.disk.directory(above, false).is_ok());
            self.staged.push((join(directory.unwrap_or_default(), format!(".acpd-{time}-{at}").as_bytes()), path));
        }
        let staging = Staging {
            files: self.staged.iter().map(|(temporary, _)| temporary.clone()).collect(),
            permissions: permissions.clone().into_iter().collect(),
        };
        replace(
            &self.ledger.file("staged"),
            &objects.scratch(),
            &serde_json::to_vec(&staging).map_err(io::Error::other)?,
        )?;
        objects.read(&Vec::from_iter(files.iter().map(|(_, version)| &version.oid[..])), |at, content| {
            let ((path, version), (parent, name)) = (files[at], self.disk.parent(&self.staged[at].0)?);
            if version.mode == LINK {
                let mut target = Vec::new();
                content.read_to_end(&mut target)?;
                return Ok(symlinkat(target, parent, name).map_err(io::Error::from)?);
            }
            let present = self.found.get(path).filter(|stat| stat.git_mode() != Some(LINK));
            let exact = permissions_for(version, present, permissions.get(path).copied());
            let first = match exact {
                Some(_) => Mode::from_raw_mode(0o600),
                None => Mode::from_raw_mode(if version.mode & 0o100 == 0 { 0o666 } else { 0o777 }),
            };
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(openat(parent, name, flags, first).map_err(io::Error::from)?);
            io::copy(content, &mut file)?;
            if let Some(Stat { owner: (user, group), .. }) = present {
                // Only root may give a file away.
                drop(std::os::unix::fs::fchown(&file, Some(*user), Some(*group)));
            }
            exact.map_or(Ok(()), |mode| file.set_permissions(fs::Permissions::from_mode(mode)))?;
            Ok(file.sync_all()?)
        })
    }

    /// A file that someone has just saved holds something that is not in the store.
    pub fn check_unchanged(&mut self) -> Result<()> {
        let wanted = self.wanted;
        let changed = Vec::from_iter(wanted.keys().filter(|path| !self.is_unchanged(path)));
        if changed.is_empty() {
            Ok(())
        } else {
            Err(Error::conflict("These files are being edited right now", changed))
        }
    }

    fn is_unchanged(&mut self, path: &[u8]) -> bool {
        // Removing one of a file's hard links sets the time of change for all of them.
        let key = |stat: &Stat| (stat.inode, stat.size, stat.modified, stat.mode);
        let now = self.disk.stat(path).map(|stat| stat.filter(|stat| !stat.is_directory()));
        now.is_ok_and(|now| now.as_ref().map(key) == self.found.get(path).map(key))
    }

    pub fn put_in_place(&mut self) -> Result<()> {
        let wanted = self.wanted;
        let leaving = Vec::from_iter(wanted.keys().filter(|path| self.is_leaving(path)));
        let just_edited = |path| Error::Unavailable(format!("{} has just been edited", shown(path)));
        for path in &leaving {
            self.is_unchanged(path).then_some(()).ok_or_else(|| just_edited(path))?;
            let (parent, name) = self.disk.parent(path)?;
            unlinkat(parent, name, AtFlags::empty()).map_err(io::Error::from)?;
        }
        let mut sources = Disk::open(&self.checkout.top)?;
        for (temporary, path) in self.staged.clone() {
            self.remove_empty_directories(path)?;
            self.is_unchanged(path).then_some(()).ok_or_else(|| just_edited(path))?;
            let ((from, from_name), (directory, name)) = (sources.parent(&temporary)?, split(path));
            renameat(from, from_name, self.disk.directory(directory, true)?, name).map_err(io::Error::from)?;
        }
        // As git does, it takes away the directories that this has emptied.
        for path in leaving {
            let mut above = upwards(path).skip(1).take_while(|above| above.len() > self.checkout.scope.len());
            drop(above.try_for_each(|directory| self.remove_directory(directory)));
        }
        Ok(if_present(fs::remove_file(self.ledger.file("staged"))).map(drop)?)
    }

    fn remove_empty_directories(&mut self, path: &[u8]) -> io::Result<()> {
        if self.disk.stat(path)?.is_some_and(|stat| stat.is_directory()) {
            self.disk.entries(path)?.iter().try_for_each(|name| self.remove_empty_directories(&join(path, name)))?;
            self.remove_directory(path)?;
        }
        Ok(())
    }

    fn remove_directory(&mut self, path: &[u8]) -> io::Result<()> {
        self.disk.forget();
        let (parent, name) = self.disk.parent(path)?;
        Ok(unlinkat(parent, name, AtFlags::REMOVEDIR)?)
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        drop(remove_staged(self.ledger, self.checkout));
    }
}

/// A file keeps the permissions that it has, except that it may become executable or stop being so.
fn permissions_for(version: &Version, present: Option<&Stat>, earlier: Option<u32>) -> Option<u32> {
    let fits = |mode: &u32| mode & 0o100 == version.mode & 0o100;
    let present = present.map(|stat| stat.mode & 0o7777);
    let flipped = |mode: u32| if mode & 0o100 == 0 { mode | 0o100 | (mode & 0o044) >> 2 } else { mode & !0o111 };
    present.filter(fits).or(earlier.filter(fits)).or(present.or(earlier).map(flipped))
}

fn staging(ledger: &Ledger) -> Staging {
    fs::read(ledger.file("staged")).ok().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default()
}

/// What a restore that was cut short meant to give the files that it makes.
pub fn intended_permissions(ledger: &Ledger) -> HashMap<Vec<u8>, u32> {
    staging(ledger).permissions.into_iter().collect()
}

/// Removes the temporary files of a restore that did not finish.
pub fn remove_staged(ledger: &Ledger, checkout: &Checkout) -> Result<()> {
    let files = staging(ledger).files;
    if !files.is_empty() {
        let mut disk = Disk::open(&checkout.top)?;
        for path in &files {
            drop(disk.parent(path).map(|(parent, name)| unlinkat(parent, name, AtFlags::empty())));
        }
    }
    Ok(())
}

/// Copies versions to plain files under `directory`. A link becomes a file that holds its target.
pub fn keep(objects: &Objects, directory: &Path, files: &[(&Vec<u8>, &Version)]) -> Result<()> {
    let copied = objects.read(&Vec::from_iter(files.iter().map(|(_, version)| &version.oid[..])), |at, content| {
        let path = directory.join(as_path(files[at].0));
        make_private_directory(path.parent().unwrap_or(directory))?;
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        io::copy(content, &mut file)?;
        Ok(file.sync_all()?)
    });
    copied.inspect_err(|_| drop(fs::remove_dir_all(directory)))
}

/// Removes the copies under `kept` that are back in the work tree, byte for byte.
pub fn release_kept(kept: &Path, top: &Path) {
    release(kept, top);
    drop(kept.parent().map(fs::remove_dir));
}

fn release(copy: &Path, original: &Path) {
    if copy.is_dir() {
        for inner in paths_in(copy).unwrap_or_default() {
            release(&inner, &original.join(inner.file_name().unwrap_or_default()));
        }
        drop(fs::remove_dir(copy));
    } else if original.is_file() && are_equal(copy, original).unwrap_or(false) {
        drop(fs::remove_file(copy));
    }
}

pub(crate) fn are_equal(one: &Path, other: &Path) -> io::Result<bool> {
    let mut files = [File::open(one)?, File::open(other)?];
    loop {
        let mut parts = [Vec::new(), Vec::new()];
        for (file, part) in files.iter_mut().zip(&mut parts) {
            file.take(1 << 16).read_to_end(part)?;
        }
        if parts[0] != parts[1] || parts[0].is_empty() {
            return Ok(parts[0] == parts[1]);
        }
    }
}
