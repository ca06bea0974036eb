//! Describes the sandbox of a session, from the operator's settings, the agent's needs and the project.
//!
//! Each confined session has an agent process, a home directory and a proxy of its own.

mod project;
mod system;

use super::channel::Launch;
use super::environments::Environment;
use super::presets::needs::{Needs, PROJECT_VARIABLES};
use super::presets::{AgentSpec, is_private_variable};
use crate::workspace::{Workspaces, on_worker};
use crate::{Error, Result, Settings};
use acpd_process::sandbox::{self, Access, Reach, Sandbox};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What a sandbox is made for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Confinement {
    /// It names the sandbox's storage.
    pub id: String,
    /// The session's directory, and then its additional ones.
    pub directories: Vec<PathBuf>,
    pub worktree: Option<PathBuf>,
}

impl Confinement {
    pub fn cwd(&self) -> &Path {
        self.directories.first().map_or(Path::new("/"), |cwd| cwd)
    }
}

pub(crate) struct Sandboxes {
    settings: Arc<Settings>,
    workspaces: Arc<Workspaces>,
    /// Each sandbox has its storage in it.
    pub root: PathBuf,
    /// The programs' factory honours a sandbox.
    is_supported: bool,
}

/// What a description is made from.
struct Facts {
    settings: Arc<Settings>,
    confinement: Confinement,
    storage: PathBuf,
    /// With the editor's environment, if there is one.
    spec: AgentSpec,
    /// The variables that an unconfined program would inherit.
    variables: BTreeMap<String, String>,
    workspaces: Vec<PathBuf>,
    private: Vec<PathBuf>,
}

impl Sandboxes {
    pub fn new(settings: Arc<Settings>, workspaces: Arc<Workspaces>, root: PathBuf, is_supported: bool) -> Self {
        Sandboxes { settings, workspaces, root, is_supported }
    }

    /// Fails with the cause and the remedy unless a session can be confined.
    pub async fn check(&self) -> Result<()> {
        if !self.is_supported {
            return Err(Error::NoSandbox("this bridge starts its agents in a way that cannot be confined".into()));
        }
        on_worker(sandbox::check).await?.map_err(|cause| Error::NoSandbox(cause.to_string()))
    }

    /// Where acpd puts what it has written for the agent to read.
    pub fn handouts(&self, id: &str) -> PathBuf {
        self.root.join(id).join("handouts")
    }

    /// The sandbox for a command of a session. It is that of the agent, without the agent's variables.
    pub async fn for_command(
        &self,
        confinement: &Confinement,
        spec: &AgentSpec,
        environment: Option<Arc<Environment>>,
    ) -> Result<Sandbox> {
        let described = self.describe(confinement, spec, environment, |facts, needs| {
            facts.sandbox(Needs { files: Vec::new(), logins: Vec::new(), ..needs })
        });
        described.await
    }

    pub async fn for_agent(
        &self,
        confinement: &Confinement,
        spec: &AgentSpec,
        environment: Option<Arc<Environment>>,
    ) -> Result<Launch> {
        let own = Vec::from_iter(spec.env.iter().map(|(name, _)| name.clone()));
        let described = self.describe(confinement, spec, environment, move |facts, mut needs| {
            let mut launch = facts.spec.launch(facts.confinement.cwd());
            let is_inherited = |name: &String| is_among(name, &needs.variables) && !is_private_variable(name);
            let inherited = facts.variables.iter().filter(|(name, _)| is_inherited(name));
            let inherited = Vec::from_iter(inherited.map(|(name, value)| (name.clone(), Some(value.clone()))));
            // What only repeats the editor's environment is not the agent's own.
            launch.env.retain(|(name, value)| own.contains(name) || facts.variables.get(name) != value.as_ref());
            launch.env.splice(..0, inherited);
            launch.env.extend(needs.env.drain(..).map(|(name, value)| (name, Some(value))));
            launch.env.retain(|(name, _)| !system::PROXY_VARIABLES.contains(&name.to_lowercase().as_str()));
            Ok(Launch { sandbox: Some(facts.sandbox(needs)?), ..launch })
        });
        described.await
    }

