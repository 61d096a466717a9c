//! Getting intents mined, one transaction at a time, and their outcomes back to the tasks.

use std::collections::VecDeque;

use super::Node;
use crate::chain::Receipt;
use crate::domain::intent::Intent;
use crate::domain::step::{Event, Refusal, RefusalKind};
use crate::error::{Code, Error, Result};
use crate::store::{Request, Signed, TaskRow};

type Outcome = (Request, Result<Receipt>);

/// Marks tasks as having a transaction in the making, so that nothing withdraws it meanwhile.
struct Signing<'a>(&'a Node, Vec<TaskRow>);

impl<'a> Signing<'a> {
    fn new(node: &'a Node, requests: &[Request]) -> Self {
        let rows: Vec<_> = requests.iter().filter_map(|request| request.task).collect();
        // Waits out a change that began before the mark, so that the caller then sees it.
        let _in_order = super::lock(&node.changing);
        node.live().signing.extend(&rows);
        Self(node, rows)
    }
}

impl Drop for Signing<'_> {
    fn drop(&mut self) {
        self.0.live().signing.retain(|row| !self.1.contains(row));
    }
}

pub(super) fn refusal(error: &Error) -> Refusal {
    let kind = match (error.code, error.payee) {
        (_, Some(payee)) => RefusalKind::Payee(payee),
        (Code::Reverted, _) => RefusalKind::Contract,
        (Code::NotApproved, _) => RefusalKind::Owner,
        _ => RefusalKind::ForNow,
    };
    Refusal { reason: error.to_string(), kind }
}

impl Node {
    /// Has one intent judged, signed and mined. A task that has moved on meanwhile, so that the
    /// intent no longer applies, gives `AlreadyExists`.
    pub async fn transact(&self, request: impl Into<Request>) -> Result<Receipt> {
        let outcome = self.transact_all(vec![request.into()]).await.pop();
        outcome.map_or_else(
            || Err(Code::Storage.because("the request was lost")),
            |(_, outcome)| outcome,
        )
    }

    /// The same for requests that batch. With none, it only sees a pending transaction through.
    pub(super) async fn transact_all(&self, mut requests: Vec<Request>) -> Vec<Outcome> {
        let _turn = self.turns.signing.lock().await;
        let mut outcomes = Vec::new();
        match self.finish_pending().await {
            // Asking again for what an interrupted run had sent is the same payment, not another.
            Ok(earlier) => {
                for (sent, outcome) in earlier {
                    let repeats = requests
                        .extract_if(.., |request| request.intent.digest() == sent.intent.digest());
                    outcomes.extend(repeats.map(|request| (request, outcome.clone())));
                }
            }
            Err(error) => {
                return requests.into_iter().map(|request| (request, Err(error.clone()))).collect();
            }
        }
        let blocked = self
            .store
            .read(|db| db.pending_transaction())
            .map_or(true, |pending| pending.is_some());
        if blocked {
            let error = Code::Busy
                .because("an earlier transaction is still pending, so nothing new was signed")
                .hint("see `status`, and try again");
            outcomes.extend(requests.drain(..).map(|request| (request, Err(error.clone()))));
        }
        let mut batches = VecDeque::from([requests]);
        while let Some(batch) = batches.pop_front().filter(|batch| !batch.is_empty()) {
            let mut attempt = self.attempt(batch).await;
            // One bad apple must not spoil the rest, so each then goes alone.
            batches.extend(attempt.apart.drain(..).map(|request| vec![request]));
            let is_stuck = attempt.outcomes.iter().any(|(_, outcome)| {
                outcome.as_ref().is_err_and(|error| error.code == Code::OutcomeUnknown)
            });
            outcomes.append(&mut attempt.outcomes);
            if is_stuck {
                let waiting = batches.drain(..).flatten();
                outcomes.extend(waiting.map(|request| {
                    (request, Err(Code::Busy.because("an earlier transaction is still pending")))
                }));
            }
        }
        outcomes
    }

    async fn finish_pending(&self) -> Result<Vec<Outcome>> {
        match self.store.read(|db| db.pending_transaction())? {
            Some(signed) => {
                Ok(self.see_through(Signing::new(self, &signed.requests), signed, false).await)
            }
            None => Ok(Vec::new()),
        }
    }

