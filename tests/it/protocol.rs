//! The hashes that other programs must agree on.

use agent_swarm::domain::bundle::{Bundle, File};
use agent_swarm::domain::ids::Address;
use agent_swarm::domain::listing::Listing;
use agent_swarm::domain::money::Usdc;
use agent_swarm::domain::terms::Market;
use alloy::primitives::keccak256;
use serde_json::json;

fn address(last_digits: &str) -> Address {
    format!("0x{last_digits:0>40}").parse().unwrap()
}

fn listing(milestones: &[&str], budget: &str) -> Listing {
    let milestones: Vec<_> =
        milestones.iter().map(|amount| json!({ "amount": amount, "duration": 86_400 })).collect();
    let terms = json!({
        "chainId": 8453, "escrow": address("e5c0"), "arbiter": null, "milestones": milestones,
        "stake": "0", "reviewWindow": 259_200, "disputeWindow": 604_800,
    });
    let listing = json!({
        "taskId": "task-001", "title": "Say hello", "description": "In one word.", "budget": budget,
        "requestor": address("1"), "check": "grep -q hello RESULT.md", "terms": terms,
    });
    serde_json::from_value(listing).unwrap()
}

#[test]
fn the_documented_vectors_hold() {
    let other = Address::default();
    let market = Market {
        chain_id: 8453,
        escrow: address("e5c0"),
        usdc: other,
        original_escrow: other,
        registry: other,
    };
    let listing = listing(&["3"], "3");
    let file = File { path: "a.txt".into(), executable: false, bytes: b"x".into() };
    let result = keccak256(Bundle::new("hello".into(), vec![file]).unwrap().encode());
    let deal = market
        .deal_id(&listing.terms_for(address("2"), Usdc::cents(200), 1_800_000_000, 7).unwrap());
    let hashes = [listing.spec_hash(), result, deal, market.delivery_digest(deal, 0, result)];

    let vectors = include_str!("../../docs/protocol.md").split_once("### Vectors").unwrap().1;
    let documented: Vec<_> = vectors.split('`').filter(|code| code.len() == 66).collect();
    assert_eq!(documented, hashes.map(|hash| hash.to_string()));
}

#[test]
fn a_lower_price_is_shared_out_to_the_last_unit() {
    let terms =
        listing(&["1", "1", "1"], "3").terms_for(address("2"), Usdc::cents(100), 0, 0).unwrap();
    let amounts: Vec<_> =
        terms.milestones.iter().map(|milestone| milestone.amount.to_string()).collect();
    assert_eq!(amounts, ["0.333333", "0.333333", "0.333334"]);
}
