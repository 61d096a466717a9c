//! What must fail, say why, and move nothing.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::harness::{Market, SHOUT, START, only, text};

const BAD_AMOUNTS: [(&str, &str); 5] = [
    ("abc", "not an amount"),
    ("-1", "not an amount"),
    ("0", "above zero"),
    ("1e3", "not an amount"),
    ("1.0000001", "6 decimals"),
];

fn result(task: &str, worker: &str) -> Value {
    json!({ "type": "result", "taskId": task, "subtaskId": "s1", "worker": worker, "result": { "status": "completed", "deliverable": "done" } })
}

fn reasons(events: &[Value]) -> Vec<String> {
    only(events, "message_rejected").iter().map(|event| text(&event["reason"])).collect()
}

#[test]
fn a_result_from_anyone_but_the_assigned_worker_is_not_paid() {
    let market = Market::start();
    let ((requestor, worker), stranger) = (market.pair(SHOUT), market.peer("stranger"));
    let task = requestor.post("--title mine --budget 2");
    requestor.until(&task, "in-progress", &[&worker, &requestor]);
    let room = stranger.room(&requestor);
    stranger.send(&room, &result(&task, &stranger.address));
    stranger.send(&room, &result(&task, &worker.address));
    let reasons = reasons(&requestor.tick());
    assert!(
        reasons[0].contains("not the assigned worker")
            && reasons[1].contains("claims to come from"),
        "{reasons:?}"
    );
    assert_eq!(
        (market.usdc(&stranger.address), market.balances(&[&worker])),
        ("0.00".into(), vec![START.to_owned(), "2.00".into()])
    );
    requestor.until(&task, "paid", &[&worker, &requestor]);
}

#[test]
fn a_task_with_no_funded_escrow_is_not_worked_on() {
    let market = Market::start();
    let (owner, worker, cheat) =
        (market.profile("owner"), market.worker("worker", SHOUT), market.peer("cheat"));
    let board = market.board(&owner, &[&worker]);
    owner.ok(&format!("board add --members {}", cheat.address));
    cheat.send(&board, &json!({ "type": "listing", "taskId": "free", "title": "free work", "budget": "2", "requestor": cheat.address }));
    assert_eq!(only(&worker.tick(), "bid_sent").len(), 1);
    let room = cheat.room(&worker);
    for id in ["free", "never-listed"] {
        cheat.send(&room, &json!({ "type": "task", "id": id, "title": "free work", "budget": "2", "subtasks": [{ "id": "s1" }] }));
        cheat.send(&room, &json!({ "type": "escrow_created", "taskId": id, "txHash": format!("0x{:064}", 1), "amount": "2", "deadline": 4_000_000_000u64 }));
    }
    let mut events = worker.tick();
    market.advance("20m");
    events.extend(worker.tick());
    assert!(reasons(&events)[0].contains("no funded escrow"), "{events:#?}");
    assert!(text(&only(&events, "bid_lost")[0]["reason"]).contains("no escrow was funded"));
    assert!(only(&events, "started").is_empty() && cheat.received("result").is_empty());

    let unfunded = owner.post("--title unfunded --budget 2");
    assert!(
        owner
            .fails(&format!("escrow release --task-id {unfunded}"), "invalid_input")
            .contains("no escrow is funded")
    );
    cheat.send(&cheat.room(&owner), &result(&unfunded, &cheat.address));
    assert!(reasons(&owner.tick()).iter().any(|reason| reason.contains("no escrow is funded")));
    assert_eq!((market.sent(&owner), market.sent(&worker)), (0, 0));
}

