//! Who may change what in a group.

use std::collections::BTreeMap;

use crate::xmtp::proto::{self, PolicyKind};
use crate::xmtp::{Verdict, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Member,
    Admin,
    SuperAdmin,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Policy {
    Deny,
    AtLeast(Role),
    All(Vec<Policy>),
    Any(Vec<Policy>),
}

/// The policies that the wire numbers from 1, for members and attributes.
const ORDINARY: &[Policy] = &[
    Policy::AtLeast(Role::Member),
    Policy::Deny,
    Policy::AtLeast(Role::Admin),
    Policy::AtLeast(Role::SuperAdmin),
];
/// The policies over admins and permissions are numbered differently: they cannot allow everyone.
const PRIVILEGED: &[Policy] = ORDINARY.split_at(1).1;

impl Policy {
    pub fn allows(&self, role: Role) -> bool {
        match self {
            Self::Deny => false,
            Self::AtLeast(least) => role >= *least,
            Self::All(policies) => policies.iter().all(|policy| policy.allows(role)),
            Self::Any(policies) => policies.iter().any(|policy| policy.allows(role)),
        }
    }

    fn parse(policy: Option<&proto::Policy>, numbered: &[Self]) -> Verdict<Self> {
        const INVALID: &str = "invalid policy";
        let each = |list: &proto::Policies| -> Verdict<Vec<Self>> {
            require(!list.policies.is_empty(), INVALID)?;
            let policies = list.policies.iter();
            policies.map(|p| Self::parse(Some(p), numbered)).collect()
        };
        match policy.and_then(|p| p.kind.as_ref()).ok_or(INVALID)? {
            PolicyKind::Base(number) => {
                let found = (1..).zip(numbered).find(|(n, _)| n == number);
                Ok(found.ok_or(INVALID)?.1.clone())
            }
            PolicyKind::All(list) => each(list).map(Self::All),
            PolicyKind::Any(list) => each(list).map(Self::Any),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policies {
    pub add_member: Policy,
    pub remove_member: Policy,
    pub attributes: BTreeMap<String, Policy>,
    pub add_admin: Policy,
    pub remove_admin: Policy,
    pub update_permissions: Policy,
}

impl Policies {
    pub fn parse(permissions: &proto::Permissions) -> Verdict<Self> {
        let set = permissions.policies.as_ref().ok_or("no policies")?;
        let attributes = (set.update_metadata.iter())
            .map(|(name, policy)| Ok((name.clone(), Policy::parse(Some(policy), ORDINARY)?)));
        Ok(Self {
            add_member: Policy::parse(set.add_member.as_ref(), ORDINARY)?,
            remove_member: Policy::parse(set.remove_member.as_ref(), ORDINARY)?,
            attributes: attributes.collect::<Verdict<_>>()?,
            add_admin: Policy::parse(set.add_admin.as_ref(), PRIVILEGED)?,
            remove_admin: Policy::parse(set.remove_admin.as_ref(), PRIVILEGED)?,
            update_permissions: Policy::parse(set.update_permissions.as_ref(), PRIVILEGED)?,
        })
    }
}

/// The SDK's "admin only" preset.
pub fn admins_only(version_attribute: &str, other_attributes: &[&str]) -> proto::Permissions {
    let at_least = |role, numbered: &[Policy]| {
        let found = (1..).zip(numbered).find(|(_, p)| **p == Policy::AtLeast(role));
        let kind = found.map(|(number, _)| PolicyKind::Base(number));
        proto::Policy { kind }
    };
    let admin = at_least(Role::Admin, ORDINARY);
    let super_admin = Some(at_least(Role::SuperAdmin, PRIVILEGED));
    let attributes = (other_attributes.iter().map(|name| (*name, admin.clone())))
        .chain([(version_attribute, at_least(Role::SuperAdmin, ORDINARY))]);
    let policies = Some(proto::PolicySet {
        update_metadata: attributes.map(|(name, p)| (name.to_owned(), p)).collect(),
        add_member: Some(admin.clone()),
        remove_member: Some(admin),
        add_admin: super_admin.clone(),
        remove_admin: super_admin.clone(),
        update_permissions: super_admin,
    });
    proto::Permissions { policies }
}
