//! Reading the chain and handing it signed bytes. Nothing here can sign.

mod deals;
mod failure;
mod logs;
pub mod original;
mod registry;
mod token;

use std::time::Duration;

use alloy::eips::BlockNumberOrTag;
use alloy::primitives::{Bytes, U256, address};
use alloy::providers::{Provider, RootProvider};
use alloy::rpc::client::RpcClient;
use alloy::rpc::types::{TransactionReceipt, TransactionRequest};
use alloy::sol_types::{Eip712Domain, SolCall};
use alloy::transports::TransportResult;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

pub use deals::{Account, Reading};
pub use failure::Broadcast;
pub use registry::{JoinRequest, RegisteredBoard};

use crate::abi::{Deployment, GasPriceOracle};
use crate::domain::ids::{Address, Hash};
use crate::domain::money::Eth;
use crate::domain::terms::Market;
use crate::domain::time::Time;
use crate::error::{Code, Result};
use crate::net;

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const GAS_PRICE_ORACLE: Address = Address(address!("0x420000000000000000000000000000000000000F"));

pub struct Chain {
    provider: RootProvider,
    url: reqwest::Url,
    pub market: Market,
    checked_id: OnceCell<()>,
    checked_escrow: OnceCell<()>,
    token_domain: OnceCell<Eip712Domain>,
}

/// The latest block.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub number: u64,
    pub time: Time,
    pub base_fee: u128,
}

/// A mined transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub tx_hash: Hash,
    pub block: u64,
    pub gas_used: u64,
    pub fee: Eth,
    pub succeeded: bool,
}

impl Chain {
    pub fn new(url: &str, market: Market) -> Result<Self> {
        let unusable = |why: &dyn std::fmt::Display| {
            Code::Config
                .because(format!("network.rpc is not usable: {why}"))
                .hint("give an http or https URL")
        };
        let url = reqwest::Url::parse(url).map_err(|cause| unusable(&cause))?;
        let http = net::client(net::public_roots())
            .timeout(CALL_TIMEOUT)
            .build()
            .map_err(|cause| unusable(&cause))?;
        let provider = RootProvider::new(RpcClient::new_http_with_client(http, url.clone()));
        let (checked_id, checked_escrow, token_domain) = Default::default();
        Ok(Self { provider, url, market, checked_id, checked_escrow, token_domain })
    }

