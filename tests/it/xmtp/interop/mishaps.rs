//! Bad commits, races, late texts, new keys and healing, with the SDK in the group.

use agent_swarm::xmtp::{GroupId, Health};
use serde_json::json;

use super::{exchange, mixed};
use crate::sdk::Sdk;
use crate::xmtp::healing::cut_off;
use crate::xmtp::peer::{PATIENCE, Peer, batch, numbered};
use crate::xmtp::races::overtake;
use crate::xmtp::rogue::Party;
use crate::xmtp::rules::Cast;
use crate::xmtp::upkeep::X_WING;

#[tokio::test]
async fn the_sdk_judges_every_case_as_we_do() {
    let (network, _, mut sdk) = mixed().await;
    let party = Party::fetch(&network, &sdk.inbox_id, &sdk.installation()).await;
    let reads = async |group: &GroupId| {
        let read = sdk.try_call(&json!({"op": "messages", "group": group})).await;
        read.is_ok_and(|texts| texts[0]["text"] == "accepted")
    };
    let cast = Cast::new(&network).await;
    assert_eq!(cast.disagreements(&network, &party, reads).await, [""; 0]);
}

#[tokio::test]
async fn either_side_can_lose_an_epoch_race() {
    let (network, ours, mut sdk) = mixed().await;
    let group = sdk.create_group("", &[ours.address]).await;
    sdk.invoke(&group, "addAdmin", &ours.inbox_id()).await;
    exchange(&ours, &mut sdk, &group).await;
    let third = Peer::new(&network).await;
    let who = [third.address];

    let rename = sdk.invoke(&group, "updateName", "we lost");
    overtake(&network, ours.add_members(&group, &who), rename).await.unwrap();
    exchange(&third, &mut sdk, &group).await;

    let removal = async { ours.remove_members(&group, &who).await.unwrap() };
    overtake(&network, sdk.invoke(&group, "updateName", "it lost"), removal).await;
    exchange(&ours, &mut sdk, &group).await;
    let info = ours.group(&group).unwrap().unwrap();
    assert_eq!((&*info.name, info.members.len()), ("it lost", 2));
}

#[tokio::test]
async fn a_late_text_is_seen_once_by_either_side() {
    let (network, ours, mut sdk) = mixed().await;
    let group = sdk.create_group("", &[ours.address]).await;
    sdk.invoke(&group, "addAdmin", &ours.inbox_id()).await;
    exchange(&ours, &mut sdk, &group).await;
    let visitor = [Peer::new(&network).await.address];

    // Three epochs late is still read. Four has to be sent again.
    for epochs in [3, 4] {
        let text = format!("{epochs} epochs late");
        let renames = async {
            for name in numbered(&text, epochs) {
                sdk.invoke(&group, "updateName", &name).await;
            }
        };
        overtake(&network, ours.say(&group, &text), renames).await;
        ours.sync().await.unwrap();
        let copies = sdk.texts(&group).await.into_iter().filter(|seen| *seen == text);
        assert_eq!(copies.count(), 1);

        let commits = async {
            for _ in 0..epochs / 2 {
                ours.add_members(&group, &visitor).await.unwrap();
                ours.remove_members(&group, &visitor).await.unwrap();
            }
        };
        overtake(&network, sdk.send(&group, &text), commits).await;
        assert_eq!(ours.read().await, [text]);
    }
}

#[tokio::test]
async fn a_text_one_epoch_late_arrives_when_the_tree_has_a_gap() {
    let (network, ours, mut sdk) = mixed().await;
    let leaver = [Peer::new(&network).await.address];
    let group = sdk.create_group("", &leaver).await;
    sdk.add(&group, &[ours.address]).await;
    sdk.remove(&group, &leaver).await;
    ours.sync().await.unwrap();

    let rename = sdk.invoke(&group, "updateName", "moved on");
    overtake(&network, ours.say(&group, "late"), rename).await;
    assert!(sdk.texts(&group).await.is_empty(), "the SDK drops the first copy");
    ours.sync().await.unwrap();
    assert_eq!(sdk.texts(&group).await, ["late"]);

    // The SDK would not send such a text again, so we have to read its only copy.
    let mut late = Sdk::start(&network.url).await;
    sdk.add(&group, &leaver).await;
    sdk.add(&group, &[late.address]).await;
    late.send(&group, "on time").await;
    sdk.remove(&group, &leaver).await;
    let rename = sdk.invoke(&group, "updateName", "moved on again");
    overtake(&network, late.send(&group, "late too"), rename).await;
    assert_eq!(ours.read().await, ["on time", "late too"]);
}

