//! The calls of an XMTP v3 node. Nothing else in the client knows how they travel.

pub mod grpc;
mod pacing;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use alloy::primitives::Address;
use futures_util::future::try_join_all;
use futures_util::stream::{BoxStream, StreamExt};
use prost::Message;

use self::grpc::{Channel, Method, code};
use self::pacing::Pacer;
use super::identity::address_text;
use super::proto::{self, IDENTITY_API, MLS_API};
use super::{Error, GroupId, Result, Settings};

/// How many inboxes, groups or installations one read names.
const LOOKUP_BATCH: usize = 1000;
/// The SDK keeps its requests under 25 MiB.
const MAX_REQUEST_BYTES: usize = 20 << 20;
/// The waits after being told to slow down. After the last, the caller gets the error.
const BACKOFF: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];

/// A message from a stream.
pub struct Streamed {
    /// The id of what the stream brought for the same group just before.
    pub after: u64,
    pub post: proto::Posted,
}

pub struct Node {
    channel: Channel,
    pacer: Option<Pacer>,
    pub read_only: AtomicBool,
}

impl Node {
    pub fn new(settings: &Settings) -> Result<Self> {
        let channel = Channel::new(&settings.url, settings.ca_file.as_deref())?;
        let pacer = channel.is_hosted().then(Pacer::new);
        Ok(Self { channel, pacer, read_only: AtomicBool::new(false) })
    }

    pub fn url(&self) -> &str {
        self.channel.url()
    }

    /// Whether a request with this many messages and bytes has room for one more.
    pub fn has_room(&self, messages: usize, bytes: usize) -> bool {
        bytes < MAX_REQUEST_BYTES && (self.pacer.is_none() || messages < pacing::BURST as usize)
    }

    /// The inbox of each address that has one. The node's word is not proof: check the log.
    pub async fn inbox_ids(&self, addresses: &[Address]) -> Result<HashMap<Address, String>> {
        let request = |batch: &[Address]| {
            let queries = batch.iter().map(|address| proto::InboxQuery {
                identifier: address_text(*address),
                identifier_kind: proto::ETHEREUM,
            });
            let queries = queries.collect();
            proto::InboxQueries { queries }
        };
        let method = (IDENTITY_API, "GetInboxIds");
        let found: Vec<proto::InboxAnswers> = self.lookup(method, addresses, request).await?;
        let answers = found.into_iter().flat_map(|found| found.answers);
        Ok(answers
            .filter_map(|answer| Some((answer.identifier.parse().ok()?, answer.inbox_id?)))
            .collect())
    }

    /// The entries of each inbox's log that come after the given sequence id.
    pub async fn logs(&self, mut after: Vec<(String, u64)>) -> Result<Vec<proto::Log>> {
        // Peers choose these. The hosted node fails the whole call over one that is not hex,
        // in a way that looks like a passing fault.
        after.retain(|(id, _)| id.len() == 64 && id.bytes().all(|b| b.is_ascii_hexdigit()));
        let request = |batch: &[(String, u64)]| {
            let queries = batch.iter().cloned();
            let queries = queries.map(|(inbox_id, after)| proto::LogQuery { inbox_id, after });
            let queries = queries.collect();
            proto::LogQueries { queries }
        };
        let method = (IDENTITY_API, "GetIdentityUpdates");
        let found: Vec<proto::Logs> = self.lookup(method, &after, request).await?;
        Ok(found.into_iter().flat_map(|found| found.logs).collect())
    }

    pub async fn publish_identity_update(&self, update: &proto::IdentityUpdate) -> Result<()> {
        let update = update.encode_to_vec();
        let request = proto::PublishIdentityUpdate { update };
        self.write((IDENTITY_API, "PublishIdentityUpdate"), 1, request).await
    }

