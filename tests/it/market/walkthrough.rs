//! The README's walk-through, and the usual job.

use serde_json::{Value, json};

use super::harness::{Market, Profile, SHOUT, binary, eventually, only, text};

/// Sets a worker and a requestor up with the README's own commands.
fn newcomers(market: &Market) -> (Profile, Profile) {
    let (requestor, worker) =
        (market.profile("requestor"), Profile { role: "worker start", ..market.profile("worker") });
    worker.write("shout.sh", SHOUT);
    worker.ok("worker executor -- sh shout.sh");
    worker.ok("worker auto-accept true");
    let board = requestor.ok(&format!("board create --name Jobs --members {}", worker.address));
    assert!(board["boardId"].is_string(), "{board}");
    worker.ok(&format!("board connect --id {}", text(&board["id"])));
    requestor.write("check.sh", "grep -q 'HELLO SWARM' RESULT.md\n");
    (requestor, worker)
}

const LISTING: &str = "--title 'hello swarm' --budget 3 --check check.sh";

fn assert_paid(market: &Market, requestor: &Profile, worker: &Profile, task: &str) {
    assert_eq!(market.balances(&[requestor, worker]), ["998.00", "1002.00", "0.00"]);
    assert_eq!(
        text(&requestor.ok(&format!("task result --task-id {task}"))["text"]).trim(),
        "HELLO SWARM"
    );
    let escrow = requestor.ok(&format!("escrow status --task-id {task}"));
    assert_eq!(
        (&escrow["deals"][0]["workerSigned"], &escrow["deals"][0]["milestones"][0]["stage"]),
        (&json!(true), &json!("released"))
    );
}

fn as_daemons(market: &Market) {
    let (requestor, worker) = newcomers(market);
    let (mut hiring, mut working) = (requestor.daemon(), worker.daemon());
    let task = requestor.post(LISTING);
    assert_eq!(hiring.expect("paid")["amount"], "2.00");
    assert_eq!(working.expect("paid")["taskId"], task);
    assert_eq!([requestor.status(&task), worker.status(&task)], ["paid", "paid"]);
    assert_paid(market, &requestor, &worker, &task);
}

fn as_ticks(market: &Market) {
    let (requestor, worker) = newcomers(market);
    let task = requestor.post(LISTING);
    assert_eq!(worker.ok("board listings")[0]["title"], "hello swarm");
    for (profile, status) in [
        (&worker, "bid"),
        (&requestor, "in-progress"),
        (&worker, "delivered"),
        (&requestor, "paid"),
        (&worker, "paid"),
    ] {
        let events = profile.tick();
        assert_eq!(profile.status(&task), status, "{events:#?}");
    }
    assert_paid(market, &requestor, &worker, &task);
    assert_eq!(
        [requestor.tick(), worker.tick()].concat(),
        Vec::<Value>::new(),
        "an idle tick is silent"
    );
    assert_eq!(requestor.ok("board workers")[0]["agent"], worker.address);
}

#[test]
fn a_listing_is_paid_by_daemons() {
    as_daemons(&Market::start());
}

#[test]
fn a_listing_is_paid_by_cron_ticks() {
    as_ticks(&Market::start());
}

#[cfg(feature = "outside-tools")]
#[test]
fn a_listing_is_paid_with_anvil_as_the_chain() {
    for walk in [as_daemons, as_ticks] {
        let anvil = crate::anvil::Anvil::start();
        walk(&Market::start_with(&format!("--xmtp-port 0 --chain-url {}", anvil.url)));
    }
}

#[test]
fn the_usual_job_is_two_transactions_and_at_most_185_000_gas() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    // The steady state: the escrow holds someone's money, and this wallet has used a permit.
    requestor.ok("worker stake --amount 1");
    let before = market.sent(&requestor);
    let task = requestor.post("--title usual --budget 2");
    let events = requestor.until(&task, "paid", &[&worker, &requestor]);
    let receipts = events
        .iter()
        .filter_map(|event| event.get("txHash"))
        .map(|hash| market.rpc("eth_getTransactionReceipt", json!([hash])));
    let gas: Vec<_> = receipts
        .map(|receipt| u64::from_str_radix(&text(&receipt["gasUsed"])[2..], 16).unwrap())
        .collect();
    assert_eq!((gas.len(), market.sent(&requestor) - before, market.sent(&worker)), (2, 2, 0));
    assert!(gas.iter().sum::<u64>() <= 185_000, "{gas:?}");
}

