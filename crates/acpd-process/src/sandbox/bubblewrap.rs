//! Finds `bwrap`, checks that it works here, and makes its command line.

use super::{Held, Sandbox, mounts};
use crate::os;
use std::ffi::OsStr;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// Root would otherwise keep its powers inside.
const ISOLATION: [&str; 4] = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL"];
const APPARMOR_RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

pub(super) struct Bubblewrap {
    program: PathBuf,
    /// Layers take bubblewrap 0.11, and a kernel that lets users mount them.
    pub has_layers: bool,
}

/// Fails with the cause and the remedy unless a sandbox can be made on this machine. Blocks.
pub fn check() -> io::Result<()> {
    Bubblewrap::working().map(drop)
}

impl Bubblewrap {
    /// A failure is not remembered, so a remedy takes effect at once.
    fn working() -> io::Result<&'static Self> {
        static WORKING: OnceLock<Bubblewrap> = OnceLock::new();
        if let Some(working) = WORKING.get().filter(|working| working.program.exists()) {
            return Ok(working);
        }
        let found = Self::find().map_err(|why| io::Error::new(io::ErrorKind::Unsupported, why))?;
        Ok(WORKING.get_or_init(|| found))
    }

    fn find() -> Result<Self, String> {
        if !cfg!(target_os = "linux") {
            return Err("it takes Linux. Run acpd in a Linux virtual machine".into());
        }
        let missing = "the program `bwrap` is not on the daemon's PATH. Install the package bubblewrap";
        // A relative entry of `PATH` would find a program of the project.
        let found = which::which_all_global("bwrap").into_iter().flatten();
        let program = found.into_iter().find(|path| path.is_absolute()).ok_or(missing)?;
        let attempt = |more: &[&str]| {
            let mut command = Command::new(&program);
            command.args(ISOLATION).args(["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]).args(more);
            command.args(["/bin/sh", "-c", ":"]).env_clear().current_dir("/").stdin(Stdio::null());
            let ended = command.output().map_err(|cause| format!("{} cannot be run: {cause}", program.display()))?;
            let said = String::from_utf8_lossy(&ended.stderr);
            let said = said.trim().trim_end_matches('.');
            if ended.status.success() { Ok(()) } else { Err(format!("{said}. {}", remedy())) }
        };
        let has_layers = attempt(&["--overlay-src", "/dev/shm", "--tmp-overlay", "/dev/shm"]).is_ok();
        if !has_layers {
            attempt(&[])?;
        }
        Ok(Bubblewrap { program, has_layers })
    }
}

fn remedy() -> &'static str {
    if std::fs::read_to_string(APPARMOR_RESTRICTION).is_ok_and(|setting| setting.trim() == "1") {
        "AppArmor keeps bwrap from making namespaces. As root, install the package apparmor-profiles, copy \
         /usr/share/apparmor/extra-profiles/bwrap-userns-restrict to /etc/apparmor.d, and load it with apparmor_parser -r"
    } else {
        "bwrap needs user namespaces. On a machine, set the sysctl user.max_user_namespaces above 0. Start a Docker \
         container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt \
         systempaths=unconfined"
    }
}

/// A command line in the making.
pub(super) struct Prepared {
    command: Command,
    /// Options travel in a file, since variables may hold secrets and anyone can read a command line.
    options: Vec<u8>,
    words: Vec<std::ffi::OsString>,
    inherited: Vec<OwnedFd>,
    held: Held,
}

impl Prepared {
    pub fn new(sandbox: &Sandbox, inner: &Command, directory: &Path) -> io::Result<Self> {
        let bubblewrap = Bubblewrap::working()?;
        let (mounts, held) = mounts::prepare(sandbox, bubblewrap)?;
        let words = [inner.get_program()].into_iter().chain(inner.get_args()).map(Into::into).collect();
        let mut command = Command::new(&bubblewrap.program);
        // bwrap itself runs outside, where a variable such as LD_PRELOAD must not reach.
        command.env_clear();
        let mut prepared = Prepared { command, options: Vec::new(), words, inherited: Vec::new(), held };
        ISOLATION.iter().map(OsStr::new).chain(mounts.iter().map(AsRef::as_ref)).for_each(|it| prepared.option(it));
        prepared.option("--chdir");
        prepared.option(directory);
        let base = sandbox.env.iter().map(|(name, value)| (OsStr::new(name), Some(OsStr::new(value))));
        for (name, value) in base.chain(inner.get_envs()) {
            // A NUL would end the option, and begin one that the variable's author chose.
            if [name, value.unwrap_or_default()].iter().any(|text| text.as_encoded_bytes().contains(&0)) {
                return Err(io::Error::new(io::ErrorKind::InvalidInput, "a variable has a NUL byte"));
            }
            prepared.variable(name, value);
        }
        let has_nul = |word: &OsStr| word.as_encoded_bytes().contains(&0);
        if has_nul(directory.as_os_str()) || mounts.iter().any(|word| has_nul(word)) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a path has a NUL byte"));
        }
        Ok(prepared)
    }

    pub fn option(&mut self, word: impl AsRef<OsStr>) {
        self.options.extend(word.as_ref().as_encoded_bytes());
        self.options.push(0);
    }

    pub fn variable(&mut self, name: impl AsRef<OsStr>, value: Option<impl AsRef<OsStr>>) {
        self.option(if value.is_some() { "--setenv" } else { "--unsetenv" });
        self.option(name);
        value.into_iter().for_each(|value| self.option(value));
    }

    /// Adds an option whose value is a descriptor.
    pub fn descriptor(&mut self, option: &str, descriptor: impl Into<OwnedFd>) {
        let descriptor = descriptor.into();
        self.option(option);
        self.option(descriptor.as_raw_fd().to_string());
        self.inherited.push(descriptor);
    }

    /// The command starts a Unix session, which takes it away from any terminal.
    pub fn into_command(self) -> io::Result<(Command, Held)> {
        let Prepared { mut command, options, words, mut inherited, held } = self;
        let mut file = os::anonymous_file()?;
        file.write_all(&options).and_then(|()| file.rewind())?;
        command.arg("--args").arg(file.as_raw_fd().to_string()).arg("--").args(words);
        inherited.push(file.into());
        let prepare = move || {
            rustix::process::setsid()?;
            os::leave_keyring();
            Ok(inherited.iter().try_for_each(|kept| rustix::io::fcntl_setfd(kept, rustix::io::FdFlags::empty()))?)
        };
        // SAFETY: `prepare` only makes system calls; it neither allocates nor takes a lock.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(prepare)
        };
        Ok((command, held))
    }
}
