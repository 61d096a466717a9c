//! Every row of the tables in docs/original.md, with every flag that the original takes.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::market::harness::{Market, Profile, SHOUT, text};

/// Runs commands, and remembers their names.
#[derive(Default)]
struct Rows(RefCell<BTreeSet<String>>);

fn name(line: &str) -> String {
    line.split_whitespace().take(2).collect::<Vec<_>>().join(" ")
}

impl Rows {
    #[track_caller]
    fn run(&self, profile: &Profile, line: &str) -> Value {
        self.stream(profile, line).pop().unwrap_or_default()
    }

    #[track_caller]
    fn stream(&self, profile: &Profile, line: &str) -> Vec<Value> {
        self.0.borrow_mut().insert(name(line));
        let (succeeded, printed) = profile.spawn(line).finish();
        assert!(succeeded, "{line}: {printed:#?}");
        printed
    }
}

#[test]
fn every_documented_command_runs() {
    let (market, rows) = (Market::start(), Rows::default());
    let (boss, hand) = (market.profile("boss"), market.worker("hand", SHOUT));
    boards(&market, &rows, &boss, &hand);
    guard(&rows, &boss, &hand);
    listings(&rows, &boss, &hand);
    milestones(&market, &rows, &boss, &hand);
    swarm(&rows, &boss, &hand);
    rows.run(&boss, &format!("wallet transfer --to {} --amount 5.00", hand.address));
    assert_eq!(market.balances(&[&boss, &hand]), ["988.50", "1011.50", "0.00"]);
    rows.run(&boss, "xmtp revoke --silent");
    rows.run(&boss, "contracts deploy");
    assert_eq!(rows.run(&hand, "wallet balance")["usdc"], "1011.50");

    let page = include_str!("../../../../docs/original.md");
    let section = page.split("\n## ").find(|section| section.starts_with("Commands")).unwrap();
    let ours = section.lines().filter(|line| line.starts_with("| `"));
    let ours = ours.map(|row| name(row.split('|').nth(2).unwrap().split('`').nth(1).unwrap()));
    assert_eq!(ours.collect::<BTreeSet<_>>(), rows.0.take());
}

fn boards(market: &Market, rows: &Rows, boss: &Profile, hand: &Profile) {
    let home = market.dir.path().join("founder");
    std::fs::create_dir(&home).unwrap();
    let founder =
        Profile { config: home.join("other.json"), home, address: String::new(), role: "" };
    let flags =
        format!("--skills a,b --auto-accept true --create-board --members {}", hand.address);
    let made = rows.run(&founder, &format!("setup init --devnet ../devnet {flags}"));
    rows.run(hand, &format!("board connect --id {}", text(&made["board"])));
    let flags = format!("--name Jobs --description Work --members {}", text(&made["address"]));
    rows.run(boss, &format!("board create {flags} --skills coding --no-register"));
    let registered = rows.run(boss, "registry register --name Jobs --description Work --skills go");
    let id = text(&registered["boardId"]);
    assert_eq!(rows.run(hand, "registry list --limit 5").to_string().matches(&id).count(), 1);
    assert_eq!(rows.run(hand, &format!("registry join --id {id} --no-wait"))["status"], "pending");
    let requests = rows.run(boss, &format!("registry requests --board-id {id}"));
    assert_eq!(requests[0]["agent"], hand.address);
    rows.run(boss, &format!("registry approve --i 0 --board-id {id}"));
    rows.run(hand, &format!("registry join --board-id {id} --timeout 5"));
    rows.stream(boss, "board watch --once");
    rows.run(boss, &format!("board add --members {}", market.peer("guest").address));
    rows.run(hand, "board profile --description Loud");
    assert_eq!(rows.run(boss, "board workers")[0]["description"], "Loud");
    assert_eq!(rows.run(boss, "board find-workers --skill CODING")[0]["agent"], hand.address);
    assert_eq!(rows.run(boss, "setup check --quiet")["ok"], true);
}

fn guard(rows: &Rows, boss: &Profile, hand: &Profile) {
    rows.run(boss, "wallet guard-init --max-tx 5 --max-daily 50 --max-hourly 20 --mode spendOnly");
    let set =
        rows.run(boss, "wallet guard-set --max-tx 6 --max-daily 60 --max-hourly 30 --mode full");
    assert_eq!(set["maxPerTransaction"], "6.00");
    rows.run(boss, &format!("wallet guard-allow --address {}", hand.address));
    assert!(rows.run(boss, "wallet guard-status").to_string().contains(&hand.address));
    assert_eq!(rows.run(boss, "wallet audit-log --limit 2").as_array().unwrap().len(), 2);
}

