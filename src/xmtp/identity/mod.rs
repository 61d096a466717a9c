//! Inboxes: the signed logs that say which wallets and installations act for whom.

pub mod inbox;
pub mod log;
pub mod request;
mod signature;
pub mod update;

use std::fmt;

use alloy::hex;
use alloy::primitives::Address;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The most installations that an inbox may have.
pub const MAX_INSTALLATIONS: usize = 10;

/// Something that can belong to an inbox.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Identifier {
    /// Kept as text, because signatures cover it and XMTP compares it as written.
    Address(String),
    Installation(Vec<u8>),
    Passkey(Vec<u8>),
}

impl Identifier {
    pub fn address(address: Address) -> Self {
        Self::Address(address_text(address))
    }

    /// The id of the inbox that this identifier creates with `nonce`.
    pub fn inbox_id(&self, nonce: u64) -> String {
        hex::encode(Sha256::digest(format!("{self}{nonce}")))
    }

    pub fn is_installation(&self) -> bool {
        matches!(self, Self::Installation(_))
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => f.write_str(address),
            Self::Installation(key) | Self::Passkey(key) => f.write_str(&hex::encode(key)),
        }
    }
}

/// An address in lower case, the only form that XMTP knows.
pub fn address_text(address: Address) -> String {
    hex::encode_prefixed(address)
}
