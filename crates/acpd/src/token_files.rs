//! The files in which acpd 0.1.0 kept a token. They stay for as long as a failed restart may go back to that version.

use crate::data_dir::{DataDir, read_token};
use acpd_bridge::catalog::{Catalog, TokenDigest, token_digest};
use anyhow::Context;
use std::path::{Path, PathBuf};
use std::{fs, io};

const GENERATED: &str = "token";
/// It stood in for a token that the operator gave.
const STAND_IN: &str = "local-token";

/// The token by which a command reaches a running daemon of that version.
pub fn for_command(dir: &DataDir, has_given_token: bool) -> Option<PathBuf> {
    Some(dir.0.join(if has_given_token { STAND_IN } else { GENERATED })).filter(|path| path.exists())
}

/// The files of a data directory, on their way out.
pub struct TokenFiles {
    dir: PathBuf,
    catalog: Catalog,
    generated: Option<TokenDigest>,
}

impl TokenFiles {
    /// Makes the generated token known to the catalog, and changes nothing that 0.1.0 needs.
    pub async fn stage(dir: &DataDir, catalog: &Catalog) -> anyhow::Result<Self> {
        let path = dir.0.join(GENERATED);
        let has_token = fs::metadata(&path).is_ok_and(|file| file.len() > 0);
        let generated = has_token.then(|| read_token(&path)).transpose()?.map(|token| token_digest(&token));
        if let Some(digest) = generated {
            catalog.stage_generated_token(digest).await?;
        }
        Ok(TokenFiles { dir: dir.0.clone(), catalog: catalog.clone(), generated })
    }

    /// Stores the generated token's digest, and deletes the files. One that the settings name as `in_use` stays.
    pub async fn remove(self, in_use: Option<&Path>) -> anyhow::Result<()> {
        if let Some(digest) = self.generated {
            self.catalog.keep_generated_token(digest).await?;
        }
        let in_use = in_use.and_then(|path| path.canonicalize().ok());
        let files = [GENERATED, STAND_IN].map(|name| self.dir.join(name));
        // A draft was left where that version died while it wrote one.
        for path in files.iter().flat_map(|path| [path.clone(), path.with_extension("new")]) {
            match path.canonicalize() {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Ok(real) if Some(&real) == in_use.as_ref() => {
                    tracing::warn!("Agents can read the token in {}; see `acpd token create`", path.display());
                }
                _ => fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?,
            }
        }
        Ok(())
    }
}
