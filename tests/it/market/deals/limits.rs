//! How much work a worker risks where no arbiter stands behind it.

use super::*;

fn bids(events: &[Value]) -> usize {
    only(events, "bid_sent").len()
}

#[test]
fn a_requestor_is_trusted_with_five_more_than_it_has_paid() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    for _ in 0..3 {
        requestor.post(PLAIN);
    }
    let events = worker.tick();
    assert_eq!(bids(&events), 2);
    assert_reason(&events, "skipped", "4.00 outstanding");
    requestor.tick();
    assert_eq!(bids(&worker.tick()), 0, "delivered work is still outstanding");
    requestor.tick();

    for _ in 0..4 {
        requestor.post(PLAIN);
    }
    worker.set("worker.maxTasks", json!(10));
    assert_eq!(bids(&worker.tick()), 4, "8.00 fits in 5.00 and the 4.00 paid");
}

#[test]
fn a_trusted_arbiter_lifts_the_cap_only_while_it_is_heard_from() {
    let market = Market::start();
    let (requestor, worker, _arbiter) = trio(&market, SHOUT);
    worker.set("worker.rates", json!({ "coding": "8.00" }));
    requestor.post("--title dear --budget 8");
    assert_eq!(bids(&worker.tick()), 1);
    market.advance("8d");
    requestor.post("--title dear --budget 8");
    assert_reason(&worker.tick(), "skipped", "worker.maxUnprotected");
}

#[test]
fn strangers_share_a_daily_cap_that_losses_use_up_and_dust_does_not_lift() {
    let market = Market::start();
    let (cheat, other) = (market.profile("cheat"), market.profile("other"));
    let worker = market.worker("worker", SHOUT);
    worker.set("worker.maxUnprotectedDaily", json!("3.00"));
    market.board(&cheat, &[&other, &worker]);
    let task = submitted(&market, &cheat, &worker, PLAIN);
    cheat.ok(&format!("escrow dispute --task-id {task}"));
    other.ok(&format!(
        "escrow create-milestone --task-id dust --worker {} --milestones 0.01",
        worker.address
    ));
    other.ok("escrow release --task-id dust");
    tick_to(&worker, "dust", "paid");

    cheat.post(PLAIN);
    let wanted = other.post(PLAIN);
    let events = worker.tick();
    assert_reason(&events, "skipped", "left us unpaid");
    assert_reason(&events, "skipped", "worker.maxUnprotectedDaily");
    market.advance("25h");
    assert_eq!(bids(&tick_to(&worker, &wanted, "bid")), 1);
}