    /// Has the node ask the chain whether a contract wallet made a signature.
    pub async fn check_contract_signature(&self, check: proto::ContractCheck) -> Result<bool> {
        let method = (IDENTITY_API, "VerifySmartContractWalletSignatures");
        let checks = vec![check];
        let found: proto::ContractVerdicts =
            self.call(method, proto::ContractChecks { checks }).await?;
        Ok(found.verdicts.first().is_some_and(|found| found.is_valid))
    }

    pub async fn upload_key_package(&self, bytes: Vec<u8>) -> Result<()> {
        let request = proto::UploadKeyPackage {
            key_package: Some(proto::Blob { bytes }),
            is_inbox_id_credential: true,
        };
        self.write((MLS_API, "UploadKeyPackage"), 1, request).await
    }

    /// The key package of each installation, in order. It is empty if the node has none.
    pub async fn key_packages(&self, installations: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        let request = |batch: &[Vec<u8>]| proto::Installations { keys: batch.to_vec() };
        let method = (MLS_API, "FetchKeyPackages");
        let found: Vec<proto::KeyPackages> = self.lookup(method, installations, request).await?;
        let packages = found.into_iter().flat_map(|found| found.key_packages);
        Ok(packages.map(|package| package.bytes).collect())
    }

    pub async fn send_welcomes(&self, welcomes: Vec<proto::NewWelcome>) -> Result<()> {
        let count = welcomes.len();
        let messages = welcomes
            .into_iter()
            .map(|welcome| proto::WelcomeInput { v1: Some(welcome), pointer: None });
        let messages = messages.collect();
        let request = proto::SendWelcomes { messages };
        self.write((MLS_API, "SendWelcomeMessages"), count, request).await
    }

    /// The next page of an installation's welcomes.
    pub async fn welcomes(&self, installation: &[u8], after: u64) -> Result<Vec<proto::Welcome>> {
        let page = self.page("QueryWelcomeMessages", installation, after);
        // We never ask for pointers. One that comes anyway fails to open, and is passed over.
        let welcome = |message: proto::WelcomeMessage| message.v1.or(message.pointer);
        Ok(page.await?.into_iter().filter_map(welcome).collect())
    }

