//! What XMTP keeps in the MLS group context, and what a leaf must declare to be let in.

use std::collections::{BTreeMap, BTreeSet};

use openmls::prelude::tls_codec::{Deserialize as _, Serialize};
use openmls::prelude::*;
use prost::Message;

use super::SUITE;
pub use super::policy::Role;
use super::policy::{self, Policies};
use crate::xmtp::{Error, Result, Verdict, proto, require};

const CHARTER: u16 = 0xf000;
const METADATA: u16 = 0xff00;
const MEMBERSHIP: u16 = 0xff01;
const PERMISSIONS: u16 = 0xff02;
pub const WRAPPER_KEY: u16 = 0xff03;

const REQUIRED: [ExtensionType; 6] = [
    ExtensionType::Unknown(MEMBERSHIP),
    ExtensionType::Unknown(METADATA),
    ExtensionType::Unknown(PERMISSIONS),
    ExtensionType::Unknown(CHARTER),
    ExtensionType::LastResort,
    ExtensionType::ApplicationId,
];

/// Values of [`proto::Charter::conversation_type`].
pub mod kind {
    pub const GROUP: i32 = 1;
    pub const DM: i32 = 2;
    /// A group that exists only to carry one request in its welcome.
    pub const ONESHOT: i32 = 4;
}

pub const MAX_NAME_BYTES: usize = 100;
const NAME: &str = "group_name";
const MINIMUM_VERSION: &str = "minimum_supported_protocol_version";
/// The attributes that every group starts with, and their limits in bytes.
pub const ATTRIBUTE_LIMITS: [(&str, usize); 4] = [
    (NAME, MAX_NAME_BYTES),
    ("description", 1000),
    ("group_image_url_square", 2048),
    ("app_data", 8192),
];
/// The libxmtp release whose rules we follow. Raising it needs a migration that resumes the
/// groups paused under the old one.
const VERSION: &str = "1.10.0";

/// The parts of a group's context that commits change.
#[derive(Clone, Debug)]
pub struct Context {
    pub attributes: BTreeMap<String, String>,
    pub admins: BTreeSet<String>,
    pub super_admins: BTreeSet<String>,
    /// Each member, with the entry of its log that the group has caught up with.
    pub members: BTreeMap<String, u64>,
    /// Members' installations that could not be added.
    pub failed: BTreeSet<Vec<u8>>,
    pub(super) policies: Policies,
}

impl Context {
    pub fn parse(extensions: &Extensions<GroupContext>) -> Verdict<Self> {
        let metadata: proto::MutableMetadata = read(extensions, METADATA)?;
        let membership: proto::Membership = read(extensions, MEMBERSHIP)?;
        let list = |list: Option<proto::Inboxes>| {
            let list = list.ok_or("an admin list is missing");
            list.map(|list| list.inbox_ids.into_iter().collect())
        };
        Ok(Self {
            attributes: metadata.attributes,
            admins: list(metadata.admins)?,
            super_admins: list(metadata.super_admins)?,
            members: membership.members,
            failed: membership.failed_installations.into_iter().collect(),
            policies: Policies::parse(&read(extensions, PERMISSIONS)?)?,
        })
    }

    pub fn name(&self) -> &str {
        self.attributes.get(NAME).map_or("", String::as_str)
    }

    pub fn role(&self, inbox_id: &str) -> Role {
        if self.super_admins.contains(inbox_id) {
            Role::SuperAdmin
        } else if self.admins.contains(inbox_id) {
            Role::Admin
        } else {
            Role::Member
        }
    }

    /// Whether `admin` may remove `member` and add it again.
    pub fn may_readmit(&self, admin: &str, member: &str) -> bool {
        let (role, policies) = (self.role(admin), &self.policies);
        let removable = admin != member && self.role(member) != Role::SuperAdmin;
        removable && policies.remove_member.allows(role) && policies.add_member.allows(role)
    }

    /// Why we must stop reading the group, if it asks for a newer client than we are.
    pub fn reason_to_pause(&self) -> Verdict<Option<String>> {
        let Some(minimum) = self.attributes.get(MINIMUM_VERSION) else {
            return Ok(None);
        };
        let needed = version(minimum).ok_or("malformed minimum version")?;
        let (major, minor, patch, _) = needed;
        Ok((Some(needed) > version(VERSION)).then(|| {
            format!("the group needs XMTP {major}.{minor}.{patch}, and this client has {VERSION}")
        }))
    }
}