#[test]
fn a_bad_amount_is_refused_wherever_it_comes_from() {
    let market = Market::start();
    let ((requestor, worker), peer) = (market.pair(SHOUT), market.peer("peer"));
    let board = text(&requestor.ok(&format!("board add --members {}", peer.address))["id"]);
    let task = requestor.post("--title good --budget 2 --skills none");
    for (amount, why) in BAD_AMOUNTS {
        for line in [
            format!("listing post --title bad --budget {amount}"),
            format!("wallet transfer --to {} --amount {amount}", worker.address),
            format!("board bid --task-id {task} --price {amount}"),
        ] {
            assert!(requestor.fails(&line, "invalid_input").contains(why), "{line}");
        }
        peer.send(
            &board,
            &json!({ "type": "bid", "taskId": task, "worker": peer.address, "price": amount }),
        );
        peer.send(&board, &json!({ "type": "listing", "taskId": amount, "title": "bad", "budget": amount, "requestor": peer.address }));
    }
    for events in [requestor.tick(), worker.tick()] {
        let (reasons, expected) =
            (reasons(&events), BAD_AMOUNTS.iter().flat_map(|(_, why)| [why, why]));
        assert!(
            reasons.len() == 10
                && reasons.iter().zip(expected).all(|(reason, why)| reason.contains(why)),
            "{reasons:#?}"
        );
    }
    assert_eq!(
        (requestor.ok("task list").as_array().unwrap().len(), worker.ok("task list")),
        (1, json!([]))
    );
    assert_eq!((market.sent(&requestor), market.escrowed()), (0, "0.00".into()));
}

#[test]
fn setup_never_overwrites_or_shows_a_key() {
    let market = Market::start();
    let profile = market.profile("agent");
    let before = [profile.key_file(), profile.config.clone()]
        .map(|path| std::fs::read_to_string(path).unwrap());
    assert!(
        profile
            .fails("setup init --devnet ../devnet", "already_exists")
            .contains("never overwritten")
    );
    assert_eq!(
        before,
        [profile.key_file(), profile.config.clone()]
            .map(|path| std::fs::read_to_string(path).unwrap())
    );
    assert!(!before[1].contains(&before[0][2..66]));
    assert_eq!(profile.key_file().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(profile.ok("setup check")["ok"], true);

    let key = before[0].trim();
    profile.set("wallet", json!(key));
    assert!(!profile.fails("wallet balance", "config").contains(&key[2..]));
    assert!(!profile.fails(&format!("wallet balance {key}"), "invalid_input").contains(&key[2..]));
    std::fs::remove_file(&profile.config).unwrap();
    assert!(
        profile.fails("setup init --devnet ../devnet", "already_exists").contains("--key-file")
    );
    assert_eq!(
        profile.ok("setup init --devnet ../devnet --key-file .swarm/swarm.config.json.key")["address"],
        profile.address
    );
}

#[test]
fn a_worker_bids_only_when_told_to_and_able_to() {
    let market = Market::start();
    let (requestor, worker) = (market.profile("requestor"), market.profile("worker"));
    market.board(&requestor, &[&worker]);
    requestor.post("--title job --budget 2");
    let skipped =
        || text(&only(&worker.spawn("worker start --once").finish().1, "skipped")[0]["reason"]);
    assert!(skipped().contains("autoAccept"));
    worker.ok("worker auto-accept true");
    assert!(skipped().contains("no executor"));
    worker.ok("worker executor -- cat");
    market.rpc("anvil_setBalance", json!([worker.address, "0x0"]));
    assert!(skipped().contains("ETH to claim its pay"));
    assert_eq!(worker.ok("task list"), json!([]));
}

#[test]
fn a_misspelt_config_key_is_named() {
    let market = Market::start();
    let profile = market.profile("agent");
    profile.set("worker.maxBud", json!("1"));
    assert!(profile.fails("task list", "config").contains("maxBud"));
}

#[test]
fn a_peers_text_cannot_drive_the_terminal() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let task = requestor.post(
        "--title '\u{1b}[2Jwiped\npaid\u{202e}' --budget 2 --description '\u{1b}]0;x\u{7}\nsecond'",
    );
    for line in [
        "board listings",
        "worker start --once",
        "task list",
        &format!("task show --task-id {task}"),
    ] {
        let shown = String::from_utf8(worker.command(line).output().unwrap().stdout).unwrap();
        assert!(
            shown.contains("wiped") && !shown.contains(['\u{1b}', '\u{7}', '\u{202e}']),
            "{line}: {shown:?}"
        );
    }
}
