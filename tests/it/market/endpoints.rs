//! Reading through endpoints that limit, lag, fail or change their minds.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::harness::{Profile, eventually, only};
use super::proxy::{API_KEY, Act, Stage, quantity, refuse};
use super::sending::{PAY, PAYEE, RECEIPT, SEND, assert_paid};

const LOGS: &str = "eth_getLogs";

/// Answers as a replica that has stopped at `block`.
fn as_of(block: u64, method: &str, params: &mut Value) -> Act {
    let at = if method == "eth_getBlockByNumber" { 0 } else { 1 };
    match params.get_mut(at) {
        Some(tag) if *tag == "latest" || *tag == "pending" => *tag = json!(format!("{block:#x}")),
        Some(named) if quantity(named) > Some(block) => {
            return refuse(200, -32000, "header not found");
        }
        _ => {}
    }
    Act::Pass
}

fn fund(payer: &Profile, task: &str) {
    payer.ok(&format!(
        "escrow create-milestone --task-id {task} --worker {PAYEE} --milestones 1:72h"
    ));
}

#[test]
fn a_rate_limit_is_waited_out_under_either_status() {
    let stage = Stage::start();
    for (done, status) in [(1, 429), (2, 200)] {
        let mut limited = std::collections::BTreeSet::new();
        stage.proxy.obey(move |method, _| match limited.insert(method.to_owned()) {
            true => refuse(status, -32016, "over rate limit"),
            false => Act::Pass,
        });
        stage.payer.ok(PAY);
        assert_paid(&stage, done);
    }
    stage.proxy.fault("eth_estimateGas", usize::MAX, || refuse(200, -32016, "over rate limit"));
    assert!(stage.gives_up(PAY, "rpc_unavailable").contains("rate limit"));
    assert!(stage.proxy.calls("eth_estimateGas").len() <= 5, "it backs off");
    assert_paid(&stage, 2);
}

#[test]
fn a_fallback_takes_over_but_not_one_on_another_chain() {
    let stage = Stage::start();
    let (stranger, spare) = (stage.fallback(), stage.fallback());
    stage.proxy.obey(|_, _| refuse(401, -32002, "invalid API key"));
    stranger.obey(|method, _| match method {
        "eth_chainId" => Act::Answer(json!("0x1")),
        "eth_getBalance" => Act::Answer(json!("0x0")),
        _ => Act::Pass,
    });
    stage.payer.set("network.fallbackRpcs", json!([stranger.url, spare.url]));
    assert_eq!(stage.payer.ok("wallet balance")["eth"], "1.00");
    stage.payer.ok(PAY);
    assert_paid(&stage, 1);
    assert!(stage.proxy.calls(SEND).is_empty() && !spare.calls(SEND).is_empty());
    stage.payer.set("network.rpc", json!(stranger.url));
    stage.payer.set("network.fallbackRpcs", json!([]));
    assert!(stage.payer.fails("wallet balance", "wrong_chain").contains("serves chain 1,"));
}

#[test]
fn a_later_run_does_not_read_from_before_our_receipt() {
    let stage = Stage::start();
    let before = stage.payer.ok(PAY)["block"].as_u64().unwrap() - 1;
    stage.proxy.obey(move |method, params| as_of(before, method, params));
    assert!(stage.gives_up("wallet balance", "rpc_unavailable").contains("behind"));
    let _fallback = stage.fallback();
    assert_eq!(stage.payer.ok("wallet balance")["usdc"], "999.00");
}

#[test]
fn state_from_before_a_receipt_causes_no_second_approval_and_no_stale_permit() {
    let stage = Stage::start();
    let stale = Arc::new(Mutex::new((0, Instant::now())));
    // Behind a balancer: the head is fresh, and state comes from a replica that lags for a while.
    stage.proxy.obey(move |method, params| match (method, *stale.lock().unwrap()) {
        (RECEIPT, _) => {
            let stale = stale.clone();
            Act::Edit(Box::new(move |receipt| {
                if let Some(block) = quantity(&receipt["blockNumber"]) {
                    *stale.lock().unwrap() = (block - 1, Instant::now() + Duration::from_secs(1));
                }
            }))
        }
        (_, (block, until)) if method != "eth_getBlockByNumber" && Instant::now() < until => {
            as_of(block, method, params)
        }
        _ => Act::Pass,
    });
    let Stage { market, payer, .. } = &stage;
    payer.ok("worker stake --amount 1");
    payer.ok("worker stake --amount 1");
    assert_eq!(market.sent(payer), 2);
    // A delegated account cannot use a permit, so it approves first.
    market.rpc("anvil_setCode", json!([payer.address, format!("0xef0100{}", &PAYEE[2..])]));
    market.rpc("evm_mine", json!([]));
    fund(payer, "approved");
    assert_eq!((market.sent(payer), market.escrowed()), (4, "3.00".into()));
    assert_eq!(payer.status("approved"), "in-progress");
}

