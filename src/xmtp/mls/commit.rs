//! XMTP's rules for commits, on top of those of MLS.
//!
//! They follow `ValidatedCommit` in libxmtp 1.10, quirks included. Refusing a commit that the
//! other members merge cuts us off just as merging one that they refuse does.

use std::collections::{BTreeMap, BTreeSet};

use openmls::prelude::*;

use super::context::{self, ATTRIBUTE_LIMITS, Context, Role};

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
    /// Its sender, as it was before. No proposal is ever kept for later, so all are the sender's.
    proposer: Role,
    /// Its sender, as it is afterwards: a commit can change the inbox that a leaf claims.
    actor: Leaf,
    added: Keys,
    removed: Keys,
}

impl Commit {
    pub fn read(group: &MlsGroup, staged: &StagedCommit, sender: LeafNodeIndex) -> Verdict<Self> {
        let (mut added, mut removed, mut extensions) =
            (Keys::new(), Keys::new(), group.extensions());
        for queued in staged.queued_proposals() {
            match queued.proposal() {
                Proposal::Add(add) => {
                    added.insert(Leaf::of_node(add.key_package().leaf_node())?.key);
                }
                Proposal::Remove(remove) => {
                    removed.insert(Leaf::at(group, remove.removed())?.key);
                }
                Proposal::GroupContextExtensions(change) => extensions = change.extensions(),
                Proposal::PreSharedKey(_) => return Err("it has a pre-shared key"),
                _ => {}
            }
        }
        let (before, sender) = (Context::parse(group.extensions())?, Leaf::at(group, sender)?);
        Ok(Self {
            after: Context::parse(extensions)?,
            proposer: before.role(&sender.inbox_id),
            before,
            charter: context::charter(group.extensions())?,
            present: installations(group),
            actor: (staged.update_path_leaf_node()).map_or(Ok(sender), Leaf::of_node)?,
            added,
            removed,
        })
    }

    pub fn adds_installations(&self) -> bool {
        !self.added.is_empty()
    }

    /// The logs that [`Self::check`] reads, each with the entry that it must reach.
    pub fn needed_logs(&self) -> Members {
        let (before, after) = (&self.before.members, &self.after.members);
        let signs = |id: &String| *id == self.actor.inbox_id;
        let gone = before.iter().filter(|(id, _)| !after.contains_key(*id));
        let changed = after.iter().filter(|(id, to)| before.get(*id) != Some(to) || signs(id));
        gone.chain(changed).map(|(id, n)| (id.clone(), *n)).collect()
    }

    /// The rules that need no logs. They come first, so that a forbidden commit costs no calls.
    pub fn permitted(self) -> Verdict<Self> {
        for (name, value) in changed_attributes(&self.before, &self.after) {
            let limit = ATTRIBUTE_LIMITS.iter().find(|(known, _)| *known == name);
            let fits = limit.zip(value).is_none_or(|((_, max), v)| v.len() <= *max);
            require(fits, "an attribute is too long")?;
        }
        require(self.membership_allowed() && self.settings_allowed(), FORBIDDEN)?;
        Ok(self)
    }

    /// The rest of the rules: the leaves must agree with the inboxes' logs.
    pub fn check(&self, logs: &Logs) -> Verdict<()> {
        let at = self.after.members.get(&self.actor.inbox_id);
        let inbox = (logs.of(&self.actor.inbox_id)).at(*at.ok_or("its author is no member")?)?;
        require(inbox.has_installation(&self.actor.key), "its author's key is not in its inbox")?;
        self.check_installations(logs)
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
        require(removed == &expected.removed - &failed, "it removes the wrong installations")
    }

    fn membership_allowed(&self) -> bool {
        let (before, policies) = (&self.before, &self.before.policies);
        let joining = Vec::from_iter(only_in(&self.after.members, &before.members));
        let may_add = match (&joining[..], context::dm_parties(&self.charter)) {
            ([], _) => true,
            ([one], Some(parties)) if parties.contains(one) && *one != self.actor.inbox_id => true,
            _ => policies.add_member.allows(self.proposer),
        };
        let may_remove = |inbox_id| {
            policies.remove_member.allows(self.proposer)
                && before.role(inbox_id) != Role::SuperAdmin
        };
        may_add && only_in(&before.members, &self.after.members).all(may_remove)
    }

    fn settings_allowed(&self) -> bool {
        let (before, after, role) = (&self.before, &self.after, self.role());
        let policies = &before.policies;
        let may_set = |(name, _): (&str, _)| match policies.attributes.get(name) {
            Some(policy) => policy.allows(role),
            None if name.starts_with('_') => role == Role::SuperAdmin,
            None => role >= Role::Admin,
        };
        let powers_kept = before.super_admins == after.super_admins && *policies == after.policies;
        changed_attributes(before, after).all(may_set)
            && (after.admins.is_subset(&before.admins) || policies.add_admin.allows(role))
            && (before.admins.is_subset(&after.admins) || policies.remove_admin.allows(role))
            && (powers_kept || (role == Role::SuperAdmin && !after.super_admins.is_empty()))
    }
}

fn only_in<'a>(one: &'a Members, other: &Members) -> impl Iterator<Item = &'a str> {
    let ids = one.keys().filter(|id| !other.contains_key(*id));
    ids.map(String::as_str)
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
