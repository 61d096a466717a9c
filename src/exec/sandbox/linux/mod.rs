//! Confinement on Linux, applied between fork and exec.
//!
//! Landlock decides which files can be opened, and seccomp closes sockets and what else Landlock
//! does not cover. Neither stops a process from changing the mode of its user's files, so the
//! process is also set apart from its owner where the machine allows it: see [`Isolation`].
//!
//! Code that runs after the fork only makes system calls, on data that was prepared before it.

mod filesystem;
mod grants;
mod identity;
mod namespaces;
mod seccomp;
mod supervisor;

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use landlock::RulesetCreated;
use rustix::process::{Resource, Uid};

use super::{Limits, Process, Workspace, lower_rlimit};
use grants::Grants;
use namespaces::Namespaces;
use seccomp::Filter;
pub use supervisor::close_all_but;

/// How a process is set apart from its owner.
#[derive(Clone, Copy, Debug)]
pub struct Isolation {
    /// It runs as a user that exists only for this run. Only root can arrange that.
    own_user: bool,
    /// It sees no other process, and every mount but its own is read-only.
    namespaces: bool,
}

impl Isolation {
    /// What is worth trying on this machine, strongest first.
    pub fn candidates() -> Result<Vec<Isolation>, String> {
        if !filesystem::has_landlock() {
            return Err("it needs Linux 5.13 or later with Landlock turned on".to_owned());
        }
        if seccomp::ARCHITECTURE.is_none() {
            return Err("it needs an x86-64 or ARM64 processor".to_owned());
        }
        if !supervisor::is_supported() {
            return Err("it needs /proc, and a kernel with CONFIG_PROC_CHILDREN".to_owned());
        }
        let all = [(true, true), (true, false), (false, true), (false, false)];
        let all = all.map(|(own_user, namespaces)| Isolation { own_user, namespaces });
        let possible = |isolation: &Isolation| !isolation.own_user || identity::can_switch();
        Ok(all.into_iter().filter(possible).collect())
    }

    /// Whether the kernel sees no difference between the process and its owner's others.
    fn is_absent(self) -> bool {
        !self.own_user && !self.namespaces
    }
}

/// Makes `command` start under a supervisor that watches `lifeline`, and confines it if asked.
/// Returns whether there will be a supervisor.
pub fn prepare(
    command: &mut Command,
    process: &Process,
    workspace: &Workspace,
    confinement: Option<(Isolation, &[PathBuf])>,
    lifeline: RawFd,
) -> io::Result<bool> {
    let mut plan = confinement
        .map(|(isolation, hidden)| Plan::new(process, workspace, isolation, hidden))
        .transpose()?;
    if plan.is_none() && !supervisor::is_supported() {
        return Ok(false);
    }
    let after_fork = move || match &mut plan {
        Some(plan) => plan.apply(lifeline),
        None => supervisor::fork(lifeline),
    };
    // SAFETY: the closure takes no lock and allocates nothing.
    unsafe { command.pre_exec(after_fork) };
    Ok(true)
}

/// Everything that confines one process.
struct Plan {
    namespaces: Option<Namespaces>,
    user: Option<Uid>,
    rlimits: [(Resource, u64); 3],
    ruleset: Option<RulesetCreated>,
    filter: Filter,
}

impl Plan {
    fn new(
        process: &Process,
        workspace: &Workspace,
        isolation: Isolation,
        hidden: &[PathBuf],
    ) -> io::Result<Plan> {
        let user = isolation.own_user.then(|| identity::assign(workspace));
        let user = user.transpose()?;
        let mut grants = Grants::new(process, workspace, hidden);
        let namespaces =
            (isolation.namespaces).then(|| Namespaces::new(process, workspace, &mut grants, user));
        Ok(Plan {
            namespaces: namespaces.transpose()?,
            user,
            rlimits: rlimits(process.limits, isolation)?,
            ruleset: Some(filesystem::ruleset(&grants)?),
            filter: Filter::new(process.network, isolation),
        })
    }

    fn apply(&mut self, lifeline: RawFd) -> io::Result<()> {
        let mut ruleset = self.ruleset.take().ok_or(io::ErrorKind::InvalidInput)?;
        if let Some(namespaces) = &self.namespaces {
            namespaces.unshare()?;
        }
        supervisor::fork(lifeline)?;
        if let Some(namespaces) = &self.namespaces {
            namespaces.mount()?;
            filesystem::allow_new_mounts(&mut ruleset)?;
            supervisor::fork_under_init()?;
        }
        volunteer_for_oom_killer();
        identity::drop_privileges(self.user)?;
        for (resource, limit) in self.rlimits {
            lower_rlimit(resource, limit)?;
        }
        supervisor::die_with_parent()?;
        filesystem::enforce(ruleset)?;
        self.filter.install()
    }
}

/// Hard stops for what could do harm between two measurements. They sit above the limits, so
/// that a measurement still sees the excess and ends the run.
fn rlimits(limits: Limits, isolation: Isolation) -> io::Result<[(Resource, u64); 3]> {
    let processes = if isolation.is_absent() {
        // The kernel counts all of this user's threads, other jobs' too, so leave them room.
        threads_on_this_machine()?.saturating_add(limits.processes.saturating_mul(2))
    } else {
        limits.processes.saturating_add(8)
    };
    let file_size = limits.disk_mb.saturating_add(1).saturating_mul(1 << 20);
    Ok([(Resource::Nproc, processes), (Resource::Fsize, file_size), (Resource::Core, 0)])
}

fn threads_on_this_machine() -> io::Result<u64> {
    let load = std::fs::read_to_string("/proc/loadavg")?;
    let total = load.split([' ', '/']).nth(4).unwrap_or_default();
    total.parse().map_err(io::Error::other)
}

/// If the machine runs out of memory, the job should go before the agent does.
fn volunteer_for_oom_killer() {
    // A container may forbid this, and the memory limit holds without it.
    let _ = write_setting(c"/proc/self/oom_score_adj", b"1000");
}

fn write_setting(path: &std::ffi::CStr, value: &[u8]) -> io::Result<()> {
    use rustix::fs::{Mode, OFlags, open};
    let file = open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(file, value)?;
    Ok(())
}

/// Turns the result of a raw system call into an error.
fn checked(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
