//! Requests to be re-added: ours, and those of others.

use std::collections::BTreeSet;

use rusqlite::params;

use super::Durability::{Lazy, Synced};
use super::Store;
use crate::xmtp::mls::Leaf;
use crate::xmtp::{DAY, GroupId, MINUTE, Result, now};

/// The wait after our first request. It doubles each time, up to a day.
const FIRST_WAIT: i64 = 5 * MINUTE;
/// One installation can cost us a commit this often.
const ANSWER_INTERVAL: i64 = 5 * MINUTE;

pub struct HealRequest {
    pub from: Leaf,
    /// We have begun to answer it, by removing its inbox.
    pub evicted: bool,
}

impl Store {
    pub fn may_ask_to_heal(&self, id: &GroupId) -> Result<bool> {
        let sql = "SELECT 1 FROM heals WHERE group_id = ? AND next_at > ?";
        Ok(!self.exists(sql, params![id, now()])?)
    }

    /// Notes whose welcome may replace the state that we have for a group.
    pub fn set_healers(&self, id: &GroupId, admins: &BTreeSet<String>) -> Result<()> {
        let admins = serde_json::Value::from_iter(admins.iter().cloned());
        let sql = "INSERT INTO heals (group_id, admins) VALUES (?1, ?2)
                   ON CONFLICT DO UPDATE SET admins = ?2";
        self.execute(Synced, sql, params![id, admins])
    }

    pub fn is_healer(&self, id: &GroupId, inbox_id: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM members WHERE group_id = ?1 AND inbox_id = ?2 AND admin
                   UNION SELECT 1 FROM heals, json_each(admins) WHERE group_id = ?1 AND value = ?2";
        self.exists(sql, params![id, inbox_id])
    }

    pub fn note_asked_to_heal(&self, id: &GroupId) -> Result<()> {
        let sql = "UPDATE heals SET attempts = attempts + 1,
                   next_at = unixepoch() + min(? << min(attempts, 16), ?) WHERE group_id = ?";
        self.execute(Lazy, sql, params![FIRST_WAIT, DAY, id])
    }

    /// Keeps a request only if it comes from a member of a group that we administer.
    pub fn add_heal_request(&self, id: &GroupId, from: &Leaf, own_inbox: &str) -> Result<()> {
        let sql = "INSERT INTO heal_requests (group_id, installation, inbox_id)
                   SELECT group_id, ?3, inbox_id FROM members WHERE group_id = ?1 AND inbox_id = ?2
                   AND (SELECT admin FROM members WHERE group_id = ?1 AND inbox_id = ?4)
                   ON CONFLICT DO UPDATE SET open = 1";
        self.execute(Lazy, sql, params![id, from.inbox_id, from.key, own_inbox])
    }

    pub fn groups_asked_to_heal(&self) -> Result<Vec<GroupId>> {
        let sql = "SELECT DISTINCT group_id FROM heal_requests WHERE open AND not_before <= ?";
        self.all(sql, [now()], |row| row.get(0))
    }

    pub fn heal_requests(&self, id: &GroupId) -> Result<Vec<HealRequest>> {
        let sql = "SELECT inbox_id, installation, evicted FROM heal_requests
                   WHERE group_id = ? AND open AND not_before <= ?";
        self.all(sql, params![id, now()], |row| {
            let (inbox_id, key, evicted) = row.try_into()?;
            let from = Leaf { inbox_id, key };
            Ok(HealRequest { from, evicted })
        })
    }

    pub fn set_evicted(&self, id: &GroupId, from: &Leaf) -> Result<()> {
        let sql = "UPDATE heal_requests SET evicted = 1 WHERE group_id = ? AND installation = ?";
        self.execute(Synced, sql, params![id, from.key])
    }

    pub fn close_heal_request(&self, id: &GroupId, from: &Leaf) -> Result<()> {
        let sql = "UPDATE heal_requests SET open = 0, evicted = 0, not_before = ?
                   WHERE group_id = ? AND installation = ?";
        self.execute(Lazy, sql, params![now() + ANSWER_INTERVAL, id, from.key])
    }

    /// An inbox that is removed on purpose must not come back through a half-done answer.
    pub fn delete_heal_requests(&self, id: &GroupId, inbox_id: &str) -> Result<()> {
        let sql = "DELETE FROM heal_requests WHERE group_id = ? AND inbox_id = ?";
        self.execute(Synced, sql, params![id, inbox_id])
    }
}
