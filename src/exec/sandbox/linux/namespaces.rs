//! A private view of processes and mounts.

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change};
use rustix::process::{DumpableBehavior, chdir, getegid, geteuid, set_dumpable_behavior};

use super::{Workspace, checked, write_setting};

pub struct Namespaces {
    /// The contents of `uid_map` and `gid_map`, if a user namespace is what permits the others.
    id_maps: Option<[String; 2]>,
    writable: Vec<CString>,
    work: CString,
}

impl Namespaces {
    pub fn new(workspace: &Workspace, write: &[PathBuf], unprivileged: bool) -> io::Result<Self> {
        let c_path = |path: PathBuf| CString::new(path.into_os_string().into_vec());
        let writable = write.iter().flat_map(|path| path.canonicalize());
        let writable = writable.chain([workspace.root().to_owned()]);
        let ids = [geteuid().as_raw(), getegid().as_raw()];
        Ok(Namespaces {
            id_maps: unprivileged.then(|| ids.map(|id| format!("{id} {id} 1"))),
            writable: writable.map(c_path).collect::<Result<_, _>>()?,
            work: c_path(workspace.work())?,
        })
    }

    /// Makes the next child the first process of a new PID namespace.
    pub fn unshare(&self) -> io::Result<()> {
        if let Some([users, groups]) = &self.id_maps {
            unshare(libc::CLONE_NEWUSER)?;
            // Otherwise these files belong to root.
            set_dumpable_behavior(DumpableBehavior::Dumpable)?;
            write_setting(c"/proc/self/setgroups", b"deny")?;
            write_setting(c"/proc/self/uid_map", users.as_bytes())?;
            write_setting(c"/proc/self/gid_map", groups.as_bytes())?;
        }
        unshare(libc::CLONE_NEWPID)
    }

    /// In that child: makes all but the writable paths read-only, and hides other processes.
    pub fn mount(&self) -> io::Result<()> {
        unshare(libc::CLONE_NEWNS)?;
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        mount_change(c"/", private)?;
        change_mount(c"/", libc::AT_RECURSIVE, libc::MOUNT_ATTR_RDONLY, 0)?;
        let plain = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        mount(c"proc", c"/proc", c"proc", plain, None)?;
        let size = c"size=64m,nr_inodes=4096";
        mount(c"tmpfs", c"/dev/shm", c"tmpfs", plain, size)?;
        for path in &self.writable {
            mount_bind_recursive(path, path)?;
            change_mount(path, 0, 0, libc::MOUNT_ATTR_RDONLY)?;
        }
        // The current directory is still the one on the read-only mount.
        Ok(chdir(&self.work)?)
    }
}

fn unshare(flags: libc::c_int) -> io::Result<()> {
    // SAFETY: no memory is involved, and the table of descriptors is not among the flags.
    checked(unsafe { libc::unshare(flags) }).map(drop)
}

fn change_mount(path: &CStr, flags: libc::c_int, attr_set: u64, attr_clr: u64) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set,
        attr_clr,
        propagation: 0,
        userns_fd: 0,
    };
    let (call, here, size) = (
        libc::SYS_mount_setattr,
        libc::AT_FDCWD,
        size_of_val(&change),
    );
    // SAFETY: both pointers outlive the call, and `size` is that of `change`.
    checked(unsafe { libc::syscall(call, here, path.as_ptr(), flags, &change, size) }).map(drop)
}
