//! Which files a process can open, as Landlock rules.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::{Mode, OFlags};

use super::{Process, Workspace};

/// The rights that we ask for. An older kernel enforces those that it knows.
const RIGHTS: ABI = ABI::V5;

const WRITABLE_DEVICES: [&str; 3] = ["/dev/full", "/dev/null", "/dev/zero"];

fn required() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

pub fn has_landlock() -> bool {
    required().handle_access(AccessFs::ReadFile).is_ok()
}

/// True from Linux 6.2.
pub fn covers_truncation() -> bool {
    required().handle_access(AccessFs::Truncate).is_ok()
}

/// True from Linux 6.12.
pub fn covers_signals() -> bool {
    required().scope(Scope::Signal).is_ok()
}

pub fn ruleset(
    process: &Process,
    workspace: &Workspace,
    hidden: &[PathBuf],
) -> io::Result<RulesetCreated> {
    let (read, write) = (AccessFs::from_read(RIGHTS), AccessFs::from_all(RIGHTS));
    let mut ruleset = Ruleset::default()
        .handle_access(write)
        .and_then(|ruleset| ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket))
        .and_then(Ruleset::create)
        .map_err(io::Error::other)?;
    let hidden = Vec::from_iter(hidden.iter().flat_map(|path| real_path(path)));
    for (paths, rights) in [(&process.read, read), (&process.write, write)] {
        let real: BTreeSet<PathBuf> = paths.iter().flat_map(|path| path.canonicalize()).collect();
        for path in real {
            allow_around(&mut ruleset, &path, rights, &hidden)?;
        }
    }
    allow(&mut ruleset, &workspace.given(), read)?;
    let devices = WRITABLE_DEVICES.map(PathBuf::from);
    for path in workspace.writable().iter().chain(&devices) {
        allow(&mut ruleset, path, write)?;
    }
    Ok(ruleset)
}

/// Resolves the links in a path whose last parts may not exist yet.
fn real_path(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    path.ancestors().find_map(|existing| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.join(rest))
    })
}

/// Landlock can only allow, so a folder with something hidden in it is allowed entry by entry.
fn allow_around(
    ruleset: &mut RulesetCreated,
    path: &Path,
    rights: BitFlags<AccessFs>,
    hidden: &[PathBuf],
) -> io::Result<()> {
    if hidden.iter().any(|hidden| path.starts_with(hidden)) {
        return Ok(());
    }
    if !hidden.iter().any(|hidden| hidden.starts_with(path)) {
        return allow(ruleset, path, rights);
    }
    // Interpreters list a folder to find the modules in it. This shows names, never contents.
    allow(ruleset, path, AccessFs::ReadDir.into())?;
    for entry in path.read_dir().into_iter().flatten().flatten() {
        if !entry.file_type()?.is_symlink() {
            allow_around(ruleset, &entry.path(), rights, hidden)?;
        }
    }
    Ok(())
}

fn allow(ruleset: &mut RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> io::Result<()> {
    // What we cannot reach, the process need not either.
    if let Ok(file) = open(path) {
        let added = ruleset.add_rule(PathBeneath::new(file, rights));
        added.map_err(io::Error::other)?;
    }
    Ok(())
}

fn open(path: impl rustix::path::Arg) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::open(path, flags, Mode::empty())
}

/// Allows the private `/proc` and `/dev/shm`, which exist only after the fork.
pub fn allow_new_mounts(ruleset: RulesetCreated) -> io::Result<RulesetCreated> {
    let proc = PathBeneath::new(open(c"/proc")?, AccessFs::from_read(RIGHTS));
    let shm = PathBeneath::new(open(c"/dev/shm")?, AccessFs::from_all(RIGHTS));
    let added = ruleset.add_rule(proc).and_then(|rules| rules.add_rule(shm));
    added.map_err(|_| io::Error::last_os_error())
}

/// Also sets `no_new_privs`, so that no program that the process runs can gain a privilege.
pub fn enforce(ruleset: RulesetCreated) -> io::Result<()> {
    match ruleset.restrict_self() {
        Ok(status) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
        _ => Err(rustix::io::Errno::NOSYS.into()),
    }
}
