//! SwarmEscrow, WorkerStake and VerificationRegistryV2. No call that pays in is bound.

use alloy::primitives::{Bytes, U256};
use alloy::sol_types::SolCall;
use serde::{Deserialize, Serialize};

use super::usdc;
use crate::chain::Chain;
use crate::domain::exit::Exit;
use crate::domain::ids::{Address, Hash, TaskId};
use crate::domain::money::Usdc;
use crate::domain::terms::{MAX_MILESTONES, original_key};
use crate::domain::time::{Span, Time};
use crate::error::Result;

/// SwarmEscrow's own limit.
const MAX_BIDS: usize = 50;
const EMERGENCY_WAIT: Span = Span::days(30);
const TASK_STATUSES: [&str; 4] = ["bidding", "active", "completed", "cancelled"];
const MILESTONE_STAGES: [&str; 5] = ["unassigned", "funded", "released", "disputed", "refunded"];

alloy::sol! {
    interface Swarm {
        function releaseMilestone(bytes32 taskId, uint256 index);
        function disputeMilestone(bytes32 taskId, uint256 index);
        function claimMilestoneTimeout(bytes32 taskId, uint256 index);
        function cancelTask(bytes32 taskId);
        function refundBond(bytes32 taskId, address worker);
        function getTask(bytes32 taskId) view returns (address requestor, uint256 budget, uint256 count, uint256 released, uint256 bidDeadline, uint256 bond, uint8 status, address coordinator, bool exists);
        function getMilestone(bytes32 taskId, uint256 index) view returns (address worker, uint256 amount, uint256 deadline, uint8 status, uint256 disputedAt);
        function getBidCount(bytes32 taskId) view returns (uint256);
        function getBid(bytes32 taskId, uint256 index) view returns (address worker, uint256 price, bool bonded, bool accepted, bool refunded);
    }

    interface Stakes {
        function withdraw(uint256 amount);
        function requestEmergencyWithdraw();
        function executeEmergencyWithdraw();
        function getStake(address worker) view returns (uint256 deposited, uint256 available, uint256 locked, uint256 slashed, uint256 requestedAt);
    }

    interface Verifications {
        function getDeliverable(bytes32 taskId) view returns (bytes32 deliverable, bytes32 criteria, bytes32 verification, address worker, address verifier, uint256 submittedAt, uint256 verifiedAt, bool verified, bool passed);
        function getWorkerStats(address worker) view returns (uint256 submissions, uint256 verified, uint256 passed);
    }
}

/// Where they are.
#[derive(Clone, Copy, Debug)]
pub struct Retired {
    pub swarm_escrow: Address,
    pub stake: Address,
    pub verification: Address,
}

/// A worker's account in WorkerStake.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stake {
    pub contract: Address,
    pub deposited: Usdc,
    pub available: Usdc,
    pub locked: Usdc,
    pub slashed: Usdc,
    /// When an emergency withdrawal that was asked for can be made.
    pub emergency_at: Option<Time>,
}

/// A task in SwarmEscrow.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SwarmTask {
    pub contract: Address,
    pub requestor: Address,
    pub status: String,
    pub budget: Usdc,
    pub bond: Usdc,
    pub bid_deadline: Time,
    pub coordinator: Option<Address>,
    pub bids: Vec<SwarmBid>,
    pub milestones: Vec<SwarmMilestone>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SwarmBid {
    pub worker: Address,
    pub price: Usdc,
    pub accepted: bool,
    /// Whether the contract still has its bond.
    pub bond_held: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SwarmMilestone {
    pub index: usize,
    pub worker: Address,
    pub amount: Usdc,
    pub stage: String,
    pub due: Time,
}

/// A task's entry in VerificationRegistryV2. Anyone can write one, so it proves nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub deliverable_hash: Option<Hash>,
    pub criteria_hash: Option<Hash>,
    pub verification_hash: Option<Hash>,
    pub worker: Option<Address>,
    pub verifier: Option<Address>,
    /// Absent until there is a verdict.
    pub passed: Option<bool>,
    pub worker_submissions: u64,
    pub worker_verified: u64,
    pub worker_passed: u64,
}

/// The input of the call that takes this way out.
pub fn exit(exit: &Exit) -> Bytes {
    let at = |task, index: &u8| (original_key(task), U256::from(*index));
    Bytes::from(match exit {
        Exit::Unstake(amount) => Stakes::withdrawCall::new(((*amount).into(),)).abi_encode(),
        Exit::RequestAllStake => Stakes::requestEmergencyWithdrawCall {}.abi_encode(),
        Exit::TakeAllStake => Stakes::executeEmergencyWithdrawCall {}.abi_encode(),
        Exit::Release(task, index) => {
            Swarm::releaseMilestoneCall::new(at(task, index)).abi_encode()
        }
        Exit::Dispute(task, index) => {
            Swarm::disputeMilestoneCall::new(at(task, index)).abi_encode()
        }
        Exit::ClaimTimeout(task, index) => {
            Swarm::claimMilestoneTimeoutCall::new(at(task, index)).abi_encode()
        }
        Exit::Cancel(task) => Swarm::cancelTaskCall::new((original_key(task),)).abi_encode(),
        Exit::RefundBond(task, bidder) => {
            Swarm::refundBondCall::new((original_key(task), bidder.0)).abi_encode()
        }
    })
}

