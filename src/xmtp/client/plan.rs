//! Turning a wish about a group's members into a commit that every other member will accept.

use std::collections::{BTreeMap, BTreeSet};

use alloy::primitives::Address;
use openmls::prelude::tls_codec::Serialize;
use openmls::prelude::{Extension, KeyPackage, LeafNodeIndex, MlsGroup, OpenMlsProvider};
use openmls_rust_crypto::RustCrypto;

use super::Client;
use super::directory::LATEST;
use crate::xmtp::identity::log::Logs;
use crate::xmtp::mls::commit::{Commit, FORBIDDEN, Turnover};
use crate::xmtp::mls::context::{self, Context};
use crate::xmtp::mls::key_package::{self, Recipient};
use crate::xmtp::mls::memory::Provider;
use crate::xmtp::mls::welcome::Invitations;
use crate::xmtp::mls::{self, Identity, Leaf};
use crate::xmtp::{Error, Result};

/// The most that the newest SDK lets a group hold.
const MAX_MEMBERS: usize = 500;

/// Every change also follows the members' new and revoked installations. The default does no more.
#[derive(Default)]
pub struct Change {
    /// Inboxes to add. One that comes with an address must turn out to be reachable.
    pub add: BTreeMap<String, Option<Address>>,
    pub remove: BTreeSet<String>,
    /// Installations to take out and welcome again.
    pub replace: Vec<Leaf>,
    /// Commit even if nothing else changes. Every commit replaces our keys.
    pub rekey: bool,
}

impl Change {
    pub fn rekey() -> Self {
        Self { rekey: true, ..Self::default() }
    }
}

pub struct Plan {
    membership: Option<Extension>,
    additions: BTreeMap<Vec<u8>, (KeyPackage, Recipient)>,
    removals: Vec<LeafNodeIndex>,
    logs: Logs,
}

impl Client {
    /// `None` if the group is as `change` wants it already.
    pub(super) async fn plan(&self, group: &MlsGroup, change: &Change) -> Result<Option<Plan>> {
        let me = self.me()?;
        if change.remove.contains(&me.inbox_id) {
            return Err(Error::NotAllowed);
        }
        let context = Context::parse(group.extensions()).map_err(Error::protocol)?;
        let before = context.members;
        let involved = before.keys().chain(change.add.keys());
        let logs = involved.map(|id| (id.clone(), LATEST)).collect();
        let logs = self.logs(logs).await?;
        let members = members_after(&before, change, &logs)?;

        let mut turnover = Turnover::between(&before, &members, &logs).map_err(Error::protocol)?;
        if turnover.removed.contains(&me.installation()) {
            return Err(Error::Revoked);
        }
        let present = mls::installations(group);
        turnover.added.retain(|key, _| !present.contains(key));
        let replaced = (change.replace.iter())
            .filter(|leaf| present.contains(&leaf.key) && !turnover.removed.contains(&leaf.key));
        (turnover.added).extend(replaced.map(|leaf| (leaf.key.clone(), leaf.inbox_id.clone())));
        let additions = self.fetch_packages(group, &turnover.added).await?;
        for (inbox_id, address) in &change.add {
            let reached = additions.keys().any(|key| turnover.added[key] == *inbox_id);
            if let Some(address) = address.filter(|_| !reached && !before.contains_key(inbox_id)) {
                return Err(Error::Unreachable(address));
            }
        }
        if members == before && additions.is_empty() && !change.rekey {
            return Ok(None);
        }

        // Joiners insist that whatever has no leaf is listed as failed. So do members, for an
        // installation that should be removed but was never there.
        let granted =
            (members.iter()).flat_map(|(id, at)| logs.of(id).through(*at).installations());
        let failed = (granted.chain(turnover.removed.iter().cloned()))
            .filter(|key| !present.contains(key) && !additions.contains_key(key))
            .collect();
        let leaves = |key: &Vec<u8>| turnover.removed.contains(key) || additions.contains_key(key);
        let removals = group.members().filter(|leaf| leaves(&leaf.signature_key));
        Ok(Some(Plan {
            membership: (members != before || failed != context.failed)
                .then(|| context::membership(members, failed)),
            removals: removals.map(|leaf| leaf.index).collect(),
            additions,
            logs,
        }))
    }