/// Ordered as libxmtp 1.10 orders versions: a suffix counts as newer.
fn version(text: &str) -> Option<(u32, u32, u32, Option<&str>)> {
    let [major, minor, rest] = text.split('.').collect::<Vec<_>>()[..] else {
        return None;
    };
    let mut rest = rest.split('-');
    let patch = rest.next()?.parse().ok()?;
    Some((major.parse().ok()?, minor.parse().ok()?, patch, rest.next()))
}

/// What a group was founded as, which XMTP calls its immutable metadata.
pub fn charter(extensions: &Extensions<GroupContext>) -> Verdict<proto::Charter> {
    const MALFORMED: &str = "malformed immutable metadata";
    let data = &extensions.unknown(CHARTER).ok_or(MALFORMED)?.0;
    // This extension alone has a second length prefix inside its data.
    let data = VLBytes::tls_deserialize(&mut data.as_slice()).or(Err(MALFORMED))?;
    let charter = proto::Charter::decode(data.as_slice()).or(Err(MALFORMED))?;
    let known = (kind::GROUP..=kind::ONESHOT).contains(&charter.conversation_type);
    let whole = charter.dm_members.is_none() || dm_parties(&charter).is_some();
    require(known && whole, MALFORMED)?;
    Ok(charter)
}

/// The two inboxes of a direct conversation.
pub fn dm_parties(charter: &proto::Charter) -> Option<[&str; 2]> {
    let dm = charter.dm_members.as_ref()?;
    Some([&dm.one.as_ref()?.inbox_id, &dm.two.as_ref()?.inbox_id])
}

/// The context of a new group, in which only admins change anything.
pub fn founding(charter: &proto::Charter, name: &str) -> Result<Extensions<GroupContext>> {
    let creator = &charter.creator_inbox_id;
    let charter = VLBytes::new(charter.encode_to_vec()).tls_serialize_detached();
    let charter = UnknownExtension(charter.map_err(Error::protocol)?);

    let names = ATTRIBUTE_LIMITS.map(|(attribute, _)| attribute);
    let mut attributes = BTreeMap::from(names.map(|key| (key.to_owned(), String::new())));
    attributes.insert(NAME.into(), name.into());
    let metadata = proto::MutableMetadata {
        attributes,
        admins: Some(proto::Inboxes::default()),
        super_admins: Some(proto::Inboxes { inbox_ids: vec![creator.clone()] }),
    };
    // Sequence id 0 is a placeholder, which the first commit must replace.
    let members = [(creator.clone(), 0)].into();
    let expiry = ["message_disappear_from_ns", "message_disappear_in_ns"];
    let permissions = policy::admins_only(MINIMUM_VERSION, &[&names[..], &expiry].concat());

    Extensions::from_vec(vec![
        Extension::Unknown(CHARTER, charter),
        extension(METADATA, &metadata),
        membership(members, BTreeSet::new()),
        extension(PERMISSIONS, &permissions),
        Extension::RequiredCapabilities(RequiredCapabilitiesExtension::new(
            &REQUIRED,
            &[ProposalType::GroupContextExtensions],
            &[CredentialType::Basic],
        )),
    ])
    .map_err(Error::protocol)
}

pub fn membership(members: BTreeMap<String, u64>, failed: BTreeSet<Vec<u8>>) -> Extension {
    let membership =
        proto::Membership { members, failed_installations: failed.into_iter().collect() };
    extension(MEMBERSHIP, &membership)
}

pub fn capabilities() -> Capabilities {
    let extensions = [&REQUIRED[..], &[ExtensionType::Unknown(WRAPPER_KEY)]].concat();
    let proposals = [ProposalType::GroupContextExtensions];
    Capabilities::new(None, Some(&[SUITE]), Some(&extensions), Some(&proposals), None)
}

pub fn extension(id: u16, value: &impl Message) -> Extension {
    Extension::Unknown(id, UnknownExtension(value.encode_to_vec()))
}

fn read<M: Message + Default>(extensions: &Extensions<GroupContext>, id: u16) -> Verdict<M> {
    let found = extensions.unknown(id).ok_or("an extension is missing")?;
    M::decode(found.0.as_slice()).or(Err("an extension is malformed"))
}
