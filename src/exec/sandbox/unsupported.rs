//! Systems other than Linux, which have no sandbox and no supervisor.

use std::io;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::process::Command;

use super::{Process, Workspace};

/// There is none.
#[derive(Clone, Copy, Debug)]
pub enum Isolation {}

impl Isolation {
    pub fn candidates() -> Result<Vec<Isolation>, String> {
        Err("it needs Linux".to_owned())
    }
}

/// Returns false: the process will have no supervisor.
pub fn prepare(
    _: &mut Command,
    _: &Process,
    _: &Workspace,
    _: Option<(Isolation, &[PathBuf])>,
    _: RawFd,
) -> io::Result<bool> {
    Ok(false)
}

/// Lets a fork go of our locks and sockets.
pub fn close_all_but<const N: usize>(kept: [RawFd; N]) {
    let listed = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> =
        listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| !kept.contains(fd)) {
        // SAFETY: the fork never returns to the code that owns the descriptor.
        unsafe { libc::close(fd) };
    }
}
