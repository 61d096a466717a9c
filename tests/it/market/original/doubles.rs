//! Doubles of the original's contracts on a devnet, and wallets that call them as it would.

use std::process::Command;
use std::sync::LazyLock;

use agent_swarm::abi::Usdc;
use agent_swarm::devnet;
use alloy::consensus::{SignableTransaction, TxEip1559};
use alloy::primitives::{B256, U256, hex, keccak256};
use alloy::signers::SignerSync;
use alloy::signers::local::PrivateKeySigner;
use alloy::sol_types::SolCall;
use serde_json::{Value, json};

use super::contract;
use crate::market::harness::{Market, text};

alloy::sol! {
    function createMilestoneEscrow(bytes32 id, address worker, uint256[] amounts, uint256[] deadlines);
    function releaseMilestone(bytes32 id, uint256 index);
    function createTask(bytes32 id, uint256 budget, uint256 count, uint256 bidDeadline, uint256 bond);
    function placeBid(bytes32 id, uint256 price);
    function fundAndAssign(bytes32 id, address[] workers, uint256[] amounts, uint256[] deadlines);
    function deposit(uint256 amount);
    function lockForTask(bytes32 id, address worker, uint256 amount);
    function submitDeliverable(bytes32 id, bytes32 hash);
}

/// Creation code by name.
static COMPILED: LazyLock<Value> = LazyLock::new(|| {
    let out = tempfile::tempdir().unwrap();
    let built = Command::new("forge")
        .arg("build")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .envs(["FOUNDRY_SRC", "FOUNDRY_TEST", "FOUNDRY_SCRIPT"].map(|name| (name, "tests/doubles")))
        .envs(["FOUNDRY_OUT", "FOUNDRY_CACHE_PATH"].map(|name| (name, out.path())))
        .output()
        .expect("forge is on PATH; source scripts/foundry-env.sh");
    assert!(built.status.success(), "{built:?}");
    let code = |(file, name): (&str, &'static str)| {
        let artifact = std::fs::read(out.path().join(format!("{file}.sol/{name}.json"))).unwrap();
        (name, serde_json::from_slice::<Value>(&artifact).unwrap()["bytecode"]["object"].take())
    };
    let retired = ["Swarm", "Stakes", "Verifications"].map(|name| ("Retired", name));
    retired.into_iter().chain([("TaskEscrow", "TaskEscrow")]).map(code).collect()
});

fn mined(market: &Market, method: &str, transaction: Value) -> Value {
    let hash = market.rpc(method, json!([transaction]));
    let receipt = market.rpc("eth_getTransactionReceipt", json!([hash]));
    assert_eq!(receipt["status"], "0x1", "{receipt}");
    receipt
}

/// Returns its address.
pub fn deploy(market: &Market, name: &str) -> String {
    let code = format!("{}{:0>64}", text(&COMPILED[name]), &contract(market, "usdc")[2..]);
    let creation = json!({ "from": devnet::FAUCET, "data": code });
    text(&mined(market, "eth_sendTransaction", creation)["contractAddress"])
}

pub fn usdc(whole: u64) -> U256 {
    U256::from(whole * 1_000_000)
}

pub fn key(task: &str) -> B256 {
    keccak256(task)
}

pub fn tomorrow() -> U256 {
    U256::from(jiff::Timestamp::now().as_second() + 24 * 3600)
}

/// A wallet in the original's hands.
pub struct Wallet<'a>(pub &'a Market, pub PrivateKeySigner);

impl Wallet<'_> {
    pub fn fund(&self) {
        let info = devnet::Info::read(&self.0.dir.path().join("devnet")).unwrap();
        self.0.runtime.block_on(devnet::fund(&info, self.1.address(), 1_000_000_000)).unwrap();
    }

    pub fn call(&self, to: &str, call: impl SolCall) {
        let Self(market, signer) = self;
        let transaction = TxEip1559 {
            chain_id: market.number("eth_chainId", json!([])),
            nonce: market.number("eth_getTransactionCount", json!([signer.address(), "latest"])),
            gas_limit: 1_000_000,
            max_fee_per_gas: market.number("eth_gasPrice", json!([])).into(),
            to: alloy::primitives::TxKind::Call(to.parse().unwrap()),
            input: call.abi_encode().into(),
            ..TxEip1559::default()
        };
        let (signature, mut raw) =
            (signer.sign_hash_sync(&transaction.signature_hash()), Vec::new());
        transaction.into_signed(signature.unwrap()).eip2718_encode(&mut raw);
        mined(market, "eth_sendRawTransaction", hex::encode_prefixed(raw).into());
    }

    /// A call that pulls USDC.
    pub fn pay(&self, to: &str, call: impl SolCall) {
        self.call(
            &contract(self.0, "usdc"),
            Usdc::approveCall::new((to.parse().unwrap(), usdc(100))),
        );
        self.call(to, call);
    }

    /// Funds a task in TaskEscrowV3, with a milestone for each amount that is due tomorrow.
    pub fn escrow(&self, escrow: &str, task: &str, worker: &str, amounts: &[u64]) {
        let (amounts, deadlines) = amounts.iter().map(|amount| (usdc(*amount), tomorrow())).unzip();
        let terms = (key(task), worker.parse().unwrap(), amounts, deadlines);
        self.pay(escrow, createMilestoneEscrowCall::new(terms));
    }
}
