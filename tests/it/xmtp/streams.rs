//! Daemon mode.

use agent_swarm::xmtp::{Error, GroupId, Health};

use super::network::Fault;
use super::peer::{Peer, batch, eventually, numbered, pair};

#[tokio::test]
async fn a_daemon_hears_groups_joined_created_and_followed_later() {
    let (_network, admin, member, old) = pair().await;
    member.unfollow(&old).unwrap();
    let _daemons = [admin.daemon(), member.daemon()];

    // More groups than a daemon keeps separate subscriptions for.
    for text in numbered("group", 20) {
        let group = GroupId::random();
        admin.create_group(&group, "", &[member.address]).await.unwrap();
        admin.say(&group, &text).await;
        assert_eq!(member.await_texts(1).await, [text]);
        member.say(&group, "reply").await;
        assert_eq!(admin.await_texts(1).await, ["reply"]);
    }
    admin.say(&old, "waiting").await;
    member.follow(&old, None).unwrap();
    assert_eq!(member.await_texts(1).await, ["waiting"]);
}

#[tokio::test]
async fn a_daemon_follows_commits_its_removal_and_its_return() {
    let (network, admin, member, group) = pair().await;
    let (_daemon, third) = (member.daemon(), Peer::new(&network).await);
    admin.add_members(&group, &[third.address]).await.unwrap();
    admin.say(&group, "three of us").await;
    assert_eq!(member.await_texts(1).await, ["three of us"]);

    admin.remove_members(&group, &[member.address]).await.unwrap();
    eventually(|| member.health(&group).unwrap() == Some(Health::Removed)).await;
    admin.add_members(&group, &[member.address]).await.unwrap();
    admin.say(&group, "welcome back").await;
    assert_eq!(member.await_texts(1).await, ["welcome back"]);
}

#[tokio::test]
async fn streamed_texts_are_not_read_again_by_the_next_run() {
    let (_network, admin, mut member, group) = pair().await;
    let mut daemon = member.daemon();
    admin.say(&group, "first").await;
    member.await_texts(1).await;
    let texts = numbered("text", 600);
    admin.send(&group, &batch(&texts)).await.unwrap();
    assert_eq!(member.await_texts(texts.len()).await, texts);
    daemon.shutdown().await;

    member.restart();
    admin.say(&group, "last").await;
    assert_eq!(member.read().await, ["last"]);
}

#[tokio::test]
async fn fifty_texts_outlive_two_resets() {
    let (mut network, mut admin, member, group) = pair().await;
    let _daemon = member.daemon();
    let (texts, mut read) = (numbered("text", 50), Vec::new());
    for some in texts.chunks(20) {
        admin.send(&group, &batch(some)).await.unwrap();
        read.extend(member.await_texts(some.len()).await);
        network.restart();
        admin.restart();
    }
    assert_eq!(read, texts);
}

#[tokio::test]
async fn texts_that_a_stream_passed_over_come_before_later_ones() {
    let (network, admin, member, group) = pair().await;
    let clock = admin.group_with(&[&member]).await;
    let _daemon = member.daemon();
    // The first text may come by the opening sync. The second proves that the stream is up.
    for tick in ["one", "two"] {
        admin.say(&clock, tick).await;
        member.await_texts(1).await;
    }
    member.unfollow(&group).unwrap();
    let texts = numbered("text", 21);
    admin.send(&group, &batch(&texts[..20])).await.unwrap();
    admin.say(&clock, "three").await;
    assert_eq!(member.await_texts(1).await, ["three"]);

    // The old subscription brings the last text, and the new one would have brought the rest.
    network.fail_next("SubscribeGroupMessages", Fault::Stall);
    member.follow(&group, None).unwrap();
    network.faults_met().await;
    admin.say(&group, &texts[20]).await;
    assert_eq!(member.await_texts(texts.len()).await, texts);
}

#[tokio::test]
async fn a_retired_network_ends_the_stream() {
    let (network, _admin, member, _) = pair().await;
    let retired = Fault::Refuse(14, "XMTP%20V3%20is%20no%20longer%20available");
    network.fail_next("SubscribeGroupMessages", retired);
    let error = member.stream().await;
    assert!(matches!(error, Error::Retired(_)) && !error.is_transient());
}
