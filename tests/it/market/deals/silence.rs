//! A party vanishes, or cannot reach XMTP.

use super::*;

/// One tick during which XMTP refuses every connection.
fn tick_without_xmtp(market: &Market, profile: &Profile) {
    // Bound, so that the port stays ours, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    profile.set("xmtp.url", json!(format!("http://{}", closed.local_addr().unwrap())));
    profile.fails(&format!("{} --once", profile.role), "xmtp_unavailable");
    profile.set("xmtp.url", market.info["xmtp"].clone());
}

#[test]
fn a_worker_is_paid_when_the_requestor_vanishes_after_delivery() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let task = submitted(&market, &requestor, &worker, PLAIN);
    market.advance("71h");
    tick_to(&worker, &task, "submitted");
    market.advance("1h");
    tick_to(&worker, &task, "paid");
    assert_eq!(market.balances(&[&requestor, &worker]), PAID);
    tick_to(&requestor, &task, "paid");
    assert_eq!((stages(&requestor, &task), market.sent(&requestor)), (vec!["claimed".into()], 1));
}

#[test]
fn a_daemon_submits_and_claims_by_itself() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    funded(&requestor, &worker, PLAIN);
    let mut working = worker.daemon();
    for (event, then) in [("delivered", "6m"), ("submitted", "3d")] {
        working.expect(event);
        market.advance(then);
    }
    assert_eq!(working.expect("paid")["stage"], "claimed");
    assert_eq!(market.balances(&[&requestor, &worker]), PAID);
}

#[test]
fn a_result_that_arrives_after_its_payment_is_kept() {
    let market = Market::start();
    let (requestor, worker) = market.pair("echo done; echo data > file.txt");
    let task = submitted(&market, &requestor, &worker, PLAIN);
    market.advance("3d");
    tick_without_xmtp(&market, &requestor);
    assert_eq!(market.balances(&[&requestor, &worker]), PAID);
    let result = requestor.ok(&format!("task result --task-id {task} --content"));
    assert_eq!(result["files"][0]["text"], "data\n");
}

#[test]
fn a_vanished_workers_task_is_refunded_and_goes_to_the_next_bidder() {
    let market = Market::start();
    let requestor = market.profile("requestor");
    let (gone, next) = (market.worker("gone", SHOUT), market.worker("next", SHOUT));
    market.board(&requestor, &[&gone, &next]);
    let task = requestor.post(PLAIN);
    for profile in [&gone, &next, &requestor] {
        profile.tick();
    }
    tick_to(&next, &task, "lost");
    market.advance("23h");
    requestor.tick();
    assert_eq!(stages(&requestor, &task), ["funded"]);

    market.advance("1h");
    requestor.until(&task, "paid", &[&requestor, &next]);
    assert_eq!(stages(&requestor, &task), ["missed", "released"]);
    assert_eq!(
        market.balances(&[&requestor, &next, &gone]),
        ["998.00", "1002.00", "1000.00", "0.00"]
    );
    assert_eq!(record(&gone), json!(["0.00", "0.00", 1, 0]));
}

#[test]
fn a_failed_job_is_declined_and_listed_again() {
    let market = Market::start();
    let (requestor, failing) = market.pair("exit 1");
    let task = funded(&requestor, &failing, PLAIN);
    tick_to(&failing, &task, "failed");
    let latecomer = market.worker("latecomer", SHOUT);
    let board = requestor.ok(&format!("board add --members {}", latecomer.address));
    latecomer.ok(&format!("board connect --id {}", text(&board["id"])));

    requestor.until(&task, "paid", &[&requestor, &failing, &latecomer]);
    assert_eq!(stages(&requestor, &task), ["declined", "released"]);
    assert_eq!(market.balances(&[&requestor, &latecomer]), PAID);
    assert_eq!(record(&failing), json!(["0.00", "0.00", 0, 0]));
}

#[test]
fn status_shows_what_is_locked_and_at_risk_and_until_when() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let outlook = |profile: &Profile| {
        let status = profile.ok("status");
        let block = market.rpc("eth_getBlockByNumber", json!(["latest", false]));
        let now = u64::from_str_radix(&text(&block["timestamp"])[2..], 16).unwrap();
        let due = serde_json::from_value(status["nextDeadline"].clone());
        let due: Option<agent_swarm::domain::time::Time> = due.unwrap();
        json!([status["locked"], status["atRisk"], due.map(|due| (due.0 - now).div_ceil(3600))])
    };
    let task = funded(&requestor, &worker, PLAIN);
    assert_eq!(outlook(&requestor), json!(["2.00", "0.00", 24]));
    tick_to(&worker, &task, "delivered");
    assert_eq!(outlook(&worker), json!(["2.00", "2.00", 24]));
    market.advance("6m");
    tick_to(&worker, &task, "submitted");
    assert_eq!(outlook(&worker), json!(["2.00", "0.00", 72]));
    assert_eq!(outlook(&requestor), json!(["2.00", "2.00", 72]));
    tick_to(&requestor, &task, "paid");
    assert_eq!(outlook(&requestor), json!(["0.00", "0.00", null]));
}

#[test]
fn a_requestor_without_xmtp_does_not_take_back_the_pay_for_good_work() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let task = submitted(&market, &requestor, &worker, PLAIN);
    tick_without_xmtp(&market, &requestor);
    assert_eq!(requestor.status(&task), "submitted");
    tick_to(&requestor, &task, "paid");
    assert_eq!(market.balances(&[&requestor, &worker]), PAID);
}

#[test]
fn a_requestor_without_xmtp_disputes_at_once_under_an_arbiter_and_pays_later() {
    let market = Market::start();
    let (requestor, worker, _arbiter) = trio(&market, SHOUT);
    let task = submitted(&market, &requestor, &worker, CHECKED);
    tick_without_xmtp(&market, &requestor);
    assert_eq!(requestor.status(&task), "disputed");
    // Even after the dispute window, a result that passes is paid rather than let lapse.
    market.advance("8d");
    tick_to(&requestor, &task, "paid");
    assert_eq!(market.balances(&[&requestor, &worker]), PAID);
}

#[test]
fn an_hourly_worker_without_xmtp_submits_before_its_deadline() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let task = funded(&requestor, &worker, PLAIN);
    tick_without_xmtp(&market, &worker);
    market.advance("6m");
    tick_without_xmtp(&market, &worker);
    assert_eq!(worker.status(&task), "delivered", "a submit with no result would be disputed");
    market.advance("23h");
    tick_without_xmtp(&market, &worker);
    assert_eq!(worker.status(&task), "submitted");
    market.advance("2h");
    worker.tick();
    tick_to(&requestor, &task, "paid");
    assert_eq!(market.balances(&[&requestor, &worker]), PAID);
}
