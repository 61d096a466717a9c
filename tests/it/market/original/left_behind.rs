//! Money that the original left in its contracts.

use alloy::primitives::U256;
use alloy::sol_types::SolCall;
use serde_json::json;

use super::doubles::{self, Wallet, deploy, key, tomorrow, usdc};
use super::{key_of, record};
use crate::market::harness::{Market, Process, Profile, text};

/// Two profiles whose `setting` names a new double, and its address.
fn pair_on(market: &Market, double: &str, setting: &str) -> (Profile, Profile, String) {
    let (boss, hand, address) =
        (market.profile("boss"), market.profile("hand"), deploy(market, double));
    [&boss, &hand].iter().for_each(|profile| profile.set(setting, json!(address)));
    (boss, hand, address)
}

fn wallet<'a>(market: &'a Market, profile: &Profile) -> Wallet<'a> {
    Wallet(market, key_of(profile).parse().unwrap())
}

#[test]
fn escrow_commands_work_on_a_task_that_only_the_chain_knows() {
    let market = Market::start();
    let (boss, hand, escrow) = pair_on(&market, "TaskEscrow", "escrow.address");
    wallet(&market, &boss).escrow(&escrow, "task-001", &hand.address, &[10, 20, 30]);
    assert_eq!(boss.ok("escrow status --task-id task-001")["locked"], "60.00");
    assert_eq!(boss.ok("status")["dailyRemaining"], "25.00", "old money is not today's spending");
    boss.ok("escrow release --task-id task-001");
    hand.fails("escrow release --task-id task-001 --index 1", "invalid_input");
    hand.ok("escrow dispute --task-id task-001 --index 1");
    market.advance("8d");
    boss.tick();
    assert_eq!(
        market.usdc(&escrow),
        "50.00",
        "a result may exist that this installation never saw"
    );
    boss.ok("escrow claim-timeout --task-id task-001 --index 1");
    assert_eq!(boss.ok("escrow refund --task-id task-001 --index 2")["status"], "partly-paid");
    assert_eq!(market.balances(&[&boss, &hand]), ["990.00", "1010.00", "0.00"]);

    let mut onlooker =
        market.profile("onlooker").command("--json escrow status --task-id task-001");
    let (_, seen) = Process::start(onlooker.env("MILESTONE_ESCROW_ADDRESS", &escrow)).finish();
    assert_eq!(seen[0]["escrow"]["total"], "60.00", "{seen:?}");
    assert!(boss.fails("escrow status --task-id task-002", "not_found").contains("task list"));
}

#[test]
fn an_import_believes_the_chain_over_the_task_log() {
    let market = Market::start();
    let (boss, hand, escrow) = pair_on(&market, "TaskEscrow", "escrow.address");
    wallet(&market, &boss).escrow(&escrow, "crashed", &hand.address, &[2]);
    let tasks = json!({ "crashed": record("crashed", &boss.address, "open") });
    boss.write("old.json", json!({ "tasks": tasks }).to_string());
    assert_eq!(boss.ok("setup import --tasks old.json")[0]["status"], "in-progress");
    let released = boss.ok("escrow release --task-id crashed");
    assert_eq!([text(&released["title"]), text(&released["status"])], ["Old job", "paid"]);
}

#[test]
fn every_kind_of_money_comes_out_of_the_swarm_escrow() {
    let market = Market::start();
    let (boss, hand, swarm) = pair_on(&market, "Swarm", "swarmEscrow.address");
    for task in ["funded", "unwanted"] {
        let terms = (key(task), usdc(5), U256::from(2), tomorrow(), usdc(1));
        wallet(&market, &boss).call(&swarm, doubles::createTaskCall::new(terms));
        wallet(&market, &hand).pay(&swarm, doubles::placeBidCall::new((key(task), usdc(2))));
    }
    let winner = format!("0x{:040}", 7);
    let shares = (
        key("funded"),
        vec![winner.parse().unwrap(); 2],
        vec![usdc(2), usdc(3)],
        vec![tomorrow(); 2],
    );
    wallet(&market, &boss).pay(&swarm, doubles::fundAndAssignCall::new(shares));
    let task = &boss.ok("swarm status --task-id funded")["swarm"];
    assert_eq!(
        (&task["bids"][0]["bondHeld"], &task["milestones"][1]["amount"]),
        (&json!(true), &json!("3.00"))
    );

    boss.ok("wallet guard-set --mode readOnly");
    boss.fails("swarm cancel-task --task-id unwanted", "guard_denied");
    boss.ok("wallet guard-set --mode full --max-tx 0.01");
    boss.ok("swarm cancel-task --task-id unwanted");
    hand.ok("original refund-bond --task-id funded");
    boss.ok("swarm release-milestone --task-id funded --index 0");
    boss.ok("escrow dispute --task-id funded --index 1");
    market.advance("8d");
    boss.ok("escrow claim-timeout --task-id funded --index 1");
    let balances = [&boss.address, &hand.address, &winner, &swarm].map(|who| market.usdc(who));
    assert_eq!(balances, ["998.00", "1000.00", "2.00", "0.00"]);
    boss.fails("original cancel --task-id unheard-of", "not_found");
}

#[test]
fn old_stake_comes_out_and_new_stake_goes_to_our_escrow() {
    let market = Market::start();
    let (_, hand, stakes) = pair_on(&market, "Stakes", "staking.address");
    wallet(&market, &hand).pay(&stakes, doubles::depositCall::new((usdc(9),)));
    let lock = (key("task"), hand.address.parse().unwrap(), usdc(4));
    wallet(&market, &hand).call(&stakes, doubles::lockForTaskCall::new(lock));
    hand.ok("worker stake --amount 1");
    let status = hand.ok("worker stake-status");
    assert_eq!(
        [text(&status["freeStake"]), text(&status["original"]["available"])],
        ["1.00", "5.00"]
    );
    hand.ok("worker unstake --amount 2");
    hand.ok("original unstake");
    assert_eq!([market.usdc(&stakes), market.escrowed()], ["4.00", "1.00"]);
    hand.ok("original unstake --emergency");
    assert!(hand.fails("original unstake --emergency", "invalid_input").contains("again at"));
    market.advance("31d");
    hand.ok("original unstake --emergency");
    assert_eq!(market.usdc(&hand.address), "999.00");
}

#[test]
fn escrow_verify_shows_the_verification_registry() {
    let market = Market::start();
    let (boss, hand, registry) = pair_on(&market, "Verifications", "verification.registry");
    wallet(&market, &hand)
        .call(&registry, doubles::submitDeliverableCall::new((key("t"), key("work"))));
    let entry = &boss.ok("escrow verify --task-id t")["verification"];
    assert_eq!(
        (&entry["deliverableHash"], &entry["workerSubmissions"]),
        (&json!(key("work")), &json!(1))
    );
}
