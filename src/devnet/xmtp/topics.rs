//! Group messages and welcomes: ordered logs that anyone can add to and read.

use bytes::Bytes;
use openmls::prelude::ContentType;
use prost::Message;
use rusqlite::params;
use sha2::{Digest, Sha256};

use super::{Node, Reply};
use crate::xmtp::proto::{self, ASCENDING, PAGE};
use crate::xmtp::{mls, now_ns, require};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Group,
    Welcome,
}

/// A message on its way in.
struct Draft<F> {
    topic: Vec<u8>,
    /// Tells it from the others on its topic.
    digest: [u8; 32],
    /// Encodes it, given its id.
    encode: F,
}

impl Node {
    pub fn post(&self, request: proto::SendGroupMessages) -> Reply<proto::Empty> {
        let mut drafts = Vec::new();
        for input in request.messages {
            let input = input.v1.ok_or("unknown message version")?;
            let parsed = mls::parse(&input.data).ok_or("not an MLS group message")?;
            let posted = proto::Posted {
                id: 0,
                created_ns: now_ns(),
                group_id: parsed.group_id().to_vec(),
                data: input.data.into(),
                sender_hmac: input.sender_hmac,
                should_push: input.should_push,
                is_commit: parsed.content_type() == ContentType::Commit,
            };
            drafts.push(Draft {
                topic: posted.group_id.clone(),
                digest: Sha256::digest(&posted.data).into(),
                encode: move |id| {
                    let v1 = Some(proto::Posted { id, ..posted });
                    proto::GroupMessage { v1 }.encode_to_vec()
                },
            });
        }
        self.append(Kind::Group, drafts)
    }

    pub fn send_welcomes(&self, request: proto::SendWelcomes) -> Reply<proto::Empty> {
        let mut drafts = Vec::new();
        for input in request.messages {
            let is_pointer = input.v1.is_none();
            let new = (input.v1.or(input.pointer)).ok_or("unknown welcome version")?;
            let complete = !new.installation_key.is_empty() && !new.data.is_empty();
            require(complete, "incomplete welcome")?;
            let digest = Sha256::new_with_prefix(&new.installation_key).chain_update(&new.data);
            drafts.push(Draft {
                topic: new.installation_key.clone(),
                digest: digest.finalize().into(),
                encode: move |id| {
                    let welcome = Some(proto::Welcome {
                        id,
                        created_ns: now_ns(),
                        installation_key: new.installation_key,
                        data: new.data,
                        hpke_public_key: new.hpke_public_key,
                        algorithm: new.algorithm,
                        metadata: new.metadata,
                    });
                    let (v1, pointer) = if is_pointer { (None, welcome) } else { (welcome, None) };
                    proto::WelcomeMessage { v1, pointer }.encode_to_vec()
                },
            });
        }
        self.append(Kind::Welcome, drafts)
    }

    pub fn query(&self, kind: Kind, query: &proto::Query) -> Reply<proto::Page> {
        let mut paging = query.paging.clone().unwrap_or_default();
        if !(1..=PAGE).contains(&paging.limit) {
            paging.limit = PAGE;
        }
        let found = self.read(kind, &query.topic, &paging)?;
        // The cursor says whether there may be more.
        let last = found.get(paging.limit as usize - 1);
        paging.id_cursor = last.map_or(0, |(id, _)| *id);
        Ok(proto::Page {
            messages: found.into_iter().map(|(_, message)| message).collect(),
            paging: Some(paging),
        })
    }

    pub fn newest(&self, request: proto::NewestQuery) -> Reply<proto::NewestMessages> {
        let last_one = proto::Paging { limit: 1, ..proto::Paging::default() };
        let mut newest = Vec::new();
        for topic in request.topics {
            let found = self.read(Kind::Group, &topic, &last_one)?.pop();
            let mut message = found.and_then(|(_, bytes)| proto::GroupMessage::decode(bytes).ok());
            let posted = message.as_mut().and_then(|message| message.v1.as_mut());
            if let Some(posted) = posted.filter(|_| !request.include_content) {
                posted.data.clear();
            }
            newest.push(proto::Newest { message });
        }
        Ok(proto::NewestMessages { newest })
    }

    /// Encoded messages with their ids. Newest come first unless `paging` says otherwise.
    pub fn read(
        &self,
        kind: Kind,
        topic: &[u8],
        paging: &proto::Paging,
    ) -> rusqlite::Result<Vec<(u64, Bytes)>> {
        let cursor = i64::try_from(paging.id_cursor).unwrap_or(i64::MAX);
        let (order, cursor) = match (paging.direction, cursor) {
            (ASCENDING, _) => ("id > ? ORDER BY id", cursor),
            (_, 0) => ("id <= ? ORDER BY id DESC", i64::MAX),
            _ => ("id < ? ORDER BY id DESC", cursor),
        };
        let db = self.db();
        let mut find = db.prepare_cached(&format!(
            "SELECT id, message FROM messages WHERE kind = ? AND topic = ? AND {order} LIMIT ?"
        ))?;
        let found = find.query_map(params![kind as u8, topic, cursor, paging.limit], |row| {
            let (id, message): (i64, Vec<u8>) = row.try_into()?;
            Ok((id.cast_unsigned(), message.into()))
        })?;
        found.collect()
    }

    /// Stores the drafts in order, dropping any that came before, and wakes their subscribers.
    fn append(
        &self,
        kind: Kind,
        drafts: Vec<Draft<impl FnOnce(u64) -> Vec<u8>>>,
    ) -> Reply<proto::Empty> {
        require(!drafts.is_empty(), "nothing to send")?;
        let mut db = self.db();
        let tx = db.transaction()?;
        let sql = "SELECT ifnull(max(id), 0) FROM messages";
        let last: i64 = tx.prepare_cached(sql)?.query_row([], |row| row.get(0))?;
        let mut topics = Vec::new();
        for (id, draft) in (last + 1..).zip(drafts) {
            let message = (draft.encode)(id.cast_unsigned());
            tx.prepare_cached("INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, ?)")?
                .execute(params![id, kind as u8, draft.topic, draft.digest, message])?;
            topics.push(draft.topic);
        }
        tx.commit()?;
        topics.dedup();
        for topic in topics {
            self.subscribers.wake(kind, topic);
        }
        Ok(proto::Empty {})
    }
}
