//! Counter-offers, withdrawals, collected bids and expiry.

use super::*;

fn counter(requestor: &Profile, task: &str, worker: &Profile, price: &str) {
    requestor.ok(&format!(
        "listing counter --task-id {task} --worker {} --price {price}",
        worker.address
    ));
}

#[test]
fn a_counter_offer_is_met_down_to_the_floor() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    worker.set("worker.floorPrice", json!("1.50"));
    let task = requestor.post(PLAIN);
    worker.tick();
    counter(&requestor, &task, &worker, "1");
    tick_to(&requestor, &task, "open");
    assert_eq!(only(&worker.tick(), "bid_sent")[0]["price"], "1.50");
    requestor.until(&task, "paid", &[&requestor, &worker]);
    assert_eq!(market.balances(&[&requestor, &worker]), ["998.50", "1001.50", "0.00"]);
}

#[test]
fn without_a_floor_a_counter_offer_is_turned_down() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let task = requestor.post(PLAIN);
    worker.tick();
    counter(&requestor, &task, &worker, "1");
    tick_to(&worker, &task, "lost");
    assert_eq!(only(&tick_to(&requestor, &task, "open"), "bid_withdrawn").len(), 1);
}

#[test]
fn a_bid_over_the_budget_is_countered_with_the_budget() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let task = requestor.post(PLAIN);
    worker.ok(&format!("board bid --task-id {task} --price 3"));
    tick_to(&requestor, &task, "open");
    assert_eq!(only(&worker.tick(), "counter_received")[0]["price"], "2.00");
    worker.ok(&format!("board bid --task-id {task} --price 2"));
    requestor.until(&task, "paid", &[&requestor, &worker]);
    assert_eq!(market.balances(&[&requestor, &worker]), PAID);
}

#[test]
fn a_withdrawn_bid_is_not_funded_and_is_declined_if_it_is() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let task = requestor.post(PLAIN);
    worker.tick();
    worker.ok(&format!("board withdraw --task-id {task}"));
    tick_to(&requestor, &task, "open");
    requestor.ok(&format!("listing accept --task-id {task} --worker {}", worker.address));
    worker.tick();
    assert_eq!(stages(&requestor, &task), ["declined"]);
    assert_eq!(market.balances(&[&requestor, &worker]), UNTOUCHED);
}

#[test]
fn collected_bids_are_chosen_by_price_when_the_time_is_up() {
    let market = Market::start();
    let requestor = market.profile("requestor");
    let (dear, cheap) = (market.worker("dear", SHOUT), market.worker("cheap", SHOUT));
    cheap.set("worker.rates", json!({ "coding": "1.25" }));
    market.board(&requestor, &[&dear, &cheap]);
    let task = requestor.post(&format!("{PLAIN} --collect 1h"));
    for worker in [&dear, &cheap] {
        worker.tick();
        tick_to(&requestor, &task, "open");
    }
    market.advance("1h");
    requestor.until(&task, "paid", &[&requestor, &cheap]);
    assert_eq!(market.balances(&[&dear, &cheap]), ["1000.00", "1001.25", "0.00"]);
}

#[test]
fn an_expired_listing_is_neither_awarded_nor_bid_on() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let bid_on = requestor.post(&format!("{PLAIN} --expires 10m"));
    worker.tick();
    let unseen = requestor.post(&format!("{PLAIN} --expires 10m"));
    market.advance("11m");
    assert!(only(&worker.tick(), "bid_sent").is_empty());
    tick_to(&requestor, &bid_on, "expired");
    assert_eq!(requestor.status(&unseen), "expired");
    tick_to(&worker, &bid_on, "lost");
    assert_eq!(market.sent(&requestor), 0);
}