    async fn attempt(&self, batch: Vec<Request>) -> Attempt {
        let signing = Signing::new(self, &batch);
        let (mut current, mut attempt) = (Vec::new(), Attempt::default());
        for request in batch {
            match self.is_current(&request) {
                Ok(()) => current.push(request),
                Err(error) => attempt.outcomes.push((request, Err(error))),
            }
        }
        if current.is_empty() {
            return attempt;
        }
        let mut failed = Vec::new();
        match self.wallet.submit(&current).await {
            Err(error) => {
                failed.extend(current.into_iter().map(|request| (request, error.clone())))
            }
            Ok(submission) => {
                failed = submission.refused;
                match submission.signed {
                    Some(Ok(signed)) => attempt.outcomes.extend(
                        self.see_through(Signing::new(self, &signed.requests), signed, true).await,
                    ),
                    Some(Err(error))
                        if submission.allowed.len() > 1 && error.code != Code::RpcUnavailable =>
                    {
                        attempt.apart = submission.allowed
                    }
                    Some(Err(error)) => failed.extend(
                        submission.allowed.into_iter().map(|request| (request, error.clone())),
                    ),
                    None => {}
                }
            }
        }
        drop(signing);
        for (request, error) in failed {
            let error = self.record_failure(&request, error).await;
            attempt.outcomes.push((request, Err(error)));
        }
        attempt
    }

    fn is_current(&self, request: &Request) -> Result<()> {
        let Some(row) = request.task else {
            return Ok(());
        };
        self.store
            .read(|db| db.task(row))?
            .task
            .admits(&request.intent)
            .map_err(|stale| Code::AlreadyExists.because(stale))
    }

    async fn see_through(
        &self,
        signing: Signing<'_>,
        signed: Signed,
        is_new: bool,
    ) -> Vec<Outcome> {
        let requests = signed.requests.clone();
        let receipt = match self.wallet.follow(signed, is_new).await {
            Ok(receipt) => receipt,
            Err(error) => {
                drop(signing);
                let mut outcomes = Vec::new();
                for request in requests {
                    let error = self.record_failure(&request, error.clone()).await;
                    outcomes.push((request, Err(error)));
                }
                return outcomes;
            }
        };
        let rows = signing.1.clone();
        let deals: Vec<_> =
            requests.iter().flat_map(|request| request.intent.deals()).map(|(_, id)| id).collect();
        let read =
            if rows.is_empty() { None } else { Some(self.read_after(&rows, receipt.block).await) };
        drop(signing);
        let taken = read.map(|read| {
            read.and_then(|(watched, reading)| {
                self.take_in(&watched, &reading, Some((receipt.tx_hash, &deals)), false)
            })
        });
        if matches!(taken, Some(Err(_))) {
            // The money has moved all the same, and the watcher will notice.
            self.live().to_read.extend(rows);
        }
        if requests
            .iter()
            .any(|request| matches!(request.intent, Intent::Stake(_) | Intent::Unstake(_)))
        {
            // Listings that demand a stake were put off, perhaps by an earlier run.
            let _ = self.store.write(|db| db.weigh_again());
            self.retry_now();
        }
        requests.into_iter().map(|request| (request, Ok(receipt.clone()))).collect()
    }

    /// Tells the task why, unless the chain shows that it was simply behind the times.
    async fn record_failure(&self, request: &Request, error: Error) -> Error {
        let Some(row) = request.task else {
            return error;
        };
        if matches!(error.code, Code::Reverted | Code::TokenRefused) {
            if let Err(unread) = self.refresh(&[row]).await {
                return unread;
            }
            if let Err(stale) = self.is_current(request) {
                return stale;
            }
        }
        self.apply(
            row,
            Event::Refused { intent: Some(request.intent.clone()), refusal: refusal(&error) },
        )
        .err()
        .unwrap_or(error)
    }
}

#[derive(Default)]
struct Attempt {
    outcomes: Vec<Outcome>,
    /// Requests that failed together, and may succeed apart.
    apart: Vec<Request>,
}
