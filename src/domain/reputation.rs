//! What a party's past says about it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::deal::Deal;
use super::ids::Address;
use super::money::Usdc;
use super::time::{Span, Time};

const GOOD_FOR: Span = Span::days(1);
/// Long enough for an agent that runs from cron every minute.
const ANSWER_WAIT: Span = Span::minutes(2);
/// A counterparty that settled less than this in all adds nothing to a score.
const DUST: Usdc = Usdc::cents(100);

/// A party's record, from deals that were checked against the chain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reputation {
    pub address: Address,
    /// From 0 to 100. Dealing with oneself costs only gas, so strangers give at most 40.
    pub score: u8,
    pub paid_jobs: u32,
    pub settled_value: Usdc,
    pub counterparties: u32,
    /// Counterparties that are us, or that we have settled a deal with.
    pub known_counterparties: u32,
    /// Counted by the escrow, so they cannot be hidden.
    pub misses: u32,
    pub losses: u32,
    /// Whether the party presented its history. If not, only what we saw ourselves counts.
    pub answered: bool,
    pub checked_at: Time,
}

impl Reputation {
    pub fn is_fresh(&self, now: Time) -> bool {
        now < self.checked_at + GOOD_FOR
    }

    /// The score, unless it is stale or the party may yet answer.
    pub fn usable_score(&self, now: Time) -> Option<u8> {
        (self.is_fresh(now) && (self.answered || now >= self.checked_at + ANSWER_WAIT))
            .then_some(self.score)
    }

    /// Adds up the deals in which `self.address` paid or was paid. Each must appear once.
    pub fn tally(mut self, deals: &[Deal], is_known: impl Fn(Address) -> bool) -> Self {
        let mut by_party = BTreeMap::<Address, (u32, Usdc)>::new();
        for deal in deals.iter().filter(|deal| !deal.paid().is_zero()) {
            let other = match (deal.terms.requestor, deal.terms.worker) {
                (requestor, worker) if worker == self.address => requestor,
                (requestor, worker) if requestor == self.address => worker,
                _ => continue,
            };
            let (jobs, value) = by_party.entry(other).or_default();
            (*jobs, *value) = (*jobs + 1, *value + deal.paid());
        }
        let (mut known_points, mut stranger_points) = (0u64, 0u64);
        for (party, (jobs, value)) in by_party {
            let known = is_known(party);
            self.paid_jobs += jobs;
            self.settled_value = self.settled_value + value;
            self.counterparties += 1;
            self.known_counterparties += u32::from(known);
            let worthwhile = (value.units() / DUST.units()).min(jobs.into());
            if known {
                known_points += 10 * worthwhile;
            } else {
                stranger_points += 5 * worthwhile.min(1);
            }
        }
        let points = (known_points + stranger_points.min(40)).min(100);
        // Failures are weighed against points, not jobs, so dust cannot dilute them.
        let penalty = 20 * (u64::from(self.misses) + u64::from(self.losses));
        let score = (points * points).checked_div(points + penalty).unwrap_or(0);
        self.score = score as u8;
        self
    }
}

/// What we know of a counterparty when a decision needs it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    /// When it last declined or failed a job of ours.
    pub failed_us_at: Option<Time>,
    /// `None` until its reputation has been asked for and answered, or waited for.
    pub score: Option<u8>,
    /// As a requestor: what it has paid us, owes us without an arbiter, and left unpaid.
    pub paid_us: Usdc,
    pub unprotected: Usdc,
    pub left_unpaid: Usdc,
    /// As an arbiter: whether the owner trusts it, and when it last announced itself.
    pub trusted: bool,
    pub heard_at: Option<Time>,
}

impl Standing {
    /// What a requestor must have paid us to stop being a stranger. Dust costs nothing to send.
    pub const CUSTOMER: Usdc = Usdc::cents(50);
}
