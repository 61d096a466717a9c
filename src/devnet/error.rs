//! What can go wrong in starting or driving a devnet.

use std::io;
use std::path::{Path, PathBuf};

use alloy::primitives::TxHash;
use alloy::transports::TransportError;

/// A failure of the devnet. Each message names the cause and the next step.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another devnet holds the directory.
    #[error("a devnet is already running in {0}; stop it, or choose another --dir")]
    AlreadyRunning(PathBuf),
    /// No devnet has ever run in the directory.
    #[error("there is no devnet in {0}; start one with `agent-swarm devnet --dir {0}`")]
    NotFound(PathBuf),
    /// A port could not be opened.
    #[error("cannot listen on port {port}: {cause}; choose another with {flag} (0 picks one)")]
    Port {
        /// The port that was asked for.
        port: u16,
        /// The command-line flag that sets it.
        flag: &'static str,
        /// What the system said.
        cause: io::Error,
    },
    /// A file in the directory is unreadable, unwritable or damaged.
    #[error("cannot use {path}: {cause}; repair it, or choose another --dir")]
    File {
        /// The file or directory.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The system refused a thread or another resource.
    #[error("cannot start the devnet: {0}")]
    System(#[from] io::Error),
    /// The chain's URL is not on this machine.
    #[error("{0:?} is not a local chain; use a loopback URL such as http://127.0.0.1:8545")]
    NotLocal(String),
    /// The chain could not be reached.
    #[error("the chain at {url} did not answer: {cause}; check that it is running")]
    Unreachable {
        /// The chain's URL.
        url: String,
        /// What went wrong on the way.
        cause: Box<TransportError>,
    },
    /// The chain answered with an error.
    #[error("the chain refused {method}: {reason}")]
    Refused {
        /// The JSON-RPC method.
        method: &'static str,
        /// The chain's own words.
        reason: String,
    },
    /// An outside chain lacks the CREATE2 deployer.
    #[error("the chain has no CREATE2 deployer; start anvil with its default one")]
    NoDeployer,
    /// A transaction was mined, but failed.
    #[error(
        "transaction {0} reverted; check that the test token is not paused and the account not blocked"
    )]
    Reverted(TxHash),
    /// A transaction was not mined in time.
    #[error("the chain did not mine a transaction in time; turn its automatic mining on")]
    NotMined,
}

impl Error {
    /// Blames `path` for whatever error follows.
    pub(super) fn file<E>(path: &Path) -> impl FnOnce(E) -> Self
    where
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        move |cause| Self::File { path: path.into(), cause: cause.into() }
    }
}
