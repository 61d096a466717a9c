//! Welcomes: wrapping ours, and opening and checking those of others.

use std::collections::HashMap;

use openmls::prelude::tls_codec::Deserialize as _;
use openmls::prelude::*;
use openmls_traits::storage::StorageProvider;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::context::{self, Context, kind};
use super::key_package::{OwnPackage, Recipient};
use super::memory::Provider;
use super::policy::Policy;
use super::{Leaf, PAST_EPOCHS, wrapper};
use crate::xmtp::content::digest;
use crate::xmtp::identity::log::Logs;
use crate::xmtp::{Error, GroupId, Result, Verdict, proto, require};

/// Twice what the newest SDK lets a group hold. It bounds the logs that a stranger can have us read.
const MAX_MEMBERS: usize = 1000;

/// A welcome that goes out once its commit has won.
#[derive(Default, Serialize, Deserialize)]
pub struct Invitations {
    pub welcome: Vec<u8>,
    pub recipients: Vec<Recipient>,
}

impl Invitations {
    /// `message_cursor` is the id of the commit: the recipient starts reading after it.
    pub fn wrap(&self, to: &Recipient, message_cursor: u64) -> Result<proto::NewWelcome> {
        let metadata = proto::WelcomeMetadata { message_cursor }.encode_to_vec();
        let [data, metadata] =
            wrapper::seal(to.algorithm, &to.public_key, [&self.welcome, &metadata])?;
        Ok(proto::NewWelcome {
            installation_key: to.installation.clone(),
            data,
            hpke_public_key: to.public_key.clone(),
            algorithm: to.algorithm,
            metadata,
        })
    }
}

/// A welcome that MLS accepts and XMTP has yet to.
pub struct Opened {
    pub id: GroupId,
    pub sender: Leaf,
    pub charter: proto::Charter,
    pub context: Context,
    /// The id of the commit that added us, or 0 if the sender did not say.
    pub cursor: u64,
    /// The same for every copy of this welcome, however it is wrapped.
    pub fingerprint: [u8; 32],
    pub mls: MlsGroup,
    pub provider: Provider,
}

impl Opened {
    pub fn open(package: &OwnPackage, message: &proto::Welcome) -> Result<Self> {
        let key = package.unwrapping_key(message.algorithm);
        let opened = wrapper::open(message.algorithm, key, [&message.data, &message.metadata]);
        let [welcome, metadata] = opened.ok_or_else(|| Error::protocol("cannot unwrap it"))?;
        let metadata = proto::WelcomeMetadata::decode(metadata.as_slice());
        let welcome = MlsMessageIn::tls_deserialize_exact(welcome);
        let MlsMessageBodyIn::Welcome(welcome) = welcome.map_err(Error::protocol)?.extract() else {
            return Err(Error::protocol("not a welcome"));
        };

        let provider = Provider::default();
        let reference = package.bundle.key_package().hash_ref(provider.crypto());
        let reference = reference.map_err(Error::protocol)?;
        (provider.storage()).write_key_package(&reference, &package.bundle)?;
        let config = MlsGroupJoinConfig::builder()
            .max_past_epochs(PAST_EPOCHS as usize)
            .use_ratchet_tree_extension(true)
            .build();
        // The leaves of an old group have long outlived the packages they came from.
        let staged = StagedWelcome::build_from_welcome(&provider, &config, welcome)
            .and_then(|builder| builder.skip_lifetime_validation().build())
            .map_err(Error::protocol)?;
        let sender = Leaf::of_node(staged.welcome_sender().map_err(Error::protocol)?);
        let mls = staged.into_group(&provider).map_err(Error::protocol)?;
        provider.storage().delete_key_package(&reference)?;

        let context = Context::parse(mls.extensions()).map_err(Error::protocol)?;
        require(context.members.len() <= MAX_MEMBERS, "too many members")
            .map_err(Error::protocol)?;
        let id = GroupId::from_bytes(mls.group_id().as_slice());
        Ok(Self {
            id: id.ok_or_else(|| Error::protocol("unusable group id"))?,
            sender: sender.map_err(Error::protocol)?,
            charter: context::charter(mls.extensions()).map_err(Error::protocol)?,
            context,
            cursor: metadata.map_err(Error::protocol)?.message_cursor,
            fingerprint: digest(&[b"welcome", mls.epoch_authenticator().as_slice()]),
            mls,
            provider,
        })
    }

    /// The tree must hold exactly the members' installations, but for those listed as failed.
    pub fn check(&self, own_inbox: &str, logs: &Logs) -> Verdict<()> {
        let mut unseen = HashMap::new();
        for (inbox_id, sequence_id) in &self.context.members {
            let inbox = logs.of(inbox_id).at(*sequence_id)?;
            unseen.insert(inbox_id, inbox.installations());
        }
        for member in self.mls.members() {
            let leaf = Leaf::of_member(member)?;
            let keys = unseen.get_mut(&leaf.inbox_id);
            let granted = keys.is_some_and(|keys| keys.remove(&leaf.key));
            require(granted, "a leaf is not in its inbox's log")?;
        }
        let excused = |key| self.context.failed.contains(key);
        require(unseen.values().flatten().all(excused), "an installation was left out")?;
        match self.charter.conversation_type {
            kind::DM => self.check_dm(own_inbox),
            _ => Ok(()),
        }
    }

    fn check_dm(&self, own_inbox: &str) -> Verdict<()> {
        let parties = context::dm_parties(&self.charter).ok_or("a DM without parties")?;
        let sender = self.sender.inbox_id.as_str();
        let ours = parties.contains(&own_inbox) && parties.contains(&sender);
        require(ours, "a DM between other parties")?;
        if sender == own_inbox {
            return Ok(());
        }
        let (context, policies) = (&self.context, &self.context.policies);
        let no_admins = context.admins.is_empty() && context.super_admins.is_empty();
        // The SDK refuses only if none of these is as it should be.
        let locked = [
            &policies.add_member,
            &policies.remove_member,
            &policies.add_admin,
            &policies.remove_admin,
            &policies.update_permissions,
        ];
        require(no_admins && locked.contains(&&Policy::Deny), "a DM with a group's powers")
    }
}
