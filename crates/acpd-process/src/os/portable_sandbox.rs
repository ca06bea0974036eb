//! Other systems have no sandbox, and [`check`](crate::sandbox::check) says so before any of this is reached.

use std::io::{self, ErrorKind};
use std::net::TcpListener;

pub fn leave_keyring() {}

pub enum NetworkNamespace {}

impl NetworkNamespace {
    pub fn of(_pid: u64) -> io::Result<Self> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn listen(&self, _port: u16) -> io::Result<TcpListener> {
        match *self {}
    }
}

pub fn make_unreadable_file(_: &std::path::Path, _: u32, _: bool) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
