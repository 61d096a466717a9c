//! The official SDK against our client, through our node.

mod basics;
mod identities;
mod mishaps;
mod mixed_run;

use agent_swarm::xmtp::GroupId;
use alloy::hex;

use super::network::Network;
use super::peer::Peer;
use crate::sdk::Sdk;

impl Sdk {
    fn installation(&self) -> Vec<u8> {
        hex::decode(&self.installation_id).unwrap()
    }
}

/// A node with one client of each kind.
async fn mixed() -> (Network, Peer, Sdk) {
    let network = Network::start();
    let (ours, sdk) = tokio::join!(Peer::new(&network), Sdk::start(&network.url));
    (network, ours, sdk)
}

/// One text each way, with its id and its sender. It fails if the two have forked.
async fn exchange(ours: &Peer, sdk: &mut Sdk, group: &GroupId) {
    let text = format!("✓ {}", GroupId::random());
    let id = sdk.send(group, &text).await;
    ours.sync().await.unwrap();
    let read = ours.take().pop().expect("our client reads the SDK");
    assert_eq!((hex::encode(read.id), &read.text), (id, &text));
    assert_eq!(read.sender_inbox, sdk.inbox_id);
    assert!(read.sender_addresses.contains(&sdk.address));

    let reply = format!("re: {text}");
    ours.say(group, &reply).await;
    let read = sdk.messages(group).await.pop().unwrap();
    assert_eq!((read.sender, read.text), (ours.inbox_id(), reply));
    assert_eq!(read.id.len(), 64);
}
