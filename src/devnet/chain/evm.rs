//! Runs transactions and calls on revm against the state of one block. Nothing here writes.

use alloy::consensus::Transaction as _;
use alloy::eips::Typed2718;
use alloy::primitives::{Address, B256, Bytes, U256};
use alloy::rpc::types::TransactionRequest;
use revm::bytecode::Bytecode;
use revm::context::result::{ExecutionResult, ResultAndState};
use revm::context::{BlockEnv, CfgEnv, TxEnv};
use revm::context_interface::either::Either;
use revm::primitives::hardfork::SpecId;
use revm::state::AccountInfo;
use revm::{Context, Database, ExecuteEvm, MainBuilder, MainContext};

use super::block::{Block, SignedTx};
use super::fault::Fault;
use super::store::Store;
use super::{BASE_FEE, BLOCK_GAS_LIMIT, CHAIN_ID};

/// Storage cannot be written with this much gas left or less (EIP-2200).
const CALL_STIPEND: u64 = 2_300;
/// The search for a gas limit stops within one part in this many.
const ESTIMATE_PRECISION: u64 = 16;
const TRANSFER_GAS: u64 = 21_000;

/// The state at the end of `block`. For a block not yet mined, that is the latest state.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub store: &'a Store,
    pub block: Block,
}

impl View<'_> {
    pub fn account(self, address: Address) -> Result<AccountInfo, Fault> {
        let account = self.store.account(address, self.block.number)?;
        Ok(account.unwrap_or_default())
    }

    /// Runs a signed transaction with every check but that of its nonce, which is the caller's.
    pub fn execute(self, tx: &SignedTx) -> Result<ResultAndState, Fault> {
        let authorizations = tx.authorization_list().unwrap_or_default();
        let env = TxEnv {
            tx_type: tx.ty(),
            caller: tx.signer(),
            gas_limit: tx.gas_limit(),
            gas_price: tx.max_fee_per_gas(),
            gas_priority_fee: tx.max_priority_fee_per_gas(),
            kind: tx.kind(),
            value: tx.value(),
            data: tx.input().clone(),
            nonce: tx.nonce(),
            chain_id: tx.chain_id(),
            access_list: tx.access_list().cloned().unwrap_or_default(),
            authorization_list: authorizations.iter().cloned().map(Either::Left).collect(),
            ..Default::default()
        };
        self.run(env, BASE_FEE)
    }

    pub fn call(self, request: TransactionRequest) -> Result<Bytes, Fault> {
        let result = self.simulate(self.unsigned(request)?)?;
        Ok(result.into_output().unwrap_or_default())
    }

    /// A gas limit with which the request succeeds. It usually takes two runs.
    pub fn estimate_gas(self, request: TransactionRequest) -> Result<u64, Fault> {
        let mut env = self.unsigned(request)?;
        let mut enough = env.gas_limit;
        let gas = *self.simulate(env.clone())?.gas();
        let spent = gas.total_gas_spent().max(gas.floor_gas());
        // A call passes on only 63/64 of its gas (EIP-150). A plain transfer needs no margin.
        let margin = CALL_STIPEND + spent / 63;
        let mut guess = spent + if env.data.is_empty() { 0 } else { margin };
        let mut too_little = spent - 1;
        while enough - too_little > enough / ESTIMATE_PRECISION {
            env.gas_limit = guess.min(enough - 1);
            match self.simulate(env.clone()) {
                Ok(_) if too_little < spent => return Ok(env.gas_limit),
                Ok(_) => enough = env.gas_limit,
                Err(Fault::Reverted(_) | Fault::Refused(_)) => too_little = env.gas_limit,
                Err(fault) => return Err(fault),
            }
            guess = too_little.midpoint(enough).min(too_little * 2);
        }
        Ok(enough)
    }

    /// Fills in a request's gaps. Its gas is capped at what the sender can pay for.
    fn unsigned(self, request: TransactionRequest) -> Result<TxEnv, Fault> {
        let caller = request.from.unwrap_or_default();
        let value = request.value.unwrap_or_default();
        let gas_price = request.fee_cap().unwrap_or_default();
        let account = self.account(caller)?;
        let mut gas_limit = request.gas.unwrap_or(u64::MAX).min(BLOCK_GAS_LIMIT);
        if gas_price > 0 {
            let affordable = account.balance.saturating_sub(value) / U256::from(gas_price);
            // With too little for any transaction, let the EVM report the lack of funds.
            if affordable >= U256::from(TRANSFER_GAS) {
                gas_limit = gas_limit.min(affordable.saturating_to());
            }
        }
        let tx_type = request.minimal_tx_type().into();
        let input = request.input.try_into_unique_input();
        let input = input.map_err(|error| Fault::InvalidParams(error.to_string()))?;
        let authorizations = request.authorization_list.unwrap_or_default();
        Ok(TxEnv {
            tx_type,
            caller,
            gas_limit,
            gas_price,
            gas_priority_fee: request.max_priority_fee_per_gas.or(Some(0)),
            kind: request.to.unwrap_or_default(),
            value,
            data: input.unwrap_or_default(),
            nonce: account.nonce,
            chain_id: request.chain_id.or(Some(CHAIN_ID)),
            access_list: request.access_list.unwrap_or_default(),
            authorization_list: authorizations.into_iter().map(Either::Left).collect(),
            ..Default::default()
        })
    }

    fn simulate(self, env: TxEnv) -> Result<ExecutionResult, Fault> {
        // As in geth, a call that names no fee is free.
        let base_fee = if env.gas_price == 0 { 0 } else { BASE_FEE };
        match self.run(env, base_fee)?.result {
            ExecutionResult::Revert { output, .. } => Err(Fault::Reverted(output)),
            ExecutionResult::Halt { reason, .. } => Err(Fault::halted(&reason)),
            success => Ok(success),
        }
    }

    fn run(self, env: TxEnv, basefee: u64) -> Result<ResultAndState, Fault> {
        let mut rules = CfgEnv::new_with_spec(SpecId::PRAGUE);
        rules.chain_id = CHAIN_ID;
        rules.disable_nonce_check = true;
        let block = BlockEnv {
            number: U256::from(self.block.number),
            timestamp: U256::from(self.block.timestamp),
            gas_limit: BLOCK_GAS_LIMIT,
            basefee,
            prevrandao: Some(self.block.parent),
            ..Default::default()
        };
        let context = Context::mainnet().with_db(self).with_cfg(rules);
        let sender = env.caller;
        let outcome = context.with_block(block).build_mainnet().transact(env);
        outcome.map_err(|error| Fault::not_started(error, sender))
    }
}

impl Database for View<'_> {
    type Error = Fault;

    fn basic(&mut self, address: Address) -> Result<Option<AccountInfo>, Fault> {
        let account = self.store.account(address, self.block.number)?;
        // An empty account does not exist (EIP-161).
        Ok(account.filter(|account| !account.is_empty()))
    }

    fn code_by_hash(&mut self, hash: B256) -> Result<Bytecode, Fault> {
        Ok(self.store.code(hash)?)
    }

    fn storage(&mut self, address: Address, slot: U256) -> Result<U256, Fault> {
        Ok(self.store.slot(address, slot, self.block.number)?)
    }

    fn block_hash(&mut self, number: u64) -> Result<B256, Fault> {
        let block = self.store.block_by_number(number)?;
        Ok(block.unwrap_or_default().hash)
    }
}
