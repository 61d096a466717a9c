//! Several workers on one task.

use super::*;

/// What a worker whose executor is `cat` was told.
pub fn brief_of(requestor: &Profile, task: &str, worker: &Profile) -> Value {
    let result = requestor.ok(&format!("task result --task-id {task} --worker {}", worker.address));
    serde_json::from_str(&text(&result["text"])).unwrap()
}

#[test]
fn three_workers_finish_a_swarm_and_a_fourth_loses_only_its_bid() {
    let market = Market::start();
    let requestor = market.profile("requestor");
    let workers = ["a", "b", "c", "d"].map(|name| market.worker(name, "cat"));
    let [a, b, coordinator, loser] = workers.each_ref();
    market.board(&requestor, &workers.each_ref());
    let task = requestor.post("--title parts --budget 4.50 --workers 3 --stake 1 --coordinator");
    for worker in &workers {
        worker.ok("worker stake --amount 1");
        tick_to(worker, &task, "bid");
    }
    tick_to(&requestor, &task, "in-progress");
    assert_eq!((market.sent(&requestor), market.escrowed()), (1, "8.50".into()));
    assert_eq!(
        [record(a), record(loser)],
        [json!(["0.00", "1.00", 0, 0]), json!(["1.00", "0.00", 0, 0])]
    );
    tick_to(loser, &task, "lost");
    tick_to(coordinator, &task, "in-progress");

    let events = requestor.until(&task, "paid", &[a, b, coordinator, &requestor]);
    assert!(only(&events, "progress").iter().any(|event| event["worker"] == a.address));
    assert_eq!(brief_of(&requestor, &task, b)["seat"], 1);
    assert_eq!(brief_of(&requestor, &task, coordinator)["peers"].as_array().unwrap().len(), 2);
    for worker in &workers {
        worker.ok("worker unstake --amount 1");
    }
    assert_eq!(
        market.balances(&[&requestor, a, b, coordinator, loser]),
        ["995.50", "1001.50", "1001.50", "1001.50", "1000.00", "0.00"]
    );
    assert_eq!(market.sent(loser), 2, "it staked and unstaked, and its bid cost nothing");
}

#[test]
fn a_swarm_is_put_together_by_hand_and_says_so_in_the_originals_messages() {
    let market = Market::start();
    let (requestor, lead) = market.pair("cat");
    let peer = market.peer("peer");
    let board = text(&requestor.ok(&format!("board add --members {}", peer.address))["id"]);
    let swarm = |words: &str| requestor.ok(&format!("swarm {words} --task-id big"));
    swarm("create-task --budget 6 --milestones 3 --title big-job");
    assert_eq!(peer.received("task_created")[0]["milestoneCount"], 3);
    lead.ok("swarm bid --task-id big --price 2");
    peer.send(
        &board,
        &json!({ "type": "bid", "taskId": "big", "worker": peer.address, "price": "1.00" }),
    );
    requestor.fails("swarm fund-and-assign --task-id big", "invalid_input");
    for worker in [&lead.address, &peer.address] {
        swarm(&format!("accept-bid --worker {worker}"));
    }
    swarm(&format!("set-coordinator --coordinator {}", lead.address));
    assert_eq!((peer.received("bid_accepted").len(), market.escrowed()), (2, "0.00".into()));

    swarm(&format!(
        "fund-and-assign --assignments {}:2:24h,{}:1.50:12h",
        lead.address, peer.address
    ));
    let status = swarm("status");
    assert_eq!(
        (text(&status["locked"]), text(&status["coordinator"])),
        ("3.50".into(), lead.address.clone())
    );
    let invite = &peer.received("task_group_invite")[0];
    assert_eq!(invite["groupId"], invite["group"]);
    assert_eq!(peer.received("task_funded")[0]["totalAmount"], "3.50");
    assert_eq!(peer.received("milestone_assigned")[1]["amount"], "1.50");
    assert_eq!(peer.received("coordinator_assigned")[0]["coordinator"], lead.address);
    requestor.fails("swarm cancel-task --task-id big", "invalid_input");

    tick_to(&lead, "big", "in-progress");
    let result = json!({ "status": "completed", "deliverable": "my half" });
    peer.send(
        &text(&peer.received("task")[0]["group"]),
        &json!({ "type": "result", "taskId": "big", "worker": peer.address, "result": result }),
    );
    requestor.ok("status");
    swarm("release-milestone --index 1");
    tick_to(&lead, "big", "delivered");
    assert_eq!(peer.received("progress_update")[0]["percentComplete"], 100);
    assert_eq!(brief_of(&requestor, "big", &lead)["peers"][0]["text"], "my half");
    assert_eq!(swarm("release-milestone --index 0")["status"], "paid");
    assert_eq!(market.balances(&[&requestor, &lead]), ["996.50", "1002.00", "0.00"]);
    assert_eq!(market.usdc(&peer.address), "1.50");

    requestor.ok("swarm create-task --task-id other --budget 4 --milestones 2");
    assert_eq!(requestor.ok("swarm cancel-task --task-id other")["status"], "cancelled");
    assert_eq!(peer.received("cancel")[0]["taskId"], "other");
}

#[test]
fn an_arbiter_rules_on_each_of_a_swarms_deals() {
    let market = Market::start();
    let (requestor, good, arbiter) = trio(&market, SHOUT);
    let bad = market.worker("bad", "echo nonsense");
    bad.set("worker.runChecks", json!(false));
    let board = requestor.ok(&format!("board add --members {}", bad.address));
    bad.ok(&format!("board connect --id {}", text(&board["id"])));
    let task = requestor.post("--title hello --budget 4 --workers 2 --check check.sh");
    for profile in [&good, &bad, &requestor, &good, &bad] {
        profile.tick();
    }
    market.advance("6m");
    for worker in [&good, &bad] {
        tick_to(worker, &task, "submitted");
        requestor.ok(&format!("escrow dispute --task-id {task} --worker {}", worker.address));
    }
    arbiter.tick();
    assert_eq!(
        market.balances(&[&requestor, &good, &bad]),
        ["998.00", "1002.00", "1000.00", "0.00"]
    );
}
