//! Inbox logs and key packages.

use openmls_rust_crypto::RustCrypto;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Failure, Node, Reply};
use crate::xmtp::identity::inbox::Inbox;
use crate::xmtp::identity::update::Update;
use crate::xmtp::mls::key_package;
use crate::xmtp::mls::memory::{pack, unpack};
use crate::xmtp::node::grpc::code;
use crate::xmtp::{self, now_ns, proto, require};

const MAX_LOG_ENTRIES: usize = 256;

impl From<xmtp::Error> for Failure {
    fn from(error: xmtp::Error) -> Self {
        Self(code::INTERNAL, error.to_string())
    }
}

impl Node {
    pub fn inbox_ids(&self, request: proto::InboxQueries) -> Reply<proto::InboxAnswers> {
        let db = self.db();
        let sql = "SELECT inbox_id FROM identifiers WHERE identifier = ? ORDER BY rowid DESC";
        let mut find = db.prepare_cached(sql)?;
        let mut answers = Vec::new();
        for query in request.queries {
            let found = find.query_row([&query.identifier], |row| row.get(0));
            answers.push(proto::InboxAnswer {
                inbox_id: found.optional()?,
                identifier: query.identifier,
                identifier_kind: query.identifier_kind,
            });
        }
        Ok(proto::InboxAnswers { answers })
    }

    pub fn logs(&self, request: proto::LogQueries) -> Reply<proto::Logs> {
        let db = self.db();
        let _one_snapshot = db.unchecked_transaction()?;
        let mut find = db.prepare_cached(
            "SELECT sequence_id, created_ns, entry FROM identity_log
             WHERE inbox_id = ? AND sequence_id > ? ORDER BY sequence_id",
        )?;
        let mut logs = Vec::new();
        for proto::LogQuery { inbox_id, after } in request.queries {
            let entries = find.query_map(params![inbox_id, after.cast_signed()], |row| {
                Ok(proto::LogEntry {
                    sequence_id: row.get::<_, i64>(0)?.cast_unsigned(),
                    server_timestamp_ns: row.get::<_, i64>(1)?.cast_unsigned(),
                    update: row.get(2)?,
                })
            })?;
            let entries = entries.collect::<Result<_, _>>()?;
            logs.push(proto::Log { inbox_id, entries });
        }
        Ok(proto::Logs { logs })
    }

    pub fn publish_update(&self, request: proto::PublishIdentityUpdate) -> Reply<proto::Empty> {
        let (update, unchecked) = Update::verify(&request.update)?;
        let signed = unchecked.iter().all(|check| self.contract_accepts(check));
        require(signed, "bad contract wallet signature")?;

        let mut db = self.db();
        let tx = db.transaction()?;
        let inbox_id = &update.inbox_id;
        let before = replay(&tx, inbox_id)?;
        let after = before.clone().apply(&update)?;
        tx.execute(
            "INSERT INTO identity_log VALUES (NULL, ?, ?, ?, ?)",
            params![inbox_id, now_ns().cast_signed(), request.update, pack(&update)?],
        )?;
        let unlink = "DELETE FROM identifiers WHERE identifier = ? AND inbox_id = ?";
        let link = "REPLACE INTO identifiers VALUES (?, ?)";
        for (sql, has, lacks) in [(unlink, &before, &after), (link, &after, &before)] {
            for member in has.members.keys() {
                if !member.is_installation() && !lacks.members.contains_key(member) {
                    tx.execute(sql, [&member.to_string(), inbox_id])?;
                }
            }
        }
        tx.commit()?;
        Ok(proto::Empty {})
    }

    pub fn check_contracts(&self, request: proto::ContractChecks) -> proto::ContractVerdicts {
        let verdicts = request.checks.iter().map(|check| proto::ContractVerdict {
            is_valid: self.contract_accepts(check),
            block_number: check.block_number.or(Some(0)),
        });
        let verdicts = verdicts.collect();
        proto::ContractVerdicts { verdicts }
    }

    /// The SDK uploads its package before its identity exists, so the inbox is not consulted.
    pub fn upload_key_package(&self, request: proto::UploadKeyPackage) -> Reply<proto::Empty> {
        let package = request.key_package.ok_or("no key package")?.bytes;
        let (_, owner) = key_package::verify(&RustCrypto::default(), &package)?;
        let sql = "REPLACE INTO key_packages VALUES (?, ?)";
        self.db().execute(sql, [owner.key, package])?;
        Ok(proto::Empty {})
    }

    pub fn key_packages(&self, request: proto::Installations) -> Reply<proto::KeyPackages> {
        let db = self.db();
        let sql = "SELECT package FROM key_packages WHERE installation = ?";
        let mut find = db.prepare_cached(sql)?;
        let mut key_packages = Vec::new();
        for installation in request.keys {
            let found = find.query_row([installation], |row| row.get(0));
            let bytes = found.optional()?.unwrap_or_default();
            key_packages.push(proto::Blob { bytes });
        }
        Ok(proto::KeyPackages { key_packages })
    }

    fn contract_accepts(&self, check: &proto::ContractCheck) -> bool {
        (self.contract_wallets)(&check.account_id, &check.hash, &check.signature)
    }
}

/// An inbox as it stands, if its log has room for another entry.
fn replay(db: &Connection, inbox_id: &str) -> Reply<Inbox> {
    let sql = "SELECT verified FROM identity_log WHERE inbox_id = ? ORDER BY sequence_id";
    let mut find = db.prepare_cached(sql)?;
    let log: Vec<Vec<u8>> =
        (find.query_map([inbox_id], |row| row.get(0))?).collect::<Result<_, _>>()?;
    require(log.len() < MAX_LOG_ENTRIES, "inbox log is full")?;
    (log.iter()).try_fold(Inbox::default(), |inbox, entry| Ok(inbox.apply(&unpack(entry)?)?))
}
