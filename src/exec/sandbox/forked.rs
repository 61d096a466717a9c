//! Bounds for a computation of our own whose cost a peer chooses.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Resource, Signal, WaitOptions, kill_process, waitpid};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::run::{LOOK_EVERY, wait_for_news};
use super::{Cancel, lower_rlimit, platform};

const MAX_EXTRA_MEMORY: u64 = 1 << 30;

/// How much longer than its processor time a fork may take on a busy machine.
const PATIENCE: u64 = 20;

/// Runs `compute` in a fork of this process, as a thread could not be stopped. Returns `None` if
/// it was cancelled, or ran out of processor time, memory or stack.
///
/// `compute` must do no I/O, and take no lock that another thread of ours could be holding.
pub fn compute_in_fork<T: Serialize + DeserializeOwned>(
    cpu_seconds: u64,
    cancel: Option<&Cancel>,
    compute: impl FnOnce() -> T,
) -> io::Result<Option<T>> {
    let (mut ours, mut theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let address_space = address_space();
    // SAFETY: the child only computes and allocates, which every libc we run on allows after a
    // fork, and it exits without returning from this function.
    let pid = unsafe { libc::fork() };
    if pid < 0 {
        return Err(io::Error::last_os_error());
    }
    let Some(pid) = Pid::from_raw(pid) else {
        let _ = catch_unwind(AssertUnwindSafe(|| {
            platform::close_all_but([theirs.as_raw_fd()]);
            lower_rlimit(Resource::Core, 0)?;
            lower_rlimit(Resource::Cpu, cpu_seconds)?;
            if let Some(used) = address_space {
                lower_rlimit(Resource::As, used + MAX_EXTRA_MEMORY)?;
            }
            theirs.write_all(&serde_json::to_vec(&compute())?)
        }));
        // SAFETY: this ends the process without running the exit handlers that it inherited.
        unsafe { libc::_exit(0) }
    };
    let _child = KilledOnDrop(pid);
    drop(theirs);

    let deadline = Instant::now() + Duration::from_secs(cpu_seconds * PATIENCE);
    let mut answer = Vec::new();
    while Instant::now() < deadline
        && !wait_for_news(cancel, [ours.as_raw_fd()].into_iter(), LOOK_EVERY)?
    {
        match ours.read_to_end(&mut answer) {
            Ok(_) => return Ok(serde_json::from_slice(&answer).ok()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

/// How much memory this process has mapped, where the system tells.
fn address_space() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(super::usage::number(&status, "VmSize:") << 10)
}

struct KilledOnDrop(Pid);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        // The id stays the child's until it is reaped, so neither call can fail or go astray.
        let _ = kill_process(self.0, Signal::KILL);
        let _ = retry_on_intr(|| waitpid(Some(self.0), WaitOptions::empty()));
    }
}
