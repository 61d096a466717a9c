//! Deploying the escrow for a token that has none.

use agent_swarm::abi::{CREATE2_DEPLOYER, Deployment};

use super::*;

/// A profile whose token is a new test USDC, which it administers, and that token's address.
fn with_new_token(market: &Market) -> (Profile, String) {
    let profile = market.profile("deployer");
    let token = Deployment::test_usdc_proxy(
        Deployment::test_usdc().address(),
        profile.address.parse().unwrap(),
    );
    as_faucet(market, CREATE2_DEPLOYER, token.calldata().to_vec());
    profile.set("network.usdc", json!(token.address()));
    std::fs::remove_dir_all(profile.state()).unwrap();
    (profile, token.address().to_string())
}

#[test]
fn a_missing_escrow_says_how_to_deploy_it_and_is_deployed_once() {
    let market = Market::start();
    let (profile, _) = with_new_token(&market);
    assert!(profile.fails("worker stake --amount 1", "not_deployed").contains("contracts deploy"));
    let escrow = &profile.ok("contracts deploy")[0];
    assert_ne!(market.rpc("eth_getCode", json!([escrow["address"], "latest"])), "0x");
    profile.fails("worker stake --amount 1", "insufficient_funds");
    assert_eq!(profile.ok("contracts deploy")[0]["address"], escrow["address"]);
    assert_eq!(market.sent(&profile), 1);
}

#[cfg(feature = "outside-tools")]
#[test]
fn the_command_and_the_foundry_script_arrive_at_the_same_addresses() {
    let market = Market::start();
    let (profile, token) = with_new_token(&market);
    let deployed = profile.ok("contracts deploy");
    let script = std::process::Command::new("forge")
        .args(["script", "contracts/script/Deploy.s.sol:Deploy", "--offline"])
        .args(["--sig", "runWithTestUsdc(address)", &profile.address])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .expect("forge is on PATH; source scripts/foundry-env.sh");
    let printed = String::from_utf8_lossy(&script.stdout);
    let address = |at: usize| text(&deployed[at]["address"]);
    for (name, ours) in [("token", token), ("escrow", address(0)), ("registry", address(1))] {
        assert!(printed.contains(&format!("{name}: address {ours}")), "{name}: {script:?}");
    }
}
