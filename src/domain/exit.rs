//! The ways to get money out of the original's SwarmEscrow and WorkerStake. There is no way in,
//! because those contracts can strand what they hold.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ids::{Address, TaskId};
use super::money::Usdc;

/// A call that moves money towards its owner or its payee.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Exit {
    Unstake(Usdc),
    /// Starts the wait after which locked stake comes out too.
    RequestAllStake,
    TakeAllStake,
    Release(TaskId, u8),
    Dispute(TaskId, u8),
    /// Refunds a dispute that nobody ruled on.
    ClaimTimeout(TaskId, u8),
    /// Ends the bidding, which returns every bond.
    Cancel(TaskId),
    RefundBond(TaskId, Address),
}

impl fmt::Display for Exit {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unstake(amount) => write!(to, "take back {amount} USDC of stake"),
            Self::RequestAllStake => write!(to, "ask for all stake back in 30 days"),
            Self::TakeAllStake => write!(to, "take back all stake"),
            Self::Release(task, index) => write!(to, "release milestone {index} of {task}"),
            Self::Dispute(task, index) => write!(to, "dispute milestone {index} of {task}"),
            Self::ClaimTimeout(task, index) => write!(to, "reclaim milestone {index} of {task}"),
            Self::Cancel(task) => write!(to, "cancel {task}"),
            Self::RefundBond(task, bidder) => write!(to, "return {bidder} its bond for {task}"),
        }
    }
}
