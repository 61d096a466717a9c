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
