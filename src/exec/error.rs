//! What can go wrong, in one wording for the owner and another for peers.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::domain::bundle::BundleError;

/// A failure to do or check work. Its `Display` is for the owner only: see [`Error::for_peer`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// This machine cannot confine a process.
    #[error(
        "no sandbox is available: {0}. Check scripts need one; to run your own executor without \
         one, set \"sandbox\": false on it"
    )]
    NoSandbox(String),
    /// An executor or a script's interpreter is not installed.
    #[error("the program {0:?} is missing or not executable; install it, or give its full path")]
    MissingProgram(String),
    /// A variable that the config names has no value.
    #[error("the environment variable {0} is not set; set it, or take it out of the config")]
    MissingVariable(String),
    /// A preset that has no way to sign in.
    #[error(
        "{program} has no credentials, as its own login is hidden from the sandbox; set one of \
         {variables}, or name another variable in \"env\""
    )]
    MissingCredentials {
        /// The preset's program.
        program: &'static str,
        /// The variables that it would be given.
        variables: String,
    },
    /// The executor is a person or a host agent.
    #[error("this executor is manual; do the work and hand it in with `task deliver`")]
    Manual,
    /// The program ended with a failure.
    #[error("the program ended with {status}; its last output: {output:?}")]
    Failed {
        /// How it ended.
        status: std::process::ExitStatus,
        /// The end of what it printed, without secrets.
        output: String,
    },
    /// The work was stopped at a limit.
    #[error("stopped because it {0}")]
    Limit(Limit),
    /// Nobody is waiting for the work any more.
    #[error("the work was cancelled")]
    Cancelled,
    /// The executor succeeded without producing anything.
    #[error("the executor produced nothing; it must print its result or leave files")]
    Empty,
    /// The result holds the value of the named variable.
    #[error(
        "the result was held back because it contains the value of {0}; if that is no secret, \
         move it from \"env\" to \"set\""
    )]
    Leak(String),
    /// The task's repository is not allowed, or could not be cloned.
    #[error("cannot clone the task's repository: {0}")]
    Repository(String),
    /// A model's endpoint failed or gave no usable answer.
    #[error("the model could not be used: {0}")]
    Model(String),
    /// A JSON Schema that cannot be used as a check.
    #[error("the JSON Schema cannot be used: {0}")]
    Schema(String),
    /// Files that do not make a bundle.
    #[error(transparent)]
    Bundle(#[from] BundleError),
    /// A file could not be read, written or run.
    #[error("{path:?}: {cause}")]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

/// The limit that a process ran into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    /// Wall-clock time.
    #[error("ran for longer than {0:?}")]
    Time(Duration),
    /// Memory, in MiB.
    #[error("used more than {0} MiB of memory")]
    Memory(u64),
    /// Processes and threads.
    #[error("ran more than {0} processes and threads")]
    Processes(u64),
    /// Disk space, in MiB.
    #[error("used more than {0} MiB of disk")]
    Disk(u64),
    /// Printed output.
    #[error("printed more than 10 MiB")]
    Output,
}

impl Error {
    /// A short reason that reveals no output, path or secret.
    pub fn for_peer(&self) -> String {
        match self {
            Error::Limit(Limit::Time(_)) => "the work ran out of time",
            Error::Limit(_) => "the work went past a resource limit",
            Error::Failed { .. } | Error::Model(_) | Error::Io { .. } => "the executor failed",
            Error::NoSandbox(_) => "no sandbox is available",
            Error::MissingProgram(_)
            | Error::MissingVariable(_)
            | Error::MissingCredentials { .. }
            | Error::Manual => "the executor could not be started",
            Error::Cancelled => "the work was cancelled",
            Error::Empty => "the executor produced nothing",
            Error::Leak(_) => "the result was held back",
            Error::Repository(_) => "the repository could not be cloned",
            Error::Schema(_) => "the JSON Schema cannot be used",
            Error::Bundle(_) => "the result was too large or had a file name that cannot be sent",
        }
        .to_owned()
    }
}

/// Names the file that an I/O error is about.
pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause: cause.into() })
    }
}
