//! `wallet report`.

use serde_json::Value;

use super::harness::{Market, SHOUT, text};

fn totals<const N: usize>(report: &Value, keys: [&str; N]) -> [String; N] {
    keys.map(|key| text(&report[key]))
}

#[test]
fn the_report_adds_up_to_what_the_chain_shows() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let task = requestor.post("--title job --budget 2");
    worker.until(&task, "paid", &[&worker, &requestor]);
    market.advance("3d");
    requestor.ok(&format!("task pay --task-id tip --worker {} --amount 0.5", worker.address));
    requestor.ok(&format!("wallet transfer --to {} --amount 0.25", worker.address));
    requestor.ok("worker stake --amount 4");
    requestor.ok("worker unstake --amount 1");
    worker.tick();
    let keys = ["earned", "spent", "transferred", "staked", "unstaked"];
    let report = requestor.ok("wallet report");
    assert_eq!(totals(&report, keys), ["0.00", "2.50", "0.25", "4.00", "1.00"]);
    assert_eq!(market.usdc(&requestor.address), "994.25");
    let wei = market.number("eth_getBalance", serde_json::json!([requestor.address, "latest"]));
    let fees = agent_swarm::domain::money::Eth(10u128.pow(18) - u128::from(wei));
    assert_eq!(report["feesEth"], fees.to_string());
    assert_eq!(totals(&worker.ok("wallet report"), ["earned", "spent"]), ["2.50", "0.00"]);
    assert_eq!(worker.ok("wallet report --period 1d")["earned"], "0.50");
    assert_eq!(requestor.ok("wallet report --period 1d")["spent"], "0.50");
}

#[test]
fn a_peers_title_is_no_formula_in_the_csv() {
    let market = Market::start();
    let (requestor, worker) = market.pair("echo done");
    let task = requestor.post("--title '=HYPERLINK(\"x\",1);@SUM(1)' --budget 2");
    worker.until(&task, "paid", &[&worker, &requestor]);
    let printed = worker.command("wallet report --csv").output().unwrap().stdout;
    let mut table = csv::Reader::from_reader(&printed[..]);
    let columns = table.headers().unwrap().clone();
    let rows: Vec<_> = table.records().map(Result::unwrap).collect();
    let cell = |name| &rows[0][columns.iter().position(|column| column == name).unwrap()];
    assert_eq!((rows.len(), cell("kind"), cell("usdcIn")), (1, "deal", "2.00"));
    assert_eq!((cell("taskId"), cell("party")), (&*task, &*requestor.address));
    assert_eq!(cell("note"), "'=HYPERLINK(\"x\",1) @SUM(1)");
}

#[test]
fn a_forfeited_stake_is_in_both_reports_and_a_refund_in_neither() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    worker.ok("worker stake --amount 1");
    let task = requestor.post("--title missed --budget 2 --stake 1 --deadline 1h");
    worker.tick();
    requestor.until(&task, "in-progress", &[&requestor]);
    market.advance("2h");
    requestor.tick();
    assert_eq!(totals(&requestor.ok("wallet report"), ["earned", "spent"]), ["1.00", "0.00"]);
    assert_eq!(totals(&worker.ok("wallet report"), ["earned", "spent"]), ["0.00", "1.00"]);
}
