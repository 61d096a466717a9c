//! Signed transactions, kept from before they are sent.

use alloy::primitives::{Bytes, keccak256};
use serde::{Deserialize, Serialize};

use super::columns::Json;
use super::{Db, TaskRow};
use crate::domain::ids::Hash;
use crate::domain::intent::Intent;
use crate::domain::money::Eth;
use crate::domain::time::Time;
use crate::error::Result;

/// An intent, and on whose behalf it is asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub intent: Intent,
    pub task: Option<TaskRow>,
    /// Set when this approval is the only reason for asking, so that it works just once.
    pub approval: Option<String>,
}

impl From<Intent> for Request {
    fn from(intent: Intent) -> Self {
        Self { intent, task: None, approval: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Signed {
    pub nonce: u64,
    /// Empty for a token approval that only prepares the way.
    pub requests: Vec<Request>,
    /// The raw bytes of each version, by rising fee.
    pub versions: Vec<Bytes>,
    /// When the last version was signed, by this machine's clock.
    pub signed_at: Time,
}

impl Signed {
    /// Newest first.
    pub fn hashes(&self) -> impl Iterator<Item = Hash> {
        self.versions.iter().rev().map(keccak256)
    }
}

fn gwei(fee: Eth) -> i64 {
    fee.0.div_ceil(1_000_000_000).try_into().unwrap_or(i32::MAX.into())
}

impl Db<'_> {
    /// `fee` is the most that it can cost.
    pub fn save_transaction(self, signed: &Signed, fee: Eth, now: Time) -> Result<()> {
        self.run(
            "REPLACE INTO transactions VALUES (?, 1, ?, ?, ?)",
            (signed.nonce.cast_signed(), gwei(fee), now, Json(signed)),
        )
        .map(drop)
    }

    /// Stops waiting for a transaction. Without a `fee`, the most it could have cost stands.
    pub fn close_transaction(self, nonce: u64, fee: Option<Eth>) -> Result<()> {
        let sql =
            "UPDATE transactions SET pending = 0, fee_gwei = coalesce(?, fee_gwei) WHERE nonce = ?";
        self.run(sql, (fee.map(gwei), nonce.cast_signed())).map(drop)
    }

    /// Forgets a transaction that no node accepted.
    pub fn discard_transaction(self, nonce: u64) -> Result<()> {
        self.run("DELETE FROM transactions WHERE nonce = ?", [nonce.cast_signed()])?;
        self.free_reserved(Some(nonce))
    }

    pub fn pending_transaction(self) -> Result<Option<Signed>> {
        self.json("SELECT signed FROM transactions WHERE pending ORDER BY nonce", [])
    }

    /// Our transactions from `nonce` on, which a node that reports that nonce has not seen.
    pub fn transactions_from(self, nonce: u64) -> Result<Vec<Signed>> {
        self.jsons(
            "SELECT signed FROM transactions WHERE nonce >= ? ORDER BY nonce LIMIT 1000",
            [nonce.cast_signed()],
        )
    }
}
