//! Whatever is ready together shares a transaction.

use std::collections::BTreeSet;

use super::*;

#[test]
fn twenty_ready_tasks_are_funded_and_released_in_batches() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    worker.set("worker.maxTasks", json!(20));
    worker.set("worker.maxUnprotected", json!("20.00"));
    let row = |number| format!("{}\n", json!({ "title": format!("job {number}"), "budget": "1" }));
    requestor.write("jobs.jsonl", (0..20).map(row).collect::<String>());
    requestor.ok("listing post --file jobs.jsonl");
    let mut events = Vec::new();
    for _funding_then_release in 0..2 {
        worker.tick();
        // A run that may sign nothing leaves all twenty ready at the same moment.
        requestor.ok("wallet guard-set --mode readOnly");
        requestor.tick();
        requestor.ok("wallet guard-set --mode full");
        events.extend(requestor.tick());
    }
    assert_eq!(market.balances(&[&requestor, &worker]), ["980.00", "1020.00", "0.00"]);

    let hashes: BTreeSet<_> = events.iter().filter_map(|event| event["txHash"].as_str()).collect();
    let gas = |hash: &&str| {
        let receipt = market.rpc("eth_getTransactionReceipt", json!([hash]));
        u64::from_str_radix(&text(&receipt["gasUsed"])[2..], 16).unwrap()
    };
    let gas: Vec<_> = hashes.iter().map(gas).collect();
    assert_eq!((gas.len(), market.sent(&requestor)), (2, 2), "{gas:?}");
    assert!(gas.iter().sum::<u64>() <= 20 * 70_000, "{gas:?}");
}
