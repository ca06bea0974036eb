//! What every sandbox shows of the machine: the system, the toolchains, the package caches and the agent's program.

use crate::agent::presets::{AgentSpec, settings_file};
use acpd_process::sandbox::{Access, Sandbox};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The variables that every confined program inherits.
pub const BASICS: [&str; 30] = [
    "PATH",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "TERM",
    "NO_COLOR",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "GIT_AUTHOR_*",
    "GIT_COMMITTER_*",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "GOPATH",
    "GOROOT",
    "JAVA_HOME",
    "NVM_DIR",
    "PYENV_ROOT",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
];
/// Those among them that name something to read.
const READ_VARIABLES: &str =
    "RUSTUP_HOME GOROOT JAVA_HOME NVM_DIR PYENV_ROOT SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE";
/// Those that name a directory to write in, which may lie outside the home directory.
const PRIVATE_VARIABLES: &str = "XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME CARGO_HOME GOPATH";
pub const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

const SYSTEM: &str = "/usr /etc /opt /sys /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store /home/linuxbrew";
/// Under the home directory.
const TOOLCHAINS: &str = ".rustup .nvm .pyenv .rbenv .asdf .volta .sdkman/candidates .config/git/ignore .config/mise \
                          .local/share/mise .local/share/fnm .local/share/uv/python .local/share/uv/tools \
                          .local/share/pipx .local/share/pnpm/global .bun/install/global";
const CACHES: &str = ".npm/_cacache .npm/_npx .m2/repository .gradle/caches .gradle/wrapper .bun/install/cache \
                      .local/share/pnpm/store .yarn/berry/cache";
/// Under the cache directory.
const XDG_CACHES: &str = "pip uv yarn go-build node/corepack ms-playwright";
/// They name mirrors, and often passwords too.
const PACKAGE_SETTINGS: &str = ".npmrc .config/pip/pip.conf .pip/pip.conf";
/// These are often links to an install elsewhere. Other links on `PATH` may lead into any project, so they stay broken.
const TOOLS: &str = "node npm npx pnpm yarn bun deno python python3 uv cargo rustc go java ruby git rg";
/// What a `bin` directory's programs load from beside it.
const BESIDE_BIN: &str = "lib lib64 libexec include pyvenv.cfg";

/// `projects` are the directories that a confined agent may have written.
pub fn add(sandbox: &mut Sandbox, spec: &AgentSpec, home: &Path, projects: &[&PathBuf]) {
    let named = |name: &str| sandbox.env.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let all_named = |names: &str| Vec::from_iter(names.split(' ').filter_map(named));
    let under = |top: &Path, names: &str| Vec::from_iter(names.split_whitespace().map(|name| top.join(name)));
    let [cargo, go, cache] = [("CARGO_HOME", ".cargo"), ("GOPATH", "go"), ("XDG_CACHE_HOME", ".cache")]
        .map(|(name, usual)| named(name).unwrap_or_else(|| home.join(usual)));

    let search_path = spec.variable("PATH").unwrap_or_default();
    let programs = std::env::split_paths(&search_path).filter(|path| path.is_absolute());
    let programs = programs.flat_map(|directory| with_its_libraries(directory, home)).chain(install(
        spec,
        &search_path,
        home,
        projects,
    ));
    let read = [under("/".as_ref(), SYSTEM), under(home, TOOLCHAINS), all_named(READ_VARIABLES), programs.collect()];
    let read =
        read.concat().into_iter().filter(|path| !home.starts_with(path) || SYSTEM.split(' ').any(|it| path == it));
    let layered =
        [under(home, CACHES), under(&cache, XDG_CACHES), under(&cargo, "registry git"), under(&go, "pkg/mod")];
    let private = [all_named(PRIVATE_VARIABLES), vec!["/tmp".into(), "/var/tmp".into(), home.into()]];

    sandbox.places.extend(read.map(|path| (path, Access::Read)));
    sandbox.places.extend(layered.concat().into_iter().map(|path| (path, Access::Layered)));
    sandbox.places.extend(private.concat().into_iter().map(|path| (path, Access::Private)));
    // A login shell resets `PATH`, and the person's own profile, which would mend that, is absent.
    sandbox.env.insert("SANDBOX_PATH".into(), search_path);
    sandbox.files.push((home.join(".profile"), "PATH=$SANDBOX_PATH\n".into()));
    if rustix::process::geteuid().is_root() {
        hide_what_only_root_reads("/etc".as_ref(), &mut sandbox.places);
    }
    for path in [under(home, PACKAGE_SETTINGS), under(&cargo, "config.toml")].concat() {
        sandbox.files.extend(settings_file::text(&path).map(|text| (path, without_secrets(&text))));
    }
}

