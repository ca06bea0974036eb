//! Reads an agent's own settings: JSON with comments.

use acpd_wire::Object;
use std::io;
use std::path::Path;

/// A missing file is an empty one. The error names the file.
pub(super) fn read(path: &Path) -> io::Result<Object> {
    let parse = |text: String| -> io::Result<Object> {
        let mut text = text.trim_start_matches('\u{feff}').to_owned();
        json_strip_comments::strip(&mut text)?;
        Ok(serde_json::from_str(&text)?)
    };
    match std::fs::read_to_string(path).and_then(parse) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(Object::default())
        }
        read => read.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))),
    }
}
