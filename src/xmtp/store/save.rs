//! Saving a group: its keys, its cursor and what they produced, in one transaction.

use std::collections::BTreeSet;

use rusqlite::{Transaction, params};
use serde::{Deserialize, Serialize};

use super::groups::extend_follow;
use super::{Durability, Store, run};
use crate::xmtp::content::digest;
use crate::xmtp::mls::context::{Context, Role};
use crate::xmtp::mls::memory::{Change, pack};
use crate::xmtp::{DAY, GroupId, Health, Incoming, Result, now};

/// How long a new group is followed unless the caller says otherwise.
const DEFAULT_FOLLOW: i64 = DAY;

/// Where we stand in a group, apart from its MLS state.
pub struct Progress {
    pub health: Health,
    /// Every message up to this id has been read.
    pub cursor: u64,
    /// When our keys in the group are next replaced.
    pub rekey_at: i64,
    pub record: Record,
}

impl Progress {
    /// The id of the last message read, by any route.
    pub fn furthest(&self) -> u64 {
        *self.record.streamed.last().unwrap_or(&self.cursor)
    }
}

/// The part of [`Progress`] that no query looks at.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// Messages past the cursor that a stream brought. A stream may skip some, so only a query
    /// moves the cursor.
    pub streamed: BTreeSet<u64>,
    /// The cursor that our welcome gave.
    pub joined_at: u64,
    /// A text of ours from an earlier epoch than this would no longer reach everyone.
    pub readable_from: u64,
    /// The epoch, leaf and key of recent senders whose leaf has changed since, oldest first.
    pub former_keys: Vec<(u64, u32, Vec<u8>)>,
    /// Our sending keys for this epoch have been used before: the database is an old copy.
    pub keys_spent: bool,
}

/// Something that has to reach the disk together with the group's keys.
pub enum Write {
    /// A new group, or a new start in one that we knew. `welcome` is its fingerprint and size.
    Begin {
        added_by: String,
        welcome: Option<([u8; 32], usize)>,
    },
    Context(Box<Context>),
    Received(Incoming),
    Queued {
        key_digest: [u8; 32],
        plaintext: Vec<u8>,
        ciphertext: Vec<u8>,
    },
    Encrypted(i64, Vec<u8>),
    Delivered(i64),
    Late(i64),
    Doubtful(i64),
    /// The group is readable after all, so what we sent meanwhile was too.
    Reassured,
    /// Nothing in the outbox can be read as it is encrypted.
    AllLate,
    Staged {
        commit: Vec<u8>,
        invitations: Vec<u8>,
    },
    Won(u64),
    Lost,
}

impl Write {
    /// The others can all be redone from the network's log. These either hand something to the
    /// caller or use up a key, which must never be used again.
    fn must_sync(&self) -> bool {
        use Write::{Begin, Encrypted, Queued, Received, Staged};
        matches!(self, Begin { .. } | Received(_) | Queued { .. } | Encrypted(..) | Staged { .. })
    }
}

impl Store {
    pub fn save_group(
        &self,
        id: &GroupId,
        progress: &Progress,
        changes: &[Change],
        writes: &[Write],
    ) -> Result<()> {
        let durability = match writes.iter().any(Write::must_sync) {
            true => Durability::Synced,
            false => Durability::Lazy,
        };
        let record = pack(&progress.record)?;
        self.write(durability, |tx| {
            for write in writes {
                apply(tx, id, write)?;
            }
            for (key, value) in changes {
                let sql = match value {
                    Some(_) => {
                        "INSERT INTO mls VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3"
                    }
                    None => "DELETE FROM mls WHERE group_id = ? AND key = ? AND ? IS NULL",
                };
                run(tx, sql, params![id, key, value])?;
            }
            if progress.health == Health::Removed {
                run(tx, "DELETE FROM mls WHERE group_id = ?", [id])?;
                run(tx, "DELETE FROM commits WHERE group_id = ?", [id])?;
            }
            let (health, reason) = progress.health.columns();

            let [cursor, streamed] = [progress.cursor, progress.furthest()].map(u64::cast_signed);
            let sql = "UPDATE groups SET health = ?, reason = ?, cursor = ?, streamed = ?,
                       rekey_at = ?, record = ? WHERE id = ?";
            let rekey_at = progress.rekey_at;
            run(tx, sql, params![health, reason, cursor, streamed, rekey_at, record, id])
        })
    }

    pub fn has_seen(&self, digest: &[u8; 32]) -> Result<bool> {
        self.exists("SELECT 1 FROM seen WHERE digest = ?", [short(digest)])
    }
}

