//! XMTP's rules for commits, on top of those of MLS.
//!
//! They follow `ValidatedCommit` in libxmtp 1.10, quirks included. Refusing a commit that the
//! other members merge cuts us off just as merging one that they refuse does.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use openmls::prelude::*;

use super::context::{self, ATTRIBUTE_LIMITS, Context, Role};
use super::policy::Policy;
use super::{Leaf, installations};
use crate::xmtp::identity::log::Logs;
use crate::xmtp::{Verdict, proto, require};

/// The reason given when a policy forbids a change.
pub const FORBIDDEN: &str = "the group's policies forbid it";

type Keys = BTreeSet<Vec<u8>>;
type Members = BTreeMap<String, u64>;

/// The installations that a change of membership brings in and takes out.
#[derive(Default)]
pub struct Turnover {
    /// Each key, with its inbox.
    pub added: BTreeMap<Vec<u8>, String>,
    pub removed: Keys,
}

impl Turnover {
    pub fn between(before: &Members, after: &Members, logs: &Logs) -> Verdict<Self> {
        let mut turnover = Self::default();
        for (inbox_id, &to) in after {
            let (from, log) = (before.get(inbox_id).copied(), logs.of(inbox_id));
            let old = match from {
                Some(from) if from == to => continue,
                Some(from) if from > to => return Err("a sequence id went down"),
                None | Some(0) => Keys::new(),
                Some(from) => {
                    let old = log.at(from)?.installations();
                    // With no entry in between, the SDK does not ask whether `to` exists.
                    if log.floor(to) == from {
                        continue;
                    }
                    old
                }
            };
            let new = log.at(to)?.installations();
            let added = new.difference(&old);
            (turnover.added).extend(added.map(|key| (key.clone(), inbox_id.clone())));
            turnover.removed.extend(old.difference(&new).cloned());
        }
        for (inbox_id, &from) in before.iter().filter(|(id, _)| !after.contains_key(*id)) {
            (turnover.removed).extend(logs.of(inbox_id).at(from)?.installations());
        }
        Ok(turnover)
    }
}

/// What a commit does, in XMTP's terms.
pub struct Commit {
    pub after: Context,
    before: Context,
    charter: proto::Charter,
    present: Keys,
    actor: Leaf,
    added: Keys,
    removed: Keys,
    /// The new leaves of Update proposals.
    updated: Vec<Leaf>,
    /// Who proposed adding, and removing, an installation of each inbox.
    adders: HashMap<String, Role>,
    removers: HashMap<String, Role>,
    /// Who answers for an inbox that has no proposal of its own.
    context_proposer: Option<Role>,
}

impl Commit {
    pub fn read(group: &MlsGroup, staged: &StagedCommit) -> Verdict<Self> {
        let before = Context::parse(group.extensions())?;
        let (mut added, mut removed, mut updated) = (Keys::new(), Keys::new(), Vec::new());
        let (mut adders, mut removers) = (HashMap::new(), HashMap::new());
        let (mut extensions, mut context_proposer) = (group.extensions(), None);
        let mut proposers = BTreeMap::new();
        for queued in staged.queued_proposals() {
            let (index, proposer) = proposer(group, queued)?;
            let role = before.role(&proposer.inbox_id);
            proposers.insert(index, proposer);
            match queued.proposal() {
                Proposal::Add(add) => {
                    let leaf = Leaf::of_node(add.key_package().leaf_node())?;
                    added.insert(leaf.key);
                    adders.insert(leaf.inbox_id, role);
                }
                Proposal::Remove(remove) => {
                    let leaf = Leaf::at(group, remove.removed())?;
                    removed.insert(leaf.key);
                    removers.insert(leaf.inbox_id, role);
                }
                Proposal::Update(update) => updated.push(Leaf::of_node(update.leaf_node())?),
                Proposal::GroupContextExtensions(change) => {
                    (extensions, context_proposer) = (change.extensions(), Some(role));
                }
                Proposal::PreSharedKey(_) => return Err("it has a pre-shared key"),
                _ => {}
            }
        }
        let actor = match (staged.update_path_leaf_node(), proposers.pop_first()) {
            (Some(leaf), _) => Leaf::of_node(leaf)?,
            (None, Some((_, only))) if proposers.is_empty() => only,
            _ => return Err("its author is unclear"),
        };
        Ok(Self {
            after: Context::parse(extensions)?,
            before,
            charter: context::charter(group.extensions())?,
            present: installations(group),
            actor,
            added,
            removed,
            updated,
            adders,
            removers,
            context_proposer,
        })
    }

    pub fn adds_installations(&self) -> bool {
        !self.added.is_empty()
    }

    /// The logs that [`Self::check`] reads, each with the entry that it must reach.
    pub fn needed_logs(&self) -> Members {
        let (before, after) = (&self.before.members, &self.after.members);
        let signs = |id: &String| self.signers().any(|leaf| leaf.inbox_id == *id);
        let gone = before.iter().filter(|(id, _)| !after.contains_key(*id));
        let changed = after
            .iter()
            .filter(|(id, to)| before.get(*id) != Some(to) || signs(id));
        gone.chain(changed)
            .map(|(id, n)| (id.clone(), *n))
            .collect()
    }