    /// Yields whenever an installation gets a welcome.
    pub fn watch_welcomes(
        &self,
        installation: &[u8],
        after: u64,
    ) -> BoxStream<'static, Result<()>> {
        let request = subscription([(installation.to_vec(), after)]);
        let method = (MLS_API, "SubscribeWelcomeMessages");
        let frames = self.channel.subscribe(method, request);
        frames.map(|frame| frame.map(drop)).boxed()
    }

    /// Posts MLS messages. The node drops bytes that it already has, so repeating is safe.
    pub async fn post(&self, messages: Vec<Vec<u8>>, should_push: bool) -> Result<()> {
        let count = messages.len();
        let messages = messages.into_iter().map(|data| proto::GroupInput {
            v1: Some(proto::NewPost {
                data,
                // Only push servers look at this, to spare senders their own notifications.
                sender_hmac: rand::random::<[u8; 32]>().to_vec(),
                should_push,
            }),
        });
        let messages = messages.collect();
        let request = proto::SendGroupMessages { messages };
        self.write((MLS_API, "SendGroupMessages"), count, request).await
    }

    /// The next page of a group's messages.
    pub async fn messages(&self, group: &GroupId, after: u64) -> Result<Vec<proto::Posted>> {
        let page = self.page("QueryGroupMessages", group.as_bytes(), after);
        let posted = |message: proto::GroupMessage| message.v1;
        Ok(page.await?.into_iter().filter_map(posted).collect())
    }

    /// The id of the newest message in each of `groups`, or 0 if it has none.
    pub async fn newest(&self, groups: &[GroupId]) -> Result<HashMap<GroupId, u64>> {
        let request = |batch: &[GroupId]| proto::NewestQuery {
            topics: batch.iter().map(|id| id.0.clone()).collect(),
            include_content: false,
        };
        let method = (MLS_API, "GetNewestGroupMessage");
        let found: Vec<proto::NewestMessages> = self.lookup(method, groups, request).await?;
        let newest = found.into_iter().flat_map(|found| found.newest);
        let newest = newest.filter_map(|newest| newest.message?.v1);
        let empty = groups.iter().map(|id| (id.clone(), 0));
        Ok(empty.chain(newest.map(|posted| (GroupId(posted.group_id), posted.id))).collect())
    }

    /// Streams the messages that come after each group's cursor.
    pub fn watch_groups(
        &self,
        cursors: Vec<(GroupId, u64)>,
    ) -> BoxStream<'static, Result<Streamed>> {
        let mut cursors: HashMap<_, _> = cursors.into_iter().map(|(id, at)| (id.0, at)).collect();
        let request = subscription(cursors.clone());
        let method = (MLS_API, "SubscribeGroupMessages");
        let decode = move |frame: Result<bytes::Bytes>| {
            let message = proto::GroupMessage::decode(frame?).map_err(Error::protocol)?;
            let post = message.v1.unwrap_or_default();
            let cursor = cursors.get_mut(&post.group_id);
            let after = cursor.map_or(0, |cursor| std::mem::replace(cursor, post.id));
            Ok(Streamed { after, post })
        };
        self.channel.subscribe(method, request).map(decode).boxed()
    }

    async fn page<M: Message + Default>(
        &self,
        method: &'static str,
        topic: &[u8],
        id_cursor: u64,
    ) -> Result<Vec<M>> {
        let query = proto::Query {
            topic: topic.to_vec(),
            paging: Some(proto::Paging {
                direction: proto::ASCENDING,
                limit: proto::PAGE,
                id_cursor,
            }),
        };
        let page: proto::Page = self.call((MLS_API, method), query).await?;
        let messages: Result<_, _> = page.messages.into_iter().map(M::decode).collect();
        messages.map_err(Error::protocol)
    }

    async fn lookup<T, Q: Message, R: Message + Default>(
        &self,
        method: Method,
        items: &[T],
        request: impl Fn(&[T]) -> Q,
    ) -> Result<Vec<R>> {
        let requests: Vec<Q> = items.chunks(LOOKUP_BATCH).map(request).collect();
        try_join_all(requests.into_iter().map(|one| self.call(method, one))).await
    }

    async fn write(&self, method: Method, count: usize, request: impl Message) -> Result<()> {
        if self.read_only.load(Ordering::Relaxed) {
            return Err(Error::NotAllowed);
        }
        if let Some(pacer) = &self.pacer {
            pacer.admit(count).await;
        }
        self.call::<proto::Empty>(method, request).await.map(drop)
    }

    async fn call<R: Message + Default>(&self, method: Method, request: impl Message) -> Result<R> {
        let request = request.encode_to_vec();
        for wait in BACKOFF {
            match self.channel.unary(method, &request).await {
                Err(Error::Node { code, .. }) if code == code::RESOURCE_EXHAUSTED => {
                    tracing::debug!(method = method.1, ?wait, "the XMTP node asks us to slow down");
                }
                answer => return answer,
            }
            tokio::time::sleep(wait).await;
        }
        self.channel.unary(method, &request).await
    }
}

fn subscription(cursors: impl IntoIterator<Item = (Vec<u8>, u64)>) -> Vec<u8> {
    let filters = cursors.into_iter();
    let filters = filters.map(|(topic, id_cursor)| proto::Filter { topic, id_cursor });
    let filters = filters.collect();
    proto::Subscribe { filters }.encode_to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::xmtp::url_of;

    #[test]
    fn only_the_hosted_networks_are_paced() {
        let paced = |url: &str| {
            let settings = Settings { url: url.into(), db_path: "unused".into(), ca_file: None };
            !Node::new(&settings).unwrap().has_room(600, 0)
        };
        assert!(paced(url_of("production").unwrap()));
        assert!(paced(url_of("dev").unwrap()));
        assert!(!paced(url_of("local").unwrap()));
        assert!(!paced("https://xmtp.network.example"));
    }
}
