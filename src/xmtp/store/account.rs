//! The installation, its key packages and welcomes, and the logs of the inboxes it knows.

use prost::Message;
use rusqlite::params;

use super::Durability::{Lazy, Synced};
use super::{Store, run, unsigned};
use crate::xmtp::identity::log::Log;
use crate::xmtp::mls::key_package::OwnPackage;
use crate::xmtp::mls::memory::{pack, unpack};
use crate::xmtp::{DAY, Error, HOUR, Result, now, proto};

const ROTATION_INTERVAL: i64 = 30 * DAY;
/// A package that has been used is replaced once it is this old.
const USED_PACKAGE_LIFE: i64 = HOUR;
/// Someone may have fetched a package just before it was replaced.
const REPLACED_PACKAGE_LIFE: i64 = DAY;
const MAX_DEFERRED_BYTES: i64 = 16 << 20;

pub struct StoredAccount {
    pub secret: [u8; 32],
    /// The wallet's address and its inbox.
    pub registration: Option<(String, String)>,
}

impl Store {
    pub fn account(&self) -> Result<Option<StoredAccount>> {
        let sql = "SELECT installation_secret, address, inbox_id FROM account";
        self.one(sql, [], |row| {
            let address: Option<String> = row.get(1)?;
            Ok(StoredAccount { secret: row.get(0)?, registration: address.zip(row.get(2)?) })
        })
    }

    /// The installation's secret key. It is on disk before anyone hears of it, and never changes.
    pub fn installation_secret(&self) -> Result<[u8; 32]> {
        if let Some(account) = self.account()? {
            return Ok(account.secret);
        }
        let secret: [u8; 32] = rand::random();
        let sql = "INSERT INTO account (installation_secret, tidy_at) VALUES (?, ?)";
        self.execute(Synced, sql, params![secret, now() + DAY])?;
        Ok(secret)
    }

    pub fn set_registered(&self, address: &str, inbox_id: &str) -> Result<()> {
        let sql = "UPDATE account SET address = ?, inbox_id = ?";
        self.execute(Synced, sql, [address, inbox_id])
    }

    /// Stores a package that is about to be uploaded, and returns its row.
    pub fn add_key_package(&self, package: &OwnPackage) -> Result<i64> {
        let (init_key, packed) = (package.init_key(), pack(package)?);
        self.write(Synced, |tx| {
            let sql = "INSERT INTO key_packages (init_key, x_wing_key, package, created_at)
                       VALUES (?, ?, ?, unixepoch())";
            run(tx, sql, params![init_key, package.x_wing_public, packed])?;
            let id = tx.last_insert_rowid();
            // If the upload fails, the next try waits a while instead of piling up packages.
            run(tx, "UPDATE account SET rotate_at = ?", [now() + HOUR])?;
            Ok(id)
        })
    }

    pub fn set_key_package_uploaded(&self, id: i64) -> Result<()> {
        self.write(Lazy, |tx| {
            let sql = "UPDATE key_packages SET replaced_at = unixepoch()
                       WHERE id < ? AND replaced_at IS NULL";
            run(tx, sql, [id])?;
            let next = now() + ROTATION_INTERVAL;
            run(tx, "UPDATE account SET rotate_at = ?", [next])
        })
    }

    /// The package that a welcome sealed to `public_key` was made from.
    pub fn key_package(&self, public_key: &[u8]) -> Result<Option<OwnPackage>> {
        let sql = "SELECT package FROM key_packages WHERE ? IN (init_key, x_wing_key)";
        let packed: Option<Vec<u8>> = self.one(sql, [public_key], |row| row.get(0))?;
        packed.as_deref().map(unpack).transpose()
    }

    pub fn rotation_is_due(&self) -> Result<bool> {
        self.exists("SELECT 1 FROM account WHERE rotate_at <= ?", [now()])
    }

    /// Only safe once every welcome has been read.
    pub fn delete_replaced_key_packages(&self) -> Result<()> {
        let before = [now() - REPLACED_PACKAGE_LIFE];
        if self.exists("SELECT 1 FROM key_packages WHERE replaced_at < ?", before)? {
            self.execute(Lazy, "DELETE FROM key_packages WHERE replaced_at < ?", before)?;
        }
        Ok(())
    }

    pub fn welcome_cursor(&self) -> Result<u64> {
        let sql = "SELECT welcome_cursor FROM account";
        Ok(self.one(sql, [], |row| unsigned(row, 0))?.unwrap_or(0))
    }

    /// Moves past a welcome, and brings the next rotation forward.
    pub fn finish_welcome(&self, id: u64) -> Result<()> {
        let id = id.cast_signed();
        self.write(Lazy, |tx| {
            run(tx, "DELETE FROM deferred_welcomes WHERE id = ?", [id])?;
            let sql = "UPDATE account SET welcome_cursor = max(welcome_cursor, ?), rotate_at =
                       min(rotate_at, (SELECT ifnull(max(created_at), 0) FROM key_packages) + ?)";
            run(tx, sql, [id, USED_PACKAGE_LIFE])
        })
    }

    /// Moves past a welcome, but keeps it for a day, to be tried again ever less often.
    pub fn defer_welcome(&self, welcome: &proto::Welcome) -> Result<()> {
        let id = welcome.id.cast_signed();
        self.write(Lazy, |tx| {
            let sql = "INSERT INTO deferred_welcomes VALUES (?1, ?2, ?3, ?3)
                       ON CONFLICT DO UPDATE SET retry_at = ?3 + min(?3 - since, ?4)";
            run(tx, sql, params![id, welcome.encode_to_vec(), now(), HOUR])?;
            let sql = "DELETE FROM deferred_welcomes WHERE id = ? AND (since < ?
                       OR (SELECT sum(length(welcome)) FROM deferred_welcomes) > ?)";
            run(tx, sql, [id, now() - DAY, MAX_DEFERRED_BYTES])?;
            let sql = "UPDATE account SET welcome_cursor = max(welcome_cursor, ?)";
            run(tx, sql, [id])
        })
    }

    pub fn due_welcomes(&self) -> Result<Vec<proto::Welcome>> {
        let sql = "SELECT welcome FROM deferred_welcomes WHERE retry_at <= ? ORDER BY id";
        let due: Vec<Vec<u8>> = self.all(sql, [now()], |row| row.get(0))?;
        let decode = |bytes: Vec<u8>| proto::Welcome::decode(&bytes[..]).map_err(Error::storage);
        due.into_iter().map(decode).collect()
    }

    /// An inbox that we do not know has an empty log.
    pub fn log(&self, inbox_id: &str) -> Result<Log> {
        let sql = "SELECT log FROM logs WHERE inbox_id = ?";
        let packed: Option<Vec<u8>> = self.one(sql, [inbox_id], |row| row.get(0))?;
        packed.map_or(Ok(Log::default()), |packed| unpack(&packed))
    }

    pub fn save_log(&self, inbox_id: &str, log: &Log) -> Result<()> {
        let sql = "INSERT INTO logs VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET head = ?2, log = ?3 WHERE head < ?2";
        let head = log.head().cast_signed();
        self.execute(Lazy, sql, params![inbox_id, head, pack(log)?])
    }
}
