//! Where a devnet listens and where its contracts are, as recorded in `devnet.json`.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use alloy::primitives::Address;
use serde::{Deserialize, Serialize, Serializer};

use super::Error;

const FILE_NAME: &str = "devnet.json";

/// What a client needs in order to use a devnet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    /// The chain's JSON-RPC URL.
    pub rpc: String,
    /// The XMTP node's URL.
    pub xmtp: String,
    /// The chain's id.
    pub chain_id: u64,
    /// The deployed contracts.
    pub contracts: Contracts,
}

/// The addresses of a devnet's contracts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contracts {
    /// The test USDC's proxy.
    #[serde(serialize_with = "checksummed")]
    pub usdc: Address,
    /// The escrow.
    #[serde(serialize_with = "checksummed")]
    pub escrow: Address,
    /// The board registry.
    #[serde(serialize_with = "checksummed")]
    pub registry: Address,
}

impl Info {
    /// What the devnet that last started in `dir` recorded. It may have stopped since.
    pub fn read(dir: &Path) -> Result<Self, Error> {
        let path = dir.join(FILE_NAME);
        match fs::read(&path) {
            Ok(json) => serde_json::from_slice(&json).map_err(Error::file(&path)),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::NotFound(dir.into())),
            Err(error) => Err(Error::file(&path)(error)),
        }
    }

    /// Replaces the record in one step, so that a reader never sees half of it.
    pub(super) fn write(&self, dir: &Path) -> Result<(), Error> {
        let path = dir.join(FILE_NAME);
        let draft = path.with_extension("json.new");
        let json = serde_json::to_string_pretty(self).map_err(Error::file(&path))?;
        fs::write(&draft, json + "\n")
            .and_then(|()| fs::rename(&draft, &path))
            .map_err(Error::file(&path))
    }
}

fn checksummed<S: Serializer>(address: &Address, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(address)
}
