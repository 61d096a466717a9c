//! The wallet's own money: balances, transfers and stake.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Call, Op};
use crate::chain::{Account, Receipt};
use crate::domain::Invalid;
use crate::domain::ids::{Address, TaskId};
use crate::domain::intent::Intent;
use crate::domain::message::{Letter, Message, Route};
use crate::domain::money::{Eth, Usdc};
use crate::error::Result;

/// Show the wallet's USDC and ETH, and what the escrow holds for it.
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Balance {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holdings {
    pub address: Address,
    pub usdc: Usdc,
    pub eth: Eth,
    #[serde(flatten)]
    pub account: Account,
}

pub(super) async fn holdings(call: &Call) -> Result<Holdings> {
    let (chain, address) = (&call.chain, call.me);
    let ((), usdc, eth, account) = tokio::try_join!(
        chain.check_id(),
        chain.usdc_balance(address),
        chain.eth_balance(address),
        chain.account(address)
    )?;
    Ok(Holdings { address, usdc, eth, account })
}

impl Op for Balance {
    const NAME: &'static str = "wallet.balance";
    const ACCESS: Access = Access::Read;
    type Output = Holdings;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        holdings(call).await
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Moved {
    pub amount: Usdc,
    pub to: Address,
    #[serde(flatten)]
    pub receipt: Receipt,
}

async fn transfer(call: &Call, to: Address, amount: Usdc) -> Result<Moved> {
    let (amount, market) = (amount.positive("amount")?, &call.market);
    if [Address::default(), market.usdc, market.escrow, market.original_escrow, market.registry]
        .contains(&to)
    {
        return Err(Invalid(format!("USDC sent to {to} would be lost: it is not a wallet")).into());
    }
    Ok(Moved { amount, to, receipt: call.transact(Intent::Transfer { to, amount }).await? })
}

/// Send USDC, and wait until it is mined.
#[derive(Args, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Transfer {
    /// Who gets it.
    #[arg(long)]
    pub to: Address,
    /// How much, in USDC.
    #[arg(long)]
    pub amount: Usdc,
}

impl Op for Transfer {
    const NAME: &'static str = "wallet.transfer";
    const ACCESS: Access = Access::Spend;
    type Output = Moved;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        transfer(call, self.to, self.amount).await
    }
}

/// Pay for a task directly, with no escrow, and tell the payee, who checks it on chain.
#[derive(Args, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pay {
    /// What the payment is for.
    #[arg(long)]
    pub task_id: TaskId,
    /// Who gets it.
    #[arg(long, alias = "to")]
    pub worker: Address,
    /// How much, in USDC.
    #[arg(long)]
    pub amount: Usdc,
}

impl Op for Pay {
    const NAME: &'static str = "task.pay";
    const ACCESS: Access = Access::Spend;
    type Output = Moved;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let Self { task_id, worker, amount } = self;
        let has_escrow = call.task(task_id.as_str(), Some(worker)).is_ok_and(|stored| {
            stored.task.deals().any(|deal| deal.is_live() && deal.terms.worker == worker)
        });
        if has_escrow {
            return Err(Invalid("that task has money in escrow for this worker, who would be paid twice: use `escrow release`".into()).into());
        }
        let moved = transfer(call, worker, amount).await?;
        let message = Message::Payment {
            task_id,
            worker,
            amount,
            tx_hash: Some(moved.receipt.tx_hash),
            direct: true,
        };
        call.or_warn(
            "the payee was not told",
            call.change(|engine| {
                engine.post(
                    None,
                    Letter { route: Route::to(worker), message, enclosures: Vec::new() },
                )
            }),
        );
        call.send_queued().await;
        Ok(moved)
    }
}

/// Collect payouts that the token refused at the time, say because it was paused.
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Withdraw {
    /// Another address than your own. That counts as a transfer.
    #[arg(long)]
    pub to: Option<Address>,
}

impl Op for Withdraw {
    const NAME: &'static str = "escrow.withdraw";
    const ACCESS: Access = Access::Spend;
    type Output = Moved;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let (to, amount) = (self.to.unwrap_or(call.me), call.chain.account(call.me).await?.credit);
        if amount.is_zero() {
            return Err(Invalid(
                "the escrow holds no credit for you; stake comes out with `worker unstake`".into(),
            )
            .into());
        }
        Ok(Moved { amount, to, receipt: call.transact(Intent::Withdraw { to, amount }).await? })
    }
}

/// Deposit stake in the escrow, for listings that demand one.
#[derive(Args, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Stake {
    /// How much, in USDC.
    #[arg(long)]
    pub amount: Usdc,
}

impl Op for Stake {
    const NAME: &'static str = "worker.stake";
    const ACCESS: Access = Access::Spend;
    type Output = Moved;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let amount = self.amount.positive("amount")?;
        Ok(Moved {
            amount,
            to: call.market.escrow,
            receipt: call.transact(Intent::Stake(amount)).await?,
        })
    }
}

/// Take back stake that no deal has locked.
#[derive(Args, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Unstake {
    /// How much, in USDC.
    #[arg(long)]
    pub amount: Usdc,
}

impl Op for Unstake {
    const NAME: &'static str = "worker.unstake";
    const ACCESS: Access = Access::Spend;
    type Output = Moved;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let amount = self.amount.positive("amount")?;
        Ok(Moved { amount, to: call.me, receipt: call.transact(Intent::Unstake(amount)).await? })
    }
}

/// Show your stake, and the misses and losses on your record.
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StakeStatus {}

impl Op for StakeStatus {
    const NAME: &'static str = "worker.stake-status";
    const ACCESS: Access = Access::Read;
    type Output = Account;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        call.chain.account(call.me).await
    }
}
