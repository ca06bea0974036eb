//! Reads an agent's own settings: JSON with comments.

use acpd_wire::Object;
use std::io;
use std::path::Path;

/// Far above any real settings. A repository may hold anything under such a name, a link to `/dev/zero` included.
const MAX_BYTES: u64 = 16 * 1024 * 1024;

/// A missing or blank file is an empty one. The error names the file.
pub(super) fn read(path: &Path) -> io::Result<Object> {
    match text(path).and_then(|text| parse(&text)) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(Object::default())
        }
        read => read.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))),
    }
}

pub(crate) fn text(path: &Path) -> io::Result<String> {
    std::fs::metadata(path).and_then(|found| match found.is_file() && found.len() <= MAX_BYTES {
        true => std::fs::read_to_string(path),
        false => Err(io::Error::other(format!("it is not a regular file of at most {MAX_BYTES} bytes"))),
    })
}

pub(super) fn parse(text: &str) -> io::Result<Object> {
    let mut text = text.trim_start_matches('\u{feff}').to_owned();
    json_strip_comments::strip(&mut text)?;
    Ok(if text.trim().is_empty() { Object::default() } else { serde_json::from_str(&text)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_is_not_read_and_a_blank_file_is_empty() {
        assert!(read(Path::new("/dev/zero")).unwrap_err().to_string().contains("not a regular file"));
        let blank = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&blank, "\r\n// nothing yet\r\n").unwrap();
        assert!(read(blank.path()).unwrap().is_empty());
    }
}
