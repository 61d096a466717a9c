//! Making groups and changing who is in them. The first valid commit for an epoch wins, so ours
//! is posted, read back, and made again if another came first.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use alloy::primitives::Address;

use super::Client;
use super::group::{Group, Turn};
use super::plan::Change;

use crate::xmtp::mls::context::{self, MAX_NAME_BYTES, kind};
use crate::xmtp::mls::memory::{Provider, pack, unpack};
use crate::xmtp::mls::welcome::Invitations;
use crate::xmtp::node::grpc::code;
use crate::xmtp::store::{Progress, Write};
use crate::xmtp::{Error, GroupId, HOUR, Health, Result, now, proto};

const COMMIT_ATTEMPTS: u32 = 12;
/// After each lost race the random pause may be twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(4);

impl Client {
    /// Makes a group in which only we can change the members, and adds `members` to it.
    /// Repeating it adds whoever is missing.
    pub async fn create_group(&self, id: &GroupId, name: &str, members: &[Address]) -> Result<()> {
        if name.len() > MAX_NAME_BYTES {
            return Err(Error::TooLarge {
                what: "the group name's size in bytes",
                size: name.len(),
                limit: MAX_NAME_BYTES,
            });
        }
        let change = self.addition(members).await?;
        let turn = self.take_turn(id).await;
        self.found(id, name).await?;
        self.commit(&turn, &change).await
    }

    /// Adds those of `members` who are not in the group. If one is unreachable, none is added.
    pub async fn add_members(&self, id: &GroupId, members: &[Address]) -> Result<()> {
        let change = self.addition(members).await?;
        self.commit(&self.take_turn(id).await, &change).await
    }

    /// Removes those of `members` who are in the group.
    pub async fn remove_members(&self, id: &GroupId, members: &[Address]) -> Result<()> {
        let mut remove = BTreeSet::from_iter(self.node.inbox_ids(members).await?.into_values());
        // An address may have moved to another inbox since it joined.
        let known = self.group(id)?.ok_or(Error::NotMember)?.members.into_iter();
        let known = known.filter(|member| member.addresses.iter().any(|a| members.contains(a)));
        remove.extend(known.map(|member| member.inbox_id));

        let turn = self.take_turn(id).await;
        for inbox_id in &remove {
            self.store.delete_heal_requests(id, inbox_id)?;
        }
        let change = Change { remove, ..Change::default() };
        self.commit(&turn, &change).await
    }

    /// Commits if our keys are old or a member's installations have changed. If that cannot
    /// work, it rests for a while, and the group stays usable.
    pub(super) async fn keep_up(&self, turn: &Turn) -> Result<()> {
        let id = &turn.id;
        let is_due = || Ok::<_, Error>(!self.store.due_for_upkeep(Some(id), 1)?.is_empty());
        if !is_due()? {
            return Ok(());
        }
        let change =
            Change { rekey: self.store.live_progress(id)?.rekey_at <= now(), ..Change::default() };
        match self.commit(turn, &change).await {
            Err(error @ (Error::Protocol(_) | Error::NotAllowed)) => {
                tracing::warn!(group = %id, %error, "cannot keep the group up to date");
            }
            outcome => outcome?,
        }
        if is_due()? {
            self.store.rest_upkeep(id, now() + HOUR)?;
        }
        Ok(())
    }

    pub(super) async fn commit(&self, turn: &Turn, change: &Change) -> Result<()> {
        let (me, id) = (self.me()?, &turn.id);
        self.settle_commit(turn).await?;
        for attempt in 0..COMMIT_ATTEMPTS {
            // Before its first commit, nobody else can have written to a group.
            if self.hold(id).await?.epoch() > 0 {
                self.catch_up(id).await?;
            }
            let mut held = self.hold(id).await?;
            let Some(plan) = self.plan(&held.mls, change).await? else {
                return Ok(());
            };
            let group = &mut *held;
            let (commit, invitations) = plan.stage(&mut group.mls, &group.provider, me)?;
            group.writes.push(Write::Staged { commit, invitations: pack(&invitations)? });
            self.save(&mut held)?;
            drop(held);
            if self.settle_commit(turn).await? {
                return Ok(());
            }
            let longest = FIRST_PAUSE * (1 << attempt.min(8));
            tokio::time::sleep(rand::random_range(Duration::ZERO..longest)).await;
        }
        Err(Error::Contended)
    }

