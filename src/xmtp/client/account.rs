//! Our own inbox: registering this installation, listing the others and revoking them.

use std::time::Duration;

use alloy::hex;
use alloy::primitives::Address;
use ed25519_dalek::SigningKey;

use super::Client;
use crate::xmtp::identity::inbox::Inbox;
use crate::xmtp::identity::{Identifier, MAX_INSTALLATIONS, address_text, request};
use crate::xmtp::mls::Identity;
use crate::xmtp::mls::key_package::OwnPackage;
use crate::xmtp::{Error, Installation, Result, Revoke, Signer};

/// A node may read logs from a replica that lags behind its writes.
const READ_BACK_WAITS: [Duration; 5] = [
    Duration::from_millis(50),
    Duration::from_millis(200),
    Duration::from_millis(500),
    Duration::from_secs(1),
    Duration::from_secs(3),
];

pub struct Account {
    address: Address,
    pub identity: Identity,
}

impl Client {
    /// Whether [`Self::register`] has succeeded with this database.
    pub fn is_registered(&self) -> bool {
        self.me().is_ok()
    }

    /// Adds this installation to the wallet's inbox, creating the inbox if there is none.
    ///
    /// However often it is repeated or interrupted, one database is one installation.
    pub async fn register(&self, signer: &dyn Signer) -> Result<()> {
        let _alone = self.shared.registering.lock().await;
        let address = signer.address();
        match self.shared.account.get() {
            Some(account) if account.address == address => return Ok(()),
            Some(account) => return Err(Error::OtherWallet(account.address)),
            None => {}
        }
        let key = SigningKey::from_bytes(&self.store.installation_secret()?);
        let (inbox_id, inbox) = match self.find_inbox(address).await? {
            Some(found) => found,
            None => {
                let inbox_id = Identifier::address(address).inbox_id(request::NONCE);
                let inbox = self.current_inbox(&inbox_id).await?;
                (inbox_id, inbox)
            }
        };
        let me = Identity { inbox_id, key };
        if !inbox.has_installation(&me.installation()) {
            if inbox.installations().len() >= MAX_INSTALLATIONS {
                return Err(Error::TooManyInstallations);
            }
            let update = request::grant(signer, &me.inbox_id, inbox.recovery.is_none(), &me.key)?;
            // The package goes first: a group that meets an installation without one gives up on it.
            self.rotate_key_package(&me).await?;
            self.node.publish_identity_update(&update).await?;
            self.read_back(&me).await?;
        }
        self.store.set_registered(&address_text(address), &me.inbox_id)?;
        self.load_account()
    }

    /// Whether `who` has an inbox with at least one installation.
    pub async fn can_message(&self, who: Address) -> Result<bool> {
        let found = self.find_inbox(who).await?;
        Ok(found.is_some_and(|(_, inbox)| !inbox.installations().is_empty()))
    }

    /// Our inbox's installations according to the network, oldest first.
    pub async fn installations(&self) -> Result<Vec<Installation>> {
        let inbox = self.current_inbox(&self.me()?.inbox_id).await?;
        self.describe(&inbox)
    }

    /// The same for any wallet. It works without being registered.
    pub async fn installations_of(&self, who: Address) -> Result<Vec<Installation>> {
        let (_, inbox) = self.find_inbox(who).await?.unwrap_or_default();
        self.describe(&inbox)
    }

    /// Revokes installations of the wallet's inbox in one update, and returns their ids.
    /// It works without being registered.
    pub async fn revoke(&self, signer: &dyn Signer, which: Revoke) -> Result<Vec<String>> {
        let address = signer.address();
        let (inbox_id, inbox) = self.find_inbox(address).await?.unwrap_or_default();
        let mut chosen = inbox.installations();
        match which {
            Revoke::Others => {
                let own = self.own_installation()?;
                chosen.retain(|key| Some(key) != own.as_ref());
            }
            Revoke::Ids(ids) => {
                let find = |id: String| {
                    let key = hex::decode(&id).ok().filter(|key| chosen.contains(key));
                    key.ok_or(Error::NoSuchInstallation(id))
                };
                chosen = ids.into_iter().map(find).collect::<Result<_>>()?;
            }
        }
        let chosen = Vec::from_iter(chosen);
        if !chosen.is_empty() {
            if let Some(other) = inbox.recovery.filter(|r| *r != Identifier::address(address)) {
                return Err(Error::NotRecoveryWallet(other.to_string()));
            }
            let update = request::revoke(signer, &inbox_id, &chosen)?;
            self.node.publish_identity_update(&update).await?;
        }
        Ok(chosen.iter().map(hex::encode).collect())
    }

    pub(super) fn load_account(&self) -> Result<()> {
        let stored = self.store.account()?;
        let stored = stored.and_then(|stored| Some((stored.secret, stored.registration?)));
        if let Some((secret, (address, inbox_id))) = stored {
            let address = address.parse().map_err(Error::storage)?;
            let key = SigningKey::from_bytes(&secret);
            let identity = Identity { inbox_id, key };
            (self.shared.account).get_or_init(|| Account { address, identity });
        }
        Ok(())
    }

    /// Publishes a new key package. Its private keys are on disk first.
    pub(super) async fn rotate_key_package(&self, me: &Identity) -> Result<()> {
        let _alone = self.shared.rotating.lock().await;
        let package = OwnPackage::generate(me)?;
        let row = self.store.add_key_package(&package)?;
        self.node.upload_key_package(package.public()?).await?;
        self.store.set_key_package_uploaded(row)
    }

    async fn read_back(&self, me: &Identity) -> Result<()> {
        for wait in READ_BACK_WAITS {
            let inbox = self.current_inbox(&me.inbox_id).await?;
            if inbox.has_installation(&me.installation()) {
                return Ok(());
            }
            tokio::time::sleep(wait).await;
        }
        Err(Error::Network {
            url: self.node.url().to_owned(),
            cause: "it took our registration but does not show it".into(),
        })
    }

    fn own_installation(&self) -> Result<Option<Vec<u8>>> {
        let key = (self.store.account()?).map(|stored| SigningKey::from_bytes(&stored.secret));
        Ok(key.map(|key| key.verifying_key().to_bytes().to_vec()))
    }

    fn describe(&self, inbox: &Inbox) -> Result<Vec<Installation>> {
        let own = self.own_installation()?.map(Identifier::Installation);
        let mut found = Vec::from_iter(inbox.members.iter().filter(|(m, _)| m.is_installation()));
        found.sort_by_key(|(_, association)| association.client_ns);
        let found = found.into_iter().map(|(member, association)| Installation {
            id: member.to_string(),
            created_at: Duration::from_nanos(association.client_ns).as_secs(),
            current: Some(member) == own.as_ref(),
        });
        Ok(found.collect())
    }
}
