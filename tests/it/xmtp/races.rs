//! Lost races, lost answers, and being killed half way.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use agent_swarm::xmtp::{self, GroupId, Health};
use tokio::sync::Semaphore;

use super::network::{Fault, Network};
use super::peer::{Peer, Wallet, batch, numbered, outgoing, pair};

/// Runs `slow`, and lets `overtaker` finish while its next post is held up at the node.
pub async fn overtake<T>(
    network: &Network,
    slow: impl Future<Output = T>,
    overtaker: impl Future<Output = ()>,
) -> T {
    let gate = Arc::new(Semaphore::new(0));
    network.fail_next("SendGroupMessages", Fault::Hold(gate.clone()));
    let overtake = async {
        network.faults_met().await;
        overtaker.await;
        gate.add_permits(1);
    };
    tokio::join!(slow, overtake).0
}

/// Drops `work` while it waits for its next call of `method`, which never takes effect.
async fn kill_at<T>(network: &Network, method: &'static str, work: impl Future<Output = T>) {
    network.fail_next(method, Fault::Stall);
    tokio::select! {
        _ = work => panic!("it never called {method}"),
        () = network.faults_met() => {}
    }
}

#[tokio::test]
async fn a_commit_that_loses_its_epoch_is_made_again() {
    let (network, admin, member, group) = pair().await;
    let deputy = Peer::with_wallet(&network, &admin.wallet).await;
    admin.sync().await.unwrap();
    deputy.sync().await.unwrap();
    let newcomer = Peer::new(&network).await;

    let who = [newcomer.address];
    let removal = async { deputy.remove_members(&group, &[member.address]).await.unwrap() };
    overtake(&network, admin.add_members(&group, &who), removal).await.unwrap();

    admin.say(&group, "hello").await;
    assert_eq!(newcomer.read().await, ["hello"]);
    assert_eq!(deputy.read().await, ["hello"]);
    assert!(member.read().await.is_empty());
}

#[tokio::test]
async fn a_text_that_lands_too_late_goes_again_and_is_seen_once() {
    let (network, admin, member, group) = pair().await;
    let (visitor, newcomer) = (Peer::new(&network).await, Peer::new(&network).await);
    let four_epochs = async {
        for _ in 0..2 {
            admin.add_members(&group, &[visitor.address]).await.unwrap();
            admin.remove_members(&group, &[visitor.address]).await.unwrap();
        }
    };
    overtake(&network, member.say(&group, "too late"), four_epochs).await;
    assert!(admin.read().await.is_empty());
    member.sync().await.unwrap();
    assert_eq!(admin.read().await, ["too late"]);

    let joins = async { admin.add_members(&group, &[newcomer.address]).await.unwrap() };
    overtake(&network, member.say(&group, "a little late"), joins).await;
    member.sync().await.unwrap();
    assert_eq!(admin.read().await, ["a little late"]);
    assert_eq!(newcomer.read().await, ["a little late"]);
}

#[tokio::test]
async fn a_late_text_from_a_member_who_has_left_keeps_its_sender() {
    let (network, admin, member, group) = pair().await;
    let successor = Peer::new(&network).await;
    let replaced = async {
        admin.remove_members(&group, &[member.address]).await.unwrap();
        admin.add_members(&group, &[successor.address]).await.unwrap();
    };
    overtake(&network, member.say(&group, "last words"), replaced).await;
    admin.sync().await.unwrap();
    assert_eq!(admin.take()[0].sender_addresses, [member.address]);
}

#[tokio::test]
async fn a_send_that_was_killed_or_unanswered_arrives_once() {
    let (network, mut admin, member, group) = pair().await;
    kill_at(&network, "SendGroupMessages", admin.say(&group, "killed")).await;
    admin.restart();
    admin.sync().await.unwrap();
    assert_eq!(member.read().await, ["killed"]);

    network.fail_next("SendGroupMessages", Fault::LoseAnswer);
    let lost = admin.send(&group, &[outgoing("unanswered")]).await;
    assert!(lost.unwrap_err().is_transient());
    admin.restart();
    admin.say(&group, "unanswered").await;
    admin.say(&group, "killed").await;
    assert_eq!(member.read().await, ["unanswered"]);
}

