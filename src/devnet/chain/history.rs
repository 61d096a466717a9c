//! Reads of past and present blocks.

use alloy::consensus::Transaction as _;
use alloy::eips::{BlockId, BlockNumberOrTag};
use alloy::primitives::TxHash;
use alloy::rpc::types::{self as rpc, FeeHistory, Filter, FilterBlockOption};

use super::block::{Block, Mined, rpc_transaction};
use super::evm::View;
use super::fault::Fault;
use super::miner::Chain;
use super::{BASE_FEE, BLOCK_GAS_LIMIT};

const MAX_LOGS: usize = 10_000;
/// Geth's limits on a fee history.
const MAX_FEE_BLOCKS: u64 = 1_024;
const MAX_PERCENTILES: usize = 100;

impl Chain {
    /// Every block is final at once, so all tags but `earliest` mean the latest.
    fn number(&self, tag: BlockNumberOrTag) -> u64 {
        match tag {
            BlockNumberOrTag::Number(number) => number,
            BlockNumberOrTag::Earliest => 0,
            _ => self.head.number,
        }
    }

    fn block(&self, id: BlockId) -> Result<Option<Block>, Fault> {
        Ok(match id {
            BlockId::Hash(hash) => self.store.block_by_hash(hash.block_hash)?,
            BlockId::Number(tag) => self.store.block_by_number(self.number(tag))?,
        })
    }

    pub fn view(&self, id: BlockId) -> Result<View<'_>, Fault> {
        if id.is_pending() {
            return Ok(self.pending());
        }
        let block = self.block(id)?;
        Ok(View {
            store: &self.store,
            block: block.ok_or_else(|| Fault::refused("header not found"))?,
        })
    }

    pub fn rpc_block(&self, id: BlockId, full: bool) -> Result<Option<rpc::Block>, Fault> {
        let Some(block) = self.block(id)? else {
            return Ok(None);
        };
        Ok(Some(block.to_rpc(self.store.mined_in(block.number)?, full)))
    }

    fn mined(&self, hash: TxHash) -> Result<Option<(Mined, Block)>, Fault> {
        let Some(block) = self.store.block_of_transaction(hash)? else {
            return Ok(None);
        };
        Ok(self.store.mined_in(block.number)?.zip(Some(block)))
    }

    pub fn transaction(&self, hash: TxHash) -> Result<Option<rpc::Transaction>, Fault> {
        if let Some((mined, block)) = self.mined(hash)? {
            return Ok(Some(rpc_transaction(mined.tx, Some(&block))));
        }
        let waiting = self.queue.find(hash);
        Ok(waiting.map(|tx| rpc_transaction(tx.clone(), None)))
    }

    pub fn receipt(&self, hash: TxHash) -> Result<Option<rpc::TransactionReceipt>, Fault> {
        let mined = self.mined(hash)?;
        Ok(mined.map(|(mined, block)| mined.rpc_receipt(&block)))
    }

    pub fn logs(&self, filter: &Filter) -> Result<Vec<rpc::Log>, Fault> {
        let [first, last] = match filter.block_option {
            FilterBlockOption::AtBlockHash(hash) => [self.view(hash.into())?.block.number; 2],
            FilterBlockOption::Range { from_block, to_block } => {
                [from_block, to_block].map(|tag| self.number(tag.unwrap_or_default()))
            }
        };
        if first > last {
            return Err(Fault::InvalidParams("invalid block range params".into()));
        }
        if last > self.head.number {
            return Err(Fault::InvalidParams(
                "block range extends beyond current head block".into(),
            ));
        }
        let logs = self.store.logs(first..=last, filter, MAX_LOGS)?;
        if logs.len() > MAX_LOGS {
            return Err(Fault::Refused(format!(
                "query returned more than {MAX_LOGS} results; ask for fewer blocks"
            )));
        }
        Ok(logs)
    }

    pub fn fee_history(
        &self,
        count: u64,
        newest: BlockNumberOrTag,
        percentiles: usize,
    ) -> Result<FeeHistory, Fault> {
        if percentiles > MAX_PERCENTILES {
            return Err(Fault::InvalidParams(format!("more than {MAX_PERCENTILES} percentiles")));
        }
        let end = self.view(self.number(newest).into())?.block.number + 1;
        let oldest_block = end.saturating_sub(count.min(MAX_FEE_BLOCKS));
        let (mut gas_used_ratio, mut reward) = (Vec::new(), Vec::new());
        for number in oldest_block..end {
            let (gas_used, tip) = self.store.mined_in(number)?.map_or((0, None), |mined| {
                (mined.gas_used, mined.tx.effective_tip_per_gas(BASE_FEE))
            });
            gas_used_ratio.push(share_of_block(gas_used));
            // With one transaction in a block, every percentile is its tip.
            reward.push(vec![tip.unwrap_or_default(); percentiles]);
        }
        Ok(FeeHistory {
            oldest_block,
            base_fee_per_gas: vec![BASE_FEE.into(); reward.len() + 1],
            gas_used_ratio,
            reward: (percentiles > 0).then_some(reward),
            ..Default::default()
        })
    }
}

#[expect(clippy::float_arithmetic, reason = "the API gives this as a float")]
fn share_of_block(gas_used: u64) -> f64 {
    gas_used as f64 / BLOCK_GAS_LIMIT as f64
}
