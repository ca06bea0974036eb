//! Turns a sandbox's places into bubblewrap's mounts.
//!
//! A confined program can rename, or replace by a link, any directory that it can write, except a mount point. So
//! each directory between a writable mount and a mount inside it becomes a mount point too.

use super::bubblewrap::Bubblewrap;
use super::logins::Login;
use super::placeholders::{Guard, Placeholder};
use super::{Access, Held, Sandbox};
use crate::ids::{digest, new_id};
use crate::links::resolve_noting;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

/// What stands at a path, once the links that lead there have been followed.
enum Wish {
    Place(Access),
    Link(PathBuf),
    File(String),
    Login(PathBuf),
}

/// What a mount shows.
#[derive(Clone, PartialEq)]
enum Shown {
    Nothing,
    Readable,
    /// The machine's own files, which can be changed.
    Writable,
    /// This directory of the sandbox's own.
    Own(PathBuf),
}

struct Mounts<'a> {
    sandbox: &'a Sandbox,
    has_layers: bool,
    made: BTreeMap<PathBuf, Shown>,
    options: Vec<OsString>,
    held: Held,
}

/// Also makes the private directories, their files and the placeholders. Blocks.
pub fn prepare(sandbox: &Sandbox, bubblewrap: &Bubblewrap) -> io::Result<(Vec<OsString>, Held)> {
    let options = ["--proc", "/proc", "--dev", "/dev"].map(Into::into).into();
    let mut mounts =
        Mounts { sandbox, has_layers: bubblewrap.has_layers, made: BTreeMap::new(), options, held: Held::default() };
    if rustix::process::geteuid().is_root() {
        mounts.protect_kernel_settings()?;
        mounts
            .options
            .extend(["--uid", "65534", "--gid", "65534"].map(Into::into).into_iter().filter(|_| sandbox.nests));
    }
    for (path, wish) in wishes(sandbox)? {
        let named = |cause: io::Error| io::Error::new(cause.kind(), format!("{}: {cause}", path.display()));
        mounts.fulfil(&path, wish).map_err(named)?;
    }
    mounts.options.extend(["--remount-ro", "/"].map(Into::into));
    Ok((mounts.options, mounts.held))
}

/// In the order of their paths, which puts each directory before what is in it.
fn wishes(sandbox: &Sandbox) -> io::Result<BTreeMap<PathBuf, Wish>> {
    let with = |wanted: Access| sandbox.places.iter().filter(move |(_, it)| *it == wanted).map(|(path, _)| path);
    let places = sandbox.places.iter().map(|(path, access)| (path, Wish::Place(access.clone())));
    let files = sandbox.files.iter().map(|(path, text)| (path, Wish::File(text.clone())));
    let logins = sandbox.logins.iter().map(|path| (path, Wish::Login(path.clone())));
    let (mut wishes, guarded) = (BTreeMap::new(), sandbox.guarded());
    for (spelled, wish) in places.chain(files).chain(logins) {
        if matches!(wish, Wish::Place(Access::Guarded)) && !guarded.contains(spelled) {
            continue;
        }
        let mut links = Vec::new();
        let resolved = match (&wish, spelled.parent().zip(spelled.file_name())) {
            // A copy stands in the place of a link, and not where that leads.
            (Wish::File(_) | Wish::Login(_), Some((parent, name))) => {
                resolve_noting(parent, &mut links).map(|parent| parent.join(name))
            }
            _ => resolve_noting(spelled, &mut links),
        };
        let is_in = |area: &PathBuf| links.iter().any(|(link, _)| link.starts_with(area));
        if matches!(wish, Wish::Place(Access::Guarded)) && with(Access::Write).any(is_in) {
            return Err(io::Error::other(format!(
                "{} is reached through a symbolic link, which a sandbox cannot keep from being replaced. Put the file \
                 itself there, or name it among the paths that the sandbox may write",
                spelled.display()
            )));
        }
        let Ok(path) = resolved else { continue };
        match &wish {
            Wish::Place(Access::Guarded | Access::Hidden) => links.clear(),
            // A confined program may have made a link in a project, to have the next sandbox show where it leads.
            _ if with(Access::Write).chain(with(Access::Hidden)).any(|it| is_in(it) && !path.starts_with(it)) => {
                continue;
            }
            _ => {}
        }
        for (link, target) in links {
            wishes.entry(link).or_insert(Wish::Link(target));
        }
        let is_idle =
            matches!(wish, Wish::Place(Access::Guarded)) && !with(Access::Write).any(|it| path.starts_with(it));
        if !is_idle {
            wishes.insert(path, wish);
        }
    }
    Ok(wishes)
}

