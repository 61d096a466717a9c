//! The owner's answers. Every channel ends in [`Node::resolve`].

use serde_json::json;

use super::Node;
use crate::chain::Receipt;
use crate::domain::intent::Intent;
use crate::domain::step::{Event, Refusal, RefusalKind};
use crate::error::{Code, Result};
use crate::store::{Approval, ApprovalStatus, AuditEntry, Question, Request};

impl Node {
    /// Records the first answer to a question, and acts on it. `by` names who answered.
    pub async fn resolve(
        &self,
        id: &str,
        approve: bool,
        by: &str,
    ) -> Result<(Approval, Option<Receipt>)> {
        self.refresh(&[]).await?;
        let approval = self.change(|engine| {
            let unknown = || {
                Code::NotFound
                    .because(format!("there is no question {id:?}"))
                    .hint("see `approvals list`")
            };
            let approval = engine.db.approval(id)?.ok_or_else(unknown)?;
            let status = if approval.status == ApprovalStatus::Pending
                && approval.expires_at <= engine.now
            {
                ApprovalStatus::Expired
            } else {
                approval.status
            };
            if status != ApprovalStatus::Pending {
                return Err(Code::AlreadyExists
                    .because(format!("that question is closed ({status}), so nothing was done")));
            }
            let (status, event) = match (&approval.question, approve) {
                (Question::Sign(_), true) => (ApprovalStatus::Approved, None),
                (Question::Sign(intent), false) => {
                    let refusal =
                        Refusal { reason: "the owner said no".into(), kind: RefusalKind::Owner };
                    (
                        ApprovalStatus::Rejected,
                        Some(Event::Refused { intent: Some(intent.clone()), refusal }),
                    )
                }
                (Question::Result(result), accept) => {
                    let status =
                        if accept { ApprovalStatus::Used } else { ApprovalStatus::Rejected };
                    (status, Some(Event::Reviewed { result: *result, accept }))
                }
            };
            engine.db.mark_approval(&approval, status)?;
            if let (Some(row), Some(event)) = (approval.task, event) {
                engine.apply(engine.db.task(row)?, event)?;
            }
            let verb = if approve { "approved" } else { "rejected" };
            engine.db.audit(&AuditEntry::new(
                engine.now,
                "approval",
                approval.summary.clone(),
                "applied",
                Some(format!("{verb} by {by}")),
            ))?;
            engine.announce(
                "resolved",
                format!("{verb}: {}", approval.summary),
                json!({ "approvalId": approval.id, "approved": approve }),
            )?;
            Ok(Approval { status, ..approval })
        })?;
        let receipt = self.act_on(&approval).await?;
        Ok((self.store.read(|db| db.approval(id))?.unwrap_or(approval), receipt))
    }

    /// Does what an answer allows. Repeating it is safe, since the guard uses an approval once.
    pub(super) async fn act_on(&self, approval: &Approval) -> Result<Option<Receipt>> {
        match (&approval.question, approval.task) {
            (Question::Sign(intent), task)
                if approval.status == ApprovalStatus::Approved
                    && !matches!(intent, Intent::Open { .. }) =>
            {
                let receipt = self
                    .transact(Request {
                        intent: intent.clone(),
                        task,
                        approval: Some(approval.id.clone()),
                    })
                    .await?;
                let _ = self.flush().await;
                Ok(Some(receipt))
            }
            (_, Some(row)) => {
                let _ = self.catch_up().await;
                self.refresh(&[row]).await?;
                self.advance(row).await
            }
            (_, None) => Ok(None),
        }
    }
}
