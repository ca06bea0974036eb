//! Texts that many logs have in common. An agent sends every session the same list of commands.
//!
//! Each has a folder beside the logs, named by its digest. That holds the text, and an empty file for each log that uses it.

use super::block;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

const TEXT_FILE: &str = "text";

/// It keeps a text from being removed while a log takes it up.
static CHANGING: Mutex<()> = Mutex::new(());

fn root(log: &Path) -> PathBuf {
    log.with_file_name("shared")
}

/// It is `None` if the text is missing or damaged.
pub fn read(log: &Path, name: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let is_digest = |name: &&str| name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let Some(name) = str::from_utf8(name).ok().filter(is_digest) else { return Ok(None) };
    match File::open(root(log).join(name).join(TEXT_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => block::read_value(&file?, 0),
    }
}

/// Brings `text` to the disk for as long as `log` lives, and gives its name. A new file is written at `scratch` first.
pub fn keep(log: &Path, text: &[u8], scratch: &Path) -> io::Result<String> {
    let (name, _changing) = (format!("{:x}", Sha256::digest(text)), CHANGING.lock());
    let folder = root(log).join(&name);
    let user = folder.join(log.file_name().unwrap_or_default());
    let is_kept = read(log, name.as_bytes())?.is_some_and(|kept| kept == text);
    if !is_kept {
        fs::create_dir_all(&folder)?;
    }
    File::create(user)?;
    if !is_kept {
        let (mut file, staged) = super::create(scratch)?;
        file.write_all(&block::value(text)?)?;
        file.sync_data()?;
        fs::rename(&staged, folder.join(TEXT_FILE))?;
    }
    folder.ancestors().take(3).try_for_each(|folder| File::open(folder)?.sync_all())?;
    Ok(name)
}

/// Blocks to remove the texts that only this log has used.
pub fn release(log: &Path) -> io::Result<()> {
    let _changing = CHANGING.lock();
    let folders = match fs::read_dir(root(log)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        folders => folders?,
    };
    for folder in folders {
        let folder = folder?.path();
        let user = folder.join(log.file_name().unwrap_or_default());
        if !user.exists() {
            continue;
        }
        // The log's own file goes last, so that a removal that was cut short is found again.
        let is_other = |entry: fs::DirEntry| entry.file_name() != TEXT_FILE && entry.path() != user;
        let is_last = !fs::read_dir(&folder)?.any(|entry| entry.map_or(true, is_other));
        if is_last && folder.join(TEXT_FILE).exists() {
            fs::remove_file(folder.join(TEXT_FILE))?;
        }
        fs::remove_file(user)?;
        if is_last {
            fs::remove_dir(folder)?;
        }
    }
    Ok(())
}
