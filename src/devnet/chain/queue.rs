//! Transactions that wait for an earlier nonce. Like a node's pool, they are not kept on disk.

use std::collections::HashMap;

use alloy::consensus::Transaction as _;
use alloy::primitives::{Address, TxHash};

use super::block::SignedTx;
use super::fault::Fault;

const CAPACITY: usize = 1_024;

#[derive(Default)]
pub(super) struct Queue(HashMap<(Address, u64), SignedTx>);

impl Queue {
    pub fn insert(&mut self, tx: SignedTx) -> Result<(), Fault> {
        let place = (tx.signer(), tx.nonce());
        match self.0.get(&place) {
            Some(old) if old.tx_hash() == tx.tx_hash() => Err(Fault::refused("already known")),
            Some(old) if !outbids(&tx, old) => {
                Err(Fault::refused("replacement transaction underpriced"))
            }
            None if self.0.len() >= CAPACITY => Err(Fault::refused("txpool is full")),
            _ => {
                self.0.insert(place, tx);
                Ok(())
            }
        }
    }

    pub fn take(&mut self, sender: Address, nonce: u64) -> Option<SignedTx> {
        self.0.remove(&(sender, nonce))
    }

    pub fn find(&self, hash: TxHash) -> Option<&SignedTx> {
        self.0.values().find(|tx| *tx.tx_hash() == hash)
    }
}

/// Geth's rule: both the fee cap and the tip rise by a tenth.
fn outbids(new: &SignedTx, old: &SignedTx) -> bool {
    let raised = |new: u128, old: u128| new > old && new - old >= old / 10;
    raised(new.max_fee_per_gas(), old.max_fee_per_gas())
        && raised(new.priority_fee_or_price(), old.priority_fee_or_price())
}
