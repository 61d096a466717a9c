//! An inbox at one point of its log, and the rules for moving to the next.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use alloy::primitives::Address;

use super::Identifier;
use super::signature::Signed;
use super::update::{Action, Deed, Update};
use crate::xmtp::{Verdict, require};

#[derive(Clone, Debug)]
pub struct Association {
    added_by: Option<Identifier>,
    chain_id: Option<u64>,
    pub client_ns: u64,
}

/// The default is an inbox that has not been created.
#[derive(Clone, Debug, Default)]
pub struct Inbox {
    id: String,
    pub recovery: Option<Identifier>,
    pub members: BTreeMap<Identifier, Association>,
    seen_signatures: HashSet<[u8; 32]>,
}

impl Inbox {
    pub fn addresses(&self) -> Vec<Address> {
        let address = |member: &Identifier| match member {
            Identifier::Address(address) => address.parse().ok(),
            _ => None,
        };
        self.members.keys().filter_map(address).collect()
    }

    pub fn installations(&self) -> BTreeSet<Vec<u8>> {
        let key = |member: &Identifier| match member {
            Identifier::Installation(key) => Some(key.clone()),
            _ => None,
        };
        self.members.keys().filter_map(key).collect()
    }

    pub fn has_installation(&self, key: &[u8]) -> bool {
        (self.members).contains_key(&Identifier::Installation(key.to_vec()))
    }

    /// The inbox after `update`, if its signers had the right to make it.
    pub fn apply(mut self, update: &Update) -> Verdict<Self> {
        for action in &update.actions {
            self.act(action, update.client_ns)?;
        }
        require(self.recovery.is_some(), "the inbox was never created")?;
        require(self.id == update.inbox_id, "the update is another inbox's")?;
        let signatures = update.actions.iter().flat_map(signatures);
        (self.seen_signatures).extend(signatures.map(|signed| signed.fingerprint));
        Ok(self)
    }

    fn act(&mut self, action: &Action, client_ns: u64) -> Verdict<()> {
        let by = &action.by;
        let replayed = signatures(action).any(|s| self.seen_signatures.contains(&s.fingerprint));
        require(!replayed, "a signature was used before")?;
        let known = self.members.get(&by.signer);
        require(
            known.is_none_or(|member| member.chain_id == by.chain_id),
            "signed on another chain than the wallet joined on",
        )?;
        match &action.deed {
            Deed::Create { owner, nonce } => {
                require(self.recovery.is_none(), "the inbox already exists")?;
                require(by.signer == *owner, "not signed by the owner")?;
                require(!by.delegated || *nonce == 0, "a v2 key needs nonce 0")?;
                self.id = owner.inbox_id(*nonce);
                self.recovery = Some(owner.clone());
                self.associate(by, None, client_ns);
            }
            Deed::Add(member) => {
                let consent = action.consent.as_ref().ok_or("missing signature")?;
                require(consent.signer == *member, "not signed by the new member")?;
                self.check_sponsor(by, consent)?;
                self.associate(consent, Some(by.signer.clone()), client_ns);
            }
            Deed::Revoke(member) => {
                self.check_recovery(by)?;
                self.members.retain(|other, association| {
                    let child = association.added_by.as_ref() == Some(member);
                    other != member && !(child && other.is_installation())
                });
            }
            Deed::ChangeRecovery(recovery) => {
                self.check_recovery(by)?;
                self.recovery = Some(recovery.clone());
            }
        }
        Ok(())
    }

    fn check_sponsor(&self, by: &Signed, new: &Signed) -> Verdict<()> {
        require(by.signer != new.signer, "a member cannot add itself")?;
        if by.signer.is_installation() {
            require(!new.signer.is_installation(), "an installation cannot add an installation")?;
        } else if by.delegated || new.delegated {
            require(self.id == by.signer.inbox_id(0), "a v2 key needs nonce 0")?;
        }
        match self.members.contains_key(&by.signer) {
            true => Ok(()),
            false => self.check_recovery(by).or(Err("not signed by a member")),
        }
    }

    fn check_recovery(&self, by: &Signed) -> Verdict<()> {
        require(
            !by.delegated && self.recovery.as_ref() == Some(&by.signer),
            "not signed by the recovery identifier",
        )
    }

    fn associate(&mut self, member: &Signed, added_by: Option<Identifier>, client_ns: u64) {
        let association = Association { added_by, chain_id: member.chain_id, client_ns };
        self.members.insert(member.signer.clone(), association);
    }
}

fn signatures(action: &Action) -> impl Iterator<Item = &Signed> {
    std::iter::once(&action.by).chain(&action.consent)
}
