//! The questions that wait for the owner.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Call, Op};
use crate::domain::ids::{Hash, TaskId};
use crate::domain::time::Time;
use crate::error::Result;
use crate::store::{Approval, ApprovalStatus, Question};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub id: String,
    /// `spend` or `result`.
    pub kind: String,
    pub status: ApprovalStatus,
    pub summary: String,
    pub reason: String,
    pub task_id: Option<TaskId>,
    pub expires_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tx_hash: Option<Hash>,
}

pub(super) fn describe(call: &Call, approval: Approval) -> Result<Pending> {
    let task = approval.task.map(|row| call.store.read(|db| db.task(row))).transpose()?;
    let has_lapsed =
        approval.status == ApprovalStatus::Pending && approval.expires_at <= call.now();
    Ok(Pending {
        id: approval.id,
        kind: if matches!(approval.question, Question::Sign(_)) { "spend" } else { "result" }
            .into(),
        status: if has_lapsed { ApprovalStatus::Expired } else { approval.status },
        summary: approval.summary,
        reason: approval.reason,
        task_id: task.map(|stored| stored.task.listing().task_id.clone()),
        expires_at: Some(approval.expires_at).filter(|at| *at < Time::NEVER),
        tx_hash: None,
    })
}

/// List what waits for your yes or no.
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    /// Include the last hundred, whatever became of them.
    #[arg(long)]
    #[serde(default)]
    pub all: bool,
}

impl Op for List {
    const NAME: &'static str = "approvals.list";
    const ACCESS: Access = Access::Read;
    type Output = Vec<Pending>;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let approvals = call
            .store
            .read(|db| if self.all { db.recent_approvals(100) } else { db.live_approvals() })?;
        let mut described = approvals
            .into_iter()
            .map(|approval| describe(call, approval))
            .collect::<Result<Vec<_>>>()?;
        described.retain(|pending| self.all || pending.status != ApprovalStatus::Expired);
        Ok(described)
    }
}

async fn answer(call: &Call, id: &str, approve: bool) -> Result<Pending> {
    let (approval, receipt) = call.resolve(id, approve, &call.caller.name).await?;
    Ok(Pending { tx_hash: receipt.map(|receipt| receipt.tx_hash), ..describe(call, approval)? })
}

/// Say yes to exactly what a question describes, once.
#[derive(Args, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Approve {
    /// From `approvals list`.
    pub id: String,
}

impl Op for Approve {
    const NAME: &'static str = "approvals.approve";
    const ACCESS: Access = Access::Owner;
    type Output = Pending;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        answer(call, &self.id, true).await
    }
}

/// Say no.
#[derive(Args, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reject {
    /// From `approvals list`.
    pub id: String,
}

impl Op for Reject {
    const NAME: &'static str = "approvals.reject";
    const ACCESS: Access = Access::Owner;
    type Output = Pending;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        answer(call, &self.id, false).await
    }
}
