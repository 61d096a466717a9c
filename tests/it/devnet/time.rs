//! The clock and time travel.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_read_after_the_clock_moved_sees_a_fresh_empty_block() {
    let net = Net::start().await;
    let before = net.latest().await;
    for (seconds, total) in [(json!(100), 100), (json!("0x64"), 200), (json!("100"), 300)] {
        let offset = net.ask("evm_increaseTime", json!([seconds])).await;
        assert_eq!(offset.unwrap(), total);
    }
    let after = net.latest().await;
    assert!(after.timestamp >= before.timestamp + 300);
    assert_eq!((after.number, after.gas_used), (before.number + 1, 0));
}

#[tokio::test]
async fn a_set_timestamp_goes_to_the_next_transaction_despite_reads() {
    let net = Net::start().await;
    let target = net.latest().await.timestamp + 5_000;
    let set = net.ask("evm_setNextBlockTimestamp", json!([target])).await;
    assert_eq!(set.unwrap(), Value::Null);
    net.ask("evm_increaseTime", json!([9_000])).await.unwrap();
    assert_eq!(net.latest().await.timestamp, target);

    let receipt = net.mine(net.payment(0, 1)).await;
    assert_eq!(receipt.logs()[0].block_timestamp, Some(target));
    devnet::advance_time(&net.info, 60).await.unwrap();
    let carried_on = net.latest().await.timestamp;
    assert!((target + 60..target + 4_000).contains(&carried_on));
}

#[tokio::test]
async fn evm_mine_takes_a_timestamp_and_a_count() {
    let net = Net::start().await;
    let before = net.latest().await;
    let (first, second) = (before.timestamp + 1_000, before.timestamp + 2_000);
    for params in [json!([first]), json!([{ "timestamp": second, "blocks": 3 }])] {
        assert_eq!(net.ask("evm_mine", params).await.unwrap(), "0x0");
    }
    for (later, timestamp) in [(1, first), (2, second)] {
        let block = net.chain.get_block((before.number + later).into()).await;
        assert_eq!(block.unwrap().unwrap().header.timestamp, timestamp);
    }
    assert!(net.latest().await.number >= before.number + 4);
}

#[tokio::test]
async fn time_goes_neither_back_nor_out_of_range() {
    let net = Net::start().await;
    let back = net.ask("evm_setNextBlockTimestamp", json!([5])).await;
    assert_refused(back, "lower than previous block's timestamp");
    assert_refused(devnet::advance_time(&net.info, u64::MAX).await, "9999");
    assert_refused(net.ask("evm_mine", json!([u64::MAX])).await, "9999");
    assert_refused(net.ask("evm_increaseTime", json!([-1])).await, "argument 0");
    let flood = json!([{ "blocks": 10_001 }]);
    assert_refused(net.ask("evm_mine", flood).await, "blocks at once");
}