fn apply(tx: &Transaction, id: &GroupId, write: &Write) -> rusqlite::Result<()> {
    match write {
        Write::Begin { added_by, welcome } => begin(tx, id, added_by, *welcome),
        Write::Context(context) => set_context(tx, id, context),
        Write::Received(text) => receive(tx, text),
        Write::Queued { key_digest, plaintext, ciphertext } => {
            see(tx, key_digest)?;
            extend_follow(tx, id, 0, true)?;
            let sql = "INSERT INTO outbox (group_id, key_digest, digest, queued_at, plaintext)
                       VALUES (?, ?, ?, unixepoch(), ?)";
            run(tx, sql, params![id, short(key_digest), digest(&[ciphertext]), plaintext])?;
            let sql = "INSERT INTO unsent VALUES (last_insert_rowid(), ?)";
            run(tx, sql, [ciphertext])
        }
        Write::Encrypted(seq, ciphertext) => {
            let sql = "UPDATE outbox SET digest = ?, doubtful = 0 WHERE seq = ?";
            run(tx, sql, params![digest(&[ciphertext]), seq])?;
            let sql = "REPLACE INTO unsent SELECT seq, ? FROM outbox WHERE seq = ?";
            run(tx, sql, params![ciphertext, seq])
        }
        Write::Delivered(seq) => run(tx, "DELETE FROM outbox WHERE seq = ?", [seq]),
        Write::Late(seq) => run(tx, "UPDATE outbox SET digest = NULL WHERE seq = ?", [seq]),
        Write::Doubtful(seq) => run(tx, "UPDATE outbox SET doubtful = 1 WHERE seq = ?", [seq]),
        Write::Reassured => run(tx, "DELETE FROM outbox WHERE group_id = ? AND doubtful", [id]),
        Write::AllLate => {
            let sql = "UPDATE outbox SET digest = NULL, doubtful = 0 WHERE group_id = ?";
            run(tx, sql, [id])
        }
        Write::Staged { commit, invitations } => {
            extend_follow(tx, id, 0, true)?;
            let sql = "INSERT INTO commits VALUES (?, NULL, ?, ?)";
            run(tx, sql, params![id, commit, invitations])
        }
        Write::Won(at) => {
            let sql = "UPDATE commits SET won_at = ? WHERE group_id = ?";
            run(tx, sql, params![at.cast_signed(), id])
        }
        Write::Lost => {
            let sql = "DELETE FROM commits WHERE group_id = ? AND won_at IS NULL";
            run(tx, sql, [id])
        }
    }
}

fn begin(
    tx: &Transaction,
    id: &GroupId,
    added_by: &str,
    welcome: Option<([u8; 32], usize)>,
) -> rusqlite::Result<()> {
    let sql = "INSERT INTO groups (id, added_by, welcome_bytes) VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET added_by = ?2, welcome_bytes = ?3, rest_until = 0";
    let bytes = welcome.map_or(0, |(_, bytes)| bytes as i64);
    run(tx, sql, params![id, added_by, bytes])?;
    for table in ["mls", "commits", "heals"] {
        run(tx, &format!("DELETE FROM {table} WHERE group_id = ?"), [id])?;
    }
    if let Some((fingerprint, _)) = welcome {
        see(tx, &fingerprint)?;
    }
    apply(tx, id, &Write::AllLate)?;
    extend_follow(tx, id, now() + DEFAULT_FOLLOW, welcome.is_none())
}

fn set_context(tx: &Transaction, id: &GroupId, context: &Context) -> rusqlite::Result<()> {
    let sql = "UPDATE groups SET name = ? WHERE id = ?";
    run(tx, sql, params![context.name(), id])?;
    run(tx, "DELETE FROM members WHERE group_id = ?", [id])?;
    for (inbox_id, sequence_id) in &context.members {
        let sequence_id = i64::try_from(*sequence_id).unwrap_or(i64::MAX);
        let admin = context.role(inbox_id) >= Role::Admin;
        let sql = "INSERT INTO members VALUES (?, ?, ?, ?)";
        run(tx, sql, params![id, inbox_id, sequence_id, admin])?;
    }
    Ok(())
}

fn receive(tx: &Transaction, text: &Incoming) -> rusqlite::Result<()> {
    // With the sender in it, nobody can suppress another's message by sending it first.
    if !see(tx, &digest(&[&text.id, text.sender_inbox.as_bytes()]))? {
        return Ok(());
    }
    let addresses: Vec<u8> = text.sender_addresses.iter().flat_map(|a| a.0).collect();
    let (sender, sent_ns) = (&text.sender_inbox, text.sent_ns.cast_signed());
    let sql = "INSERT INTO incoming VALUES (NULL, ?, ?, ?, ?, ?, ?)";
    run(tx, sql, params![text.id, text.group, sender, addresses, sent_ns, text.text])
}

/// Returns whether the digest is new.
fn see(tx: &Transaction, digest: &[u8; 32]) -> rusqlite::Result<bool> {
    let sql = "INSERT OR IGNORE INTO seen VALUES (?, unixepoch())";
    Ok(tx.prepare_cached(sql)?.execute([short(digest)])? > 0)
}

/// Half a digest is plenty, and halves the pages that a batch touches.
fn short(digest: &[u8; 32]) -> &[u8] {
    &digest[..16]
}
