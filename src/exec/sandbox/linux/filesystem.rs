//! Which files a process can open, as Landlock rules.

use std::io;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::{Mode, OFlags};
use rustix::path::Arg;

use super::grants::{Grants, Right};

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

pub fn ruleset(grants: &Grants) -> io::Result<RulesetCreated> {
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(RIGHTS))
        .and_then(|ruleset| ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket))
        .and_then(Ruleset::create)
        .map_err(io::Error::other)?;
    let devices = WRITABLE_DEVICES.map(|device| (Path::new(device), Right::Write));
    for (path, right) in grants.iter().chain(devices) {
        allow(&mut ruleset, path, right)?;
    }
    Ok(ruleset)
}

fn allow(ruleset: &mut RulesetCreated, path: impl Arg, right: Right) -> io::Result<()> {
    let rights = match right {
        Right::List => AccessFs::ReadDir.into(),
        Right::Read => AccessFs::from_read(RIGHTS),
        Right::Write => AccessFs::from_all(RIGHTS),
    };
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    // What we cannot reach, the process need not either.
    if let Ok(file) = rustix::fs::open(path, flags, Mode::empty()) {
        let added = ruleset.add_rule(PathBeneath::new(file, rights));
        added.map_err(|_| io::Error::last_os_error())?;
    }
    Ok(())
}

/// Allows what a private mount namespace puts in place, which exists only after the fork.
pub fn allow_new_mounts(ruleset: &mut RulesetCreated) -> io::Result<()> {
    allow(ruleset, c"/proc", Right::Read)?;
    allow(ruleset, c"/etc/passwd", Right::Read)?;
    allow(ruleset, c"/dev/shm", Right::Write)
}

/// Also sets `no_new_privs`, so that no program that the process runs can gain a privilege.
pub fn enforce(ruleset: RulesetCreated) -> io::Result<()> {
    match ruleset.restrict_self() {
        Ok(status) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
        _ => Err(rustix::io::Errno::NOSYS.into()),
    }
}
