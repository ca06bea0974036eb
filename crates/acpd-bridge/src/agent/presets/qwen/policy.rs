//! The permission policy in Qwen's own settings, so that moving from `qwen serve` does not loosen it.

use crate::Policy;
use crate::agent::presets::{AgentSpec, Known, settings_file};
use acpd_wire::Object;
use serde::de::DeserializeOwned;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

const SYSTEM_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/QwenCode/settings.json"
} else {
    "/etc/qwen-code/settings.json"
};

/// `policy.permissionStrategy` and `policy.consensusQuorum`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QwenPolicy {
    /// `None` if no file sets it.
    pub policy: Option<Policy>,
    /// Only under [`Policy::Consensus`].
    pub quorum: Option<usize>,
}

struct Layer {
    path: PathBuf,
    settings: Object,
}

impl Layer {
    fn read(path: PathBuf) -> io::Result<Layer> {
        Ok(Layer { settings: settings_file::read(&path)?, path })
    }
}

impl AgentSpec {
    /// The policy that `qwen serve` would apply in `workspace`; none unless this agent is Qwen.
    ///
    /// As there, the system's settings beat a trusted workspace's, which beat the user's, which beat the system's
    /// defaults. A file that is not JSON, or a bad value, is an error that names the file.
    pub fn qwen_policy(&self, workspace: &Path) -> io::Result<QwenPolicy> {
        if self.known() != Some(Known::Qwen) {
            return Ok(QwenPolicy::default());
        }
        let path = |variable, default: PathBuf| self.variable(variable).map_or(default, PathBuf::from);
        let home = self.home().unwrap_or_else(std::env::temp_dir);
        let user = super::user_directory(self);
        let system = path("QWEN_CODE_SYSTEM_SETTINGS_PATH", SYSTEM_SETTINGS.into());
        let defaults = path("QWEN_CODE_SYSTEM_DEFAULTS_PATH", system.with_file_name("system-defaults.json"));

        let mut layers = vec![Layer::read(system)?, Layer::read(user.join("settings.json"))?, Layer::read(defaults)?];
        let needs_trust =
            layers.iter().find_map(|it| it.settings.child("security").child("folderTrust").get("enabled"));
        let workspace = real(workspace);
        let trust_rules = path("QWEN_CODE_TRUSTED_FOLDERS_PATH", user.join("trustedFolders.json"));
        if workspace != real(&home) && (needs_trust != Some(true) || is_trusted(&workspace, &trust_rules)?) {
            layers.insert(1, Layer::read(workspace.join(".qwen/settings.json"))?);
        }

        let policy = setting(&layers, "permissionStrategy", "first-responder, designated, consensus or local-only")?;
        let quorum = setting(&layers, "consensusQuorum", "a positive integer")?.map(NonZeroUsize::get);
        Ok(QwenPolicy { policy, quorum: quorum.filter(|_| policy == Some(Policy::Consensus)) })
    }
}

fn setting<T: DeserializeOwned>(layers: &[Layer], key: &str, expected: &str) -> io::Result<Option<T>> {
    let found = layers.iter().find_map(|layer| Some((layer, layer.settings.child("policy").raw(key)?.clone())));
    let Some((layer, value)) = found else { return Ok(None) };
    value.parse().map(Some).map_err(|_| {
        let message = format!("{}: policy.{key} is {value}, but must be {expected}", layer.path.display());
        io::Error::new(io::ErrorKind::InvalidData, message)
    })
}

/// The deepest rule that covers `workspace` decides, and distrust wins a tie.
fn is_trusted(workspace: &Path, rules: &Path) -> io::Result<bool> {
    let rules = settings_file::read(rules)?;
    let covering = rules.iter().filter_map(|(folder, level)| {
        let folder = Path::new(folder);
        let (folder, distrusted) = match level.parse().ok()? {
            "TRUST_FOLDER" => (real(folder), false),
            "TRUST_PARENT" => (real(folder.parent()?), false),
            "DO_NOT_TRUST" => (real(folder), true),
            _ => return None,
        };
        workspace.starts_with(&folder).then(|| (folder.components().count(), distrusted))
    });
    Ok(covering.max().is_some_and(|(_, distrusted)| !distrusted))
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::presets::tests::spec;

    /// `ROOT` in a file stands for the directory that holds `home`, `work` and `system`.
    fn policy(files: &[(&str, &str)]) -> io::Result<QwenPolicy> {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path).to_str().unwrap().to_owned();
        for (path, text) in files {
            std::fs::create_dir_all(Path::new(&at(path)).parent().unwrap()).unwrap();
            std::fs::write(at(path), text.replace("ROOT", &at(""))).unwrap();
        }
        let (home, system) = (at("home"), at("system/settings.json"));
        let env = [("HOME", &*home), ("QWEN_HOME", ""), ("QWEN_CODE_SYSTEM_SETTINGS_PATH", &*system)];
        spec("qwen --acp", &env).qwen_policy(&root.path().join("work"))
    }

    const USER: &str = "home/.qwen/settings.json";
    const CONSENSUS: (&str, &str) = ("work/.qwen/settings.json", r#"{"policy":{"permissionStrategy":"consensus"}}"#);

    #[test]
    fn each_key_comes_from_the_strongest_file_that_has_it() {
        let user = "\u{feff}{\r\n// mine\r\n\"policy\":{\"permissionStrategy\":\"designated\",\"consensusQuorum\":3}}";
        let system = ("system/settings.json", r#"{"policy":{"permissionStrategy":"local-only"}}"#);
        let found = |files: &[_]| policy(files).map(|found| (found.policy, found.quorum)).unwrap();
        assert_eq!(found(&[]), (None, None));
        assert_eq!(found(&[(USER, user)]), (Some(Policy::Designated), None));
        assert_eq!(found(&[(USER, user), CONSENSUS]), (Some(Policy::Consensus), Some(3)));
        assert_eq!(found(&[(USER, user), CONSENSUS, system]), (Some(Policy::LocalOnly), None));
    }

    #[test]
    fn an_untrusted_workspace_has_no_say() {
        let user = (USER, r#"{"security":{"folderTrust":{"enabled":true}}}"#);
        let found = |rules| policy(&[user, CONSENSUS, ("home/.qwen/trustedFolders.json", rules)]).unwrap().policy;
        assert_eq!(found("{}"), None);
        assert_eq!(found(r#"{"ROOT/home":"TRUST_PARENT"}"#), Some(Policy::Consensus));
        assert_eq!(found(r#"{"ROOT/work":"DO_NOT_TRUST","ROOT":"TRUST_FOLDER"}"#), None);
    }

    #[test]
    fn a_bad_file_is_named() {
        for text in ["{", r#"{"policy":{"permissionStrategy":"all"}}"#, r#"{"policy":{"consensusQuorum":0}}"#] {
            assert!(policy(&[(USER, text)]).unwrap_err().to_string().contains(USER), "{text}");
        }
    }
}
