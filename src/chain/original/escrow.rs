//! TaskEscrowV3, in the terms of our own escrow.

use alloy::primitives::{Bytes, U256};
use alloy::sol_types::SolCall;
use futures_util::future::try_join_all;

use super::usdc;
use crate::chain::Chain;
use crate::domain::deal::{MilestoneView, Stage, View};
use crate::domain::ids::{Address, Hash};
use crate::domain::intent::{Call, Funding, Settlement};
use crate::domain::money::Usdc;
use crate::domain::terms::{MAX_MILESTONES, Market, Milestone, Terms};
use crate::domain::time::{Span, Time};
use crate::error::{Code, Result};

alloy::sol! {
    interface V3 {
        function createMilestoneEscrow(bytes32 taskId, address worker, uint256[] amounts, uint256[] deadlines);
        function releaseMilestone(bytes32 taskId, uint256 index);
        function disputeMilestone(bytes32 taskId, uint256 index);
        function refundMilestone(bytes32 taskId, uint256 index);
        function claimMilestoneTimeout(bytes32 taskId, uint256 index);
        function usdc() view returns (address);
        function disputeTimeout() view returns (uint256);
        function getEscrow(bytes32 taskId) view returns (address requestor, address worker, uint256 total, uint256 count, uint256 released, bool exists);
        function getMilestone(bytes32 taskId, uint256 index) view returns (uint256 amount, uint256 deadline, uint8 status, uint256 disputedAt);
    }
}

/// The call that funds a deal. Its milestones' durations are deadlines, counted from 1970.
pub fn open(deals: &[Funding], market: &Market) -> Result<(Address, Bytes)> {
    let [Funding { id, terms, .. }] = deals else {
        return Err(Code::InvalidInput.because("the original's escrow takes one worker for a task"));
    };
    let numbers = |m: &Milestone| (U256::from(m.amount.units()), U256::from(m.duration.0));
    let (amounts, deadlines) = terms.milestones.iter().map(numbers).unzip();
    let call = V3::createMilestoneEscrowCall::new((*id, terms.worker.0, amounts, deadlines));
    Ok((market.original_escrow, call.abi_encode().into()))
}

/// The call that moves a milestone along.
pub fn settle(step: &Settlement, market: &Market) -> Result<(Address, Bytes)> {
    let milestone = (step.id, U256::from(step.index));
    let input = match step.call {
        Call::Release(_) => V3::releaseMilestoneCall::new(milestone).abi_encode(),
        Call::Refund => V3::refundMilestoneCall::new(milestone).abi_encode(),
        Call::Dispute => V3::disputeMilestoneCall::new(milestone).abi_encode(),
        Call::Lapse => V3::claimMilestoneTimeoutCall::new(milestone).abi_encode(),
        other => {
            return Err(Code::InvalidInput
                .because(format!("the original's escrow has no way to {}", other.name())));
        }
    };
    Ok((market.original_escrow, input.into()))
}

impl Chain {
    /// A view's answer, or `None` if the address holds no contract or one of another kind.
    pub(super) async fn view_if_there<C: SolCall>(
        &self,
        contract: Address,
        call: C,
    ) -> Result<Option<C::Return>> {
        match self.view(contract, call).await {
            Err(error) if matches!(error.code, Code::Reverted | Code::TokenRefused) => Ok(None),
            answer => answer,
        }
    }

    /// Checks that the address is a TaskEscrowV3 for our token, before it is allowed any.
    pub async fn check_original_escrow(&self) -> Result<()> {
        let contract = self.market.original_escrow;
        let (token, escrow) = tokio::try_join!(
            self.view_if_there(contract, V3::usdcCall {}),
            self.view_if_there(contract, V3::getEscrowCall::new((Hash::ZERO,)))
        )?;
        if token == Some(self.market.usdc.0) && escrow.is_some() {
            return Ok(());
        }
        Err(Code::NotDeployed
            .because(format!("there is no TaskEscrowV3 for this USDC at {contract}"))
            .hint("correct or remove milestoneEscrow.address and escrow.address in the config"))
    }

    /// The deal under a task's key, with the terms that the contract stores.
    pub async fn read_original(&self, key: Hash) -> Result<Option<View>> {
        let contract = self.market.original_escrow;
        let found = self.view_if_there(contract, V3::getEscrowCall::new((key,))).await?;
        let Some(escrow) = found.filter(|escrow| escrow.exists) else {
            return Ok(None);
        };
        let indexes = 0..escrow.count.saturating_to::<usize>().min(MAX_MILESTONES);
        let milestone = |index: usize| {
            self.view_of("escrow", contract, V3::getMilestoneCall::new((key, U256::from(index))))
        };
        let timeout = self.view_of("escrow", contract, V3::disputeTimeoutCall {});
        let (stored, timeout) = tokio::try_join!(try_join_all(indexes.map(milestone)), timeout)?;
        let (milestones, states) = stored.iter().map(translate).unzip();
        let terms = Terms {
            requestor: Address(escrow.requestor),
            worker: Address(escrow.worker),
            arbiter: None,
            spec_hash: Hash::ZERO,
            milestones,
            stake: Usdc::ZERO,
            review_window: Span::ZERO,
            dispute_window: Span(timeout.saturating_to()),
            expiry: 0,
            salt: 0,
        };
        let terms = Some(terms);
        Ok(Some(View { opened_at: Time(0), worker_signed: false, milestones: states, terms }))
    }
}

fn translate(stored: &V3::getMilestoneReturn) -> (Milestone, MilestoneView) {
    let stage = match stored.status {
        0 => Stage::Funded,
        1 => Stage::Released,
        2 => Stage::Disputed,
        _ if stored.disputedAt.is_zero() => Stage::Missed,
        _ => Stage::Lapsed,
    };
    let since = Time(stored.disputedAt.saturating_to());
    (
        Milestone { amount: usdc(stored.amount), duration: Span(stored.deadline.saturating_to()) },
        MilestoneView { stage, since, submitted: None, ruled: Usdc::ZERO },
    )
}