fn named(names: &[&str], number: u8) -> String {
    names.get(usize::from(number)).copied().unwrap_or("unknown").into()
}

fn someone(address: alloy::primitives::Address) -> Option<Address> {
    (!address.is_zero()).then_some(Address(address))
}

impl Chain {
    /// `None` if the worker has nothing there, and never lost any.
    pub async fn retired_stake(&self, contract: Address, worker: Address) -> Result<Option<Stake>> {
        let stake = self.view_if_there(contract, Stakes::getStakeCall::new((worker.0,))).await?;
        let stake = stake.filter(|stake| !(stake.deposited | stake.slashed).is_zero());
        Ok(stake.map(|stake| Stake {
            contract,
            deposited: usdc(stake.deposited),
            available: usdc(stake.available),
            locked: usdc(stake.locked),
            slashed: usdc(stake.slashed),
            emergency_at: (!stake.requestedAt.is_zero())
                .then(|| Time(stake.requestedAt.saturating_to()) + EMERGENCY_WAIT),
        }))
    }

    /// One call at a time, since a task can take seventy and public endpoints limit the rate.
    pub async fn retired_task(&self, contract: Address, id: &TaskId) -> Result<Option<SwarmTask>> {
        let (key, name) = (original_key(id), "SwarmEscrow");
        let task = self.view_if_there(contract, Swarm::getTaskCall::new((key,))).await?;
        let Some(task) = task.filter(|task| task.exists) else {
            return Ok(None);
        };
        let (mut bids, mut milestones) = (Vec::new(), Vec::new());
        let bid_count = self.view_of(name, contract, Swarm::getBidCountCall::new((key,))).await?;
        for index in 0..bid_count.saturating_to::<usize>().min(MAX_BIDS) {
            let call = Swarm::getBidCall::new((key, U256::from(index)));
            let bid = self.view_of(name, contract, call).await?;
            bids.push(SwarmBid {
                worker: Address(bid.worker),
                price: usdc(bid.price),
                accepted: bid.accepted,
                bond_held: bid.bonded && !bid.refunded,
            });
        }
        for index in 0..task.count.saturating_to::<usize>().min(MAX_MILESTONES) {
            let call = Swarm::getMilestoneCall::new((key, U256::from(index)));
            let stored = self.view_of(name, contract, call).await?;
            milestones.extend(someone(stored.worker).map(|worker| SwarmMilestone {
                index,
                worker,
                amount: usdc(stored.amount),
                stage: named(&MILESTONE_STAGES, stored.status),
                due: Time(stored.deadline.saturating_to()),
            }));
        }
        Ok(Some(SwarmTask {
            contract,
            requestor: Address(task.requestor),
            status: named(&TASK_STATUSES, task.status),
            budget: usdc(task.budget),
            bond: usdc(task.bond),
            bid_deadline: Time(task.bidDeadline.saturating_to()),
            coordinator: someone(task.coordinator),
            bids,
            milestones,
        }))
    }

    /// `None` if the task has neither criteria nor a deliverable there.
    pub async fn retired_verification(
        &self,
        contract: Address,
        id: &TaskId,
    ) -> Result<Option<Verification>> {
        let call = Verifications::getDeliverableCall::new((original_key(id),));
        let entry = self.view_if_there(contract, call).await?;
        let Some(entry) = entry.filter(|entry| !(entry.deliverable | entry.criteria).is_zero())
        else {
            return Ok(None);
        };
        let call = Verifications::getWorkerStatsCall::new((entry.worker,));
        let counts = self.view_of("VerificationRegistryV2", contract, call).await?;
        let set = |hash: Hash| (!hash.is_zero()).then_some(hash);
        Ok(Some(Verification {
            deliverable_hash: set(entry.deliverable),
            criteria_hash: set(entry.criteria),
            verification_hash: set(entry.verification),
            worker: someone(entry.worker),
            verifier: someone(entry.verifier),
            passed: entry.verified.then_some(entry.passed),
            worker_submissions: counts.submissions.saturating_to(),
            worker_verified: counts.verified.saturating_to(),
            worker_passed: counts.passed.saturating_to(),
        }))
    }
}
