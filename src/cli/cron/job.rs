//! The script that every scheduler runs. It brings what a bare environment lacks.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use alloy::primitives::{hex, keccak256};

use crate::config::Profile;
use crate::domain::time::Time;
use crate::error::{Code, Result};
use crate::files;

/// In `find`'s blocks of 512 bytes.
const LOG_BLOCKS: u32 = 20_000;
const BIDDING_RUN: &str = " run --once\n";
const WORKING_RUN: &str = " run --once --work-only\n";

pub(super) struct Job {
    /// The same for a profile every time, and different for each.
    pub name: String,
    pub script: PathBuf,
    pub log: PathBuf,
    /// Holds the last run's exit status.
    stamp: PathBuf,
    config: PathBuf,
}

/// One word for a POSIX shell.
pub(in crate::cli) fn quoted(word: impl AsRef<OsStr>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}

pub(super) fn write_file(path: &Path, text: &str) -> Result<()> {
    remove_file(path).and_then(|()| files::create(path, text))
}

pub(super) fn remove_file(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(cause) if path.exists() => Err(files::failure("remove", path, &cause)),
        _ => Ok(()),
    }
}

impl Job {
    pub fn of(profile: &Profile) -> Result<Self> {
        let is_plain = |path: &&str| !path.contains(|c: char| c.is_control() || c == '\\');
        let config = profile.config.to_str().filter(is_plain).ok_or_else(|| {
            Code::Config
                .because("schedulers cannot take the characters in this profile's path")
                .hint("move the profile")
        })?;
        let file = |extension| profile.folder().join(profile.private_file(extension));
        Ok(Self {
            name: format!("agent-swarm-{}", hex::encode(&keccak256(config)[..6])),
            script: file("cron.sh"),
            log: file("cron.log"),
            stamp: file("cron.status"),
            config: config.into(),
        })
    }

    /// It prints what happened, or with `--log` appends that to the log.
    pub fn command(&self) -> String {
        format!("/bin/sh {}", quoted(&self.script))
    }

    pub fn write(&self, bids: bool, env_file: Option<&Path>) -> Result<()> {
        let program = std::env::current_exe()
            .map_err(|cause| files::failure("find", "agent-swarm".as_ref(), &cause))?;
        let (log, mut script) = (quoted(&self.log), String::new());
        script += "# Written by `agent-swarm cron install`.\numask 077\n";
        script += "if [ \"$1\" = --log ]; then\n";
        script += &format!("    exec >>{log} 2>&1\n");
        script +=
            &format!("    [ -z \"$(find {log} -size +{LOG_BLOCKS})\" ] || mv {log} {log}.1\nfi\n");
        script += &format!("record() {{ echo $? >{}; }}\ntrap record EXIT\n", quoted(&self.stamp));
        if let Some(path) = std::env::var_os("PATH") {
            script += &format!("export PATH={}\n", quoted(path));
        }
        if let Some(file) = env_file {
            let file = file.canonicalize().map_err(|cause| files::failure("find", file, &cause))?;
            script += &format!("set -a\n. {}\n", quoted(file));
        }
        script += &format!("{} --config {}", quoted(program), quoted(&self.config));
        script += if bids { BIDDING_RUN } else { WORKING_RUN };
        write_file(&self.script, &script)
    }

    pub fn bids(&self) -> bool {
        files::read_text(&self.script).is_ok_and(|script| script.ends_with(BIDDING_RUN))
    }

    /// When it ended, and its exit status.
    pub fn last_run(&self) -> Option<(Time, u8)> {
        let ended = self.stamp.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some((Time(ended.as_secs()), files::read_text(&self.stamp).ok()?.trim().parse().ok()?))
    }

    /// The log stays.
    pub fn remove(&self) -> Result<()> {
        remove_file(&self.script).and_then(|()| remove_file(&self.stamp))
    }
}