#[test]
fn a_withdrawn_receipt_returns_the_job_to_unfunded_and_nobody_forgets_it() {
    let stage = Stage::start();
    let (payer, worker) = (&stage.payer, stage.worker());
    let task = payer.post("--title undone --budget 2");
    worker.tick();
    let reorg = stage.fork();
    payer.until(&task, "in-progress", &[payer]);
    worker.until(&task, "delivered", &[&worker]);
    reorg();
    payer.ok(&format!("escrow status --task-id {task}"));
    assert_eq!((payer.status(&task), stage.market.escrowed()), ("accepted".into(), "0.00".into()));
    // Past the worker's wait for funding, and the life of its offer.
    stage.market.advance("20m");
    worker.tick();
    assert_eq!(worker.status(&task), "lost");
    // The old transaction now reverts, and the deal is opened by a new one.
    eventually("payment", || {
        payer.spawn("requestor start --once").finish();
        worker.tick();
        (worker.status(&task) == "paid").then_some(())
    });
    assert_eq!(stage.market.balances(&[payer, &worker]), ["998.00", "1002.00", "0.00"]);
    assert_eq!(stage.debited(), "2.00");
}

#[test]
fn a_larger_deal_waits_for_the_safe_block_and_a_usual_one_does_not() {
    let stage = Stage::start();
    let (payer, worker) = (&stage.payer, stage.worker());
    payer.ok("wallet guard-set --max-tx 10");
    worker.set("network.rpc", json!(stage.proxy.url));
    worker.set("worker.rates.coding", json!("6"));
    worker.set("worker.maxUnprotected", json!("25"));
    let safe_at = |block: Value| {
        stage.proxy.obey(move |_, params| {
            if let Some(tag) = params.get_mut(0).filter(|tag| **tag == "safe") {
                *tag = block.clone();
            }
            Act::Pass
        })
    };
    safe_at(json!("0x1"));
    let [usual, large, stalled] = [
        "--title usual --budget 5",
        "--title large --budget 6",
        "--title stalled --budget 6 --deadline 2h",
    ]
    .map(|flags| payer.post(flags));
    worker.tick();
    payer.until(&stalled, "in-progress", &[payer]);
    let events = [worker.tick(), worker.tick()].concat();
    assert_eq!(only(&events, "confirming").len(), 2, "{events:#?}");
    let statuses = || {
        [&usual, &large, &stalled]
            .map(|task| ["delivered", "submitted"].contains(&&*worker.status(task)))
    };
    assert_eq!(statuses(), [true, false, false]);
    stage.market.advance("61m");
    worker.tick();
    assert_eq!(statuses(), [true, false, true], "half its time is the longest wait");
    safe_at(json!("latest"));
    worker.tick();
    assert_eq!(statuses(), [true; 3]);
}

fn range(params: &Value) -> (u64, u64) {
    (quantity(&params[0]["fromBlock"]).unwrap(), quantity(&params[0]["toBlock"]).unwrap())
}

