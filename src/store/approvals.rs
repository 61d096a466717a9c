//! Questions that wait for the owner.

use serde::{Deserialize, Serialize};

use super::columns::Json;
use super::{Db, TaskRow};
use crate::domain::display_as_json;
use crate::domain::ids::Hash;
use crate::domain::intent::Intent;
use crate::domain::time::Time;
use crate::error::Result;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub id: String,
    pub status: ApprovalStatus,
    /// Computed from the payload, never from what its proposer says of it.
    pub summary: String,
    pub reason: String,
    pub question: Question,
    pub task: Option<TaskRow>,
    pub created_at: Time,
    pub expires_at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Question {
    /// May the wallet sign exactly this?
    Sign(Intent),
    /// Is the result with this hash good?
    Result(Hash),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ApprovalStatus {
    Pending,
    /// Allowed, and not yet acted on.
    Approved,
    Used,
    Rejected,
    Expired,
    /// Events have made the question pointless.
    Moot,
}

display_as_json!(ApprovalStatus);

impl Question {
    pub fn digest(&self) -> Hash {
        match self {
            Self::Sign(intent) => intent.digest(),
            Self::Result(hash) => *hash,
        }
    }
}

impl Approval {
    pub fn new(
        question: Question,
        summary: String,
        reason: String,
        task: Option<TaskRow>,
        now: Time,
        expires_at: Time,
    ) -> Self {
        let id = format!("{:012x}", rand::random::<u64>() >> 16);
        Self {
            id,
            status: ApprovalStatus::Pending,
            summary,
            reason,
            question,
            task,
            created_at: now,
            expires_at,
        }
    }
}

const LIVE: &str = "SELECT approval FROM approvals INDEXED BY approvals_live WHERE status IN ('pending', 'approved')";

impl Db<'_> {
    pub fn save_approval(self, approval: &Approval) -> Result<()> {
        let sql = "INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET status = ?4, approval = ?5";
        let values = (
            &approval.id,
            approval.task,
            approval.question.digest().0,
            approval.status.to_string(),
            Json(approval),
        );
        self.run(sql, values).map(drop)
    }

    pub fn mark_approval(self, approval: &Approval, status: ApprovalStatus) -> Result<()> {
        self.save_approval(&Approval { status, ..approval.clone() })
    }

    pub fn approval(self, id: &str) -> Result<Option<Approval>> {
        self.json("SELECT approval FROM approvals WHERE id = ?", [id])
    }

    /// The pending or approved question with this digest.
    pub fn live_approval(self, digest: Hash) -> Result<Option<Approval>> {
        self.json(&format!("{LIVE} AND digest = ?"), [digest.0])
    }

    pub fn live_approvals(self) -> Result<Vec<Approval>> {
        self.jsons(&format!("{LIVE} ORDER BY rowid"), [])
    }

    pub fn live_approvals_of(self, task: TaskRow) -> Result<Vec<Approval>> {
        self.jsons(&format!("{LIVE} AND task = ?"), [task])
    }

    /// The newest, whatever became of them, oldest first.
    pub fn recent_approvals(self, limit: u32) -> Result<Vec<Approval>> {
        self.jsons("SELECT approval FROM (SELECT rowid AS row, approval FROM approvals ORDER BY row DESC LIMIT ?) ORDER BY row", [limit])
    }
}
