//! Three clients of each kind, and 200 operations chosen by a seed. `XMTP_SEED` picks another.

use std::collections::BTreeSet;

use agent_swarm::xmtp::{Error, GroupId};
use alloy::primitives::Address;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::sdk::Sdk;
use crate::xmtp::network::Network;
use crate::xmtp::peer::{Peer, outgoing};

const OPERATIONS: usize = 200;
/// The SDK client that made the group. As its super admin, it cannot be removed.
const FOUNDER: usize = 0;

enum Kind {
    Ours(Box<Peer>),
    Sdk(Box<Sdk>),
}

struct Actor {
    kind: Kind,
    address: Address,
    belongs: bool,
    /// What others sent while it belonged.
    owed: Vec<String>,
    /// It has sent something and not looked since.
    unconfirmed: bool,
}

#[derive(Clone, Debug)]
enum Act {
    Send(String),
    Add(Address),
    Remove(Address),
    Rename(String),
}

impl Actor {
    async fn perform(&mut self, group: &GroupId, act: &Act) {
        match (&mut self.kind, act) {
            (Kind::Sdk(sdk), Act::Send(text)) => drop(sdk.send(group, text).await),
            (Kind::Sdk(sdk), Act::Add(who)) => sdk.add(group, &[*who]).await,
            (Kind::Sdk(sdk), Act::Remove(who)) => sdk.remove(group, &[*who]).await,
            (Kind::Sdk(sdk), Act::Rename(name)) => sdk.invoke(group, "updateName", name).await,
            (Kind::Ours(peer), _) => {
                let attempt = async || match act {
                    Act::Send(text) => peer.send(group, &[outgoing(text)]).await,
                    Act::Add(who) => peer.add_members(group, &[*who]).await,
                    Act::Remove(who) => peer.remove_members(group, &[*who]).await,
                    Act::Rename(_) => unreachable!("only the SDK renames"),
                };
                // Ours act on whatever they last saw, unless they have a welcome to read first.
                match attempt().await {
                    Err(Error::NotMember) => {
                        peer.sync().await.unwrap();
                        attempt().await.unwrap();
                    }
                    outcome => outcome.unwrap(),
                }
                self.unconfirmed |= matches!(act, Act::Send(_));
            }
        }
    }

    /// Syncs, and returns all that it has ever read.
    async fn read(&mut self, group: &GroupId) -> Vec<String> {
        self.unconfirmed = false;
        match &mut self.kind {
            Kind::Sdk(sdk) => sdk.texts(group).await,
            Kind::Ours(peer) => {
                peer.sync().await.unwrap();
                let pending = peer.pending(usize::MAX).unwrap();
                pending.into_iter().map(|message| message.text).collect()
            }
        }
    }
}

struct Run {
    group: GroupId,
    actors: Vec<Actor>,
    random: StdRng,
}

impl Run {
    async fn start(network: &Network, seed: u64) -> Self {
        let mut founder = Sdk::start(&network.url).await;
        let group = founder.create_group("", &[]).await;
        let mut kinds = Vec::new();
        for index in 1..6 {
            let (address, inbox_id, kind) = if index < 3 {
                let sdk = Sdk::start(&network.url).await;
                (sdk.address, sdk.inbox_id.clone(), Kind::Sdk(Box::new(sdk)))
            } else {
                let peer = Peer::new(network).await;
                (peer.address, peer.inbox_id(), Kind::Ours(Box::new(peer)))
            };
            founder.add(&group, &[address]).await;
            founder.invoke(&group, "addAdmin", &inbox_id).await;
            kinds.push((address, kind));
        }
        kinds.insert(FOUNDER, (founder.address, Kind::Sdk(Box::new(founder))));
        let actors = kinds.into_iter().map(|(address, kind)| Actor {
            kind,
            address,
            belongs: true,
            owed: Vec::new(),
            unconfirmed: false,
        });
        Self { group, actors: actors.collect(), random: StdRng::seed_from_u64(seed) }
    }

