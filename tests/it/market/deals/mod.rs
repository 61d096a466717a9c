//! Every way that a deal can go, with the chain's clock moved and the balances checked.

mod batches;
mod boards;
mod deployment;
mod disputes;
mod limits;
mod milestones;
mod negotiation;
mod offers;
mod payments;
mod recovery;
mod reputation;
mod silence;
mod stake;
mod swarms;

use serde_json::{Value, json};

use super::harness::{Market, Profile, SHOUT, only, text};

/// A listing that `SHOUT` satisfies, once `with_check` has written its check.
const CHECKED: &str = "--title hello --budget 2 --check check.sh";
const PLAIN: &str = "--title hello --budget 2";
const PAID: [&str; 3] = ["998.00", "1002.00", "0.00"];
const UNTOUCHED: [&str; 3] = ["1000.00", "1000.00", "0.00"];
const GARBAGE: &str = "0x1111111111111111111111111111111111111111111111111111111111111111";

fn with_check(requestor: &Profile) {
    requestor.write("check.sh", "grep -q HELLO RESULT.md\n");
}

/// A requestor, a worker, and an arbiter on duty that both trust.
fn trio(market: &Market, script: &str) -> (Profile, Profile, Profile) {
    let (requestor, worker) = (market.profile("requestor"), market.worker("worker", script));
    let arbiter = Profile { role: "arbiter start", ..market.profile("arbiter") };
    market.board(&requestor, &[&worker, &arbiter]);
    for party in [&requestor, &worker] {
        party.ok(&format!("arbiter trust {}", arbiter.address));
    }
    with_check(&requestor);
    arbiter.tick();
    (requestor, worker, arbiter)
}

/// One tick, after which the profile must see the task in this status.
#[track_caller]
fn tick_to(profile: &Profile, task: &str, status: &str) -> Vec<Value> {
    let events = profile.tick();
    assert_eq!(profile.status(task), status, "{events:#?}");
    events
}

#[track_caller]
fn funded(requestor: &Profile, worker: &Profile, flags: &str) -> String {
    let task = requestor.post(flags);
    tick_to(worker, &task, "bid");
    tick_to(requestor, &task, "in-progress");
    task
}

/// A task whose result is on chain, and which its requestor has not looked at.
#[track_caller]
fn submitted(market: &Market, requestor: &Profile, worker: &Profile, flags: &str) -> String {
    let task = funded(requestor, worker, flags);
    tick_to(worker, &task, "delivered");
    market.advance("6m");
    tick_to(worker, &task, "submitted");
    task
}

/// The stages of all the task's milestones, deal after deal.
fn stages(profile: &Profile, task: &str) -> Vec<String> {
    let escrow = profile.ok(&format!("escrow milestone-status --task-id {task}"));
    let deals = escrow["deals"].as_array().unwrap().iter();
    let milestones = deals.flat_map(|deal| deal["milestones"].as_array().unwrap());
    milestones.map(|milestone| text(&milestone["stage"])).collect()
}

/// Free stake, locked stake, misses and losses.
fn record(worker: &Profile) -> Value {
    let account = worker.ok("worker stake-status");
    json!([account["freeStake"], account["lockedStake"], account["misses"], account["losses"]])
}

/// Asserts that one of the events is of this kind, and gives this reason.
#[track_caller]
fn assert_reason(events: &[Value], event: &str, reason: &str) {
    let gives_it = |seen: &&Value| text(&seen["reason"]).contains(reason);
    assert!(only(events, event).iter().any(gives_it), "no {event} for {reason:?}: {events:#?}");
}

/// Sends a transaction from the devnet's faucet, which administers the token.
fn as_faucet(market: &Market, to: impl ToString, data: Vec<u8>) {
    let data = alloy::hex::encode_prefixed(data);
    let call = json!({ "from": agent_swarm::devnet::FAUCET, "to": to.to_string(), "data": data });
    let hash = market.rpc("eth_sendTransaction", json!([call]));
    let receipt = super::harness::eventually("the faucet's receipt", || {
        Some(market.rpc("eth_getTransactionReceipt", json!([hash]))).filter(Value::is_object)
    });
    assert_eq!(receipt["status"], "0x1");
}