    async fn describe<T: Send + 'static>(
        &self,
        confinement: &Confinement,
        spec: &AgentSpec,
        environment: Option<Arc<Environment>>,
        finish: impl FnOnce(&Facts, Needs) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.check().await?;
        let own = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let variables = environment.as_ref().map_or_else(|| own.collect(), |given| given.variables());
        let facts = Facts {
            settings: self.settings.clone(),
            confinement: confinement.clone(),
            storage: self.root.join(&confinement.id),
            spec: environment.map_or_else(|| spec.clone(), |given| given.under(spec)),
            variables,
            workspaces: self
                .workspaces
                .roots()
                .into_iter()
                .chain(self.workspaces.worktrees().map(Into::into))
                .collect(),
            private: self.workspaces.private_paths().await?,
        };
        let own = spec.env.clone();
        let described = self.workspaces.off_thread_roaming(confinement.cwd(), move || {
            let mut needs = facts.spec.needs(facts.confinement.cwd());
            let inherited = facts.variables.iter().filter(|(name, _)| is_among(name, &needs.variables));
            let assigned = facts.spec.command.iter().filter_map(|word| Some(word.split_once('=')?.0));
            let names =
                inherited.map(|(name, _)| name.as_str()).chain(own.iter().map(|it| it.0.as_str())).chain(assigned);
            for name in Vec::from_iter(names.map(str::to_owned)) {
                facts.spec.variable(&name).iter().for_each(|value| needs.note_server(&name, value));
            }
            finish(&facts, needs)
        });
        described.await?
    }

    /// Removes a sandbox's storage. Call it once nothing runs in the sandbox.
    pub async fn remove(&self, id: &str) {
        let storage = self.root.join(id);
        if let Ok(Err(error)) = on_worker(move || acpd_git::remove_tree(&storage)).await {
            tracing::warn!("the files of a sandbox could not be removed from {}: {error}", self.root.display());
        }
    }
}

impl Facts {
    /// Of two places with one path the later one counts, so the order matters.
    fn sandbox(&self, needs: Needs) -> Result<Sandbox> {
        let (given, Confinement { directories, .. }) = (&self.settings.sandbox, &self.confinement);
        let home = self.spec.home().filter(|home| home.parent().is_some()).unwrap_or("/home/sandbox".into());
        let is_given = |name: &String| is_among(name, &system::BASICS) || is_among(name, &given.env);
        let is_passed = |name: &String| is_given(name) && !name.starts_with("ACPD_");
        let outer_proxy = system::PROXY_VARIABLES.iter().filter_map(|name| {
            Some((name.to_string(), self.spec.variable(&name.to_uppercase()).or_else(|| self.spec.variable(name))?))
        });
        let hosts = given.network.iter().cloned().chain(needs.hosts).collect();
        let mut sandbox = Sandbox {
            storage: self.storage.clone(),
            env: self.variables.clone().into_iter().filter(|(name, _)| is_passed(name)).collect(),
            reach: Reach { hosts, trusted: needs.configured, outer_proxy: outer_proxy.collect() },
            files: needs.files,
            logins: needs.logins,
            file_names: self.spec.settings_that_must_be_files(),
            socket_names: vec![PROJECT_VARIABLES.into()],
            directory_names: needs.directory_names,
            nests: needs.nests,
            places: Vec::new(),
        };
        sandbox.env.insert("HOME".into(), home.to_string_lossy().into());
        let is_own = |root: &&PathBuf| directories.iter().any(|directory| root.starts_with(directory));
        let others = self.workspaces.iter().filter(|root| !is_own(root) && !home.starts_with(root));
        sandbox.places.extend(others.map(|root| (root.clone(), Access::Hidden)));
        let projects = self.workspaces.iter().filter(|root| !home.starts_with(root)).chain(directories);
        system::add(&mut sandbox, &self.spec, &home, &Vec::from_iter(projects));
        sandbox.places.extend(needs.places);
        project::add(&mut sandbox, self, &home)?;
        let handouts = self.storage.join("handouts");
        let mut builder = std::fs::DirBuilder::new();
        std::os::unix::fs::DirBuilderExt::mode(builder.recursive(true), 0o700)
            .create(&handouts)
            .map_err(Error::storage)?;
        sandbox.places.push((handouts, Access::Read));
        sandbox.places.extend(self.private.iter().map(|path| (path.clone(), Access::Hidden)));
        Ok(sandbox)
    }
}

/// Runs git in a session's sandbox.
pub fn for_git(mut sandbox: Sandbox) -> acpd_git::Confine {
    // It would make an older Husky skip its hooks.
    sandbox.env.remove("HUSKY");
    Arc::new(move |git| sandbox.confine(git, Path::new("/")).map(|(git, held)| (git, Box::new(held) as _)))
}

/// A pattern that ends in `*` is a prefix.
fn is_among(name: &str, patterns: &[impl AsRef<str>]) -> bool {
    let fits = |pattern: &str| pattern.strip_suffix('*').map_or(name == pattern, |prefix| name.starts_with(prefix));
    patterns.iter().any(|pattern| fits(pattern.as_ref()))
}
