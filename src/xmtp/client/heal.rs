//! Getting back into a group that we cannot read, and letting others back in.
//!
//! The request is the SDK's own: a welcome to a throwaway group whose charter names the real one.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use alloy::primitives::Address;

use super::Client;
use super::group::Turn;
use super::plan::Change;
use crate::xmtp::mls::context::{self, Role, kind};
use crate::xmtp::mls::memory::Provider;
use crate::xmtp::mls::{self, welcome::Opened};
use crate::xmtp::store::HealRequest;
use crate::xmtp::{Error, GroupId, Health, Result, proto};

impl Client {
    /// Asks the group's known admins, and `admins`, to add us again. Their answer is a welcome,
    /// which [`Self::sync`] or [`Self::stream`] picks up.
    ///
    /// It does nothing for a group that is healthy or paused, and asks ever less often, so it is
    /// safe to call on every tick.
    pub async fn heal(&self, id: &GroupId, admins: &[Address]) -> Result<()> {
        let me = self.me()?;
        let _turn = self.take_turn(id).await;
        let needed = !matches!(self.health(id)?, Some(Health::Ok | Health::Paused(_)));
        if !needed || !self.store.may_ask_to_heal(id)? {
            return Ok(());
        }
        let named = self.find_inboxes(admins).await?.into_values();
        let known = self.store.members(id)?.into_iter();
        let healers: BTreeSet<_> = (named.map(|(inbox_id, _)| inbox_id))
            .chain(known.filter_map(|(inbox_id, admin)| admin.then_some(inbox_id)))
            .collect();
        self.store.set_healers(id, &healers)?;
        // If the database is an old copy, the package on the network is not one that we can open.
        self.rotate_key_package(me).await?;
        let asked = self.ask_to_be_readded(id, healers).await;
        if !asked.as_ref().is_err_and(Error::is_transient) {
            self.store.note_asked_to_heal(id)?;
        }
        asked
    }

    /// While this is on, [`Self::sync`] and [`Self::stream`] re-add the members who ask, in groups
    /// that we administer. Requests wait while it is off, as it is at first.
    pub fn answer_heal_requests(&self, on: bool) {
        if !self.shared.answers_heals.swap(on, Ordering::Relaxed) && on {
            self.shared.chores.notify_one();
        }
    }

    async fn ask_to_be_readded(&self, id: &GroupId, healers: BTreeSet<String>) -> Result<()> {
        let me = self.me()?;
        let readd_request = Some(proto::ReaddRequest {
            group_id: id.0.clone(),
            latest_commit_sequence_id: self.store.progress(id)?.map_or(0, |p| p.cursor),
        });
        let charter = proto::Charter {
            conversation_type: kind::ONESHOT,
            creator_inbox_id: me.inbox_id.clone(),
            dm_members: None,
            oneshot: Some(proto::Oneshot { readd_request }),
        };
        let provider = Provider::default();
        let extensions = context::founding(&charter, "")?;
        let mut carrier = me.found(&provider, &GroupId::random().0, extensions)?;
        let change =
            Change { add: healers.into_iter().map(|id| (id, None)).collect(), ..Change::default() };
        let Some(plan) = self.plan(&carrier, &change).await? else {
            return Ok(());
        };
        // Nobody reads the carrier's log, so its commit is never posted.
        let (_, invitations) = plan.stage(&mut carrier, &provider, me)?;
        self.invite(&invitations, 0).await
    }

    pub(super) fn note_heal_request(&self, carrier: &Opened) -> Result<()> {
        let oneshot = carrier.charter.oneshot.as_ref();
        let request = oneshot.and_then(|oneshot| oneshot.readd_request.as_ref());
        if let Some(id) = request.and_then(|request| GroupId::from_bytes(&request.group_id)) {
            (self.store).add_heal_request(&id, &carrier.sender, &self.me()?.inbox_id)?;
            self.shared.chores.notify_one();
        }
        Ok(())
    }

    /// The groups in which [`Self::answer_heals`] has something to do.
    pub(super) fn groups_to_heal(&self) -> Result<Vec<GroupId>> {
        match self.shared.answers_heals.load(Ordering::Relaxed) {
            true => self.store.groups_asked_to_heal(),
            false => Ok(Vec::new()),
        }
    }

    pub(super) async fn answer_heals(&self, turn: &Turn) -> Result<()> {
        let requests = self.store.heal_requests(&turn.id)?;
        let answered = self.readd(turn, &requests).await;
        if !answered.as_ref().is_err_and(Error::is_transient) {
            for request in &requests {
                self.store.close_heal_request(&turn.id, &request.from)?;
            }
        }
        answered
    }

    async fn readd(&self, turn: &Turn, requests: &[HealRequest]) -> Result<()> {
        let (me, id) = (self.me()?, &turn.id);
        self.catch_up(id).await?;
        let (context, present) = {
            let group = self.hold(id).await?;
            (group.context()?, mls::installations(&group.mls))
        };
        let role = context.role(&me.inbox_id);
        let (mut eviction, mut change) = (Change::default(), Change::default());
        for HealRequest { from, evicted } in requests {
            let is_leaf = present.contains(&from.key);
            if !context.members.contains_key(&from.inbox_id) {
                change.add.extend(evicted.then(|| (from.inbox_id.clone(), None)));
            } else if is_leaf && role == Role::SuperAdmin {
                change.replace.push(from.clone());
            } else if (is_leaf || context.failed.contains(&from.key))
                && context.may_readmit(&me.inbox_id, &from.inbox_id)
            {
                // The rules leave no way to do this in one commit.
                self.store.set_evicted(id, from)?;
                eviction.remove.insert(from.inbox_id.clone());
                change.add.insert(from.inbox_id.clone(), None);
            }
            // Any other installation is new, and every commit adds those.
        }
        if !eviction.remove.is_empty() {
            self.commit(turn, &eviction).await?;
        }
        self.commit(turn, &change).await
    }
}