    fn pick(&mut self, fits: impl Fn(usize, &Actor) -> bool) -> Option<usize> {
        let indices = (0..self.actors.len()).filter(|index| fits(*index, &self.actors[*index]));
        indices.collect::<Vec<_>>().choose(&mut self.random).copied()
    }

    /// Plans a commit by `by` that leaves `spared` alone, and notes what it will change.
    async fn plan_commit(
        &mut self,
        step: usize,
        by: usize,
        spared: &[usize],
    ) -> Option<(Act, usize)> {
        if matches!(self.actors[by].kind, Kind::Sdk(_)) && self.random.random_ratio(1, 3) {
            return Some((Act::Rename(format!("name {step} by {by}")), by));
        }
        let wants_add = self.random.random_ratio(2, 3);
        let free = |index: usize| index != FOUNDER && !spared.contains(&index);
        let absent = self.pick(|index, actor| wants_add && free(index) && !actor.belongs);
        let target = absent.or_else(|| self.pick(|index, _| free(index)))?;
        if self.actors[target].belongs {
            self.confirm_sends().await;
            // The SDK skips what it has not read by the time it is welcomed back. Ours must not.
            if matches!(self.actors[target].kind, Kind::Sdk(_)) {
                self.actors[target].read(&self.group).await;
            }
        }
        let actor = &mut self.actors[target];
        actor.belongs = !actor.belongs;
        let act = if actor.belongs { Act::Add } else { Act::Remove };
        Some((act(actor.address), target))
    }

    /// A late text can only go again while its sender and its readers are still members.
    async fn confirm_sends(&mut self) {
        for actor in self.actors.iter_mut().filter(|actor| actor.unconfirmed) {
            actor.read(&self.group).await;
        }
    }

    async fn step(&mut self, step: usize) {
        let by = self.pick(|_, actor| actor.belongs).unwrap();
        match self.random.random_range(0..10) {
            0..5 => {
                let text = format!("text {step} by {by}");
                self.actors[by].perform(&self.group, &Act::Send(text.clone())).await;
                for (index, actor) in self.actors.iter_mut().enumerate() {
                    actor.owed.extend((actor.belongs && index != by).then(|| text.clone()));
                }
            }
            5..7 => {
                let (act, _) = self.plan_commit(step, by, &[by]).await.unwrap();
                self.actors[by].perform(&self.group, &act).await;
            }
            7..9 => self.race(step, by).await,
            _ => match &mut self.actors[by].kind {
                Kind::Ours(peer) => peer.restart(),
                Kind::Sdk(sdk) => sdk.restart().await,
            },
        }
    }

    async fn race(&mut self, step: usize, one: usize) {
        let other = self.pick(|index, actor| actor.belongs && index != one);
        let spared = [one, other.unwrap_or(one)];
        let (first, target) = self.plan_commit(step, one, &spared).await.unwrap();
        let Some(other) = other else {
            return self.actors[one].perform(&self.group, &first).await;
        };
        let (second, _) = self.plan_commit(step, other, &[one, other, target]).await.unwrap();
        let [one, other] = self.actors.get_disjoint_mut([one, other]).unwrap();
        tokio::join!(one.perform(&self.group, &first), other.perform(&self.group, &second));
    }
}

#[tokio::test]
async fn everyone_reads_all_that_was_sent_while_it_belonged() {
    let seed = std::env::var("XMTP_SEED").map_or(1, |seed| seed.parse().unwrap());
    let network = Network::start();
    let mut run = Run::start(&network, seed).await;
    for step in 0..OPERATIONS {
        run.step(step).await;
    }
    run.confirm_sends().await;
    for (index, actor) in run.actors.iter_mut().enumerate() {
        let read = actor.read(&run.group).await;
        let distinct = BTreeSet::from_iter(&read);
        assert_eq!(distinct.len(), read.len(), "seed {seed}: {index} saw a text twice");
        let missed: Vec<_> = actor.owed.iter().filter(|text| !distinct.contains(text)).collect();
        assert!(missed.is_empty(), "seed {seed}: {index} missed {missed:?}");
        assert!(!actor.owed.is_empty());
    }
}
