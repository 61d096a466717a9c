//! The registry, and sitting on several boards.

use agent_swarm::abi::BoardRegistry;
use alloy::sol_types::SolCall;

use super::*;

fn join(agent: &Profile, board: &Value) -> String {
    let id = text(&board["boardId"]);
    text(&agent.ok(&format!("registry join --board-id {id} --no-wait --trust-owner"))["status"])
}

#[test]
fn an_owner_answers_requests_by_hand_and_by_policy() {
    let market = Market::start();
    let owner = Profile { role: "board watch", ..market.profile("owner") };
    let [invited, welcome, denied] =
        ["invited", "welcome", "denied"].map(|name| market.worker(name, SHOUT));
    market.board(&owner, &[]);
    owner.ok("registry register --name Guild");
    let board = &invited.ok("registry list")[0];
    assert_eq!([text(&board["name"]), text(&board["owner"])], ["Guild", &owner.address]);
    for agent in [&invited, &welcome, &denied] {
        assert_eq!(join(agent, board), "pending");
    }
    assert_eq!(invited.ok("arbiter list"), json!([]), "trust waits for the owner's proof");
    let approve = format!("registry approve --index 0 --board-id {}", text(&board["boardId"]));
    denied.fails(&approve, "forbidden");
    owner.ok(&approve);

    owner.set("registry.join.deny", json!([denied.address]));
    let events = owner.tick();
    assert_eq!(only(&events, "join_approved")[0]["agent"], welcome.address);
    assert_eq!(only(&events, "join_left")[0]["agent"], denied.address);
    assert_eq!(owner.ok("registry requests")[0]["index"], 2);
    owner.ok("registry reject --index 2");
    assert_eq!(owner.ok("registry requests"), json!([]));

    assert_eq!([join(&invited, board), join(&welcome, board)], ["joined", "joined"]);
    assert_eq!(welcome.ok("arbiter list")[0]["address"], owner.address);
    denied.fails(&format!("board connect --id {}", text(&board["groupId"])), "not_found");
    welcome.tick();
    assert_eq!(owner.ok("board find-workers --skill coding")[0]["agent"], welcome.address);
    assert_eq!(owner.ok("board find-workers --skill cooking"), json!([]));
}

#[test]
fn an_impostors_entry_for_someone_elses_group_is_refused() {
    let market = Market::start();
    let (owner, member) = (market.profile("owner"), market.profile("member"));
    let group = market.board(&owner, &[&member]);
    member.fails("registry register", "forbidden");
    let register =
        BoardRegistry::registerBoardCall::new((group, "Jobs".into(), String::new(), Vec::new()));
    as_faucet(&market, text(&market.info["contracts"]["registry"]), register.abi_encode());

    let entry = text(&member.ok("registry list")[0]["boardId"]);
    let refusal =
        member.fails(&format!("registry join --board-id {entry} --trust-owner"), "forbidden");
    assert!(refusal.contains("does not administer"));
    assert_eq!((member.ok("arbiter list"), market.sent(&member)), (json!([]), 0));
}

#[test]
fn a_worker_sits_on_several_boards_until_it_leaves_one() {
    let market = Market::start();
    let (first, worker) = market.pair(SHOUT);
    let second = market.profile("second");
    let board = market.board(&second, &[&worker]);
    // The same id on both, since ids are each requestor's own choice.
    for requestor in [&first, &second] {
        requestor.post(&format!("{PLAIN} --task-id same"));
    }
    second.until("same", "paid", &[&worker, &first, &second]);
    assert_eq!(
        market.balances(&[&first, &second, &worker]),
        ["998.00", "998.00", "1004.00", "0.00"]
    );

    worker.ok(&format!("board leave --id {board}"));
    let (heard, unheard) = (first.post(PLAIN), second.post(PLAIN));
    tick_to(&worker, &heard, "bid");
    assert_eq!(worker.status(&unheard), "");
}