fn listings(rows: &Rows, boss: &Profile, hand: &Profile) {
    let post =
        "listing post --title hi --budget 3 --description d --skills coding --category coding";
    let task = format!("--task-id {}", text(&rows.run(boss, post)["taskId"]));
    assert_eq!(rows.run(hand, "board listings")[0]["title"], "hi");
    rows.stream(hand, "worker start --once --dry-run");
    rows.stream(hand, "worker start --once --scan-only --max-tasks 1 --max-bids 10");
    assert_eq!(rows.run(boss, &format!("listing bids {task}"))[0]["price"], "2.00");
    let terms = "--amount 2.50 --deadline 48 --criteria 'in capitals'";
    rows.run(boss, &format!("listing accept {task} --worker {} {terms}", hand.address));
    rows.stream(hand, "worker start --once --work-only");
    let seen = rows.stream(boss, &format!("task monitor {task}"));
    assert!(seen.iter().any(|event| event["event"] == "result_received"), "{seen:#?}");
    rows.stream(boss, "requestor start --once");
    assert_eq!(rows.run(boss, &format!("escrow status {task}"))["locked"], "2.50");
    assert_eq!(rows.run(boss, &format!("escrow verify {task}"))["specMatches"], true);
    rows.run(boss, &format!("escrow release {task} --milestone 0"));
    assert_eq!(rows.run(boss, "task list")[0]["status"], "paid");
}

fn milestones(market: &Market, rows: &Rows, boss: &Profile, hand: &Profile) {
    let steps =
        format!("--worker {} --milestones 1.00:24h,1.00:24,1.00:48h,1.00:48h", hand.address);
    rows.run(boss, &format!("escrow create-milestone --task-id steps {steps}"));
    rows.run(boss, "escrow release-milestone --task-id steps --index 0");
    for index in [2, 3] {
        hand.ok(&format!("escrow submit --task-id steps --index {index} --hash 0x{:064}", 1));
    }
    rows.run(boss, "escrow dispute --task-id steps --index 2");
    market.advance("4d");
    rows.run(boss, "escrow refund --task-id steps --index 1");
    rows.run(boss, "escrow claim-timeout --task-id steps --index 3");
    let deal = &rows.run(boss, "escrow milestone-status --task-id steps")["deals"][0];
    let stages = deal["milestones"].as_array().unwrap().iter().map(|part| text(&part["stage"]));
    assert_eq!(stages.collect::<Vec<_>>(), ["released", "missed", "lapsed", "claimed"]);
}

fn swarm(rows: &Rows, boss: &Profile, hand: &Profile) {
    // Every config of the original's has this, and swarms must work all the same.
    boss.set("milestoneEscrow.address", json!("0x6CCf86DD7405C92bb117BBDC57b54EA2390be157"));
    let (task, worker) = ("--task-id team", &hand.address);
    rows.run(hand, "worker stake --amount 1");
    let flags = "--budget 4 --milestones 2 --bid-deadline 12 --bond 0.50";
    rows.run(boss, &format!("swarm create-task {task} {flags}"));
    rows.run(hand, &format!("swarm bid {task} --price 2 --bond 0.50"));
    rows.run(boss, &format!("swarm accept-bid {task} --worker {worker}"));
    rows.run(boss, &format!("swarm fund-and-assign {task} --assignments {worker}:2:24"));
    rows.run(boss, &format!("swarm set-coordinator {task} --coordinator {worker}"));
    assert_eq!(rows.run(hand, "worker stake-status")["lockedStake"], "0.50");
    rows.run(boss, &format!("swarm release-milestone {task} --index 0"));
    assert_eq!(rows.run(boss, &format!("swarm status {task}"))["status"], "paid");
    rows.run(hand, "worker unstake --amount 1");
    rows.run(boss, "swarm create-task --task-id never --budget 4 --milestones 2");
    rows.run(hand, "board bid --task-id never --price 1");
    assert_eq!(rows.run(boss, "swarm cancel-task --task-id never")["status"], "cancelled");
}
