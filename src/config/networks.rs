//! The public chains that have a name.

use alloy::primitives::address;

use crate::domain::ids::Address;
use crate::error::{Code, Result};

/// A chain whose endpoint and token need not be given.
#[derive(Debug)]
pub struct KnownNetwork {
    pub name: &'static str,
    pub chain_id: u64,
    pub rpc: &'static str,
    pub usdc: Address,
    pub explorer: &'static str,
}

pub const BASE: KnownNetwork = KnownNetwork {
    name: "base",
    chain_id: 8453,
    rpc: "https://mainnet.base.org",
    usdc: Address(address!("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913")),
    explorer: "https://basescan.org",
};

const BASE_SEPOLIA: KnownNetwork = KnownNetwork {
    name: "base-sepolia",
    chain_id: 84532,
    rpc: "https://sepolia.base.org",
    usdc: Address(address!("0x036CbD53842c5426634e7929541eC2318f3dCF7e")),
    explorer: "https://sepolia.basescan.org",
};

static ALL: [KnownNetwork; 2] = [BASE, BASE_SEPOLIA];

impl KnownNetwork {
    pub fn named(name: &str) -> Result<&'static Self> {
        let unknown = || Code::InvalidInput.because("use base or base-sepolia, or give --rpc");
        ALL.iter().find(|network| network.name == name).ok_or_else(unknown)
    }

    pub fn with_id(chain_id: u64) -> Option<&'static Self> {
        ALL.iter().find(|network| network.chain_id == chain_id)
    }
}
