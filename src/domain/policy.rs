//! The guard's limits, and the verdict that they give.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ids::Address;
use super::intent::{Spend, Weight};
use super::money::{Eth, Usdc};
use super::time::Span;

/// The guard file. A missing key has the original's cautious default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Policy {
    /// Applies to a task's whole funding, however many deals that takes.
    pub max_per_transaction: Usdc,
    pub max_daily_spend: Usdc,
    pub max_daily_transactions: u32,
    pub max_transactions_per_hour: u32,
    /// The most that one transaction may cost in fees.
    pub max_fee_per_transaction: Eth,
    pub max_daily_fees: Eth,
    /// A swap counts as the USDC that it is quoted, and this holds whatever the quote.
    pub max_eth_per_swap: Eth,
    /// Who may be paid; empty allows anyone.
    pub allowed_addresses: Vec<Address>,
    /// Whether a stake in our own escrow, or a swap, passes the allowlist.
    pub auto_approve_contracts: bool,
    pub mode: Mode,
    /// How long a question to the owner stays open.
    pub approval_lifetime: Span,
    /// The original's files have it. Here the wallet calls no contract but the market's own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub known_contracts: BTreeMap<String, String>,
    /// The original's files have it, and the original never reads it either.
    #[serde(rename = "allowedIPs", skip_serializing_if = "Vec::is_empty")]
    pub allowed_ips: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    Full,
    /// The same as `full`, as in the original.
    SpendOnly,
    ReadOnly,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            max_per_transaction: Usdc::cents(100),
            max_daily_spend: Usdc::cents(1000),
            max_daily_transactions: 50,
            max_transactions_per_hour: 10,
            max_fee_per_transaction: Eth(10u128.pow(16)),
            max_daily_fees: Eth(5 * 10u128.pow(16)),
            max_eth_per_swap: Eth(10u128.pow(16)),
            allowed_addresses: Vec::new(),
            auto_approve_contracts: true,
            mode: Mode::Full,
            approval_lifetime: Span::hours(24),
            known_contracts: BTreeMap::new(),
            allowed_ips: Vec::new(),
        }
    }
}

/// What the ledger holds for the rolling windows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub daily_spend: Usdc,
    pub daily_transactions: u32,
    pub hourly_transactions: u32,
    pub daily_fees: Eth,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Allow,
    /// A person may allow it, for this reason only.
    Ask(String),
    Deny(Denial),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("the guard is in read-only mode, so nothing is signed")]
    ReadOnly,
    #[error("{0} is not on the guard's allowlist")]
    Payee(Address),
    #[error("the fee could reach {fee} ETH, above the guard's {name} of {limit} ETH")]
    Fee { fee: Eth, name: &'static str, limit: Eth },
}

impl Policy {
    /// What `setup init` writes.
    pub fn starter() -> Self {
        Self {
            max_per_transaction: Usdc::cents(500),
            max_daily_spend: Usdc::cents(2500),
            max_daily_transactions: 500,
            max_transactions_per_hour: 100,
            ..Self::default()
        }
    }

    /// Judges one intent. `task_funding` is what its task holds or has paid already.
    pub fn decide(
        &self,
        weight: &Weight,
        usage: Usage,
        task_funding: Usdc,
        escrow: Address,
    ) -> Verdict {
        if self.mode == Mode::ReadOnly {
            return Verdict::Deny(Denial::ReadOnly);
        }
        let spends = match weight {
            Weight::Settles => return Verdict::Allow,
            Weight::Forfeits => {
                return Verdict::Ask("this gives up work that was delivered".into());
            }
            Weight::Commits(spends) => spends,
        };
        let payee =
            |spend: &Spend| spend.payee.or((!self.auto_approve_contracts).then_some(escrow));
        if let Some(stranger) = spends.iter().filter_map(payee).find(|payee| !self.allows(*payee)) {
            return Verdict::Deny(Denial::Payee(stranger));
        }
        let amount: Usdc = spends.iter().map(|spend| spend.amount).sum();
        let whole = amount + task_funding;
        let left = self.max_daily_spend - usage.daily_spend;
        Verdict::Ask(if whole > self.max_per_transaction {
            format!(
                "{whole} USDC is over the per-transaction limit of {}",
                self.max_per_transaction
            )
        } else if amount > left {
            format!(
                "{amount} USDC is more than the {left} left of the daily limit of {}",
                self.max_daily_spend
            )
        } else if usage.hourly_transactions >= self.max_transactions_per_hour {
            format!(
                "the hourly limit of {} transactions is used up",
                self.max_transactions_per_hour
            )
        } else if usage.daily_transactions >= self.max_daily_transactions {
            format!("the daily limit of {} transactions is used up", self.max_daily_transactions)
        } else {
            return Verdict::Allow;
        })
    }

    /// Judges the ETH that an intent sends, after `verdict` on the rest of it.
    pub fn decide_value(&self, verdict: Verdict, eth: Eth) -> Verdict {
        let limit = self.max_eth_per_swap;
        match verdict {
            Verdict::Allow if eth > limit => {
                Verdict::Ask(format!("{eth} ETH is over the limit of {limit} for one swap"))
            }
            verdict => verdict,
        }
    }

    /// Judges the most that a transaction can cost. The daily cap never stops one that settles.
    pub fn decide_fee(&self, fee: Eth, settles: bool, daily_fees: Eth) -> Result<(), Denial> {
        let over = |name, limit| Err(Denial::Fee { fee, name, limit });
        if self.mode == Mode::ReadOnly {
            Err(Denial::ReadOnly)
        } else if fee > self.max_fee_per_transaction {
            over("maxFeePerTransaction", self.max_fee_per_transaction)
        } else if !settles && fee.0.saturating_add(daily_fees.0) > self.max_daily_fees.0 {
            over("maxDailyFees", self.max_daily_fees)
        } else {
            Ok(())
        }
    }

    fn allows(&self, payee: Address) -> bool {
        self.allowed_addresses.is_empty() || self.allowed_addresses.contains(&payee)
    }
}
