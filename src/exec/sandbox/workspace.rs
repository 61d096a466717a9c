//! The temporary directory of one job.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Once;

use crate::exec::error::{At, Error};

const PREFIX: &str = "agent-swarm-job-";

/// A private directory that is removed when dropped, or by a later process if this one is killed.
pub struct Workspace {
    root: PathBuf,
    /// Tells other processes that the directory is in use.
    _lock: File,
}

impl Workspace {
    pub fn create() -> Result<Workspace, Error> {
        static SWEEP: Once = Once::new();
        let temp = std::env::temp_dir();
        let temp = temp.canonicalize().at(&temp)?;
        SWEEP.call_once(|| remove_abandoned(&temp));
        Workspace::create_in(&temp).at(&temp)
    }

    fn create_in(temp: &Path) -> io::Result<Workspace> {
        let root =
            tempfile::Builder::new().prefix(PREFIX).permissions(private()).tempdir_in(temp)?;
        let lock = File::open(&root)?;
        lock.lock()?;
        let workspace = Workspace { root: root.keep(), _lock: lock };
        fs::create_dir(workspace.given())?;
        workspace.writable().iter().try_for_each(fs::create_dir)?;
        Ok(workspace)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where the process starts.
    pub fn work(&self) -> PathBuf {
        self.root.join("work")
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn tmp(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// What the process may read but not change.
    pub fn given(&self) -> PathBuf {
        self.root.join("given")
    }

    pub fn writable(&self) -> [PathBuf; 3] {
        [self.work(), self.home(), self.tmp()]
    }

    /// Puts a file in [`Workspace::given`].
    pub fn give(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf, Error> {
        let path = self.given().join(name);
        fs::write(&path, content).at(&path)?;
        Ok(path)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Err(error) = remove(&self.root) {
            tracing::warn!("could not remove {}: {error}", self.root.display());
        }
    }
}

fn private() -> Permissions {
    Permissions::from_mode(0o700)
}

fn remove_abandoned(temp: &Path) {
    let us = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(temp).into_iter().flatten().flatten() {
        let path = entry.path();
        let ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|m| m.is_dir() && m.uid() == us);
        // A workspace is locked before it gets any content, so an empty one may be brand new.
        if ours
            && fs::read_dir(&path).is_ok_and(|mut content| content.next().is_some())
            && let Ok(lock) = File::open(&path)
            && lock.try_lock().is_ok()
            && let Err(error) = remove(&path)
        {
            tracing::debug!("could not remove {}: {error}", path.display());
        }
    }
}

/// Unlike `remove_dir_all`, this copes with folders that a script made unreadable or nested
/// without end: each is unlocked and moved to the top before it is emptied.
fn remove(root: &Path) -> io::Result<()> {
    fs::set_permissions(root, private())?;
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            let mut path = entry.path();
            if !entry.file_type()?.is_dir() {
                fs::remove_file(path)?;
                continue;
            }
            fs::set_permissions(&path, private())?;
            if folder != root {
                path = root.join(entry.metadata()?.ino().to_string());
                fs::rename(entry.path(), &path)?;
            }
            folders.push(path);
        }
        if folder != root {
            fs::remove_dir(folder)?;
        }
    }
    fs::remove_dir(root)
}