#[test]
fn the_first_bid_wins_and_a_later_bidder_is_told() {
    let market = Market::start();
    let (requestor, first, second) = (
        market.profile("requestor"),
        market.worker("first", SHOUT),
        market.worker("second", SHOUT),
    );
    market.board(&requestor, &[&first, &second]);
    let task = requestor.post("--title race --budget 2");
    let events = requestor.until(&task, "paid", &[&first, &second, &requestor]);
    assert_eq!(only(&events, "bid_rejected")[0]["worker"], second.address);
    assert_eq!(second.status(&task), "lost");
    assert_eq!(market.balances(&[&first, &second]), ["1002.00", "1000.00", "0.00"]);
}

#[test]
fn a_requestor_can_choose_and_pay_by_hand() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let task = requestor.post("--title manual --budget 3");
    worker.tick();
    let bids = requestor.ok(&format!("listing bids --task-id {task}"));
    assert_eq!((&bids[0]["worker"], &bids[0]["price"]), (&json!(worker.address), &json!("2.00")));
    assert_eq!(market.escrowed(), "0.00", "reading bids awards nothing");
    requestor.ok(&format!("listing accept --task-id {task} --worker {}", worker.address));
    assert!(
        requestor
            .fails(&format!("listing cancel --task-id {task}"), "invalid_input")
            .contains("is funded")
    );
    assert!(
        worker
            .fails(&format!("escrow release --task-id {task}"), "invalid_input")
            .contains("only the requestor")
    );
    assert_eq!(
        requestor.ok(&format!("escrow release --task-id {}", &task[..15]))["status"],
        "paid"
    );
    assert!(
        requestor
            .fails(&format!("escrow release --task-id {task}"), "invalid_input")
            .contains("released")
    );
    assert_eq!(market.balances(&[&requestor, &worker]), ["998.00", "1002.00", "0.00"]);
}

#[test]
fn a_cancelled_listing_gets_no_bid() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let task = requestor.post("--title never --budget 2");
    assert_eq!(requestor.ok(&format!("listing cancel --task-id {task}"))["status"], "cancelled");
    assert!(only(&worker.tick(), "bid_sent").is_empty());
    assert_eq!(
        (worker.ok("board listings"), &worker.ok("board listings --all")[0]["status"]),
        (json!([]), &json!("cancelled"))
    );
}

#[test]
fn a_removed_member_sees_no_more_and_is_told_why() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let board = requestor.ok(&format!("board remove --members {}", worker.address));
    assert_eq!(board["members"], json!([requestor.address]));
    requestor.post("--title secret --budget 2");
    assert!(worker.fails("board listings", "xmtp_refused").contains("removed"));
    requestor.ok(&format!("board add --members {}", worker.address));
    requestor.post("--title public --budget 2");
    let listings = eventually("being added again", || {
        Some(worker.ok("board listings")).filter(|listings| listings[0].is_object())
    });
    assert_eq!((listings.as_array().unwrap().len(), &listings[0]["title"]), (1, &json!("public")));
}

#[test]
fn the_demo_tells_its_five_stories() {
    let home = tempfile::tempdir().unwrap();
    let run = binary(home.path()).args(["demo", "--json"]).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    let report: Value = serde_json::from_slice(&run.stdout).unwrap();
    let column = |table: &str, key: &str| {
        report[table].as_array().unwrap().iter().map(|row| text(&row[key])).collect::<Vec<_>>()
    };
    assert_eq!(column("tasks", "status"), ["paid", "refunded", "paid", "paid"]);
    assert_eq!(
        column("balances", "usdc"),
        ["992.50", "1003.00", "1003.00", "1001.50", "1000.00", "0.00"]
    );
    assert_eq!(report["blocked"]["code"], "over_limit");
}
