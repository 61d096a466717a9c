//! Looking at tasks.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::deals::DealLine;
use super::listing::BidLine;
use super::{Access, Call, Op};
use crate::domain::ids::TaskId;
use crate::domain::listing::Acceptance;
use crate::domain::task::{Role, Status, Summary, Task};
use crate::error::Result;
use crate::store::Notice;

pub(super) const DEFAULT_LIMIT: u32 = 1000;

/// List your tasks as last seen, oldest first. It uses no network.
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    /// Only those in which you are the requestor, the worker or the arbiter.
    #[arg(long, value_parser = by_name::<Role>)]
    pub role: Option<Role>,
    /// Only those with this status, such as open, in-progress or paid.
    #[arg(long, value_parser = by_name::<Status>)]
    pub status: Option<Status>,
    /// How many of the newest (default 1000).
    #[arg(long)]
    pub limit: Option<u32>,
}

pub(super) fn by_name<T: serde::de::DeserializeOwned>(name: &str) -> serde_json::Result<T> {
    serde_json::from_value(name.into())
}

impl Op for List {
    const NAME: &'static str = "task.list";
    const ACCESS: Access = Access::Read;
    type Output = Vec<Summary>;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        let mut tasks =
            call.store.read(|db| db.summaries(self.role, self.status, limit.saturating_add(1)))?;
        if tasks.len() > limit as usize {
            tasks.remove(0);
            call.warn(format!("these are the newest {limit}; raise --limit for more"));
        }
        Ok(tasks)
    }
}

/// Show a task as last seen: its brief, bids, deals and timeline.
#[derive(Args, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Show {
    /// The task's id, or a unique beginning of it.
    #[arg(long)]
    pub task_id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(flatten)]
    pub summary: Summary,
    pub description: String,
    pub skills: Vec<String>,
    #[serde(flatten)]
    pub acceptance: Acceptance,
    pub parent: Option<TaskId>,
    /// The beginning of the latest result's text.
    pub result: Option<String>,
    pub bids: Vec<BidLine>,
    pub deals: Vec<DealLine>,
    pub timeline: Vec<Notice>,
}

impl Op for Show {
    const NAME: &'static str = "task.show";
    const ACCESS: Access = Access::Read;
    type Output = Details;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let stored = call.task(&self.task_id, None)?;
        let (task, listing) = (&stored.task, stored.task.listing());
        let job = if let Task::Requestor(job) = task { Some(job) } else { None };
        let latest = super::results::held(task).pop();
        let result = latest
            .and_then(|held| call.store.read(|db| db.bundle(stored.row, Some(held.hash))).ok());
        Ok(Details {
            summary: task.summary(call.now()),
            description: listing.description.clone(),
            skills: listing.skills.clone(),
            acceptance: listing.acceptance.clone(),
            parent: job.and_then(|job| job.parent.clone()),
            result: result.map(|result| crate::domain::clip(result.text(), 2000)),
            bids: job.iter().flat_map(|job| &job.bids).map(BidLine::from).collect(),
            deals: DealLine::all(task, &call.market),
            timeline: call.store.read(|db| db.timeline(stored.row))?,
        })
    }
}