#[tokio::test]
async fn new_keys_and_post_quantum_welcomes_work_both_ways() {
    let (network, mut ours, mut sdk) = mixed().await;
    let first = network.key_package(&ours.installation()).await;
    ours.edit("UPDATE account SET rotate_at = 0");
    ours.sync().await.unwrap();
    assert_ne!(network.key_package(&ours.installation()).await, first);

    let (theirs, own) = (sdk.create_group("", &[ours.address]).await, GroupId::random());
    ours.create_group(&own, "", &[sdk.address]).await.unwrap();
    for installation in [ours.installation(), sdk.installation()] {
        assert_eq!(network.welcomes(&installation).await[0].algorithm, X_WING);
    }
    for group in [theirs, own] {
        exchange(&ours, &mut sdk, &group).await;
        ours.edit("UPDATE groups SET rekey_at = 0");
        ours.sync().await.unwrap();
        assert!(network.posts(&group).await.pop().unwrap().is_commit);
        exchange(&ours, &mut sdk, &group).await;
    }
}

#[tokio::test]
async fn the_sdk_stays_in_step_while_we_heal_a_member() {
    let (network, admin, mut sdk) = mixed().await;
    let mut member = Peer::new(&network).await;
    admin.answer_heal_requests(true);

    // As the super admin of our own group, and as a plain admin of the SDK's.
    let own = admin.group_with(&[&member]).await;
    admin.add_members(&own, &[sdk.address]).await.unwrap();
    let theirs = sdk.create_group("", &[admin.address, member.address]).await;
    sdk.invoke(&theirs, "addAdmin", &admin.inbox_id()).await;
    for group in [own, theirs] {
        admin.sync().await.unwrap();
        member.sync().await.unwrap();
        member.edit("UPDATE follows SET wanted = 0");
        cut_off(&mut member, &group).await;
        member.heal(&group, &[]).await.unwrap();
        admin.sync().await.unwrap();
        member.sync().await.unwrap();
        assert_eq!(member.health(&group).unwrap(), Some(Health::Ok));
        exchange(&member, &mut sdk, &group).await;
    }
    assert_eq!(sdk.groups().await.len(), 2, "a request is no conversation");
}

#[tokio::test]
async fn an_sdk_admin_heals_us_by_removing_and_adding() {
    let (_network, mut ours, mut sdk) = mixed().await;
    let group = sdk.create_group("", &[ours.address]).await;
    exchange(&ours, &mut sdk, &group).await;
    cut_off(&mut ours, &group).await;
    sdk.remove(&group, &[ours.address]).await;
    sdk.add(&group, &[ours.address]).await;
    exchange(&ours, &mut sdk, &group).await;
}

#[tokio::test]
async fn our_daemon_hears_the_sdk_and_the_sdk_finds_a_bid_under_a_thousand_messages() {
    let (_network, ours, mut sdk) = mixed().await;
    let _daemon = ours.daemon();
    let group = sdk.create_group("", &[ours.address]).await;
    sdk.send(&group, "a listing").await;
    assert_eq!(ours.await_texts(1).await, ["a listing"]);

    let texts = [vec!["the bid".to_owned()], numbered("chatter", 1000)].concat();
    ours.send(&group, &batch(&texts)).await.unwrap();
    assert!(sdk.texts(&group).await[1..] == texts);
}

#[tokio::test]
async fn the_sdk_streams_a_harmlessly_late_text_once() {
    let (network, ours, mut sdk) = mixed().await;
    let group = sdk.create_group("", &[ours.address]).await;
    exchange(&ours, &mut sdk, &group).await;
    sdk.call::<()>(json!({"op": "stream"})).await;

    let rename = sdk.invoke(&group, "updateName", "moved on");
    overtake(&network, ours.say(&group, "late"), rename).await;
    ours.sync().await.unwrap();
    ours.say(&group, "last").await;
    let mut streamed: Vec<String> = Vec::new();
    let wait = async {
        while streamed.last().is_none_or(|text| text != "last") {
            streamed = sdk.call(json!({"op": "streamed"})).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap();
    assert_eq!(streamed, ["late", "last"]);
}
