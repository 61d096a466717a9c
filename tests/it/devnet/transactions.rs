//! What is mined, what it costs and what is refused.

use alloy::consensus::{TxEip7702, TxLegacy};
use alloy::eips::eip7702::Authorization;
use alloy::primitives::{TxKind, bytes};
use serde_json::json;

use super::*;

#[tokio::test]
async fn a_payment_is_mined_at_once_and_charged_for() {
    let net = Net::start().await;
    let receipt = net.mine(net.payment(0, 7)).await;
    let alice = net.alice.address();

    assert!(receipt.status());
    assert_eq!(receipt.from, alice);
    assert_eq!(receipt.decoded_log::<Usdc::Transfer>().unwrap().value, 7);
    assert_eq!(net.usdc(alice).await, FUNDS - 7);
    assert_eq!(receipt.effective_gas_price, 5_001_000);
    let left = net.chain.get_balance(alice).await.unwrap();
    assert_eq!(left, ONE_ETH - receipt.gas_used * 5_001_000);
}

#[tokio::test]
async fn a_revert_is_mined_and_uses_only_gas_and_the_nonce() {
    let net = Net::start().await;
    let receipt = net.mine(net.payment(0, FUNDS + 1)).await;
    assert!(!receipt.status());
    assert_eq!(net.usdc(BOB).await, 0);
    assert_refused(net.send(net.payment(0, 1)).await, "nonce too low");
}

#[tokio::test]
async fn invalid_transactions_are_refused_in_geths_words() {
    type Flaw = fn(&mut TxEip1559);
    let flaws: [(Flaw, &str); 7] = [
        (|tx| tx.value = U256::from(ONE_ETH), "insufficient funds for gas * price + value"),
        (|tx| tx.gas_limit = 20_000, "intrinsic gas too low"),
        (|tx| tx.gas_limit = 30_000_001, "exceeds block gas limit"),
        (|tx| tx.chain_id = 8453, "invalid chain id"),
        (|tx| tx.max_fee_per_gas = 4_999_999, "max fee per gas less than block base fee"),
        (
            |tx| tx.max_priority_fee_per_gas = u128::MAX,
            "max priority fee per gas higher than max fee per gas",
        ),
        (|tx| tx.input = vec![0; 140_000].into(), "oversized data"),
    ];
    let net = Net::start().await;
    for (flaw, text) in flaws {
        for nonce in [0, 1] {
            let mut tx = net.payment(nonce, 1);
            flaw(&mut tx);
            assert_refused(net.send(tx).await, text);
        }
    }
    let garbage = net.chain.send_raw_transaction(&[2, 1, 0]).await;
    assert_refused(garbage, "not a signed transaction");
    let unsigned = net.payment(0, 1);
    let unsigned = unsigned.into_signed(Signature::new(U256::ZERO, U256::ZERO, false));
    let unsigned = TxEnvelope::from(unsigned).encoded_2718();
    let unsigned = net.chain.send_raw_transaction(&unsigned).await;
    assert_refused(unsigned, "invalid sender");
    let left = net.chain.get_balance(net.alice.address()).await;
    assert_eq!(left.unwrap(), ONE_ETH);
}

#[tokio::test]
async fn a_future_nonce_waits_for_its_turn_and_can_be_outbid() {
    let net = Net::start().await;
    let early = net.send(net.payment(1, 20)).await.unwrap();
    assert_eq!(net.receipt(early).await, None);
    let waiting = net.chain.get_transaction_by_hash(early).await.unwrap();
    assert_eq!(waiting.unwrap().block_number, None);
    assert_refused(net.send(net.payment(1, 20)).await, "already known");

    let mut rival = net.payment(1, 300);
    assert_refused(net.send(rival.clone()).await, "underpriced");
    rival.max_fee_per_gas *= 2;
    rival.max_priority_fee_per_gas *= 2;
    net.send(rival).await.unwrap();
    net.send(net.payment(2, 4_000)).await.unwrap();
    assert_eq!(net.usdc(BOB).await, 0);

    net.mine(net.payment(0, 1)).await;
    assert_eq!(net.usdc(BOB).await, 4_301);
    assert_eq!(net.receipt(early).await, None);
}

#[tokio::test]
async fn a_legacy_transaction_creates_a_contract() {
    let net = Net::start().await;
    let create = TxLegacy {
        chain_id: Some(31_337),
        gas_price: net.chain.get_gas_price().await.unwrap(),
        gas_limit: 100_000,
        to: TxKind::Create,
        // Stores 42 in slot 1, and leaves the one byte 0x00 as its code.
        input: bytes!("602a60015560015ff3"),
        ..Default::default()
    };
    let hash = net.send(create).await.unwrap();
    let contract = net.receipt(hash).await.unwrap().contract_address.unwrap();
    assert_eq!(net.chain.get_code_at(contract).await.unwrap()[..], [0]);
    let stored = net.chain.get_storage_at(contract, U256::ONE).await;
    assert_eq!(stored.unwrap(), 42);
}

#[tokio::test]
async fn an_account_can_delegate_its_code_and_still_send() {
    let net = Net::start().await;
    let authorization = Authorization { chain_id: U256::from(31_337), address: BOB, nonce: 1 };
    let signature = net.alice.sign_hash_sync(&authorization.signature_hash());
    let delegate = TxEip7702 {
        chain_id: 31_337,
        gas_limit: 100_000,
        max_fee_per_gas: 10_000_000,
        to: BOB,
        authorization_list: vec![authorization.into_signed(signature.unwrap())],
        ..Default::default()
    };
    net.send(delegate).await.unwrap();
    let code = net.chain.get_code_at(net.alice.address()).await.unwrap();
    assert_eq!(code, [&[0xef, 1, 0], BOB.as_slice()].concat());
    assert!(net.mine(net.payment(2, 1)).await.status());
}

#[tokio::test]
async fn only_the_faucet_is_unlocked() {
    let net = Net::start().await;
    assert_eq!(net.chain.get_accounts().await.unwrap(), [devnet::FAUCET]);
    let send = |from| json!([{ "from": from, "to": BOB, "value": "0x9" }]);
    let theft = net.ask("eth_sendTransaction", send(net.alice.address()));
    assert_refused(theft.await, "unknown account");
    let gift = net.ask("eth_sendTransaction", send(devnet::FAUCET));
    gift.await.unwrap();
    assert_eq!(net.chain.get_balance(BOB).await.unwrap(), 9);
}
