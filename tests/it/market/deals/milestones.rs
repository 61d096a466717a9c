//! Deals that pay in steps.

use super::*;

#[test]
fn the_loops_work_through_a_listings_milestones() {
    let market = Market::start();
    let (requestor, worker) = market.pair("cat");
    let task = requestor.post("--title steps --milestones 1:24h,3:48h");
    requestor.until(&task, "paid", &[&worker, &requestor]);
    let second = requestor.ok(&format!("task result --task-id {task} --index 1"));
    assert_eq!(serde_json::from_str::<Value>(&text(&second["text"])).unwrap()["milestone"], 1);
    let escrow = requestor.ok(&format!("escrow status --task-id {task}"));
    let paid = |index: usize| text(&escrow["deals"][0]["milestones"][index]["paid"]);
    assert_eq!([paid(0), paid(1)], ["0.50", "1.50"], "the bid is shared out in proportion");
    assert_eq!(market.balances(&[&requestor, &worker]), PAID);
}

#[test]
fn a_worker_that_fails_midway_keeps_what_it_earned_and_declines_the_rest() {
    let market = Market::start();
    let (requestor, worker) = market.pair(r#"grep -q '"milestone": *0' && echo done"#);
    let task = requestor.post("--title steps --milestones 1:24h,0.50:48h,0.50:72h");
    requestor.until(&task, "partly-paid", &[&worker, &requestor]);
    assert_eq!(stages(&requestor, &task), ["released", "declined", "declined"]);
    assert_eq!(market.balances(&[&requestor, &worker]), ["999.00", "1001.00", "0.00"]);
}

#[test]
fn each_milestone_can_end_in_another_way_by_hand() {
    let market = Market::start();
    let (requestor, worker, _arbiter) = trio(&market, SHOUT);
    let create = format!(
        "escrow create-milestone --task-id steps --worker {} --milestones 1:1d,0.50:1d,0.25:1d,0.25:1d,0.25:1d",
        worker.address
    );
    requestor.ok(&create);
    requestor.fails(&create, "already_exists");
    tick_to(&worker, "steps", "offered");
    let step = |name: &str, index: u8| format!("escrow {name} --task-id steps --index {index}");

    requestor.ok(&step("release-milestone", 0));
    worker.ok("task deliver --task-id steps --index 1 --text done");
    worker.ok(&step("submit", 1));
    worker.ok(&format!("{} --result-hash {GARBAGE}", step("submit", 2)));
    requestor.ok(&step("dispute", 2));
    worker.ok(&step("decline", 3));
    let verified = requestor.ok("escrow verify --task-id steps");
    assert_eq!(verified["specMatches"], true);
    assert!(verified["results"][1]["resultHash"].is_string());
    assert_eq!(verified["results"][1]["resultHash"], verified["results"][1]["submittedHash"]);

    let timed = [
        (&worker, step("claim", 1)),
        (&requestor, step("claim-timeout", 2)),
        (&requestor, step("refund", 4)),
    ];
    timed.iter().for_each(|(party, too_early)| drop(party.fails(too_early, "reverted")));
    market.advance("7d");
    timed.iter().for_each(|(party, due)| drop(party.ok(due)));
    assert_eq!(stages(&worker, "steps"), ["released", "claimed", "lapsed", "declined", "missed"]);
    assert_eq!(market.balances(&[&requestor, &worker]), ["998.50", "1001.50", "0.00"]);
    assert_eq!(record(&worker), json!(["0.00", "0.00", 0, 0]), "it never signed this deal");
}