    pub fn check(&self, logs: &Logs) -> Verdict<()> {
        for (name, value) in changed_attributes(&self.before, &self.after) {
            let limit = ATTRIBUTE_LIMITS.iter().find(|(known, _)| *known == name);
            let fits = limit.zip(value).is_none_or(|((_, max), v)| v.len() <= *max);
            require(fits, "an attribute is too long")?;
        }
        self.check_installations(logs)?;
        for leaf in self.signers() {
            let at = self.after.members.get(&leaf.inbox_id);
            let inbox = (logs.of(&leaf.inbox_id)).at(*at.ok_or("its author is no member")?)?;
            require(
                inbox.has_installation(&leaf.key),
                "its author's key is not in its inbox",
            )?;
        }
        require(
            self.membership_allowed() && self.settings_allowed(),
            FORBIDDEN,
        )
    }

    fn signers(&self) -> impl Iterator<Item = &Leaf> {
        self.updated.iter().chain([&self.actor])
    }

    fn role(&self) -> Role {
        self.before.role(&self.actor.inbox_id)
    }

    fn check_installations(&self, logs: &Logs) -> Verdict<()> {
        let expected = Turnover::between(&self.before.members, &self.after.members, logs)?;
        let (mut removed, mut failed) = (self.removed.clone(), self.after.failed.clone());
        if self.role() == Role::SuperAdmin {
            // A super admin may replace a leaf, or try to and list it as failed.
            removed = &removed - &self.added;
            (removed, failed) = (&removed - &failed, &failed - &removed);
        }
        let known = |key| expected.added.contains_key(key) || self.present.contains(key);
        require(self.added.iter().all(known), "it adds a stray installation")?;
        require(
            removed == &expected.removed - &failed,
            "it removes the wrong installations",
        )
    }

    fn membership_allowed(&self) -> bool {
        let (before, after) = (&self.before, &self.after);
        let allowed = |policy: &Policy, proposers: &HashMap<String, Role>, inbox_id: &String| {
            let proposer = proposers.get(inbox_id).copied().or(self.context_proposer);
            policy.allows(proposer.unwrap_or(self.role()))
        };
        let only_in = |one: &Members, other: &Members| -> Vec<String> {
            let ids = one.keys().filter(|id| !other.contains_key(*id));
            ids.cloned().collect()
        };
        let joining = only_in(&after.members, &before.members);
        let completes_dm = match (&joining[..], context::dm_parties(&self.charter)) {
            ([one], Some(parties)) => {
                parties.contains(&one.as_str()) && *one != self.actor.inbox_id
            }
            _ => false,
        };
        let may_add = |id| allowed(&before.policies.add_member, &self.adders, id);
        let may_remove = |id: &String| {
            allowed(&before.policies.remove_member, &self.removers, id)
                && before.role(id) != Role::SuperAdmin
        };
        (completes_dm || joining.iter().all(may_add))
            && only_in(&before.members, &after.members)
                .iter()
                .all(may_remove)
    }

    fn settings_allowed(&self) -> bool {
        let (before, after, role) = (&self.before, &self.after, self.role());
        let unlisted = |name: &str| match name.starts_with('_') {
            true => role == Role::SuperAdmin,
            false => role >= Role::Admin,
        };
        let keeps_a_super_admin = !after.super_admins.is_empty() || before.super_admins.is_empty();
        keeps_a_super_admin && may_change_settings(before, after, role, unlisted)
    }
}

/// Whether to keep a proposal that came on its own, for a later commit to refer to. Groups that
/// we can join allow that for context changes only.
pub fn check_proposal(group: &MlsGroup, queued: &QueuedProposal) -> Verdict<()> {
    let Proposal::GroupContextExtensions(change) = queued.proposal() else {
        return Err("proposals are not enabled");
    };
    let before = Context::parse(group.extensions())?;
    let after = Context::parse(change.extensions())?;
    let role = before.role(&proposer(group, queued)?.1.inbox_id);
    require(
        may_change_settings(&before, &after, role, |_| true),
        FORBIDDEN,
    )
}

/// `unlisted` decides for attributes that have no policy.
fn may_change_settings(
    before: &Context,
    after: &Context,
    role: Role,
    unlisted: impl Fn(&str) -> bool,
) -> bool {
    let policies = &before.policies;
    let attribute_allowed = |(name, _)| match policies.attributes.get(name) {
        Some(policy) => policy.allows(role),
        None => unlisted(name),
    };
    let powers_kept = before.super_admins == after.super_admins && *policies == after.policies;
    changed_attributes(before, after).all(attribute_allowed)
        && (after.admins.is_subset(&before.admins) || policies.add_admin.allows(role))
        && (before.admins.is_subset(&after.admins) || policies.remove_admin.allows(role))
        && (powers_kept || role == Role::SuperAdmin)
}

/// Each attribute that differs, with its new value.
fn changed_attributes<'a>(
    before: &'a Context,
    after: &'a Context,
) -> impl Iterator<Item = (&'a str, Option<&'a String>)> {
    let names = before.attributes.keys().chain(after.attributes.keys());
    names
        .map(|name| (name.as_str(), after.attributes.get(name)))
        .filter(|(name, value)| before.attributes.get(*name) != *value)
}

fn proposer(group: &MlsGroup, queued: &QueuedProposal) -> Verdict<(LeafNodeIndex, Leaf)> {
    match queued.sender() {
        Sender::Member(index) => Ok((*index, Leaf::at(group, *index)?)),
        _ => Err("a proposal comes from outside the group"),
    }
}