#[test]
fn a_scan_fits_any_range_limit_with_no_gap_or_repeat() {
    let stage = Stage::start();
    fund(&stage.payer, "early");
    stage.market.rpc("anvil_mine", json!([600, 0]));
    fund(&stage.payer, "late");
    let refusals: [fn(u64, u64) -> Act; 4] = [
        |_, _| refuse(413, -32614, "eth_getLogs is limited to a 500 range"),
        |from, to| refuse(200, -32602, &format!("range {} exceeds limit of 500", to - from)),
        |from, to| {
            refuse(
                200,
                -32602,
                &format!("query exceeds max results 20000, retry with the range {from}-{to}"),
            )
        },
        |_, _| refuse(200, -39999, "no"),
    ];
    for refusal in refusals {
        for file in ["market.db", "market.db-wal", "market.db-shm"] {
            let _ = std::fs::remove_file(stage.payer.state().join(file));
        }
        let mut is_limited = false;
        stage.proxy.obey(move |method, params| match (method == LOGS).then(|| range(params)) {
            Some((from, to)) if to - from >= 500 => refusal(from, to),
            Some(_) if !std::mem::replace(&mut is_limited, true) => {
                refuse(429, -32016, "over rate limit")
            }
            _ => Act::Pass,
        });
        assert_eq!(stage.payer.ok("escrow recover --from-block 0").as_array().unwrap().len(), 2);
        let asked: Vec<_> = stage.proxy.calls(LOGS).iter().map(range).collect();
        let (refused, taken) =
            asked.split_at(asked.iter().position(|(from, to)| to - from < 500).unwrap());
        let (limited, taken) = taken.split_first().unwrap();
        let (as_requestor, as_worker) = taken.split_at(taken.len() / 2);
        assert_eq!(*limited, taken[0], "a rate limit does not shrink the range");
        assert_eq!(as_requestor, as_worker, "the range is remembered");
        assert!(as_worker.windows(2).all(|pair| pair[0].1 + 1 == pair[1].0), "{asked:?}");
        assert_eq!((taken[0].0, taken[taken.len() - 1].1), refused[0]);
    }
}

#[test]
fn a_scan_waits_for_a_replica_that_lacks_the_newest_logs() {
    let stage = Stage::start();
    let before = stage.head();
    fund(&stage.payer, "newest");
    std::fs::remove_dir_all(stage.payer.state()).unwrap();
    // Only the first answer is fresh.
    let mut heads = 0;
    stage.proxy.obey(move |method, params| {
        heads += u32::from(method == "eth_getBlockByNumber");
        match (method, heads) {
            (LOGS, ..4) => Act::Answer(json!([])),
            (_, 2..4) => as_of(before, method, params),
            _ => Act::Pass,
        }
    });
    assert_eq!(stage.payer.ok("escrow recover --from-block 0").as_array().unwrap().len(), 1);
}

#[test]
fn catching_up_after_a_day_takes_a_few_calls_and_no_scan() {
    let stage = Stage::start();
    fund(&stage.payer, "waiting");
    stage.market.rpc("anvil_mine", json!([24, 3600]));
    stage.proxy.heal();
    stage.payer.tick();
    let calls = stage.proxy.calls("").len();
    assert!((1..=12).contains(&calls) && stage.proxy.calls(LOGS).is_empty(), "{calls}");
}

#[test]
fn no_api_key_is_shown_logged_or_stored() {
    let stage = Stage::start();
    let Stage { payer, proxy, .. } = &stage;
    let mut shown = String::new();
    let mut run = |line: &str| {
        let output = payer.command(&format!("-vv {line}")).output().unwrap();
        shown += &String::from_utf8_lossy(&[output.stdout, output.stderr].concat());
    };
    let quoting = || refuse(401, -32002, &format!("the key {API_KEY} is over its quota"));
    let commands = ["wallet balance", "status", "setup check", "requestor start --once", PAY];
    proxy.fault("eth_estimateGas", usize::MAX, quoting);
    run(&format!("escrow create-milestone --task-id kept --worker {PAYEE} --milestones 1:24h"));
    proxy.obey(|_, _| Act::Garble);
    commands.into_iter().for_each(&mut run);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for url in
        [format!("http://me:{API_KEY}@{closed}/{API_KEY}"), format!("wss://{closed}/{API_KEY}")]
    {
        payer.set("network.fallbackRpcs", json!(url));
        run("wallet balance");
    }
    payer.set("network.fallbackRpcs", json!({ "url": proxy.url }));
    run("wallet balance");
    let files = std::fs::read_dir(payer.state())
        .unwrap()
        .filter_map(|file| std::fs::read(file.ok()?.path()).ok());
    let stored = String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned();
    assert!(shown.contains("no route to /v2/…") && stored.contains("the key … is over"), "{shown}");
    assert!(!shown.contains(API_KEY) && !stored.contains(API_KEY), "{shown}");
}