impl Mounts<'_> {
    fn around(&self, path: &Path) -> (PathBuf, Shown) {
        let found = path.ancestors().find_map(|above| self.made.get_key_value(above));
        found.map_or(("/".into(), Shown::Nothing), |(above, shown)| (above.clone(), shown.clone()))
    }

    /// Root owns these, and needs no power to change them. Some name a program that the kernel runs outside.
    fn protect_kernel_settings(&mut self) -> io::Result<()> {
        for entry in fs::read_dir("/proc")?.flatten() {
            let is_process = entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
            let may_change = |it: fs::Metadata| it.is_dir() || it.is_file() && !it.permissions().readonly();
            if !is_process && entry.metadata().is_ok_and(may_change) {
                self.options.extend(["--ro-bind".into(), entry.path().into(), entry.path().into()]);
            }
        }
        Ok(())
    }

    fn fulfil(&mut self, path: &Path, wish: Wish) -> io::Result<()> {
        let (_, around) = self.around(path);
        let (is_real, exists) = (matches!(around, Shown::Readable | Shown::Writable), path.exists());
        match wish {
            Wish::Place(Access::Read) if exists && !is_real => self.bind(path, path, Shown::Readable),
            Wish::Place(Access::Write) if exists && around != Shown::Writable => self.bind(path, path, Shown::Writable),
            Wish::Place(Access::Guarded) if around == Shown::Writable => self.guard(path),
            Wish::Place(Access::Hidden) if is_real && exists => self.hide(path, around),
            Wish::Place(Access::Hidden) if around == Shown::Writable => self.guard(path),
            Wish::Place(Access::Layered) if path.is_dir() && self.has_layers && around != Shown::Writable => {
                self.mount(&["--overlay-src".as_ref(), path, "--tmp-overlay".as_ref()], path, true, Shown::Readable)
            }
            Wish::Place(Access::Private) if exists || !is_real => {
                let own = self.sandbox.storage.join(format!("{:016x}", digest(&path.to_string_lossy())));
                DirBuilder::new().recursive(true).mode(0o700).create(&own)?;
                self.bind(&own, path, Shown::Own(own.clone()))
            }
            Wish::Place(Access::Replaced { by }) => self.bind(&by, path, Shown::Own(by.clone())),
            Wish::Link(target) if around == Shown::Nothing => {
                self.options.extend(["--symlink".into(), target.into(), path.into()]);
                Ok(())
            }
            Wish::Link(target) => match self.pin_parents(path)? {
                Some(own) if fs::read_link(&own).ok().as_ref() != Some(&target) => {
                    remove(&own).and_then(|()| symlink(target, own))
                }
                _ => Ok(()),
            },
            Wish::File(text) => self.pin_parents(path)?.map_or(Ok(()), |own| replace(&own, text.as_bytes())),
            Wish::Login(original) => {
                let copy = self.pin_parents(path)?;
                self.held.logins.extend(copy.map(|copy| Login::copy(original, copy)).transpose()?);
                Ok(())
            }
            Wish::Place(_) => Ok(()),
        }
    }

    fn guard(&mut self, path: &Path) -> io::Result<()> {
        // What cannot be created has no children either, and a file in the way could be removed.
        let Some(first) = path.ancestors().take_while(|it| *it == path || !it.is_dir()).last() else { return Ok(()) };
        let kinds =
            [(&self.sandbox.file_names, Placeholder::SpecialFile), (&self.sandbox.socket_names, Placeholder::Socket)];
        let kind = kinds.into_iter().find(|(names, _)| names.iter().any(|name| first.ends_with(name)));
        self.held.guards.push(Guard::of(first, kind.map_or(Placeholder::Directory, |(_, kind)| kind))?);
        if first.is_dir() && self.sandbox.directory_names.iter().any(|name| first.ends_with(name)) {
            return self.show_entries(first);
        }
        self.bind(first, first, Shown::Readable)
    }

    /// Shows a directory's entries in another one, whose mode allows no writing and which ends with the program.
    fn show_entries(&mut self, directory: &Path) -> io::Result<()> {
        self.mount(&["--perms", "0555", "--tmpfs"].map(Path::new), directory, true, Shown::Nothing)?;
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            match fs::read_link(&path) {
                Ok(target) => self.options.extend(["--symlink".into(), target.into(), path.into()]),
                Err(_) => self.bind(&path, &path, Shown::Readable)?,
            }
        }
        Ok(())
    }

    fn hide(&mut self, path: &Path, around: Shown) -> io::Result<()> {
        if around == Shown::Writable {
            self.held.guards.push(Guard::of(path, Placeholder::Directory)?);
        }
        match path.is_dir() {
            true => self.mount(&["--tmpfs".as_ref()], path, true, Shown::Nothing),
            false => self.bind("/dev/null".as_ref(), path, Shown::Nothing),
        }
    }

    fn bind(&mut self, source: &Path, path: &Path, shown: Shown) -> io::Result<()> {
        let option = if matches!(shown, Shown::Writable | Shown::Own(_)) { "--bind" } else { "--ro-bind" };
        self.mount(&[option.as_ref(), source], path, source.is_dir(), shown)
    }

    fn mount(&mut self, words: &[&Path], path: &Path, is_directory: bool, shown: Shown) -> io::Result<()> {
        if let Some(own) = self.pin_parents(path)? {
            let fits = |found: fs::Metadata| if is_directory { found.is_dir() } else { found.is_file() };
            if !fs::symlink_metadata(&own).is_ok_and(fits) {
                remove(&own)?;
                if is_directory { DirBuilder::new().mode(0o700).create(own) } else { replace(&own, &[]) }?;
            }
        }
        self.options.extend(words.iter().chain([&path]).map(Into::into));
        self.made.insert(path.into(), shown);
        Ok(())
    }

    /// In a directory of the sandbox's own, it also gives where `path` is stored.
    fn pin_parents(&mut self, path: &Path) -> io::Result<Option<PathBuf>> {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else { return Ok(None) };
        match self.around(parent) {
            (top, Shown::Writable) if top != parent => self.bind(parent, parent, Shown::Writable).map(|()| None),
            (top, Shown::Own(own)) => {
                let own = own.join(parent.strip_prefix(&top).map_err(io::Error::other)?);
                if top != parent {
                    self.mount(&["--bind".as_ref(), &own], parent, true, Shown::Own(own.clone()))?;
                }
                Ok(Some(own.join(name)))
            }
            _ => Ok(None),
        }
    }
}

/// A directory is only moved aside, since a program may have made it any size or depth.
fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::rename(path, path.with_added_extension(new_id())),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Puts a private file at `path` in one step. It follows no link that stands there.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    new.write_all(content)?;
    if fs::symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
        remove(path)?;
    }
    Ok(new.persist(path).map(drop)?)
}
