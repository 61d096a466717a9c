//! The official XMTP SDK on one of our boards.

use serde_json::{Value, json};

use super::harness::{Market, text};
use crate::sdk::Sdk;

#[test]
fn the_sdk_reads_our_listing_and_is_hired_on_its_reply() {
    let market = Market::start();
    let (requestor, runtime) = (market.profile("requestor"), &market.runtime);
    let mut sdk = runtime.block_on(Sdk::start(&text(&market.info["xmtp"])));
    let worker = sdk.address.to_string();
    let board = text(&requestor.ok(&format!("board create --name Jobs --members {worker}"))["id"])
        .parse()
        .unwrap();
    let task = requestor.post("--title 'Café ✓' --budget 3 --skills coding");

    let listing: Value = serde_json::from_str(&runtime.block_on(sdk.texts(&board))[0]).unwrap();
    let fields = ["type", "taskId", "title", "budget", "skills_needed", "requestor"]
        .map(|field| listing[field].clone());
    assert_eq!(
        json!(fields),
        json!(["listing", task, "Café ✓", "3.00", ["coding"], requestor.address])
    );

    let bid = json!({ "type": "bid", "taskId": task, "worker": worker, "price": "2.00", "estimatedTime": "1h", "skills": ["coding"] });
    runtime.block_on(sdk.send(&board, &bid.to_string()));
    assert_eq!(requestor.ok(&format!("listing bids --task-id {task}"))[0]["worker"], worker);

    requestor.until(&task, "in-progress", &[&requestor]);
    let room = runtime.block_on(sdk.groups()).into_iter().find(|group| *group != board).unwrap();
    let result = json!({ "type": "result", "taskId": task, "worker": worker, "result": { "status": "completed", "deliverable": "done" } });
    runtime.block_on(sdk.send(&room, &result.to_string()));
    requestor.until(&task, "paid", &[&requestor]);
    assert_eq!(market.usdc(&worker), "2.00");
}
