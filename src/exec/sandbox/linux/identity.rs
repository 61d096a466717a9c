//! Who a process runs as.
//!
//! Root owns the system's files and is exempt from the limit on processes, even with no
//! capability. So when we are root, each run gets a user of its own.

use std::io;
use std::ops::Range;
use std::os::unix::fs::lchown;
use std::path::PathBuf;

use rustix::process::{Gid, Uid};
use rustix::thread::{
    CapabilitiesSecureBits, CapabilitySet, CapabilitySets, capabilities,
    configure_capability_in_ambient_set, set_capabilities, set_capabilities_secure_bits,
    set_thread_groups, set_thread_res_gid, set_thread_res_uid,
};

use super::Workspace;
use crate::exec::sandbox::USER;

/// Above the ranges given to people, services and containers.
const UNUSED_IDS: Range<u32> = 0x7000_0000..0x7800_0000;

/// Whether we can become another user, and still end its processes and remove its files.
pub fn can_switch() -> bool {
    let needed = CapabilitySet::SETUID
        | CapabilitySet::SETGID
        | CapabilitySet::SETPCAP
        | CapabilitySet::CHOWN
        | CapabilitySet::FOWNER
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::KILL;
    capabilities(None).is_ok_and(|held| held.effective.contains(needed))
}

/// Picks a user, and hands it the writable parts of the workspace.
pub fn assign(workspace: &Workspace) -> io::Result<Uid> {
    let id = rand::random_range(UNUSED_IDS);
    let mut pending = workspace.writable().to_vec();
    while let Some(path) = pending.pop() {
        lchown(&path, Some(id), Some(id))?;
        if path.symlink_metadata()?.is_dir() {
            for entry in path.read_dir()? {
                pending.push(entry?.path());
            }
        }
    }
    Ok(Uid::from_raw(id))
}

/// Gives up every capability, and becomes `user` if there is one.
///
/// That user keeps one capability, to pass file permissions: root's scripts and interpreters are
/// often in a private home. Landlock, which no capability overrides, decides what it can open.
pub fn drop_privileges(user: Option<Uid>) -> io::Result<()> {
    let mut kept = CapabilitySet::empty();
    if let Some(user) = user {
        kept = CapabilitySet::DAC_OVERRIDE;
        let group = Gid::from_raw(user.as_raw());
        set_capabilities_secure_bits(CapabilitiesSecureBits::NO_SETUID_FIXUP)?;
        set_thread_groups(&[])?;
        set_thread_res_gid(group, group, group)?;
        set_thread_res_uid(user, user, user)?;
    }
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: kept };
    set_capabilities(None, sets)?;
    if user.is_some() {
        configure_capability_in_ambient_set(kept, true)?;
    }
    Ok(())
}

/// Writes a stand-in for `/etc/passwd` that knows `user`, for programs that look themselves up.
pub fn write_passwd(workspace: &Workspace, user: Uid) -> io::Result<PathBuf> {
    let (path, home, id) = (workspace.given().join("passwd"), workspace.home(), user.as_raw());
    let entry = format!("{USER}:x:{id}:{id}::{}:/bin/sh", home.display());
    std::fs::write(&path, format!("root:x:0:0::/root:/bin/sh\n{entry}\n"))?;
    Ok(path)
}
