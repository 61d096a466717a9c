//! The values that callers pass in and get back.

use std::fmt;
use std::str::FromStr;

use alloy::hex;
use alloy::primitives::Address;
use serde::{Deserialize, Serialize};

use super::Error;

/// A group's id, written as hex.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct GroupId(pub(super) Vec<u8>);

impl GroupId {
    const MAX_BYTES: usize = 64;

    /// A new id, of the 16 random bytes that XMTP's own clients use.
    pub fn random() -> Self {
        Self(rand::random::<[u8; 16]>().to_vec())
    }

    /// The id as it travels.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        (1..=Self::MAX_BYTES).contains(&bytes.len()).then(|| Self(bytes.to_vec()))
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0))
    }
}

impl fmt::Debug for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GroupId({self})")
    }
}

impl FromStr for GroupId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bytes = hex::decode(text).unwrap_or_default();
        Self::from_bytes(&bytes).ok_or_else(|| {
            Error::Invalid("that is not an XMTP group id; give it as hex, usually 32 digits".into())
        })
    }
}

impl From<GroupId> for String {
    fn from(id: GroupId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for GroupId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

/// Whether a group's messages reach us.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "state", content = "reason", rename_all = "lowercase")]
pub enum Health {
    /// They do.
    Ok,
    /// An admin removed us.
    Removed,
    /// The group needs a newer client. Nothing is read, and nothing is lost.
    Paused(String),
    /// Its latest messages cannot be decrypted. See [`Client::heal`](super::Client::heal).
    Unreadable(String),
}

/// A group as of the last message read.
#[derive(Clone, Debug, Serialize)]
pub struct GroupInfo {
    /// Its id.
    pub id: GroupId,
    /// Its name, which peers chose. A direct conversation has none.
    pub name: String,
    /// Its members, ourselves included.
    pub members: Vec<Member>,
    /// The addresses of whoever invited us, or our own if we made the group. Anyone can make a
    /// group with any id and any members, but nobody can forge this.
    pub added_by: Vec<Address>,
    /// Whether its messages reach us.
    pub health: Health,
}

/// An inbox in a group.
#[derive(Clone, Debug, Serialize)]
pub struct Member {
    /// The inbox.
    pub inbox_id: String,
    /// The addresses that its verified log holds.
    pub addresses: Vec<Address>,
    /// Whether it is an admin or a super admin.
    pub admin: bool,
}

/// A text to send.
#[derive(Clone, Debug)]
pub struct Outgoing {
    /// Names the message within its group. A key that was used before sends nothing new.
    pub key: String,
    /// At most [`MAX_TEXT_BYTES`](super::MAX_TEXT_BYTES).
    pub text: String,
}

/// A text that arrived and has not been acknowledged.
#[derive(Clone, Debug)]
pub struct Incoming {
    /// Its place in the order of arrival. Never reused.
    pub seq: u64,
    /// The id that every XMTP client gives this message. It does not cover the sender.
    pub id: [u8; 32],
    /// Where it was sent.
    pub group: GroupId,
    /// The inbox whose installation signed it.
    pub sender_inbox: String,
    /// The addresses that the inbox held when it was sent.
    pub sender_addresses: Vec<Address>,
    /// When the node received it, in Unix nanoseconds.
    pub sent_ns: u64,
    /// What the sender wrote.
    pub text: String,
}

/// What the database says of this client.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Our inbox, once registered.
    pub inbox_id: Option<String>,
    /// Our installation, once registered.
    pub installation_id: Option<String>,
    /// The Unix second of the last sync that succeeded.
    pub last_sync: Option<u64>,
    /// The followed groups whose messages do not reach us.
    pub groups: Vec<TroubledGroup>,
}

/// A group whose health is not [`Health::Ok`].
#[derive(Clone, Debug, Serialize)]
pub struct TroubledGroup {
    /// Its id.
    pub id: GroupId,
    /// Its name.
    pub name: String,
    /// What is wrong.
    pub health: Health,
}

/// One of the up to ten clients that can act for an inbox.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Installation {
    /// Its public key, as hex.
    pub id: String,
    /// The Unix second at which it says it was made.
    pub created_at: u64,
    /// Whether it is this client.
    pub current: bool,
}

/// Which installations to revoke.
#[derive(Clone, Debug)]
pub enum Revoke {
    /// All but this client's own.
    Others,
    /// These, by [`Installation::id`].
    Ids(Vec<String>),
}
