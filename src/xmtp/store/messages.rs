//! What waits for the caller, and what waits for the node.

use alloy::primitives::Address;
use rusqlite::params;

use super::Durability::Lazy;
use super::{Store, run, unsigned};
use crate::xmtp::content::digest;
use crate::xmtp::{GroupId, Incoming, Result};

/// The outbox rows whose ciphertext the node may not have.
const UNSENT: &str = "FROM unsent CROSS JOIN outbox USING (seq) WHERE digest IS NOT NULL";

pub struct OwnCommit {
    pub data: Vec<u8>,
    pub invitations: Vec<u8>,
    /// The id under which it came back, once it has won its epoch.
    pub won_at: Option<u64>,
}

impl Store {
    pub fn pending(&self, limit: usize) -> Result<Vec<Incoming>> {
        let sql = "SELECT seq, id, group_id, sender_inbox, sender_addresses, sent_ns, text
                   FROM incoming ORDER BY seq LIMIT ?";
        self.all(sql, [i64::try_from(limit).unwrap_or(i64::MAX)], |row| {
            let (addresses, _) = row.get_ref(4)?.as_blob()?.as_chunks::<20>();
            Ok(Incoming {
                seq: unsigned(row, 0)?,
                id: row.get(1)?,
                group: row.get(2)?,
                sender_inbox: row.get(3)?,
                sender_addresses: addresses.iter().map(Address::from).collect(),
                sent_ns: unsigned(row, 5)?,
                text: row.get(6)?,
            })
        })
    }

    pub fn pending_sizes(&self, limit: usize) -> Result<Vec<usize>> {
        let sql = "SELECT octet_length(text) FROM incoming ORDER BY seq LIMIT ?";
        self.all(sql, [i64::try_from(limit).unwrap_or(i64::MAX)], |row| {
            Ok(row.get::<_, u32>(0)? as usize)
        })
    }

    pub fn acknowledge(&self, through_seq: u64) -> Result<()> {
        let through = i64::try_from(through_seq).unwrap_or(i64::MAX);
        self.execute(Lazy, "DELETE FROM incoming WHERE seq <= ?", [through])
    }

    /// Whether any text of ours has yet to come back from the node.
    pub fn awaits_echo(&self, id: &GroupId) -> Result<bool> {
        self.exists("SELECT 1 FROM outbox WHERE group_id = ?", [id])
    }

    /// The outbox row that `ciphertext` belongs to.
    pub fn own_message(&self, id: &GroupId, ciphertext: &[u8]) -> Result<Option<i64>> {
        let sql = "SELECT seq FROM outbox WHERE group_id = ? AND digest = ?";
        self.one(sql, params![id, digest(&[ciphertext])], |row| row.get(0))
    }

    /// The rows that have to be encrypted again, with their plaintext.
    pub fn late_messages(&self, id: &GroupId) -> Result<Vec<(i64, Vec<u8>)>> {
        let sql = "SELECT seq, plaintext FROM outbox
                   WHERE group_id = ? AND digest IS NULL ORDER BY seq";
        self.all(sql, [id], |row| row.try_into())
    }

    /// Rows to post, with their ciphertext.
    pub fn unsent(&self, id: &GroupId) -> Result<Vec<(i64, Vec<u8>)>> {
        let sql = format!("SELECT seq, ciphertext {UNSENT} AND group_id = ? ORDER BY unsent.seq");
        self.all(&sql, [id], |row| row.try_into())
    }

    pub fn set_posted(&self, rows: &[i64]) -> Result<()> {
        self.write(Lazy, |tx| {
            (rows.iter()).try_for_each(|seq| run(tx, "DELETE FROM unsent WHERE seq = ?", [seq]))
        })
    }

    /// The groups with a commit, a welcome or a text to send.
    pub fn unfinished_groups(&self) -> Result<Vec<GroupId>> {
        let sql = format!(
            "SELECT id FROM groups WHERE health IN ('ok', 'unreadable') AND id IN (
                 SELECT group_id FROM commits
                 UNION SELECT group_id FROM outbox WHERE digest IS NULL
                 UNION SELECT group_id {UNSENT})"
        );
        self.all(&sql, [], |row| row.get(0))
    }

    pub fn own_commit(&self, id: &GroupId) -> Result<Option<OwnCommit>> {
        let sql = "SELECT data, invitations, won_at FROM commits WHERE group_id = ?";
        self.one(sql, [id], |row| {
            Ok(OwnCommit {
                data: row.get(0)?,
                invitations: row.get(1)?,
                won_at: row.get::<_, Option<i64>>(2)?.map(i64::cast_unsigned),
            })
        })
    }

    pub fn delete_own_commit(&self, id: &GroupId) -> Result<()> {
        self.execute(Lazy, "DELETE FROM commits WHERE group_id = ?", [id])
    }
}
