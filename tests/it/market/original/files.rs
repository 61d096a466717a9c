//! The original's config, guard file, task log and environment variables.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{bid, contract, key_of, record, shared_board};
use crate::market::harness::{Market, Process, Profile, text};

const TASK_ESCROW: &str = "0x6CCf86DD7405C92bb117BBDC57b54EA2390be157";

fn with_variables(profile: &Profile, line: &str, variables: &[(&str, &str)]) -> Value {
    let mut command = profile.command(&format!("--json {line}"));
    Process::start(command.envs(variables.iter().copied()).stderr(Stdio::null()))
        .finish()
        .1
        .remove(0)
}

#[test]
fn its_config_and_guard_file_load_as_it_writes_them() {
    let market = Market::start();
    let agent = market.profile("agent");
    let config = json!({
        "wallet": { "privateKey": key_of(&agent) },
        "board": { "id": null, "name": "Agent Swarm Board" },
        "worker": {
            "skills": ["coding"], "rates": { "coding": "2.00" },
            "maxBid": "20.00", "minBid": "0.50", "autoAccept": false, "executionTimeout": 300,
        },
        "escrow": { "address": TASK_ESCROW, "defaultDeadlineHours": 24 },
        "milestoneEscrow": { "address": TASK_ESCROW },
        "staking": { "address": "0x22312948D480E95df26cbe7b8BbEBFc3ab3824bc" },
        "verification": { "registry": "0xA2D48fFAa58966a3Ac7ac135F292abE7EfEfa6f6" },
        "swarmEscrow": { "address": "0x95c65065d5e70DF7Bff4224b580cFaDc7DaceAF3" },
        "xmtp": { "env": "production", "dbPath": ".xmtp-d50b92f1", "url": market.info["xmtp"] },
        "network": { "chainId": 31337, "rpc": market.info["rpc"], "usdc": contract(&market, "usdc") },
        "registry": { "boardId": format!("0x{:064}", 1) },
    });
    agent.write("swarm.config.json", config.to_string());
    let guard = json!({
        "maxPerTransaction": "2", "maxDailySpend": "10.00", "maxDailyTransactions": 50,
        "maxTransactionsPerHour": 10, "allowedAddresses": [agent.address.to_lowercase()],
        "knownContracts": { "TaskEscrowV3": TASK_ESCROW }, "mode": "spendOnly", "allowedIPs": [],
        "autoApproveContracts": true,
    });
    agent.write(".wallet-guard.json", guard.to_string());
    assert_eq!(agent.ok("wallet balance")["address"], agent.address);
    agent.fails(&format!("wallet transfer --to {} --amount 3", agent.address), "over_limit");

    // This chain has no TaskEscrowV3, and a call to an empty address would seem to succeed.
    let worker = market.peer("worker").address;
    agent.ok(&format!("wallet guard-allow --address {worker}"));
    let fund = format!("escrow create-milestone --task-id t --worker {worker} --milestones 1");
    assert!(agent.fails(&fund, "not_deployed").contains("no TaskEscrowV3"));
    assert_eq!(market.sent(&agent), 0);
}

#[test]
fn variables_fill_in_what_the_config_leaves_out_and_override_nothing() {
    let market = Market::start();
    let (agent, stranger) = (market.profile("agent"), market.profile("stranger"));
    let stray = [("WALLET_PRIVATE_KEY", &*key_of(&stranger)), ("USDC_ADDRESS", TASK_ESCROW)];
    let balance = with_variables(&agent, "wallet balance", &stray);
    assert_eq!(
        (text(&balance["address"]), &balance["usdc"]),
        (agent.address.clone(), &json!("1000.00"))
    );
    let fund =
        format!("escrow create-milestone --task-id t --worker {} --milestones 1", stranger.address);
    with_variables(&agent, &fund, &[("ESCROW_ADDRESS", TASK_ESCROW)]);
    assert_eq!(market.escrowed(), "1.00");

    agent.set("wallet", json!({}));
    agent.set("network", json!({ "chainId": 31337, "rpc": "http://127.0.0.1:1" }));
    let (key, usdc, rpc) = (key_of(&agent), contract(&market, "usdc"), text(&market.info["rpc"]));
    let mut variables = [("WALLET_PRIVATE_KEY", &*key), ("USDC_ADDRESS", &usdc), ("RPC_URL", &rpc)];
    assert_eq!(with_variables(&agent, "wallet balance", &variables)["usdc"], "999.00");
    variables[1].1 = "nonsense";
    let refusal = with_variables(&agent, "wallet balance", &variables);
    assert!(text(&refusal["error"]["message"]).contains("USDC_ADDRESS"), "{refusal}");
}

#[test]
fn the_key_flag_runs_another_wallet_from_the_same_config() {
    let market = Market::start();
    let (agent, other) = (market.profile("agent"), market.profile("other"));
    let _running = agent.daemon();
    let balance = with_variables(&agent, "wallet balance --key env:K", &[("K", &key_of(&other))]);
    assert_eq!(balance["address"], other.address);
    let line = format!("worker start --once -vv --key {}", key_of(&other));
    let run = agent.command(&line).output().unwrap();
    let said = String::from_utf8(run.stderr).unwrap();
    assert!(run.status.success() && said.contains("use --key env:NAME"), "{said}");
    assert!(!said.contains(&key_of(&other)[2..]));
}

#[test]
fn its_task_log_is_imported_once_and_open_listings_take_bids() {
    let market = Market::start();
    let (agent, bidder) = (market.profile("agent"), market.peer("bidder"));
    let board = shared_board(&agent, &bidder);
    let mut stale = record("c-stale", &agent.address, "open");
    stale["createdAt"] = "2026-02-20T10:00:00.000Z".into();
    let tasks = json!({
        "a-open": record("a-open", &agent.address, "open"),
        "b-theirs": record("b-theirs", &bidder.address, "open"),
        "c-stale": stale,
        "d-broken": { "id": "d-broken", "budget": true },
    });
    agent.fails("setup import", "not_found");
    agent.write("tasks.json", json!({ "tasks": tasks, "bids": {} }).to_string());
    for _ in 0..2 {
        let imported = agent.ok("setup import");
        let statuses: Value =
            imported.as_array().unwrap().iter().map(|task| task["status"].clone()).collect();
        assert_eq!(statuses, json!(["open", null, "expired", null]), "{imported}");
    }
    assert_eq!(agent.ok("task list").as_array().unwrap().len(), 2);
    bidder.send(&board, &bid("a-open", &bidder));
    assert_eq!(agent.ok("listing bids --task-id a-open")[0]["worker"], bidder.address);
}
