//! Finds a program and prepares what it inherits.

use crate::channel::Launch;
use crate::os::TreeTag;
use crate::sandbox::{Opening, Sandbox, Upkeep};
use crate::{descriptors, threads};
use serde::{Deserialize, Serialize};
use std::ffi::{CString, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// Changes to the inherited environment, in order.
pub type Environment = Vec<(String, Option<String>)>;

const TOKEN_VARIABLES: [&str; 2] = ["ACPD_TOKEN", "QWEN_SERVER_TOKEN"];

/// Keeps the daemon's tokens and settings, several of which are secret, from a child.
pub fn withhold_secrets(command: &mut Command) {
    let settings = std::env::vars_os().map(|(name, _)| name);
    for name in settings.filter(|name| name.as_encoded_bytes().starts_with(b"ACPD_")) {
        command.env_remove(name);
    }
    for name in TOKEN_VARIABLES {
        command.env_remove(name);
    }
}

/// A launch whose program is known to exist.
#[derive(Debug, Serialize, Deserialize)]
pub struct Program {
    path: OsString,
    cwd: OsString,
    command: Vec<String>,
    env: Environment,
    descriptor_limit: Option<u64>,
    pub terminal: bool,
    sandbox: Option<Sandbox>,
}

impl Program {
    pub async fn find(mut launch: Launch, overrides: &Environment) -> io::Result<Program> {
        launch.env.splice(..0, overrides.iter().cloned());
        launch.env.retain(|(name, _)| !TOKEN_VARIABLES.contains(&name.as_str()));
        launch.cwd = std::path::absolute(Path::new(".").join(launch.cwd))?;
        threads::in_directory(&launch.cwd.clone(), || Program::search(launch)).await
    }

    fn search(Launch { command, cwd, env, terminal, sandbox }: Launch) -> io::Result<Program> {
        let name = command.first().ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "the command is empty"))?;
        let missing = |cause: String| io::Error::new(ErrorKind::NotFound, format!("cannot start `{name}`: {cause}"));
        if !cwd.is_dir() {
            return Err(missing(format!("there is no directory {}", cwd.display())));
        }
        let search_path = match env.iter().rfind(|(name, _)| name == "PATH") {
            Some((_, value)) => value.as_ref().map(OsString::from),
            None if let Some(sandbox) = &sandbox => sandbox.env.get("PATH").map(OsString::from),
            None => std::env::var_os("PATH"),
        };
        let search_path = search_path.unwrap_or_else(|| "/usr/bin:/bin".into());
        let path = which::which_in(name, Some(&search_path), &cwd).map_err(|_| match name.contains('/') {
            true => missing(format!("{} is not an executable file", cwd.join(name).display())),
            false => missing(format!("it is not on PATH ({})", search_path.display())),
        })?;
        Ok(Program {
            path: std::path::absolute(path)?.into(),
            cwd: cwd.into(),
            command,
            env,
            descriptor_limit: descriptors::first_limit(),
            terminal,
            sandbox,
        })
    }

    pub fn name(&self) -> &str {
        self.command.first().map_or("", String::as_str)
    }

    pub fn directory(&self) -> &Path {
        self.cwd.as_ref()
    }

    /// The command that runs it in a new process group, with `tag`, and what its sandbox needs from then on.
    pub async fn command(&self, tag: TreeTag) -> io::Result<(Command, Option<(Upkeep, Opening)>)> {
        let mut command = Command::new(&self.path);
        command.args(self.command.iter().skip(1)).env("PWD", &self.cwd).process_group(0);
        withhold_secrets(&mut command);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let mut confinement = None;
        if let Some(sandbox) = self.sandbox.clone() {
            let directory = self.directory().to_owned();
            let confine = move || sandbox.confine_with_proxy(&command, &directory);
            let (confined, held, opening) = threads::in_directory(self.directory(), confine).await?;
            (command, confinement) = (confined, Some((Upkeep::start(held), opening)));
        }
        let (descriptor_limit, directory) = (self.descriptor_limit, CString::new(self.cwd.as_encoded_bytes())?);
        let prepare = move || {
            // The tag comes first, so that a process that hangs on its directory can be found and killed.
            tag.apply();
            rustix::process::chdir(directory.as_c_str())?;
            descriptor_limit.map_or(Ok(()), |limit| descriptors::set_limit(Some(limit)))
        };
        // SAFETY: `prepare` only makes system calls; it neither allocates nor takes a lock.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(prepare)
        };
        Ok((command, confinement))
    }
}
