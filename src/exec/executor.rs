//! An executor as the config describes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::{At, Error};
use super::sandbox::{Process, cancellable};
use super::secrets::Secrets;
use super::{Job, Limits, Sandbox, command};
use crate::domain::bundle::Bundle;

/// A way to do work: one value of the config's `worker.executors`.
///
/// The simplest is `{"command": ["prog", "arg"]}`; `docs/executors.md` has the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Settings")]
pub struct Executor(Settings);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[serde(expecting = r#"an executor such as {"command": ["prog", "arg"]}"#)]
struct Settings {
    #[serde(skip_serializing_if = "is_default")]
    command: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    manual: bool,
    #[serde(skip_serializing_if = "is_default")]
    env: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    set: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    network: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    read: Vec<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    write: Vec<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    sandbox: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    limits: Limits,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl TryFrom<Settings> for Executor {
    type Error = &'static str;

    fn try_from(settings: Settings) -> Result<Executor, &'static str> {
        if settings.command.is_empty() != settings.manual {
            return Err(r#"an executor needs exactly one of "command" and "manual""#);
        }
        Ok(Executor(settings))
    }
}

impl Executor {
    /// Whether a person or a host agent does the work, and hands it in with `task deliver`.
    pub fn is_manual(&self) -> bool {
        self.0.manual
    }

    /// Makes relative paths relative to the config file's folder, and expands `~/`.
    /// An argument counts as a path if it names a file there.
    pub fn resolve(mut self, config_dir: &Path) -> Executor {
        let locate = |path: &Path| {
            let path = match (path.strip_prefix("~"), std::env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => config_dir.join(path),
            };
            std::path::absolute(&path).unwrap_or(path)
        };
        for (position, word) in self.0.command.iter_mut().enumerate() {
            let path = locate(Path::new(word));
            let is_path = match position {
                0 => word.contains('/'),
                _ => path.is_file(),
            };
            if is_path {
                *word = path.to_string_lossy().into_owned();
            }
        }
        for path in self.0.read.iter_mut().chain(&mut self.0.write) {
            *path = locate(path);
        }
        self
    }

    /// Checks that the program, the paths and the variables that it names all exist.
    pub fn ready(&self) -> Result<(), Error> {
        if self.is_manual() {
            return Ok(());
        }
        self.process(Duration::ZERO).map(drop)
    }

    fn process(&self, time: Duration) -> Result<(Process, Secrets), Error> {
        let settings = &self.0;
        let (program, args) = settings.command.split_first().ok_or(Error::Manual)?;
        let mut process = Process::new(program, args, time)?;
        process.allow_own_files()?;
        for path in settings.read.iter().chain(&settings.write) {
            path.metadata().at(path)?;
        }
        process.read.extend_from_slice(&settings.read);
        process.write.extend_from_slice(&settings.write);
        process.network = settings.network.unwrap_or(false);
        process.confined = settings.sandbox.unwrap_or(true);
        process.limits = settings.limits;
        let secrets = Secrets::read(&settings.env)?;
        let passed = secrets
            .variables()
            .iter()
            .map(|(name, value)| (name, value));
        for (name, value) in passed.chain(&settings.set) {
            process.set(name, value);
        }
        Ok((process, secrets))
    }
}

/// Does a job. The result is never empty.
pub async fn execute(sandbox: &Sandbox, executor: &Executor, job: Job) -> Result<Bundle, Error> {
    let (sandbox, executor) = (sandbox.clone(), executor.clone());
    cancellable(move |cancel| {
        let (process, secrets) = executor.process(job.timeout)?;
        let stdin = format!("{}\n", job.task);
        command::run(&sandbox, process, &stdin, &secrets, &job, cancel)
    })
    .await
}