fn with_its_libraries(directory: PathBuf, home: &Path) -> Vec<PathBuf> {
    if let Some(packages) = directory.ancestors().filter(|above| above.ends_with("node_modules")).last() {
        return vec![packages.into()];
    }
    let prefix = directory.parent().filter(|prefix| directory.ends_with("bin") && *prefix != home);
    // The `share` of `~/.local` has every program's data.
    let share = prefix.filter(|prefix| !prefix.ends_with(".local")).map(|prefix| prefix.join("share"));
    let beside = prefix.iter().flat_map(|prefix| BESIDE_BIN.split(' ').map(|name| prefix.join(name))).chain(share);
    beside.chain([directory.clone()]).collect()
}

/// The usual tools, the programs and files that the agent's command names, and the packages that they are part of.
fn install(spec: &AgentSpec, search_path: &str, home: &Path, projects: &[&PathBuf]) -> Vec<PathBuf> {
    let find = |word: &str| match Path::new(word) {
        path if path.is_absolute() => path.is_file().then(|| path.to_owned()),
        _ => which::which_in_global(word, Some(search_path)).ok()?.next(),
    };
    let mut found = Vec::new();
    for spelled in spec.command.iter().map(String::as_str).chain(TOOLS.split(' ')).filter_map(find) {
        let mut links = Vec::new();
        let Ok(real) = acpd_process::resolve_noting(&spelled, &mut links) else { continue };
        // A link in a project could have been made to lead to any secret.
        let leaves =
            |project: &&PathBuf| links.iter().any(|(it, _)| it.starts_with(project)) && !real.starts_with(project);
        for file in [real.clone(), spelled].into_iter().filter(|_| !projects.iter().any(leaves)) {
            let is_packaged =
                |directory: &&Path| directory.ends_with("bin") || directory.iter().any(|it| it == "node_modules");
            let package = file.parent().filter(is_packaged).map(|directory| with_its_libraries(directory.into(), home));
            found.extend(package.into_iter().flatten().chain([file]));
        }
    }
    found
}

/// Root owns the machine's keys and passwords, and so reads them without any privilege.
fn hide_what_only_root_reads(directory: &Path, places: &mut Vec<(PathBuf, Access)>) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        match entry.file_type().ok().filter(|kind| !kind.is_symlink()).and_then(|_| entry.metadata().ok()) {
            Some(found) if found.permissions().mode() & 0o004 == 0 && found.len() > 0 => {
                places.push((entry.path(), Access::Hidden))
            }
            Some(found) if found.is_dir() => hide_what_only_root_reads(&entry.path(), places),
            _ => {}
        }
    }
}

fn without_secrets(settings: &str) -> String {
    let has_secret = |line: &str| {
        let has_password =
            line.split("://").skip(1).any(|rest| rest.split('/').next().is_some_and(|it| it.contains('@')));
        // The sandbox's own proxy leads to an outer one.
        let words = ["auth", "token", "password", "secret", "credential", "key", "proxy"];
        let name = line.split_once('=').map_or("", |(name, _)| name.rsplit(':').next().unwrap_or(name)).to_lowercase();
        has_password || line.to_lowercase().contains("token") || words.iter().any(|word| name.contains(word))
    };
    settings.lines().filter(|line| !has_secret(line)).flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mirror_is_kept_and_its_password_is_not() {
        let kept = "registry=https://proxy.example/npm/\n@team:registry=https://npm.example/\n[registries.own]\n";
        let lost =
            "//npm.example/:_authToken=s\r\n_auth=s\nown = { token = \"s\" }\nindex-url = https://me:s@pypi.example/\n";
        assert_eq!(super::without_secrets(&format!("{kept}{lost}")), kept);
    }
}
