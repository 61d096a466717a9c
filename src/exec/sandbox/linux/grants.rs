//! The list of what a process may open, with the hidden paths cut out of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Process, Workspace};

/// What may be done with a path and everything under it. Each includes the ones before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    List,
    Read,
    Write,
}

/// Paths that exist and have no links in them. A folder comes before its contents.
pub struct Grants(BTreeMap<PathBuf, Right>);

impl Grants {
    pub fn new(process: &Process, workspace: &Workspace, hidden: &[PathBuf]) -> Grants {
        let hidden = Vec::from_iter(hidden.iter().flat_map(|path| real_path(path)));
        let mut grants = Grants(BTreeMap::new());
        for (paths, right) in [(&process.read, Right::Read), (&process.write, Right::Write)] {
            for path in paths.iter().flat_map(|path| path.canonicalize()) {
                grants.add_around(path, right, &hidden);
            }
        }
        grants.add(workspace.given(), Right::Read);
        for path in workspace.writable() {
            grants.add(path, Right::Write);
        }
        grants
    }

    pub fn add(&mut self, path: PathBuf, right: Right) {
        let granted = self.0.entry(path).or_insert(right);
        *granted = right.max(*granted);
    }

    /// Landlock can only allow, so a folder with something hidden in it is granted entry by entry.
    fn add_around(&mut self, path: PathBuf, right: Right, hidden: &[PathBuf]) {
        if hidden.iter().any(|hidden| path.starts_with(hidden)) {
            return;
        }
        if !hidden.iter().any(|hidden| hidden.starts_with(&path)) {
            return self.add(path, right);
        }
        for entry in path.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                self.add_around(entry.path(), right, hidden);
            }
        }
        // Interpreters list a folder to find the modules in it. This shows names, never contents.
        self.add(path, Right::List);
    }

    /// Leaves out those that a folder above them already covers.
    pub fn iter(&self) -> impl Iterator<Item = (&Path, Right)> {
        let all = self.0.iter().map(|(path, right)| (path.as_path(), *right));
        all.filter(|(path, right)| !path.parent().is_some_and(|up| self.allow(up, *right)))
    }

    pub fn allow(&self, path: &Path, right: Right) -> bool {
        let mut granted = path.ancestors().flat_map(|folder| self.0.get(folder));
        granted.any(|granted| *granted >= right)
    }
}

/// Resolves the links in a path whose last parts may not exist yet.
fn real_path(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    path.ancestors().find_map(|existing| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.join(rest))
    })
}