    /// The endpoint without its path or credentials, where providers put API keys.
    pub fn host(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    async fn ask<T>(&self, call: impl IntoFuture<Output = TransportResult<T>>) -> Result<T> {
        call.await.map_err(|cause| self.explain(&cause))
    }

    /// Calls a view. `None` means that there is no contract at that address.
    pub async fn view<C: SolCall>(&self, contract: Address, call: C) -> Result<Option<C::Return>> {
        let request = TransactionRequest::default().to(contract.0).input(call.abi_encode().into());
        let answer = self.ask(self.provider.call(request).latest()).await?;
        let unreadable = |cause| {
            Code::WrongChain
                .because(format!("{contract} gave an unreadable answer: {cause}"))
                .hint("check the network settings")
        };
        (!answer.is_empty()).then(|| C::abi_decode_returns(&answer).map_err(unreadable)).transpose()
    }

    /// Calls a view of a contract that must be there.
    async fn view_of<C: SolCall>(
        &self,
        name: &str,
        contract: Address,
        call: C,
    ) -> Result<C::Return> {
        self.view(contract, call).await?.ok_or_else(|| self.not_deployed(name, contract))
    }

    fn not_deployed(&self, name: &str, contract: Address) -> crate::Error {
        let hint = if name == "token" {
            "check network.usdc"
        } else {
            "anyone can deploy it: run `agent-swarm contracts deploy`"
        };
        Code::NotDeployed
            .because(format!("there is no {name} at {contract} on chain {}", self.market.chain_id))
            .hint(hint)
    }

    /// The chain that the endpoint serves, which need not be the market's.
    pub async fn id(&self) -> Result<u64> {
        self.ask(self.provider.get_chain_id()).await
    }

    pub async fn check_id(&self) -> Result<()> {
        let check = async || match self.ask(self.provider.get_chain_id()).await? {
            id if id == self.market.chain_id => Ok(()),
            id => {
                let message = format!(
                    "{} serves chain {id}, and this profile is for chain {}",
                    self.host(),
                    self.market.chain_id
                );
                Err(Code::WrongChain.because(message).hint("correct network.rpc or RPC_URL"))
            }
        };
        self.checked_id.get_or_try_init(check).await.copied()
    }

    /// Checks that the escrow's address holds exactly the code that our creation code gives.
    pub async fn check_escrow(&self) -> Result<()> {
        let check = async || {
            let escrow = self.market.escrow;
            let ((), code) = tokio::try_join!(self.check_id(), self.code(escrow))?;
            if code.is_empty() {
                return Err(self.not_deployed("escrow", escrow));
            }
            let creation = TransactionRequest::default()
                .input(Deployment::escrow(self.market.usdc.0).init_code.into());
            if code != self.ask(self.provider.call(creation).latest()).await? {
                return Err(Code::WrongChain
                    .because(format!("the code at {escrow} is not the escrow's"))
                    .hint("do not use this RPC endpoint"));
            }
            Ok(())
        };
        self.checked_escrow.get_or_try_init(check).await.copied()
    }

    pub async fn head(&self) -> Result<Head> {
        let block = self.ask(self.provider.get_header_by_number(BlockNumberOrTag::Latest)).await?;
        let header = block.ok_or_else(|| {
            Code::RpcUnavailable.because(format!("{} has no latest block", self.host()))
        })?;
        Ok(Head {
            number: header.number,
            time: Time(header.timestamp),
            base_fee: header.base_fee_per_gas.unwrap_or_default().into(),
        })
    }

    pub async fn tip(&self) -> Result<u128> {
        self.ask(self.provider.get_max_priority_fee_per_gas()).await
    }

    pub async fn code(&self, account: Address) -> Result<Bytes> {
        self.ask(self.provider.get_code_at(account.0)).await
    }

    pub async fn eth_balance(&self, account: Address) -> Result<Eth> {
        Ok(Eth(self.ask(self.provider.get_balance(account.0)).await?.saturating_to()))
    }

    /// How many of the account's transactions are mined.
    pub async fn nonce(&self, account: Address) -> Result<u64> {
        self.ask(self.provider.get_transaction_count(account.0)).await
    }

    pub async fn estimate_gas(&self, from: Address, to: Address, input: Bytes) -> Result<u64> {
        let request = TransactionRequest::default().from(from.0).to(to.0).input(input.into());
        self.ask(self.provider.estimate_gas(request)).await
    }

    /// The most that Base charges for putting `size` bytes on Ethereum; nothing on other chains.
    pub async fn l1_fee(&self, size: usize) -> Result<Eth> {
        let call = GasPriceOracle::getL1FeeUpperBoundCall { unsignedTxSize: U256::from(size) };
        Ok(Eth(self.view(GAS_PRICE_ORACLE, call).await?.unwrap_or_default().saturating_to()))
    }

    pub async fn broadcast(&self, signed: &[u8]) -> Broadcast {
        match self.provider.send_raw_transaction(signed).await {
            Ok(_) => Broadcast::Accepted,
            Err(cause) => self.classify(&cause),
        }
    }

    async fn full_receipt(&self, hash: Hash) -> Result<Option<TransactionReceipt>> {
        self.ask(self.provider.get_transaction_receipt(hash)).await
    }

    pub async fn receipt(&self, tx_hash: Hash) -> Result<Option<Receipt>> {
        Ok(self.full_receipt(tx_hash).await?.and_then(|receipt| {
            let fee = Eth(receipt.effective_gas_price.saturating_mul(receipt.gas_used.into()));
            Some(Receipt {
                tx_hash,
                block: receipt.block_number?,
                gas_used: receipt.gas_used,
                fee,
                succeeded: receipt.status(),
            })
        }))
    }
}
