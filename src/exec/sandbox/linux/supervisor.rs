//! The process between us and a job, which outlives us just long enough to kill the job.
//!
//! It is a fork of this process that never calls exec, and so it only makes system calls. It stays
//! outside the job's Landlock domain, which keeps the job out of its copy of our memory.

use std::io;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::{mem, ptr};

use rustix::fs::{Mode, OFlags};
use rustix::process::{
    DumpableBehavior, Pid, Signal, WaitId, WaitIdOptions, WaitOptions, WaitStatus, getpid,
    kill_process, set_child_subreaper, set_dumpable_behavior, set_parent_process_death_signal,
    setsid, wait, waitid,
};

use super::checked;

const CHILDREN: &str = "/proc/thread-self/children";

/// The exit code of a job that we killed, as a shell would give it.
const KILLED: i32 = 128 + libc::SIGKILL;

pub fn is_supported() -> bool {
    // The ids in another namespace's `/proc` would have us kill the wrong processes.
    let ours = |link: PathBuf| link == std::process::id().to_string();
    std::fs::read_link("/proc/self").is_ok_and(ours)
        && Path::new(CHILDREN).exists()
        && close_range(u32::MAX, u32::MAX, 0).is_ok()
}

/// Forks, and returns in the child. The parent waits until the child ends or `lifeline` closes,
/// kills every descendant, and exits with the child's code.
pub fn fork(lifeline: RawFd) -> io::Result<()> {
    // Out of our process group, so that a signal to the group leaves it to do its work.
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    let signals = block_signals()?;
    let Some(child) = fork_child()? else {
        set_signal_mask(&signal_set(libc::sigemptyset))?;
        // Descriptors that we inherited, or that another library opened, may lack this flag.
        let _ = close_range(3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
        setsid()?;
        return die_with_parent();
    };
    let code = watch(child, lifeline, signals);
    kill_descendants();
    exit(code)
}

/// Forks, and returns in the child. The parent is the first process of a PID namespace: it reaps
/// orphans, and its exit makes the kernel kill whatever is left.
pub fn fork_under_init() -> io::Result<()> {
    let Some(child) = fork_child()? else {
        return Ok(setsid().map(drop)?);
    };
    // Our signal handlers are still installed here, and the job could trigger them.
    let _ = set_signal_mask(&signal_set(libc::sigfillset));
    close_all_but([]);
    exit(reap(child, WaitOptions::empty()).unwrap_or(KILLED))
}

/// A change of user clears this setting.
pub fn die_with_parent() -> io::Result<()> {
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// Returns the child's id in the parent.
fn fork_child() -> io::Result<Option<Pid>> {
    // SAFETY: this process has one thread, and both sides go on to make only system calls.
    let child = Pid::from_raw(checked(unsafe { libc::fork() })? as i32);
    if child.is_some() {
        // The parent holds a copy of our keys, and should not go when ours is killed by name.
        let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        let _ = rustix::thread::set_name(c"job-supervisor");
    }
    Ok(child)
}

fn watch(child: Pid, lifeline: RawFd, signals: RawFd) -> i32 {
    close_all_but([lifeline, signals]);
    let mut polled =
        [lifeline, signals].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    let mut discarded = [0u8; size_of::<libc::signalfd_siginfo>()];
    loop {
        // SAFETY: each buffer outlives its call and has the length given.
        unsafe {
            libc::poll(polled.as_mut_ptr(), 2, -1);
            libc::read(signals, discarded.as_mut_ptr().cast(), discarded.len());
        }
        if let Some(code) = reap(child, WaitOptions::NOHANG) {
            return code;
        }
        if polled[0].revents != 0 {
            return KILLED;
        }
    }
}

/// Reaps children until `child` is among them, and returns its exit code.
fn reap(child: Pid, options: WaitOptions) -> Option<i32> {
    let code = |status: WaitStatus| {
        let by_signal = status.terminating_signal().map(|signal| 128 + signal);
        status.exit_status().or(by_signal)
    };
    loop {
        let (pid, status) = wait(options).ok()??;
        if pid == child {
            return code(status);
        }
    }
}

/// Kills our children, then theirs as they become ours, and so on. The dead are reaped last: until
/// then they count against the limit on processes, so that forking cannot keep up with killing.
fn kill_descendants() {
    let mut buffer = [0; 64 * 1024];
    loop {
        let mut dead = 0;
        loop {
            let listed = list_children(&mut buffer);
            let living = listed.clone().skip(dead);
            for child in living.clone() {
                let _ = kill_process(child, Signal::KILL);
            }
            for child in living {
                let until_dead = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
                let _ = waitid(WaitId::Pid(child), until_dead);
            }
            if mem::replace(&mut dead, listed.count()) == dead {
                break;
            }
        }
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        if dead == 0 {
            return;
        }
    }
}

/// Our children, oldest first, as far as they fit in `buffer`.
fn list_children(buffer: &mut [u8]) -> impl Iterator<Item = Pid> + Clone {
    let mut filled = 0;
    if let Ok(file) = rustix::fs::open(CHILDREN, OFlags::RDONLY, Mode::empty()) {
        while let Ok(count @ 1..) = rustix::io::read(&file, &mut buffer[filled..]) {
            filled += count;
        }
    }
    // Each id ends with a space, so one that was cut short is never mistaken for another.
    let text = str::from_utf8(&buffer[..filled]).unwrap_or_default();
    let ids = text.split_inclusive(' ');
    ids.filter_map(|id| Pid::from_raw(id.strip_suffix(' ')?.parse().ok()?))
}

/// Blocks every signal, and returns a descriptor that is readable when a child has ended.
fn block_signals() -> io::Result<RawFd> {
    let all = signal_set(libc::sigfillset);
    set_signal_mask(&all)?;
    // SAFETY: `all` is initialised. Ignoring SIGCHLD, which is inherited, would lose exit codes.
    let signals = unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::signalfd(-1, &all, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK)
    };
    checked(signals).map(|_| signals)
}

fn signal_set(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> libc::c_int) -> libc::sigset_t {
    // SAFETY: all zeroes is a valid set, and `fill` writes only to the set.
    unsafe {
        let mut set = mem::zeroed();
        fill(&mut set);
        set
    }
}

fn set_signal_mask(set: &libc::sigset_t) -> io::Result<()> {
    // SAFETY: `set` is initialised, and the old mask is not asked for.
    checked(unsafe { libc::sigprocmask(libc::SIG_SETMASK, set, ptr::null_mut()) }).map(drop)
}

/// Lets go of our locks and sockets, and of the pipe on which `spawn` waits for the exec.
pub fn close_all_but<const N: usize>(kept: [RawFd; N]) {
    let mut kept = kept.map(RawFd::unsigned_abs);
    kept.sort_unstable();
    let mut first = 0;
    for fd in kept {
        if first < fd {
            let _ = close_range(first, fd - 1, 0);
        }
        first = fd + 1;
    }
    let _ = close_range(first, u32::MAX, 0);
}

fn close_range(first: u32, last: u32, flags: u32) -> io::Result<()> {
    // SAFETY: descriptors in use are closed only in forks that never return to their owners.
    checked(unsafe { libc::syscall(libc::SYS_close_range, first, last, flags) }).map(drop)
}

fn exit(code: i32) -> ! {
    // SAFETY: this ends the process without running the exit handlers that it inherited.
    unsafe { libc::_exit(code) }
}
