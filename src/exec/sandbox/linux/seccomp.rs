//! The system calls that a process is refused, as a seccomp filter.

use std::io;

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, ENOSYS,
    EOPNOTSUPP, EPERM, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, c_int, c_long, sock_filter,
};

use super::{Isolation, checked, filesystem};

/// The kernel's `AUDIT_ARCH_*` name for this processor.
pub const ARCHITECTURE: Option<u32> = cfg_select! {
    target_arch = "x86_64" => Some(0xc000_003e),
    all(target_arch = "aarch64", target_endian = "little") => Some(0xc000_00b7),
    _ => None,
};

/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

/// Calls that are too new for `libc`, and have one number on every processor.
const FCHMODAT2: c_long = 452;
/// This is `setxattrat`, from Linux 6.13. Later calls have not been reviewed, and x32's are all
/// above it; a program has to cope with their absence anyway.
const FIRST_UNKNOWN: u32 = 463;

const F_SETOWN_EX: c_int = 15;
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;

/// Stands for the process's own id, which is known only after the fork.
const OWN_PID: c_int = 0x7fff_fff0;

/// As an error number, this makes a call succeed without doing anything.
const PRETEND: c_int = 0;

/// Ways around the other rules, memory that outlives a process, and the user's keyrings.
const ALWAYS_ABSENT: [c_long; 13] = [
    libc::SYS_io_uring_setup,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_syslog,
    libc::SYS_shmget,
    libc::SYS_msgget,
    libc::SYS_semget,
];

/// These take guessable ids, and so need none of the calls above to reach another's objects.
const SYSTEM_V: [c_long; 8] = [
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
];

const CHANGE_MODE_OR_OWNER: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
];

const CHANGE_ATTRIBUTES: [c_long; 6] = [
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
];

