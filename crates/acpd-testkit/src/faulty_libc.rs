//! The C library's file functions, as `acpd-under-test` defines them. Rust's standard library and SQLite are linked
//! into that binary, so they call these. Each makes its system call, unless a test's `Disk` says otherwise.

#![cfg(all(target_os = "linux", target_pointer_width = "64"))]
#![allow(unsafe_code, reason = "each function passes on its caller's pointers, under the contract of C's own")]

use acpd_testkit::disk::{Kind, VARIABLE, Verdict, judge};
use libc::{AT_FDCWD, O_CREAT, c_char, c_int, c_long, c_uint, c_void};
use std::ffi::{CStr, OsStr};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// What a call works on.
enum Subject {
    Descriptor(c_int),
    Path(*const c_char),
}
use Subject::{Descriptor, Path};

impl Subject {
    /// Signal handlers write to pipes and sockets, so for those this neither allocates nor locks.
    unsafe fn path(self) -> Option<PathBuf> {
        match self {
            Path(path) => Some(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()).into()),
            Descriptor(..0) => None,
            Descriptor(fd) => {
                let mode = rustix::fs::fstat(unsafe { BorrowedFd::borrow_raw(fd) }).ok()?.st_mode & libc::S_IFMT;
                let is_on_disk = matches!(mode, libc::S_IFREG | libc::S_IFDIR);
                is_on_disk.then(|| std::fs::read_link(format!("/proc/self/fd/{fd}")).ok())?
            }
        }
    }
}

/// `call` is given the number of bytes that it may write.
unsafe fn intercept(name: &str, kind: Kind, on: Subject, bytes: usize, call: impl FnOnce(usize) -> c_long) -> c_long {
    static ROOT: std::sync::LazyLock<Option<PathBuf>> =
        std::sync::LazyLock::new(|| std::env::var_os(VARIABLE).map(Into::into));
    match ROOT.as_ref().and_then(|root| judge(root, name, kind, &unsafe { on.path() }?, bytes)) {
        None | Some(Verdict::Pass) => call(bytes),
        Some(Verdict::Short(bytes)) => call(bytes),
        Some(Verdict::Fail) => {
            unsafe { *libc::__errno_location() = if kind == Kind::Write { libc::ENOSPC } else { libc::EIO } };
            -1
        }
    }
}

macro_rules! define {
    ($([$($name:ident),+] $parameters:tt -> $result:ty = $behaviour:tt;)*) => {
        $($(define!(@one $name $parameters -> $result = $behaviour);)+)*
    };
    (@one $name:ident $parameters:tt -> $result:ty = ($kind:expr, $on:expr, $($bytes:ident,)? [$($call:expr),+])) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $parameters -> $result {
            let call = |_allowed: usize| {
                $(let $bytes = _allowed;)?
                unsafe { libc::syscall($($call),+) }
            };
            unsafe { intercept(stringify!($name), $kind, $on, 0 $(+ $bytes)?, call) as $result }
        }
    };
}

define! {
    [open, open64] (path: *const c_char, flags: c_int, mode: c_uint) -> c_int = (
        if flags & O_CREAT == 0 { Kind::Read } else { Kind::Write },
        Path(path),
        [libc::SYS_openat, AT_FDCWD, path, flags, mode]
    );
    [read] (fd: c_int, to: *mut c_void, room: usize) -> isize =
        (Kind::Read, Descriptor(fd), [libc::SYS_read, fd, to, room]);
    [pread, pread64] (fd: c_int, to: *mut c_void, room: usize, at: i64) -> isize =
        (Kind::Read, Descriptor(fd), [libc::SYS_pread64, fd, to, room, at]);
    [write] (fd: c_int, from: *const c_void, bytes: usize) -> isize =
        (Kind::Write, Descriptor(fd), bytes, [libc::SYS_write, fd, from, bytes]);
    [pwrite, pwrite64] (fd: c_int, from: *const c_void, bytes: usize, at: i64) -> isize =
        (Kind::Write, Descriptor(fd), bytes, [libc::SYS_pwrite64, fd, from, bytes, at]);
    [mkdir] (path: *const c_char, mode: c_uint) -> c_int =
        (Kind::Write, Path(path), [libc::SYS_mkdirat, AT_FDCWD, path, mode]);
    [linkat] (dir: c_int, from: *const c_char, to_dir: c_int, to: *const c_char, flags: c_int) -> c_int =
        (Kind::Write, Path(to), [libc::SYS_linkat, dir, from, to_dir, to, flags]);
    [rename] (from: *const c_char, to: *const c_char) -> c_int =
        (Kind::Tidy, Path(to), [libc::SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0]);
    [unlink] (path: *const c_char) -> c_int = (Kind::Tidy, Path(path), [libc::SYS_unlinkat, AT_FDCWD, path, 0]);
    [ftruncate, ftruncate64] (fd: c_int, length: i64) -> c_int =
        (Kind::Tidy, Descriptor(fd), [libc::SYS_ftruncate, fd, length]);
    [fsync] (fd: c_int) -> c_int = (Kind::Sync, Descriptor(fd), [libc::SYS_fsync, fd]);
    [fdatasync] (fd: c_int) -> c_int = (Kind::Sync, Descriptor(fd), [libc::SYS_fdatasync, fd]);
}
