//! The devnet, used over its sockets as any client would.
#![allow(clippy::unwrap_used, reason = "a failed unwrap fails the test")]

#[cfg(feature = "outside-tools")]
mod foundry;
mod lifecycle;
mod protocol;
mod reads;
mod time;
mod transactions;

use std::path::Path;

use agent_swarm::abi::Usdc;
use agent_swarm::devnet::{self, Devnet, Info, Settings};
use alloy::consensus::{SignableTransaction, TxEip1559, TxEnvelope};
use alloy::eips::{BlockId, Encodable2718};
use alloy::primitives::{Address, B256, Signature, TxHash, U256};
use alloy::providers::{Provider, RootProvider};
use alloy::rpc::client::RpcClient;
use alloy::rpc::types::{Header, TransactionReceipt, TransactionRequest};
use alloy::signers::SignerSync;
use alloy::signers::local::PrivateKeySigner;
use alloy::sol_types::SolCall;
use serde_json::Value;
use tempfile::TempDir;

const ONE_ETH: u64 = 10u64.pow(18);
const FUNDS: u64 = 100_000_000;
const BOB: Address = Address::repeat_byte(0xb0);

fn settings(dir: &Path) -> Settings {
    Settings { dir: dir.into(), rpc_port: 0, xmtp_port: 0, chain_url: None }
}

fn http() -> reqwest::Client {
    let builder = agent_swarm::net::client(rustls::RootCertStore::empty());
    builder.no_proxy().build().unwrap()
}

fn request(to: Address, call: &impl SolCall) -> TransactionRequest {
    let request = TransactionRequest::default().to(to);
    request.input(call.abi_encode().into())
}

/// A devnet and one funded account on it, Alice.
struct Net {
    devnet: Devnet,
    info: Info,
    chain: RootProvider,
    alice: PrivateKeySigner,
    dir: TempDir,
}

impl Net {
    async fn start() -> Self {
        Self::start_on(None).await
    }

    async fn start_on(chain_url: Option<String>) -> Self {
        let net = Self::open(TempDir::new().unwrap(), chain_url).await;
        let alice = net.alice.address();
        devnet::fund(&net.info, alice, FUNDS).await.unwrap();
        net
    }

    async fn open(dir: TempDir, chain_url: Option<String>) -> Self {
        let settings = Settings { chain_url, ..settings(dir.path()) };
        let devnet = Devnet::start(settings).await.unwrap();
        let info = devnet.info().clone();
        let client = RpcClient::new_http_with_client(http(), info.rpc.parse().unwrap());
        Self {
            devnet,
            info,
            chain: RootProvider::new(client),
            alice: PrivateKeySigner::from_bytes(&B256::repeat_byte(0xa1)).unwrap(),
            dir,
        }
    }

    async fn ask(&self, method: &'static str, params: Value) -> Result<Value, String> {
        let answer = self.chain.raw_request(method.into(), params).await;
        answer.map_err(|error| error.to_string())
    }

    async fn latest(&self) -> Header {
        let block = self.chain.get_block(BlockId::latest()).await;
        block.unwrap().unwrap().header
    }

    async fn usdc_at(&self, who: Address, block: BlockId) -> u64 {
        let call = request(self.info.contracts.usdc, &Usdc::balanceOfCall::new((who,)));
        U256::from_be_slice(&self.chain.call(call).block(block).await.unwrap()).to()
    }

    async fn usdc(&self, who: Address) -> u64 {
        self.usdc_at(who, BlockId::latest()).await
    }

    /// Alice's payment of `units` of USDC to Bob.
    fn payment(&self, nonce: u64, units: u64) -> TxEip1559 {
        let transfer = Usdc::transferCall::new((BOB, U256::from(units)));
        TxEip1559 {
            chain_id: 31_337,
            nonce,
            gas_limit: 300_000,
            max_fee_per_gas: 2_000_000_000,
            max_priority_fee_per_gas: 1_000,
            to: self.info.contracts.usdc.into(),
            input: transfer.abi_encode().into(),
            ..Default::default()
        }
    }

    /// Signs as Alice and sends.
    async fn send<T>(&self, tx: T) -> Result<TxHash, String>
    where
        T: SignableTransaction<Signature>,
        TxEnvelope: From<alloy::consensus::Signed<T>>,
    {
        let signature = self.alice.sign_hash_sync(&tx.signature_hash()).unwrap();
        let raw = TxEnvelope::from(tx.into_signed(signature)).encoded_2718();
        let sent = self.chain.send_raw_transaction(&raw).await;
        sent.map(|sent| *sent.tx_hash()).map_err(|error| error.to_string())
    }

    async fn receipt(&self, hash: TxHash) -> Option<TransactionReceipt> {
        self.chain.get_transaction_receipt(hash).await.unwrap()
    }

    async fn mine(&self, tx: TxEip1559) -> TransactionReceipt {
        let hash = self.send(tx).await.unwrap();
        self.receipt(hash).await.unwrap()
    }

    /// Funds one account from many connections at once, and checks that every call counted.
    async fn assert_concurrent_funding_adds_up(&self) {
        let calls = (0..12).map(|_| devnet::fund(&self.info, BOB, 5));
        futures_util::future::try_join_all(calls).await.unwrap();
        assert_eq!(self.usdc(BOB).await, 60);
        assert_eq!(self.chain.get_balance(BOB).await.unwrap(), ONE_ETH);
    }
}

#[track_caller]
fn assert_refused<T, E: ToString>(result: Result<T, E>, cause: &str) {
    let message = result.err().expect("it is refused").to_string();
    assert!(message.contains(cause), "{cause:?} is not in {message:?}");
}
