//! Blocks and mined transactions, and the shapes that JSON-RPC gives them.

use alloy::consensus::proofs::{calculate_receipt_root, calculate_transaction_root};
use alloy::consensus::transaction::Recovered;
use alloy::consensus::{self, EMPTY_ROOT_HASH, Receipt, ReceiptEnvelope, Transaction as _};
use alloy::eips::eip7685::EMPTY_REQUESTS_HASH;
use alloy::primitives::{B256, Log, TxHash};
use alloy::rpc::types::{self as rpc, BlockTransactions};

use super::{BASE_FEE, BLOCK_GAS_LIMIT};

/// A transaction with the sender that its signature proves.
pub(super) type SignedTx = Recovered<consensus::TxEnvelope>;

/// A transaction and what came of it.
pub(super) struct Mined {
    pub tx: SignedTx,
    pub success: bool,
    pub gas_used: u64,
    pub logs: Vec<Log>,
}

/// What is kept of a block. The rest of its header follows from its one transaction, if any.
#[derive(Clone, Copy, Default)]
pub(super) struct Block {
    pub number: u64,
    pub timestamp: u64,
    pub parent: B256,
    pub hash: B256,
}

impl Block {
    /// The next block, not yet sealed. Time may stand still but never runs backwards.
    pub fn child(&self, timestamp: u64) -> Self {
        Self {
            number: self.number + 1,
            timestamp: timestamp.max(self.timestamp),
            parent: self.hash,
            hash: B256::ZERO,
        }
    }

    pub fn sealed(self, mined: Option<&Mined>) -> Self {
        let hash = self.header(mined).hash_slow();
        Self { hash, ..self }
    }

    fn header(&self, mined: Option<&Mined>) -> consensus::Header {
        let mut header = consensus::Header {
            parent_hash: self.parent,
            number: self.number,
            timestamp: self.timestamp,
            mix_hash: self.parent,
            gas_limit: BLOCK_GAS_LIMIT,
            base_fee_per_gas: Some(BASE_FEE),
            state_root: B256::ZERO,
            withdrawals_root: Some(EMPTY_ROOT_HASH),
            blob_gas_used: Some(0),
            excess_blob_gas: Some(0),
            parent_beacon_block_root: Some(B256::ZERO),
            requests_hash: Some(EMPTY_REQUESTS_HASH),
            ..Default::default()
        };
        if let Some(mined) = mined {
            let receipt = mined.receipt();
            header.gas_used = mined.gas_used;
            header.logs_bloom = *receipt.logs_bloom();
            header.receipts_root = calculate_receipt_root(&[receipt]);
            header.transactions_root = calculate_transaction_root(&[mined.tx.inner()]);
        }
        header
    }

    pub fn to_rpc(self, mined: Option<Mined>, full: bool) -> rpc::Block {
        let header = rpc::Header {
            hash: self.hash,
            inner: self.header(mined.as_ref()),
            total_difficulty: None,
            size: None,
        };
        let txs = mined.into_iter().map(|mined| mined.tx);
        let transactions = if full {
            BlockTransactions::Full(txs.map(|tx| rpc_transaction(tx, Some(&self))).collect())
        } else {
            BlockTransactions::Hashes(txs.map(|tx| *tx.tx_hash()).collect())
        };
        rpc::Block::new(header, transactions).with_withdrawals(Some(Default::default()))
    }

    pub fn rpc_log(&self, tx_hash: TxHash, position: u64, log: Log) -> rpc::Log {
        rpc::Log {
            inner: log,
            block_hash: Some(self.hash),
            block_number: Some(self.number),
            block_timestamp: Some(self.timestamp),
            transaction_hash: Some(tx_hash),
            transaction_index: Some(0),
            log_index: Some(position),
            removed: false,
        }
    }
}

impl Mined {
    fn receipt(&self) -> ReceiptEnvelope {
        let receipt = Receipt {
            status: self.success.into(),
            cumulative_gas_used: self.gas_used,
            logs: self.logs.clone(),
        };
        ReceiptEnvelope::from_typed(self.tx.tx_type(), receipt)
    }

    pub fn rpc_receipt(&self, block: &Block) -> rpc::TransactionReceipt {
        let (hash, from) = (*self.tx.tx_hash(), self.tx.signer());
        let mut position = 0;
        let inner = self.receipt().map_logs(|log| {
            position += 1;
            block.rpc_log(hash, position - 1, log)
        });
        rpc::TransactionReceipt {
            inner,
            transaction_hash: hash,
            transaction_index: Some(0),
            block_hash: Some(block.hash),
            block_number: Some(block.number),
            gas_used: self.gas_used,
            effective_gas_price: self.tx.effective_gas_price(Some(BASE_FEE)),
            blob_gas_used: None,
            blob_gas_price: None,
            from,
            to: self.tx.to(),
            contract_address: self.tx.is_create().then(|| from.create(self.tx.nonce())),
        }
    }
}

/// A transaction in `block`, or one that is still waiting.
pub(super) fn rpc_transaction(tx: SignedTx, block: Option<&Block>) -> rpc::Transaction {
    rpc::Transaction {
        block_hash: block.map(|block| block.hash),
        block_number: block.map(|block| block.number),
        block_timestamp: block.map(|block| block.timestamp),
        transaction_index: block.map(|_| 0),
        effective_gas_price: Some(tx.effective_gas_price(block.map(|_| BASE_FEE))),
        inner: tx,
    }
}
