//! A database is deleted in the middle of a deal.

use super::*;

fn lose_market_db(profile: &Profile) {
    std::fs::remove_file(profile.state().join("market.db")).unwrap();
    for journal in ["market.db-wal", "market.db-shm"] {
        let _ = std::fs::remove_file(profile.state().join(journal));
    }
}

fn lose_everything(profile: &Profile) {
    std::fs::remove_dir_all(profile.state()).unwrap();
}

const LOSSES: [fn(&Profile); 2] = [lose_market_db, lose_everything];

#[test]
fn a_requestor_recovers_its_brief_and_the_result_and_pays_once() {
    for lose in LOSSES {
        let market = Market::start();
        let (requestor, worker) = market.pair(SHOUT);
        with_check(&requestor);
        let task = submitted(&market, &requestor, &worker, CHECKED);
        requestor.ok("status");
        lose(&requestor);
        let events = requestor.until(&task, "paid", &[&requestor, &worker]);
        assert_eq!(only(&events, "result_accepted").len(), 1);
        assert_eq!(market.balances(&[&requestor, &worker]), PAID);
        assert_eq!(requestor.ok("status")["dailyRemaining"], "23.00");
    }
}

#[test]
fn a_worker_recovers_its_brief_and_inputs_and_does_the_job() {
    for lose in LOSSES {
        let market = Market::start();
        let (requestor, worker) = market.pair("cat word.txt");
        with_check(&requestor);
        requestor.write("word.txt", "HELLO");
        let task = funded(&requestor, &worker, &format!("{CHECKED} --attach word.txt"));
        worker.ok("status");
        lose(&worker);
        worker.until(&task, "paid", &[&worker, &requestor]);
        assert_eq!(market.balances(&[&requestor, &worker]), PAID);
        assert_eq!(worker.ok("task list").as_array().unwrap().len(), 1);
    }
}

#[test]
fn an_arbiter_is_sent_the_evidence_again_and_rules() {
    for lose in LOSSES {
        let market = Market::start();
        let (requestor, worker, arbiter) = trio(&market, SHOUT);
        let task = submitted(&market, &requestor, &worker, CHECKED);
        requestor.ok(&format!("task review --task-id {task} --dispute no"));
        market.advance("2d");
        worker.tick();
        arbiter.ok("status");
        lose(&arbiter);
        arbiter.tick();
        market.advance("2d");
        worker.tick();
        tick_to(&arbiter, &task, "paid");
        assert_eq!(market.balances(&[&requestor, &worker]), PAID);
    }
}

#[test]
fn with_the_other_party_gone_the_key_and_the_chain_are_enough() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    submitted(&market, &requestor, &worker, PLAIN);
    let second = requestor.post(PLAIN);
    worker.tick();
    requestor.ok(&format!("listing accept --task-id {second} --worker {}", worker.address));
    lose_everything(&worker);
    lose_everything(&requestor);
    let found = worker.ok("escrow recover");
    assert_eq!((found.as_array().unwrap().len(), worker.ok("escrow recover")), (2, json!([])));
    worker.tick();

    // It hands back the job whose brief never came, and claims the one that it had submitted.
    market.advance("2h");
    worker.tick();
    assert_eq!(market.balances(&[&requestor, &worker]), ["998.00", "1000.00", "2.00"]);
    market.advance("3d");
    worker.tick();
    assert_eq!(market.balances(&[&requestor, &worker]), PAID);
    assert_eq!(record(&worker), json!(["0.00", "0.00", 0, 0]));
}

#[test]
fn a_recovered_requestor_is_refunded_by_a_vanished_worker() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    funded(&requestor, &worker, PLAIN);
    lose_everything(&requestor);
    market.advance("25h");
    requestor.tick();
    assert_eq!(market.balances(&[&requestor, &worker]), UNTOUCHED);
}

#[test]
fn a_swarms_worker_recovers_its_seat() {
    let market = Market::start();
    let requestor = market.profile("requestor");
    let (first, second) = (market.worker("first", "cat"), market.worker("second", "cat"));
    market.board(&requestor, &[&first, &second]);
    let task = requestor.post("--title halves --budget 4 --workers 2");
    for profile in [&first, &second, &requestor] {
        profile.tick();
    }
    lose_everything(&second);
    requestor.until(&task, "paid", &[&first, &second, &requestor]);
    assert_eq!(swarms::brief_of(&requestor, &task, &second)["seat"], 1);
    assert_eq!(market.balances(&[&first, &second]), ["1002.00", "1002.00", "0.00"]);
}
