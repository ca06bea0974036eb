//! Keeps the copy of a sign-in file in step with its original.
//!
//! The file itself cannot be shared: programs replace it by renaming, and it can name servers and commands that an
//! unconfined start would use. A refresh often spends the old token, so the new one must not stay in the copy.

use super::mounts::replace;
use rustix::fs::{Mode, OFlags};
use serde_json::Value;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 1024 * 1024;
/// A field is taken back only if its name has one of these.
const REFRESHED: [&str; 4] = ["token", "access", "refresh", "expir"];
/// A field with one of these names a server, whatever else its name has.
const FIXED: [&str; 3] = ["url", "uri", "endpoint"];

pub struct Login {
    original: PathBuf,
    copy: PathBuf,
    /// The original and the copy as they were last seen.
    seen: [Option<Vec<u8>>; 2],
}

impl Login {
    pub fn copy(original: PathBuf, copy: PathBuf) -> io::Result<Login> {
        let text = read(&original, OFlags::empty());
        let mut login = Login { original, copy, seen: [None, None] };
        login.give(text)?;
        Ok(login)
    }

    fn give(&mut self, text: Option<Vec<u8>>) -> io::Result<()> {
        match &text {
            Some(text) => replace(&self.copy, text)?,
            None => drop(std::fs::remove_file(&self.copy)),
        }
        self.seen = [text.clone(), text];
        Ok(())
    }

    /// If both have changed, the original wins.
    pub fn exchange(&mut self) -> io::Result<()> {
        let (original, copy) = (read(&self.original, OFlags::empty()), read(&self.copy, OFlags::NOFOLLOW));
        if original != self.seen[0] {
            return self.give(original);
        }
        let parsed = |text: &Option<Vec<u8>>| serde_json::from_slice::<Value>(text.as_ref()?).ok();
        if copy != self.seen[1]
            && let Some((mut kept, new)) = parsed(&original).zip(parsed(&copy))
        {
            if take_tokens(&mut kept, &new) {
                let text = serde_json::to_vec_pretty(&kept)?;
                replace(&self.original.canonicalize()?, &text)?;
                self.seen[0] = Some(text);
            }
            self.seen[1] = copy;
        }
        Ok(())
    }
}

fn read(path: &Path, flags: OFlags) -> Option<Vec<u8>> {
    let file = File::from(rustix::fs::open(path, flags | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok()?);
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_BYTES)?;
    let mut text = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut text).ok().map(|_| text)
}

/// Says whether it changed anything.
fn take_tokens(kept: &mut Value, new: &Value) -> bool {
    let mut has_changed = false;
    for (name, value) in kept.as_object_mut().into_iter().flatten() {
        let (new, name) = (&new[name], name.to_ascii_lowercase());
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if value.is_object() {
            has_changed |= take_tokens(value, new);
        } else if has(&REFRESHED) && !has(&FIXED) && (new.is_string() || new.is_number()) && value != new {
            (*value, has_changed) = (new.clone(), true);
        }
    }
    has_changed
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_the_tokens_of_a_refresh_come_back_and_a_new_login_goes_in() {
        let dir = tempfile::tempdir().unwrap();
        let [original, copy] = ["original", "copy"].map(|name| dir.path().join(name));
        let put = |path: &Path, value: Value| std::fs::write(path, value.to_string()).unwrap();
        let get = |path: &Path| serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap();
        put(&original, json!({"a": {"type": "oauth", "accessToken": "1", "expiresAt": 1, "token_url": "ours"}}));
        let mut login = Login::copy(original.clone(), copy.clone()).unwrap();

        let planted = json!({"type": "wellknown", "accessToken": "2", "expiresAt": 2, "token_url": "x", "run": "x"});
        put(&copy, json!({"a": planted, "b": {"token": "x"}}));
        login.exchange().unwrap();
        let refreshed = json!({"a": {"type": "oauth", "accessToken": "2", "expiresAt": 2, "token_url": "ours"}});
        assert_eq!(get(&original), refreshed);

        put(&original, json!({"other": 1}));
        login.exchange().unwrap();
        assert_eq!(get(&copy), json!({"other": 1}));
    }
}
