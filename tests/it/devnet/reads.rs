//! Calls, estimates, blocks, logs and old state.

use alloy::consensus::Transaction as _;
use alloy::primitives::bytes;
use alloy::rpc::types::Filter;
use alloy::sol_types::{Revert, SolEvent};
use serde_json::json;

use super::*;

#[tokio::test]
async fn old_blocks_keep_their_state_and_future_ones_have_none() {
    let net = Net::start().await;
    let first = net.mine(net.payment(0, 7)).await;
    let number = first.block_number.unwrap();
    devnet::fund(&net.info, BOB, 3).await.unwrap();

    assert_eq!(net.usdc_at(BOB, (number - 1).into()).await, 0);
    assert_eq!(net.usdc_at(BOB, number.into()).await, 7);
    assert_eq!(net.usdc_at(BOB, first.block_hash.unwrap().into()).await, 7);
    for tag in [BlockId::pending(), BlockId::safe(), BlockId::finalized()] {
        assert_eq!(net.usdc_at(BOB, tag).await, 10);
    }
    assert_eq!(net.chain.get_balance(BOB).number(number).await.unwrap(), 0);
    let at_genesis = net.chain.get_code_at(net.info.contracts.usdc).earliest();
    assert!(at_genesis.await.unwrap().is_empty());
    for future in [number + 1_000, u64::MAX] {
        let balance = net.chain.get_balance(BOB).number(future).await;
        assert_refused(balance, "header not found");
        assert_eq!(net.chain.get_block(future.into()).await.unwrap(), None);
    }
}

#[tokio::test]
async fn blocks_link_up_and_hash_to_their_headers() {
    let net = Net::start().await;
    let receipt = net.mine(net.payment(0, 7)).await;
    let hash = receipt.block_hash.unwrap();
    let block = net.chain.get_block_by_hash(hash).full().await;
    let block = block.unwrap().unwrap();

    assert_eq!(block.header.inner.hash_slow(), hash);
    assert_eq!(block.header.gas_used, receipt.gas_used);
    let parent = net.chain.get_block((block.number() - 1).into()).await;
    assert_eq!(parent.unwrap().unwrap().hash(), block.header.parent_hash);
    let tx = net.chain.get_transaction_by_hash(receipt.transaction_hash);
    let tx = tx.await.unwrap().unwrap();
    assert_eq!(tx.input(), &net.payment(0, 7).input);
    assert_eq!(block.into_transactions_vec(), [tx]);
}

#[tokio::test]
async fn a_call_reports_its_revert_data_and_may_run_creation_code() {
    let net = Net::start().await;
    let overdraft = TransactionRequest::from_transaction_with_sender(
        net.payment(0, FUNDS + 1),
        net.alice.address(),
    );
    let called = net.chain.call(overdraft.clone()).await.unwrap_err();
    let estimated = net.chain.estimate_gas(overdraft).await.unwrap_err();
    for error in [called, estimated] {
        let error = error.as_error_resp().unwrap();
        let reason = error.as_decoded_error::<Revert>().unwrap().reason;
        assert_eq!(error.code, 3);
        assert_eq!(error.message, format!("execution reverted: {reason}"));
    }

    let return_timestamp = bytes!("425f5260205ff3");
    let code = TransactionRequest::default().input(return_timestamp.into());
    let latest = net.latest().await;
    let output = net.chain.call(code).block(latest.number.into()).await;
    assert_eq!(U256::from_be_slice(&output.unwrap()), latest.timestamp);

    let overridden = json!([{ "to": BOB }, "latest", { BOB.to_string(): { "code": "0x00" } }]);
    assert_refused(net.ask("eth_call", overridden).await, "overrides");
}

#[tokio::test]
async fn estimates_are_enough_and_not_much_more() {
    let net = Net::start().await;
    let plain = TransactionRequest::default().to(BOB);
    assert_eq!(net.chain.estimate_gas(plain).await.unwrap(), 21_000);

    let mut payment = net.payment(0, 7);
    let request =
        TransactionRequest::from_transaction_with_sender(payment.clone(), net.alice.address());
    let estimate = net.chain.estimate_gas(request).await.unwrap();
    payment.gas_limit = estimate;
    let receipt = net.mine(payment).await;
    assert!(receipt.status());
    assert!(estimate < receipt.gas_used * 11 / 10);

    // Spends almost nothing, but reverts unless 200,000 gas is left.
    let demanding = bytes!("62030d405a11600c575f5ffd5b00");
    let request = TransactionRequest::default().input(demanding.into());
    let estimate = net.chain.estimate_gas(request).await.unwrap();
    assert!((253_000..275_000).contains(&estimate), "{estimate}");

    let penniless = TransactionRequest::from_transaction_with_sender(net.payment(0, 1), BOB);
    let estimate = net.chain.estimate_gas(penniless).await;
    assert_refused(estimate, "insufficient funds");
}

#[tokio::test]
async fn logs_are_filtered_by_address_topic_and_block() {
    let net = Net::start().await;
    let first = net.mine(net.payment(0, 1)).await;
    let second = net.mine(net.payment(1, 2)).await;
    let to_bob = Filter::new()
        .address(net.info.contracts.usdc)
        .event_signature(Usdc::Transfer::SIGNATURE_HASH)
        .topic2(BOB)
        .from_block(0);
    let logs = async |filter: Filter| net.chain.get_logs(&filter).await;

    let both = [first.logs(), second.logs()].concat();
    assert_eq!(logs(to_bob.clone()).await.unwrap(), both);
    let until_first = to_bob.clone().to_block(first.block_number.unwrap());
    assert_eq!(logs(until_first).await.unwrap(), first.logs());
    let in_second = to_bob.clone().at_block_hash(second.block_hash.unwrap());
    assert_eq!(logs(in_second).await.unwrap(), second.logs());
    assert_eq!(logs(to_bob.clone().address(BOB)).await.unwrap(), []);
    assert_refused(logs(to_bob.to_block(1_000_000)).await, "beyond current head");
}

#[tokio::test]
async fn fee_history_shows_the_base_fee_and_the_tips_paid() {
    let net = Net::start().await;
    let number = net.mine(net.payment(0, 1)).await.block_number.unwrap();
    let history = net.chain.get_fee_history(1, number.into(), &[20.0, 80.0]);
    let history = history.await.unwrap();
    assert_eq!(history.oldest_block, number);
    assert_eq!(history.base_fee_per_gas, [5_000_000; 2]);
    assert_eq!(history.reward.unwrap(), [[1_000; 2]]);

    let fees = net.chain.estimate_eip1559_fees().await.unwrap();
    let payment = TxEip1559 {
        max_fee_per_gas: fees.max_fee_per_gas,
        max_priority_fee_per_gas: fees.max_priority_fee_per_gas,
        ..net.payment(1, 1)
    };
    assert!(net.mine(payment).await.status());
}
