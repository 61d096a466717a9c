//! Taking over the original's tasks: from its `tasks.json`, or from TaskEscrowV3 alone.

use std::collections::BTreeMap;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::params::tidy;
use super::{Access, Call, Op};
use crate::domain::deal::Deal;
use crate::domain::ids::{Address, TaskId};
use crate::domain::listing::{LIFETIME, Listing};
use crate::domain::money::Usdc;
use crate::domain::requestor::{Choosing, Ending, Job};
use crate::domain::step::Step;
use crate::domain::task::{Role, Status, Task};
use crate::domain::terms::{Venue, original_key};
use crate::domain::time::Time;
use crate::domain::worker::Gig;
use crate::error::{Code, Result};
use crate::files;

/// Bring over the tasks of the JavaScript agent-swarm. It sends nothing, and can be repeated.
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Import {
    /// Its tasks.json (default: the one beside the config).
    #[arg(long, value_name = "FILE", value_parser = super::params::text_at)]
    pub tasks: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Imported {
    pub task_id: String,
    /// Absent if it was left out.
    pub status: Option<Status>,
    pub note: String,
}

#[derive(Deserialize)]
struct Log {
    tasks: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    id: TaskId,
    title: String,
    #[serde(default)]
    description: String,
    budget: Usdc,
    #[serde(default)]
    skills: Vec<String>,
    category: Option<String>,
    requestor: Address,
    status: String,
    created_at: Time,
}

impl Op for Import {
    const NAME: &'static str = "setup.import";
    const ACCESS: Access = Access::Owner;
    type Output = Vec<Imported>;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let beside_config = || files::read_text(&call.profile.folder().join("tasks.json"));
        let text = self.tasks.map_or_else(beside_config, Ok)?;
        let log: Log = serde_json::from_str(&text).map_err(|cause| {
            let cause = files::without_keys(&cause.to_string());
            Code::InvalidInput.because(format!("that is not the original's tasks.json: {cause}"))
        })?;
        tokio::try_join!(call.chain.check_id(), call.refresh(&[]))?;
        let mut imported = Vec::new();
        for (task_id, record) in log.tasks {
            imported.push(match import(call, record).await {
                Ok((status, note)) => Imported { task_id, status: Some(status), note: note.into() },
                Err(error) if error.code == Code::InvalidInput => {
                    Imported { task_id, status: None, note: format!("left out: {error}") }
                }
                Err(error) => return Err(error),
            });
        }
        Ok(imported)
    }
}

async fn import(call: &Call, record: Value) -> Result<(Status, &'static str)> {
    let left_out = |why: &dyn std::fmt::Display| Code::InvalidInput.because(why);
    let record: Record = serde_path_to_error::deserialize(record).map_err(|why| left_out(&why))?;
    if record.requestor != call.me {
        return Err(left_out(&format!("it belongs to {}", record.requestor)));
    }
    if let Some(known) = call.store.read(|db| db.task_of(Role::Requestor, call.me, &record.id))? {
        return Ok((known.task.summary(call.now()).status, "here already"));
    }
    // The chain comes first: the original can fund a task and still record it as open.
    let deal = deal_on_chain(call, &record.id).await?;
    let expires = record.created_at + LIFETIME;
    let listing = Listing {
        title: record.title,
        description: record.description,
        skills: tidy(&record.skills),
        category: record.category,
        ..Listing::bare(record.id, call.me, record.budget)
    };
    let (job, note) = match deal {
        Some(deal) if deal.terms.requestor == call.me => {
            let note = if deal.is_live() {
                "funded: settle it with `escrow release` or `escrow refund`"
            } else {
                "settled"
            };
            (Job { knows_spec: true, ..funded_job(listing, deal, call.now()) }, note)
        }
        Some(_) => return Err(left_out(&"another wallet has its id in TaskEscrowV3")),
        None => {
            let (ended, note) = match record.status.as_str() {
                "open" if call.now() < expires => (None, "open for new bids"),
                "open" => (Some(Ending::Expired), "over a week old: post it again"),
                "cancelled" => (Some(Ending::Cancelled), "never funded"),
                _ => return Err(left_out(&"TaskEscrowV3 has no escrow for it")),
            };
            listing.validate()?;
            let listing = Listing { expires: Some(expires), ..listing };
            let board = call.settings().boards.first().cloned();
            (Job { ended, ..Job::new(listing, board, Choosing::First, record.created_at) }, note)
        }
    };
    Ok((keep(call, Task::Requestor(job))?, note))
}

/// A task's deal in TaskEscrowV3, whoever its parties are.
pub(super) async fn deal_on_chain(call: &Call, task: &TaskId) -> Result<Option<Deal>> {
    let view = call.chain.read_original(original_key(task)).await?;
    let terms = view.as_ref().and_then(|view| view.terms.clone());
    // Its time of change stays at zero, so that old money does not count against today's limits.
    Ok(terms.map(|terms| Deal { view, ..Deal::new(&call.market, Venue::Original, task, terms) }))
}

/// Makes a task of our deal in TaskEscrowV3, if no task here has this whole name.
pub(super) async fn adopt_if_unknown(call: &Call, name: &str) -> Result<()> {
    let is_known =
        |id: &TaskId| call.store.read(|db| Ok(!db.tasks_called(id.as_str())?.is_empty()));
    let Ok(id) = name.trim().parse::<TaskId>() else {
        return Ok(());
    };
    if is_known(&id)? {
        return Ok(());
    }
    let Some(deal) = deal_on_chain(call, &id).await? else {
        return Ok(());
    };
    let listing = Listing::bare(id.clone(), deal.terms.requestor, deal.terms.total());
    let task = if deal.terms.requestor == call.me {
        Task::Requestor(funded_job(listing, deal, call.now()))
    } else if deal.terms.worker == call.me {
        Task::Worker(Gig::recovered(listing, deal, &mut Step::default()))
    } else {
        // Otherwise the name could be taken for the beginning of another task's.
        return Err(Code::NotFound
            .because(format!("{id} is a deal between others in TaskEscrowV3"))
            .hint("read it with `original status`"));
    };
    // Another caller may have got here while the chain was being read.
    if is_known(&id)? { Ok(()) } else { keep(call, task).map(drop) }
}

/// The request for the deal's papers is dropped, since the original would not answer it.
fn funded_job(listing: Listing, deal: Deal, now: Time) -> Job {
    Job::recovered(listing, vec![deal], now, &mut Step::default())
}

fn keep(call: &Call, task: Task) -> Result<Status> {
    call.change(|engine| {
        let stored = engine.create(task.role(), |_, step| {
            step.note("imported", "taken over from the original", Value::Null);
            Ok(task)
        })?;
        Ok(stored.task.summary(engine.now).status)
    })
}
