//! Stake: demanded, locked, freed and forfeited.

use super::*;

const STAKED: &str = "--title hello --budget 2 --stake 2";

#[test]
fn stake_is_locked_by_a_deal_and_freed_by_its_payment() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let task = requestor.post(STAKED);
    assert_reason(&worker.tick(), "skipped", "worker stake");
    worker.ok("worker stake --amount 3");

    tick_to(&worker, &task, "bid");
    tick_to(&requestor, &task, "in-progress");
    assert_eq!(record(&worker), json!(["1.00", "2.00", 0, 0]));
    worker.fails("worker unstake --amount 3", "reverted");

    requestor.until(&task, "paid", &[&worker, &requestor]);
    worker.ok("worker unstake --amount 3");
    assert_eq!(market.balances(&[&requestor, &worker]), PAID);
}

#[test]
fn a_miss_forfeits_the_stake_to_the_requestor() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    worker.ok("worker stake --amount 3");
    funded(&requestor, &worker, STAKED);
    market.advance("1d");
    requestor.tick();
    assert_eq!(market.balances(&[&requestor, &worker]), ["1002.00", "997.00", "1.00"]);
    assert_eq!(record(&worker), json!(["1.00", "0.00", 1, 0]));
}

#[test]
fn an_hourly_worker_declines_in_time_what_its_owner_never_delivers() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    worker.ok("worker executor --manual");
    worker.ok("worker stake --amount 2");
    let task = funded(&requestor, &worker, STAKED);
    market.advance("22h");
    tick_to(&worker, &task, "in-progress");
    market.advance("1h");
    tick_to(&worker, &task, "refunded");
    assert_eq!(record(&worker), json!(["2.00", "0.00", 0, 0]));
}

#[test]
fn an_expired_offer_is_asked_for_again_since_only_a_live_one_locks_stake() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    worker.ok("worker stake --amount 2");
    let task = requestor.post(STAKED);
    tick_to(&worker, &task, "bid");
    market.advance("20m");
    tick_to(&requestor, &task, "open");
    requestor.until(&task, "in-progress", &[&worker, &requestor]);
    assert_eq!(record(&worker), json!(["0.00", "2.00", 0, 0]));
}

#[test]
fn no_stake_is_pledged_under_an_arbiter_that_the_worker_does_not_trust() {
    let market = Market::start();
    let (requestor, worker, arbiter) = trio(&market, SHOUT);
    worker.ok(&format!("arbiter trust {} --remove", arbiter.address));
    worker.ok("worker stake --amount 2");
    let task = requestor.post(STAKED);
    assert_reason(&worker.tick(), "skipped", "could take our stake");
    let refusal = worker.fails(&format!("board bid --task-id {task} --price 2"), "invalid_input");
    assert!(refusal.contains("arbiter trust"));
}
