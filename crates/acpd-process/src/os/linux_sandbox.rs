//! What a sandbox needs of Linux besides bubblewrap.

use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

const BACKLOG: i32 = 1024;
const ONE_DESCRIPTOR: usize = rustix::cmsg_space!(ScmRights(1));

/// Gives up the session's keyring, which may hold tickets and keys. Safe between `fork` and `exec`.
#[allow(unsafe_code)]
pub fn leave_keyring() {
    // SAFETY: with no name, the call reads no memory.
    unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0) };
}

/// Another process's network.
pub struct NetworkNamespace {
    network: File,
    /// Only a process in this user namespace may enter the network.
    owner: OwnedFd,
}

impl NetworkNamespace {
    #[allow(unsafe_code)]
    pub fn of(pid: u64) -> io::Result<Self> {
        let network = File::open(format!("/proc/{pid}/ns/net"))?;
        // SAFETY: the call takes no memory, and gives a new descriptor which nothing else owns.
        match unsafe { libc::ioctl(network.as_raw_fd(), libc::NS_GET_USERNS) } {
            -1 => Err(io::Error::last_os_error()),
            owner => Ok(NetworkNamespace { network, owner: unsafe { OwnedFd::from_raw_fd(owner) } }),
        }
    }

    /// Listens on all its addresses, which are those of its loopback. Blocks.
    ///
    /// A socket stays in the network where it was made. A process with threads cannot enter a user namespace, so a
    /// child makes the socket and sends it back.
    #[allow(unsafe_code)]
    pub fn listen(&self, port: u16) -> io::Result<TcpListener> {
        let (ours, theirs) = UnixDatagram::pair()?;
        // SAFETY: the child only makes system calls, and then exits.
        let child = match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            0 => unsafe {
                libc::_exit(self.listen_inside(port, theirs.as_fd()).err().map_or(0, |it| it.raw_os_error()))
            },
            child => rustix::process::Pid::from_raw(child),
        };
        let ended =
            rustix::io::retry_on_intr(|| rustix::process::waitpid(child, rustix::process::WaitOptions::empty()))?;
        if let Some(code @ 1..) = ended.and_then(|(_, status)| status.exit_status()) {
            return Err(io::Error::from_raw_os_error(code));
        }
        let mut space = [MaybeUninit::uninit(); ONE_DESCRIPTOR];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let flags = net::RecvFlags::CMSG_CLOEXEC | net::RecvFlags::DONTWAIT;
        net::recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut attached, flags)?;
        let socket = attached.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Ok(socket.ok_or(rustix::io::Errno::MFILE)?.into())
    }

    fn listen_inside(&self, port: u16, parent: BorrowedFd) -> rustix::io::Result<()> {
        move_into_link_name_space(self.owner.as_fd(), Some(LinkNameSpaceType::User))?;
        move_into_link_name_space(self.network.as_fd(), Some(LinkNameSpaceType::Network))?;
        let make = |family| net::socket_with(family, SocketType::STREAM, SocketFlags::NONBLOCK, None);
        let (socket, address) = match make(AddressFamily::INET6) {
            Ok(socket) => sockopt::set_ipv6_v6only(&socket, false).map(|()| (socket, Ipv6Addr::UNSPECIFIED.into()))?,
            Err(_no_ipv6) => (make(AddressFamily::INET)?, Ipv4Addr::UNSPECIFIED.into()),
        };
        net::bind(&socket, &SocketAddr::new(address, port))?;
        net::listen(&socket, BACKLOG)?;
        let (mut space, sockets) = ([MaybeUninit::uninit(); ONE_DESCRIPTOR], [socket.as_fd()]);
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&sockets));
        net::sendmsg(parent, &[IoSlice::new(&[0])], &mut attached, net::SendFlags::empty()).map(drop)
    }
}

/// Makes a special file that gives a reader nothing. No mode keeps root out, so root gets a null device if
/// opening it `may_succeed`.
pub fn make_unreadable_file(path: &std::path::Path, mode: u32, may_succeed: bool) -> io::Result<()> {
    use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};
    let make = |kind, device| mknodat(CWD, path, kind, Mode::from_raw_mode(mode), device);
    if may_succeed && make(FileType::CharacterDevice, makedev(1, 3)).is_ok() {
        return Ok(());
    }
    Ok(make(FileType::Socket, 0)?)
}
