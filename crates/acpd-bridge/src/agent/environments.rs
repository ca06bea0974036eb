//! The environments that editors have given for their directories. They are kept in memory only.

use super::channel::{Channel, ChannelFactory, Launch};
use super::presets::{self, AgentSpec};
use crate::workspace::Workspaces;
use crate::{Error, Result};
use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// For all directories together. A usual environment has a few kilobytes.
const MAX_BYTES: usize = 16 * 1024 * 1024;

/// All the variables that the programs in a directory inherit, in place of the daemon's own.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// Leaves out what no program inherits from the daemon either, and what no system would take.
    fn inheritable(mut self) -> Self {
        self.0.retain(|name, value| {
            let is_valid = !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
            is_valid && name != "PWD" && !name.starts_with("ACPD_") && !presets::is_private_variable(name)
        });
        self
    }

    /// Tells one environment from another, and reveals neither.
    pub(crate) fn fingerprint(&self) -> String {
        format!("{:x}", Sha256::digest(acpd_wire::Json::of(self).text()))
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|(name, value)| name.len() + value.len()).sum()
    }

    fn assignments(&self) -> impl Iterator<Item = (String, Option<String>)> {
        self.0.iter().map(|(name, value)| (name.clone(), Some(value.clone())))
    }

    pub(crate) fn variables(&self) -> BTreeMap<String, String> {
        self.0.clone()
    }

    /// The preset sees the variables as the operator's, and the agent's own table still beats them.
    pub(crate) fn under(&self, spec: &AgentSpec) -> AgentSpec {
        AgentSpec { env: self.assignments().chain(spec.env.iter().cloned()).collect(), ..spec.clone() }
    }

    pub(crate) fn launch(&self, spec: &AgentSpec, cwd: &Path) -> Launch {
        let mut launch = self.under(spec).launch(cwd);
        launch.env.splice(..0, self.removals());
        launch
    }

    fn removals(&self) -> impl Iterator<Item = (String, Option<String>)> {
        let own = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        own.filter(|name| name != "PWD" && !self.0.contains_key(name)).map(|name| (name, None))
    }
}

impl FromIterator<(String, String)> for Environment {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(variables: T) -> Self {
        Environment(variables.into_iter().collect())
    }
}

/// By canonical directory.
pub type Environments = BTreeMap<PathBuf, Arc<Environment>>;

pub(crate) struct GivenEnvironments {
    given: RwLock<Environments>,
    workspaces: Arc<Workspaces>,
}

impl GivenEnvironments {
    pub fn new(given: Environments, workspaces: Arc<Workspaces>) -> Self {
        GivenEnvironments { given: given.into(), workspaces }
    }

    pub fn all(&self) -> Environments {
        self.given.read().clone()
    }

    /// That of the nearest directory around `cwd`, within the same workspace.
    pub fn around(&self, cwd: &Path) -> Option<Arc<Environment>> {
        let given = self.given.read();
        let (directory, environment) = cwd.ancestors().find_map(|directory| given.get_key_value(directory))?;
        directory.starts_with(self.workspaces.root_of(cwd)?).then(|| environment.clone())
    }

    pub fn set(&self, directory: PathBuf, environment: Environment, replace: bool) -> Result<()> {
        let (mut given, environment) = (self.given.write(), environment.inheritable());
        given.retain(|directory, _| self.workspaces.root_of(directory).is_some());
        if !replace && given.contains_key(&directory) {
            return Ok(());
        }
        let others = given.iter().filter(|(other, _)| **other != directory);
        let bytes: usize = others.map(|(other, given)| other.as_os_str().len() + given.bytes()).sum();
        if bytes + environment.bytes() > MAX_BYTES {
            return Err(Error::Invalid(format!(
                "The editors' environments would be over the limit of {MAX_BYTES} bytes; `acpd stop` forgets them"
            )));
        }
        given.insert(directory, environment.into());
        Ok(())
    }
}

/// Gives terminals and shell commands the environment of their directory. An agent's comes with its launch, and a
/// confined command's with its sandbox.
pub(crate) struct InEnvironments(pub Arc<dyn ChannelFactory>, pub Arc<GivenEnvironments>);

impl ChannelFactory for InEnvironments {
    fn open(&self, mut launch: Launch) -> BoxFuture<'_, io::Result<Channel>> {
        if let Some(environment) = self.1.around(&launch.cwd).filter(|_| launch.terminal && launch.sandbox.is_none()) {
            launch.env.splice(..0, environment.removals().chain(environment.assignments()));
        }
        self.0.open(launch)
    }

    fn confines(&self) -> bool {
        self.0.confines()
    }

    fn adopt(&self) -> BoxFuture<'_, Vec<Channel>> {
        self.0.adopt()
    }
}