    /// Sees our pending commit through, if there is one, and returns whether it won its epoch.
    pub(super) async fn settle_commit(&self, turn: &Turn) -> Result<bool> {
        let id = &turn.id;
        let mut own = self.store.own_commit(id)?;
        if let Some(unconfirmed) = own.take_if(|own| own.won_at.is_none()) {
            let posted = self.node.post(vec![unconfirmed.data], false).await;
            if is_rejection(&posted) {
                self.store.delete_own_commit(id)?;
            }
            posted?;
            self.catch_up(id).await?;
            own = self.store.own_commit(id)?;
        }
        let Some(own) = own else {
            return Ok(false);
        };
        let won_at = own.won_at.ok_or(Error::Contended)?;
        let invited = self.invite(&unpack(&own.invitations)?, won_at).await;
        if invited.is_ok() || is_rejection(&invited) {
            self.store.delete_own_commit(id)?;
        }
        invited.map(|()| true)
    }

    pub(super) async fn invite(&self, invitations: &Invitations, cursor: u64) -> Result<()> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for recipient in &invitations.recipients {
            if !self.node.has_room(batch.len(), bytes) {
                self.node.send_welcomes(std::mem::take(&mut batch)).await?;
                bytes = 0;
            }
            match invitations.wrap(recipient, cursor) {
                Ok(welcome) => {
                    bytes += welcome.data.len();
                    batch.push(welcome);
                }
                Err(error) => tracing::warn!(%error, "a new member's key is unusable"),
            }
        }
        if !batch.is_empty() {
            self.node.send_welcomes(batch).await?;
        }
        Ok(())
    }

    async fn addition(&self, members: &[Address]) -> Result<Change> {
        self.me()?;
        let inbox_ids = self.find_inboxes(members).await?;
        let mut add = BTreeMap::new();
        for address in members {
            let (inbox_id, _) = (inbox_ids.get(address)).ok_or(Error::Unreachable(*address))?;
            add.insert(inbox_id.clone(), Some(*address));
        }
        Ok(Change { add, ..Change::default() })
    }

    /// Stores a group of one, unless we have made it before.
    async fn found(&self, id: &GroupId, name: &str) -> Result<()> {
        let me = self.me()?;
        let slot = self.shared.groups.vacate(id).await;
        match self.store.added_by(id)? {
            Some(founder) if founder == me.inbox_id => return Ok(()),
            Some(_) => return Err(Error::NotAllowed),
            None => {}
        }
        let charter = proto::Charter {
            conversation_type: kind::GROUP,
            creator_inbox_id: me.inbox_id.clone(),
            ..proto::Charter::default()
        };
        let provider = Provider::default();
        let mut group = Group {
            id: id.clone(),
            mls: me.found(&provider, &id.0, context::founding(&charter, name)?)?,
            provider,
            progress: Progress {
                health: Health::Ok,
                cursor: 0,
                rekey_at: 0,
                record: Default::default(),
            },
            writes: Vec::new(),
        };
        let begin = Write::Begin { added_by: me.inbox_id.clone(), welcome: None };
        group.writes = vec![begin, Write::Context(Box::new(group.context()?))];
        self.install(slot, group)
    }
}

/// Whether the node found fault with the bytes. Keeping them could block every later change.
fn is_rejection(outcome: &Result<()>) -> bool {
    matches!(outcome, Err(Error::Node { code, .. }) if *code == code::INVALID_ARGUMENT)
}