#[tokio::test]
async fn an_add_that_was_killed_is_finished_by_the_next_sync() {
    let (network, mut admin, member, group) = pair().await;
    for (method, restart) in
        [("SendGroupMessages", true), ("SendGroupMessages", false), ("SendWelcomeMessages", true)]
    {
        let newcomer = Peer::new(&network).await;
        kill_at(&network, method, admin.add_members(&group, &[newcomer.address])).await;
        if restart {
            admin.restart();
        }
        admin.sync().await.unwrap();
        let text = format!("hello {}", newcomer.address);
        admin.say(&group, &text).await;
        assert_eq!(newcomer.read().await, [text.as_str()]);
        assert_eq!(member.read().await, [text]);
    }
}

#[tokio::test]
async fn a_commit_that_cannot_be_checked_yet_is_not_refused() {
    let (network, admin, member, group) = pair().await;
    let newcomer = Peer::new(&network).await;
    admin.say(&group, "before").await;
    admin.add_members(&group, &[newcomer.address]).await.unwrap();
    admin.say(&group, "after").await;

    for fault in [Fault::Refuse(14, "down"), Fault::Stall] {
        // The first such call is the routine one, and the second is for the newcomer's log.
        network.fail_next("GetIdentityUpdates", Fault::Hold(Arc::new(Semaphore::new(1))));
        match fault {
            Fault::Stall => kill_at(&network, "GetIdentityUpdates", member.sync()).await,
            refusal => {
                network.fail_next("GetIdentityUpdates", refusal);
                assert!(member.sync().await.unwrap_err().is_transient());
            }
        }
    }
    assert_eq!(member.read().await, ["before", "after"]);
    assert_eq!(member.health(&group).unwrap(), Some(Health::Ok));
}

#[tokio::test]
async fn it_backs_off_when_told_to_and_keeps_what_the_node_turns_down() {
    let (network, admin, member, group) = pair().await;
    network.fail_next("SendGroupMessages", Fault::Refuse(8, "rate limit exceeded"));
    admin.say(&group, "patient").await;

    network.fail_next("SendGroupMessages", Fault::Refuse(3, "invalid group message"));
    let refused = admin.send(&group, &[outgoing("turned down")]).await;
    assert!(refused.unwrap_err().is_transient());
    admin.say(&group, "next").await;
    assert_eq!(member.read().await, ["patient", "turned down", "next"]);
}

/// Starts `work` again and again, and drops it one poll later each time, until it finishes.
async fn interrupt_everywhere(work: impl AsyncFn() -> xmtp::Result<()>) {
    for patience in 1.. {
        let (mut attempt, mut polls) = (pin!(work()), 0);
        let outcome = poll_fn(|context| match attempt.as_mut().poll(context) {
            Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
            Poll::Pending if polls == patience => Poll::Ready(None),
            Poll::Pending => {
                polls += 1;
                Poll::Pending
            }
        });
        if let Some(outcome) = outcome.await {
            return outcome.unwrap();
        }
    }
}

#[tokio::test]
async fn every_call_can_be_dropped_wherever_it_waits() {
    let network = Network::start();
    let (admin, third) = (Peer::new(&network).await, Peer::new(&network).await);
    let (member, group) = (Peer::unregistered(&network, &Wallet::random()), GroupId::random());
    let texts = numbered("text", 150);

    interrupt_everywhere(async || member.register(&member.wallet).await).await;
    interrupt_everywhere(async || admin.create_group(&group, "", &[member.address]).await).await;
    interrupt_everywhere(async || admin.send(&group, &batch(&texts[..120])).await).await;
    interrupt_everywhere(async || admin.add_members(&group, &[third.address]).await).await;
    interrupt_everywhere(async || admin.send(&group, &batch(&texts)).await).await;
    for (reader, expected) in [(&member, &texts[..]), (&third, &texts[120..])] {
        interrupt_everywhere(async || reader.sync().await).await;
        assert_eq!(reader.read().await, expected);
    }
    assert_eq!(member.installations().await.unwrap().len(), 1);
}
