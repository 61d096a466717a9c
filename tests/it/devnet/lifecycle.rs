//! Starting, stopping and restarting.

use std::fs;
use std::net::TcpListener;

use agent_swarm::abi::{Deployment, Escrow};

use super::*;

#[tokio::test]
async fn it_starts_with_the_contracts_deployed_and_recorded() {
    let net = Net::start().await;
    let contracts = net.info.contracts;
    let token = request(contracts.escrow, &Escrow::tokenCall {});
    let token = net.chain.call(token).await.unwrap();
    assert_eq!(token[..], contracts.usdc.into_word());
    assert_eq!(contracts.registry, Deployment::registry().address());
    let registry = net.chain.get_code_at(contracts.registry).await.unwrap();
    assert!(!registry.is_empty());

    assert_eq!(Info::read(net.dir.path()).unwrap(), net.info);
    let recorded = fs::read(net.dir.path().join("devnet.json")).unwrap();
    let recorded: Value = serde_json::from_slice(&recorded).unwrap();
    assert_eq!(recorded["chainId"], 31_337);
    assert_eq!(recorded["contracts"]["escrow"], contracts.escrow.to_checksum(None));
}

#[tokio::test]
async fn a_restart_keeps_the_ports_the_history_and_the_clock() {
    let net = Net::start().await;
    let paid = net.mine(net.payment(0, 7)).await;
    devnet::advance_time(&net.info, 86_400).await.unwrap();
    let (info, before) = (net.info.clone(), net.latest().await);
    net.devnet.stop().await;

    let net = Net::open(net.dir, None).await;
    assert_eq!(net.info, info);
    assert_eq!(net.receipt(paid.transaction_hash).await, Some(paid));
    assert!(net.mine(net.payment(1, 3)).await.status());
    assert_eq!(net.usdc(BOB).await, 10);
    let faucet_nonce = net.chain.get_transaction_count(devnet::FAUCET).await;
    assert_eq!(faucet_nonce.unwrap(), 5, "four deployments and one mint");
    devnet::advance_time(&net.info, 3_600).await.unwrap();
    assert!(net.latest().await.timestamp >= before.timestamp + 3_600);
}

#[tokio::test]
async fn the_files_of_a_devnet_that_never_shut_down_hold_all_that_was_mined() {
    let net = Net::start().await;
    net.mine(net.payment(0, 7)).await;
    let copy = TempDir::new().unwrap();
    for file in fs::read_dir(net.dir.path()).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }

    let survivor = Net::open(copy, None).await;
    assert_ne!(survivor.info.rpc, net.info.rpc, "the old port is taken");
    assert_eq!(survivor.usdc(BOB).await, 7);
}

#[tokio::test]
async fn a_directory_serves_one_devnet_at_a_time() {
    let net = Net::start().await;
    let second = Devnet::start(settings(net.dir.path())).await;
    assert_refused(second, "already running");

    drop(net.devnet);
    assert_refused(devnet::fund(&net.info, BOB, 1).await, "did not answer");
    Devnet::start(settings(net.dir.path())).await.unwrap();
}

#[tokio::test]
async fn a_busy_port_is_reported_with_its_flag() {
    let dir = TempDir::new().unwrap();
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = busy.local_addr().unwrap().port();
    for (rpc_port, xmtp_port, flag) in [(busy, 0, "--rpc-port"), (0, busy, "--xmtp-port")] {
        let settings = Settings { rpc_port, xmtp_port, ..settings(dir.path()) };
        assert_refused(Devnet::start(settings).await, flag);
    }
    assert_refused(Info::read(dir.path()), "there is no devnet in");
}

#[tokio::test]
async fn an_outside_chain_must_be_plain_http_on_loopback() {
    let net = Net::start().await;
    let dir = TempDir::new().unwrap();
    // Each variant still points at this test's own chain, in case it is let through.
    for (from, to) in [("127.0.0.1", "0.0.0.0"), ("http", "ws"), ("http://", "")] {
        let settings =
            Settings { chain_url: Some(net.info.rpc.replace(from, to)), ..settings(dir.path()) };
        assert_refused(Devnet::start(settings).await, "not a local chain");
    }
}

#[tokio::test]
async fn a_damaged_database_is_named() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("chain.db"), [7; 4096]).unwrap();
    assert_refused(Devnet::start(settings(dir.path())).await, "chain.db");
}

#[tokio::test]
async fn concurrent_funding_adds_up() {
    Net::start().await.assert_concurrent_funding_adds_up().await;
}

#[tokio::test]
async fn the_xmtp_port_speaks_grpc_and_stopping_ends_its_streams() {
    let net = Net::start().await;
    let client = agent_swarm::net::client(rustls::RootCertStore::empty());
    let client = client.no_proxy().http2_prior_knowledge().build().unwrap();
    let url = format!("{}/xmtp.mls.api.v1.MlsApi/SubscribeGroupMessages", net.info.xmtp);
    // One gRPC frame, with one filter: the group whose id is the byte 7.
    let frame = vec![0, 0, 0, 0, 5, 0x0a, 3, 0x0a, 1, 7];
    let stream = client.post(url).body(frame).send().await.unwrap();
    assert_eq!(stream.headers()["content-type"], "application/grpc");
    assert_eq!(stream.headers().get("grpc-status"), None, "it is open");

    net.devnet.stop().await;
    assert!(stream.bytes().await.is_err());
}