/// Calls that open a file, with the position of their flags.
const OPEN: &[(c_long, u32)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

/// A test of the low 32 bits of one argument.
struct Argument {
    index: u32,
    mask: c_int,
}

fn argument(index: u32) -> Argument {
    Argument { index, mask: !0 }
}

pub struct Filter(Vec<sock_filter>);

impl Filter {
    pub fn new(network: bool, isolation: Isolation) -> Filter {
        let mut filter = Filter(vec![
            load(ARCH),
            jump(BPF_JEQ, ARCHITECTURE.unwrap_or_default(), 1, 0),
            fail(ENOSYS),
            load(NUMBER),
            jump(BPF_JGE, FIRST_UNKNOWN, 0, 1),
            fail(ENOSYS),
        ]);
        filter.refuse(&ALWAYS_ABSENT, ENOSYS);
        filter.refuse(&SYSTEM_V, ENOSYS);
        // It would fill a disk faster than we measure. Callers fall back on writing.
        filter.refuse(&[libc::SYS_fallocate], EOPNOTSUPP);
        filter.restrict_sockets(network);
        if !filesystem::covers_truncation() {
            filter.restrict_truncation();
        }
        if !isolation.namespaces {
            // Landlock does not cover these, and no mount is read-only.
            filter.refuse(&CHANGE_ATTRIBUTES, EOPNOTSUPP);
        }
        if isolation.is_absent() {
            filter.protect_owner();
            if !filesystem::covers_signals() {
                filter.restrict_signals();
            }
        }
        filter.0.push(statement(BPF_RET, SECCOMP_RET_ALLOW));
        filter
    }

    /// Unix sockets are never allowed, as Landlock long had no say over connecting to one.
    fn restrict_sockets(&mut self, network: bool) {
        let internet = [libc::AF_INET, libc::AF_INET6];
        let families: &[c_int] = if network { &internet } else { &[] };
        self.allow_only(libc::SYS_socket, argument(0), families);
        // One of a pair of datagram sockets could still send to any address.
        let kind = Argument { index: 1, mask: 15 };
        let connected = [libc::SOCK_STREAM, libc::SOCK_SEQPACKET];
        self.allow_only(libc::SYS_socketpair, kind, &connected);
    }

    /// Leaves only the ways to truncate a file that need the right to write to it.
    fn restrict_truncation(&mut self) {
        self.refuse(&[libc::SYS_truncate, libc::SYS_openat2], ENOSYS);
        for &(call, index) in OPEN {
            let mask = libc::O_TRUNC | 3;
            self.refuse_if(call, Argument { index, mask }, &[libc::O_TRUNC, mask]);
        }
    }

    /// Stops what a process could otherwise do to its user's other files and processes.
    fn protect_owner(&mut self) {
        // A filter cannot see which file is meant, and an error would stop git, tar and cp.
        self.refuse(CHANGE_MODE_OR_OWNER, PRETEND);
        self.refuse(&[libc::SYS_setpriority, libc::SYS_ioprio_set], PRETEND);
        for call in [
            libc::SYS_prlimit64,
            libc::SYS_sched_setaffinity,
            libc::SYS_sched_setattr,
            libc::SYS_sched_setparam,
            libc::SYS_sched_setscheduler,
        ] {
            self.allow_only(call, argument(0), &[0, OWN_PID]);
        }
    }

    /// Allows signals only to the caller's process group and to the job's first process.
    fn restrict_signals(&mut self) {
        for call in [
            libc::SYS_kill,
            libc::SYS_tkill,
            libc::SYS_tgkill,
            libc::SYS_rt_sigqueueinfo,
            libc::SYS_rt_tgsigqueueinfo,
        ] {
            self.allow_only(call, argument(0), &[0, OWN_PID, -OWN_PID]);
        }
        self.refuse(&[libc::SYS_pidfd_send_signal], ENOSYS);
        // These name a process to be signalled when a descriptor is ready.
        self.refuse_if(libc::SYS_fcntl, argument(1), &[libc::F_SETOWN, F_SETOWN_EX]);
        self.refuse_if(libc::SYS_ioctl, argument(1), &[FIOSETOWN, SIOCSPGRP]);
    }

    fn refuse(&mut self, calls: &[c_long], errno: c_int) {
        for &call in calls {
            let rule = [jump(BPF_JEQ, call as u32, 0, 1), fail(errno)];
            self.0.extend(rule);
        }
    }

    fn allow_only(&mut self, call: c_long, argument: Argument, values: &[c_int]) {
        let allow = statement(BPF_RET, SECCOMP_RET_ALLOW);
        self.decide(call, argument, values, allow, fail(EPERM));
    }

    fn refuse_if(&mut self, call: c_long, argument: Argument, values: &[c_int]) {
        let allow = statement(BPF_RET, SECCOMP_RET_ALLOW);
        self.decide(call, argument, values, fail(EPERM), allow);
    }

    /// Has the last word on `call`, so there can be only one such rule for each.
    fn decide(
        &mut self,
        call: c_long,
        Argument { index, mask }: Argument,
        values: &[c_int],
        if_listed: sock_filter,
        otherwise: sock_filter,
    ) {
        let mut rule = vec![load(ARGUMENTS + 8 * index), statement(BPF_ALU | BPF_AND, mask as u32)];
        for &value in values {
            rule.extend([jump(BPF_JEQ, value as u32, 0, 1), if_listed]);
        }
        rule.push(otherwise);
        self.0.push(jump(BPF_JEQ, call as u32, 0, rule.len() as u8));
        self.0.extend(rule);
    }

    pub fn install(&mut self) -> io::Result<()> {
        let pid = rustix::process::getpid().as_raw_pid();
        for instruction in &mut self.0 {
            let value = instruction.k as c_int;
            if value == OWN_PID || value == -OWN_PID {
                instruction.k = (pid * value.signum()) as u32;
            }
        }
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_mut_ptr() };
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        // SAFETY: `program` describes `self.0`, which outlives the call.
        checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, 0, &program) }).map(drop)
    }
}

fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    let code = (BPF_JMP | test) as u16;
    sock_filter { code, jt, jf, k }
}

fn statement(code: u32, k: u32) -> sock_filter {
    let (code, jt, jf) = (code as u16, 0, 0);
    sock_filter { code, jt, jf, k }
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn fail(errno: c_int) -> sock_filter {
    statement(BPF_RET, SECCOMP_RET_ERRNO | errno as u32)
}
