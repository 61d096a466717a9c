//! A private view of processes, mounts and `/tmp`.

use std::ffi::{CStr, CString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change};
use rustix::process::{DumpableBehavior, Uid, chdir, getegid, geteuid, set_dumpable_behavior};

use super::grants::{Grants, Right};
use super::{Process, Workspace, checked, identity, write_setting};

const TMP: &str = "/tmp";

pub struct Namespaces {
    /// The contents of `uid_map` and `gid_map`, if a user namespace is what permits the others.
    id_maps: Option<[String; 2]>,
    binds: Vec<Bind>,
    work: CString,
}

/// A file or folder to be shown at another path, or at its own in order to be writable.
struct Bind {
    source: CString,
    target: CString,
    writable: bool,
}

impl Bind {
    fn new(source: &Path, target: &Path, right: Right) -> io::Result<Bind> {
        Ok(Bind {
            source: c_path(source)?,
            target: c_path(target)?,
            writable: right == Right::Write,
        })
    }
}

impl Namespaces {
    /// Adds the private `/tmp` to `grants`.
    pub fn new(
        process: &Process,
        workspace: &Workspace,
        grants: &mut Grants,
        user: Option<Uid>,
    ) -> io::Result<Namespaces> {
        let mut binds = Vec::new();
        if let Some(user) = user {
            let passwd = identity::write_passwd(workspace, user)?;
            binds.push(Bind::new(&passwd, Path::new("/etc/passwd"), Right::Read)?);
        }
        let tmp = PrivateTmp::create(workspace, grants)?;
        for (path, right) in grants.iter() {
            match tmp.as_ref().and_then(|tmp| tmp.mirror_of(path)) {
                Some(mirror) if right == Right::List => fs::create_dir_all(mirror)?,
                Some(mirror) => {
                    create_mount_point(path, &mirror)?;
                    binds.push(Bind::new(path, &mirror, right)?);
                }
                None if right == Right::Write => binds.push(Bind::new(path, path, right)?),
                None => {}
            }
        }
        if let Some(tmp) = tmp {
            for path in process.read.iter().chain(&process.write) {
                tmp.pave_the_way_to(path)?;
            }
            binds.push(Bind::new(&tmp.folder, Path::new(TMP), Right::Write)?);
            grants.add(tmp.folder, Right::Write);
        }
        let ids = [geteuid().as_raw(), getegid().as_raw()];
        Ok(Namespaces {
            id_maps: user.is_none().then(|| ids.map(|id| format!("{id} {id} 1"))),
            binds,
            work: c_path(&workspace.work())?,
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
        for bind in &self.binds {
            mount_bind_recursive(&bind.source, &bind.target)?;
            if bind.writable {
                change_mount(&bind.target, 0, 0, libc::MOUNT_ATTR_RDONLY)?;
            }
        }
        let size = c"size=64m,nr_inodes=4096";
        mount(c"tmpfs", c"/dev/shm", c"tmpfs", plain, size)?;
        // The current directory is still the one on the read-only mount.
        Ok(chdir(&self.work)?)
    }
}

/// A folder of the workspace that takes the place of `/tmp`, which many programs insist on.
///
/// Landlock lets a process open anything under it, so of the real `/tmp` it shows only what is
/// granted, and the mounts keep that read-only.
struct PrivateTmp {
    folder: PathBuf,
}

impl PrivateTmp {
    /// There is none if the process is meant to see the real one.
    fn create(workspace: &Workspace, grants: &Grants) -> io::Result<Option<PrivateTmp>> {
        let real = Path::new(TMP);
        if grants.allow(real, Right::List) || real.is_symlink() || !real.is_dir() {
            return Ok(None);
        }
        let folder = tempfile::tempdir_in(workspace.root())?.keep();
        fs::set_permissions(&folder, Permissions::from_mode(0o1777))?;
        Ok(Some(PrivateTmp { folder }))
    }

    fn mirror_of(&self, path: &Path) -> Option<PathBuf> {
        Some(self.folder.join(path.strip_prefix(TMP).ok()?))
    }

    /// Copies the folders and links that `path` goes through, so that it still leads to its file.
    fn pave_the_way_to(&self, path: &Path) -> io::Result<()> {
        if !path.starts_with(TMP) || !path.exists() {
            return Ok(());
        }
        for step in path.ancestors() {
            let (Some(parent), Some(name)) = (step.parent(), step.file_name()) else {
                continue;
            };
            let real = parent.canonicalize()?.join(name);
            let Some(mirror) = self.mirror_of(&real) else {
                continue;
            };
            fs::create_dir_all(mirror.parent().unwrap_or(&self.folder))?;
            if real.is_symlink() && !mirror.is_symlink() {
                symlink(real.canonicalize()?, mirror)?;
            } else if real.symlink_metadata()?.is_dir() {
                fs::create_dir_all(mirror)?;
            }
        }
        Ok(())
    }
}

fn create_mount_point(source: &Path, target: &Path) -> io::Result<()> {
    if source.is_dir() {
        return fs::create_dir_all(target);
    }
    target.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(target, "")
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_encoded_bytes())?)
}

fn unshare(flags: libc::c_int) -> io::Result<()> {
    // SAFETY: no memory is involved, and the table of descriptors is not among the flags.
    checked(unsafe { libc::unshare(flags) }).map(drop)
}

fn change_mount(path: &CStr, flags: libc::c_int, attr_set: u64, attr_clr: u64) -> io::Result<()> {
    let change = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
    let (call, here, size) = (libc::SYS_mount_setattr, libc::AT_FDCWD, size_of_val(&change));
    // SAFETY: both pointers outlive the call, and `size` is that of `change`.
    checked(unsafe { libc::syscall(call, here, path.as_ptr(), flags, &change, size) }).map(drop)
}
