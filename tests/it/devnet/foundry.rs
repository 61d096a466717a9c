//! The devnet against Foundry: cast as its client, and anvil as its yardstick or its chain.

use std::process::Command;
use std::time::Duration;

use agent_swarm::abi::{BoardRegistry, Escrow};
use alloy::primitives::aliases::{U40, U96};
use alloy::primitives::{TxKind, bytes};
use serde_json::json;

use super::*;
use crate::anvil::Anvil;

fn cast(net: &Net, command: &str) -> String {
    let output = Command::new("cast")
        .args(command.split(' '))
        .args(["--rpc-url", &net.info.rpc])
        .current_dir(net.dir.path())
        .output()
        .expect("cast is on PATH; source scripts/foundry-env.sh");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "cast {command}: {stderr}");
    String::from_utf8_lossy(&output.stdout).trim().into()
}

#[tokio::test]
async fn cast_sends_calls_and_reads() {
    let net = Net::start().await;
    let (usdc, key) = (net.info.contracts.usdc, net.alice.to_bytes());
    let json = |command: &str| -> Value {
        serde_json::from_str(&cast(&net, &format!("{command} --json"))).unwrap()
    };

    let transfer = format!("send {usdc} transfer(address,uint256) {BOB} 7 --private-key {key}");
    let hash = json(&transfer)["transactionHash"].clone();
    let mint = format!("send {usdc} mint(address,uint256) {BOB} 2 --unlocked --from");
    json(&format!("{mint} {}", devnet::FAUCET));
    let balance = format!("call {usdc} balanceOf(address)(uint256) {BOB}");
    assert_eq!(cast(&net, &balance), "9");

    let receipt = json(&format!("receipt {}", hash.as_str().unwrap()));
    assert_eq!(receipt["status"], "0x1");
    let block = json(&format!("block {}", receipt["blockHash"].as_str().unwrap()));
    assert_eq!(block["transactions"], json!([hash]));
    let logs = json(&format!("logs --from-block 0 --address {usdc}"));
    assert!(logs.as_array().unwrap().contains(&receipt["logs"][0]));
}

/// Transactions that cover refunds, the calldata floor, creation, a revert and running out of gas.
fn workload(net: &Net) -> Vec<TxEip1559> {
    let contracts = net.info.contracts;
    let terms = Escrow::Terms {
        requestor: net.alice.address(),
        worker: BOB,
        arbiter: Address::ZERO,
        specHash: B256::repeat_byte(1),
        milestones: vec![Escrow::Milestone { amount: U96::from(5), duration: 3_600 }],
        stake: U96::ZERO,
        reviewWindow: 3_600,
        disputeWindow: 3_600,
        expiry: U40::ZERO,
        salt: 1,
    };
    let approve = Usdc::approveCall::new((contracts.escrow, U256::from(5)));
    let open = Escrow::openCall::new((vec![(terms.clone(), bytes!("")).into()],));
    let release = Escrow::releaseCall::new((vec![(terms, 0, B256::ZERO).into()],));
    let text = || "board".to_string();
    let register = BoardRegistry::registerBoardCall::new((text(), text(), text(), vec![text()]));
    let steps: [(TxKind, Vec<u8>); 8] = [
        (contracts.usdc.into(), approve.abi_encode()),
        (contracts.escrow.into(), open.abi_encode()),
        (contracts.escrow.into(), release.abi_encode()),
        (contracts.registry.into(), register.abi_encode()),
        (BOB.into(), vec![1; 2_000]),
        (TxKind::Create, bytes!("602a60015560015ff3").into()),
        (contracts.escrow.into(), open.abi_encode()),
        (TxKind::Create, bytes!("5b5f56").into()),
    ];
    let transaction = |(nonce, (to, input)): (u64, (TxKind, Vec<u8>))| TxEip1559 {
        to,
        input: input.into(),
        gas_limit: 600_000,
        ..net.payment(nonce, 0)
    };
    (0..).zip(steps).map(transaction).collect()
}

async fn outcomes(net: &Net) -> Vec<(bool, u64)> {
    let mut outcomes = Vec::new();
    for tx in workload(net) {
        let hash = net.send(tx).await.unwrap();
        // Anvil answers before it has mined.
        let receipt = loop {
            match net.receipt(hash).await {
                Some(receipt) => break receipt,
                None => tokio::time::sleep(Duration::from_millis(2)).await,
            }
        };
        outcomes.push((receipt.status(), receipt.gas_used));
    }
    outcomes
}

#[tokio::test]
async fn the_same_transactions_use_the_same_gas_as_on_anvil() {
    let anvil = Anvil::start();
    let theirs = Net::start_on(Some(anvil.url.clone())).await;
    let ours = Net::start().await;
    assert_eq!(ours.info.contracts, theirs.info.contracts);

    let expected = outcomes(&theirs).await;
    let succeeded: Vec<_> = expected.iter().map(|(success, _)| *success).collect();
    assert_eq!(succeeded, [&[true; 6][..], &[false; 2]].concat());
    assert_eq!(outcomes(&ours).await, expected);
}

#[tokio::test]
async fn anvil_can_be_the_chain() {
    let anvil = Anvil::start();
    let net = Net::start_on(Some(anvil.url.clone())).await;
    assert_eq!(net.info.rpc, anvil.url);
    net.assert_concurrent_funding_adds_up().await;
    let before = net.latest().await.timestamp;
    devnet::advance_time(&net.info, 86_400).await.unwrap();
    let latest = net.latest().await;
    assert!(latest.timestamp >= before + 86_400);

    net.devnet.stop().await;
    let net = Net::open(net.dir, Some(anvil.url.clone())).await;
    assert_eq!(net.latest().await, latest, "nothing is deployed again");
}
