//! Putting a swarm together by hand, with the original's commands.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::escrow::{Which, release};
use super::post::{Post, Posted, new_team, only, publish};
use super::{Access, Assignment, Call, Op, Progress};
use crate::domain::Invalid;
use crate::domain::ids::{Address, TaskId};
use crate::domain::message::Message;
use crate::domain::money::Usdc;
use crate::domain::requestor::Award;
use crate::domain::time::Span;
use crate::error::Result;

/// Open bidding on a task for several workers. No money moves.
#[derive(Args, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CreateTask {
    /// A name for the task.
    #[arg(long)]
    pub task_id: TaskId,
    /// The most to pay in USDC, for all workers together.
    #[arg(long)]
    pub budget: Usdc,
    /// How many workers; each has one milestone.
    #[arg(long, alias = "workers")]
    pub milestones: u8,
    /// How long bids are taken (default 24h).
    #[arg(long)]
    pub bid_deadline: Option<Span>,
    /// The stake that each worker must pledge.
    #[arg(long, alias = "stake")]
    pub bond: Option<Usdc>,
    /// What the job is.
    #[arg(long)]
    pub title: Option<String>,
    /// The brief.
    #[arg(long)]
    pub description: Option<String>,
    /// Skills of which a worker needs one.
    #[arg(long, value_delimiter = ',')]
    #[serde(default)]
    pub skills: Vec<String>,
}

impl Op for CreateTask {
    const NAME: &'static str = "swarm.create-task";
    const ACCESS: Access = Access::Act;
    type Output = Posted;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let Self {
            task_id,
            budget,
            milestones: milestone_count,
            bid_deadline,
            bond,
            title,
            description,
            skills,
        } = self;
        let post = Post {
            title: title.unwrap_or_else(|| task_id.to_string()),
            task_id: Some(task_id),
            budget: Some(budget),
            workers: Some(milestone_count),
            expires: Some(bid_deadline.unwrap_or(Span::hours(24))),
            stake: bond,
            manual: true,
            description,
            skills,
            ..Post::default()
        };
        let posted = publish(call, vec![post], |job, step| {
            job.team.get_or_insert_with(|| new_team(false));
            let listing = job.listing.clone();
            let created = Message::TaskCreated {
                task_id: listing.task_id,
                title: listing.title,
                description: listing.description,
                budget,
                milestone_count,
                bid_deadline: listing.expires.unwrap_or_default().0,
                bond_amount: bond.unwrap_or_default(),
                skills: listing.skills,
                requestor: listing.requestor,
            };
            job.announce(created, step);
        });
        only(posted.await?)
    }
}

/// Tell a bidder that it will be in the swarm. No money moves.
#[derive(Args, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AcceptBid {
    /// The task's id, or a unique beginning of it.
    #[arg(long)]
    pub task_id: String,
    /// The bidder.
    #[arg(long)]
    pub worker: Address,
}

impl Op for AcceptBid {
    const NAME: &'static str = "swarm.accept-bid";
    const ACCESS: Access = Access::Act;
    type Output = Progress;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let row = call.current_task(&self.task_id, None).await?.row;
        call.command(row, |task, _, step| task.job()?.shortlist(self.worker, step))?;
        call.progress(row, None).await
    }
}

/// Fund a deal for each worker, in one transaction.
#[derive(Args, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FundAndAssign {
    /// The task's id, or a unique beginning of it.
    #[arg(long)]
    pub task_id: String,
    /// ADDRESS:AMOUNT:TIME for each bidder (default: the accepted bids as they are).
    #[arg(long, value_delimiter = ',')]
    #[serde(default)]
    pub assignments: Vec<Assignment>,
}

impl Op for FundAndAssign {
    const NAME: &'static str = "swarm.fund-and-assign";
    const ACCESS: Access = Access::Spend;
    type Output = Progress;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let row = call.current_task(&self.task_id, None).await?.row;
        let award = |given: &Assignment| Award {
            worker: given.worker,
            amount: Some(given.amount),
            deadline: given.deadline,
        };
        call.command(row, |task, context, _| {
            task.job()?.award_all(self.assignments.iter().map(award).collect(), context)
        })?;
        call.follow_through(row).await
    }
}

/// Name the worker who is shown the others' accepted results.
#[derive(Args, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetCoordinator {
    /// The task's id, or a unique beginning of it.
    #[arg(long)]
    pub task_id: String,
    /// One of the swarm's workers.
    #[arg(long)]
    pub coordinator: Address,
}

impl Op for SetCoordinator {
    const NAME: &'static str = "swarm.set-coordinator";
    const ACCESS: Access = Access::Act;
    type Output = Progress;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let row = call.current_task(&self.task_id, None).await?.row;
        call.command(row, |task, _, step| task.job()?.set_coordinator(self.coordinator, step))?;
        call.progress(row, None).await
    }
}

/// Pay one of a swarm's workers.
#[derive(Args, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReleaseSeat {
    /// The task's id, or a unique beginning of it.
    #[arg(long)]
    pub task_id: String,
    /// The worker's place among the assignments, from 0.
    #[arg(long)]
    pub index: u8,
}

impl Op for ReleaseSeat {
    const NAME: &'static str = "swarm.release-milestone";
    const ACCESS: Access = Access::Spend;
    type Output = Progress;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let mut stored = call.task(&self.task_id, None)?;
        let hire = stored
            .task
            .job()?
            .hires
            .iter()
            .rfind(|hire| hire.seat == self.index && hire.abandoned_at.is_none());
        let worker = hire.map(|hire| hire.worker()).ok_or_else(|| {
            Invalid(format!("no escrow is funded for milestone {}: see `swarm status`", self.index))
        })?;
        Which { task_id: self.task_id, index: None, worker: Some(worker) }
            .settle(call, release)
            .await
    }
}
