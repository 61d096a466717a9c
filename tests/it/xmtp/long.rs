//! Runs that are too large, or wait too long, for every `cargo test`.

use agent_swarm::xmtp::GroupId;
use futures_util::future::join_all;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::network::{Fault, Network};
use super::peer::{Peer, batch, numbered, pair};
use crate::sdk::Sdk;

#[tokio::test]
async fn a_board_of_250_members_carries_20_000_messages() {
    let network = Network::start();
    let (owner, mut sdk) = (Peer::new(&network).await, Sdk::start(&network.url).await);
    let board = owner.group_with(&[]).await;
    let mut writers = Vec::new();
    for _ in 0..8 {
        let mut joiners = Vec::new();
        for _ in 0..31 {
            joiners.push(Peer::new(&network).await);
        }
        let addresses: Vec<_> = joiners.iter().map(|peer| peer.address).collect();
        owner.add_members(&board, &addresses).await.unwrap();
        writers.extend(joiners.pop());
    }
    for writer in &writers {
        writer.sync().await.unwrap();
    }

    let texts = numbered("message", 20_000);
    // Side by side, so that no writer has first to read what the others wrote.
    let bursts = texts.chunks(2500).map(batch).zip(&writers);
    let sends = bursts.map(async |(burst, writer)| writer.send(&board, &burst).await.unwrap());
    join_all(sends).await;
    let mut read = owner.read().await;
    read.sort_by_key(|text| text["message ".len()..].parse::<u32>().unwrap());
    assert!(read == texts);

    owner.add_members(&board, &[sdk.address]).await.unwrap();
    assert_eq!(owner.group(&board).unwrap().unwrap().members.len(), 250);
    sdk.send(&board, "the 250th").await;
    assert_eq!(owner.read().await, ["the 250th"]);
    owner.say(&board, "welcome").await;
    assert_eq!(sdk.texts(&board).await, ["the 250th", "welcome"]);
}

#[tokio::test]
async fn a_flood_of_invitations_displaces_only_the_flooders_own() {
    let (network, _friend, victim, unanswered) = pair().await;
    let flooder = Peer::new(&network).await;
    let flood: Vec<_> = (0..1010).map(|_| GroupId::random()).collect();
    victim.follow(&flood[0], None).unwrap();
    for id in &flood {
        flooder.create_group(id, "", &[victim.address]).await.unwrap();
    }
    let joined = |id| victim.health(id).unwrap().is_some();
    // Each sync spends only so long on welcomes.
    while !joined(&flood[1009]) {
        victim.sync().await.unwrap();
    }
    assert!(joined(&unanswered) && joined(&flood[0]) && !joined(&flood[1]));
    assert_eq!(victim.select::<i64>("SELECT count(DISTINCT group_id) FROM mls"), [1001]);
}

#[tokio::test]
async fn fifty_texts_outlive_a_subscription_that_says_nothing() {
    let (network, admin, member, group) = pair().await;
    network.fail_next("SubscribeGroupMessages", Fault::Stall);
    let _daemon = member.daemon();
    network.faults_met().await;
    let texts = numbered("text", 50);
    admin.send(&group, &batch(&texts)).await.unwrap();
    assert_eq!(member.await_texts(50).await, texts);
}

#[tokio::test]
async fn fifty_texts_outlive_a_connection_that_goes_dead_without_closing() {
    let (network, admin, mut member, group) = pair().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    member.settings.url = format!("http://{}", listener.local_addr().unwrap());
    member.restart();
    let (freeze, node) = (watch::Sender::new(()), network.url.replace("http://", ""));
    let signal = freeze.clone();
    tokio::spawn(async move {
        while let Ok((mut outer, _)) = listener.accept().await {
            let (mut frozen, mut inner) =
                (signal.subscribe(), TcpStream::connect(&node).await.unwrap());
            tokio::spawn(async move {
                tokio::select! {
                    _ = tokio::io::copy_bidirectional(&mut outer, &mut inner) => {}
                    _ = frozen.changed() => {}
                }
                // The sockets stay open.
                std::future::pending::<()>().await;
            });
        }
    });

    let _daemon = member.daemon();
    admin.say(&group, "alive").await;
    member.await_texts(1).await;
    freeze.send_replace(());
    let texts = numbered("text", 50);
    admin.send(&group, &batch(&texts)).await.unwrap();
    assert_eq!(member.await_texts(50).await, texts);
}