    /// The usable key packages of these installations, each given with its inbox.
    async fn fetch_packages(
        &self,
        group: &MlsGroup,
        installations: &BTreeMap<Vec<u8>, String>,
    ) -> Result<BTreeMap<Vec<u8>, (KeyPackage, Recipient)>> {
        let keys = Vec::from_iter(installations.keys().cloned());
        let packages = self.node.key_packages(&keys).await?;
        let crypto = RustCrypto::default();
        let mut usable = BTreeMap::new();
        for ((key, inbox_id), bytes) in installations.clone().into_iter().zip(packages) {
            let owner = Leaf { inbox_id, key };
            match key_package::admit(&crypto, group, &owner, &bytes) {
                Ok(admitted) => drop(usable.insert(owner.key, admitted)),
                Err(reason) => tracing::debug!(inbox = owner.inbox_id, reason, "left out a device"),
            }
        }
        Ok(usable)
    }
}

fn members_after(
    before: &BTreeMap<String, u64>,
    change: &Change,
    logs: &Logs,
) -> Result<BTreeMap<String, u64>> {
    let mut members = before.clone();
    for inbox_id in change.add.keys() {
        members.entry(inbox_id.clone()).or_default();
    }
    members.retain(|inbox_id, _| !change.remove.contains(inbox_id));
    for (inbox_id, sequence_id) in &mut members {
        // The rules let a member record an id that is in no log. No commit can move on from one.
        let log = logs.of(inbox_id);
        if log.floor(*sequence_id) == *sequence_id {
            *sequence_id = log.head();
        }
    }
    if members.len() > MAX_MEMBERS.max(before.len()) {
        return Err(Error::TooLarge {
            what: "the number of members",
            size: members.len(),
            limit: MAX_MEMBERS,
        });
    }
    Ok(members)
}

impl Plan {
    /// Makes the commit pending in `group`, and returns its bytes with the welcome it owes.
    pub fn stage(
        self,
        group: &mut MlsGroup,
        provider: &Provider,
        me: &Identity,
    ) -> Result<(Vec<u8>, Invitations)> {
        group.clear_pending_commit(provider.storage())?;
        let (packages, recipients): (Vec<_>, Vec<_>) = self.additions.into_values().unzip();
        let mut extensions = group.extensions().clone();
        let mut builder = (group.commit_builder().force_self_update(true))
            .propose_removals(self.removals)
            .propose_adds(packages);
        if let Some(membership) = self.membership {
            extensions.add_or_replace(membership).map_err(Error::protocol)?;
            builder =
                (builder.propose_group_context_extensions(extensions)).map_err(Error::protocol)?;
        }
        let bundle = (builder.load_psks(provider.storage()))
            .and_then(|builder| builder.build(provider.rand(), provider.crypto(), me, |_| true))
            .map_err(Error::protocol)?
            .stage_commit(provider)
            .map_err(Error::protocol)?;

        // Merging a commit of our own that the others refuse would cut us off.
        let staged = group.pending_commit().ok_or("the commit was not staged");
        let verdict = staged.and_then(|staged| {
            Commit::read(group, staged, group.own_leaf_index())?.permitted()?.check(&self.logs)
        });
        verdict.map_err(|reason| match reason {
            FORBIDDEN => Error::NotAllowed,
            _ => Error::protocol(reason),
        })?;

        let welcome = bundle.to_welcome_msg().map(|w| w.tls_serialize_detached());
        let welcome = welcome.transpose().map_err(Error::protocol)?;
        let invitations = Invitations { welcome: welcome.unwrap_or_default(), recipients };
        let commit = bundle.commit().tls_serialize_detached();
        Ok((commit.map_err(Error::protocol)?, invitations))
    }
}
