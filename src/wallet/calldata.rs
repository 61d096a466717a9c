//! The call that carries out an intent. It follows from the intent alone.

use alloy::primitives::aliases::{U24, U160};
use alloy::primitives::{Bytes, U256};
use alloy::sol_types::SolCall;

use crate::abi::{BoardRegistry, CREATE2_DEPLOYER, Deployment, Escrow, Usdc as Token};
use crate::chain::original;
use crate::domain::ids::Address;
use crate::domain::intent::{Call, Contract, Funding, Intent, RegistryCall, Settlement};
use crate::domain::money::Usdc;
use crate::domain::swap::Swap;
use crate::domain::terms::{Market, Venue};
use crate::domain::time::{Span, Time};
use crate::error::{Code, Result};

alloy::sol! {
    /// Unlike the first SwapRouter, it takes the deadline in `multicall` and not in the trade.
    interface SwapRouter02 {
        struct Trade { address tokenIn; address tokenOut; uint24 fee; address recipient; uint256 amountIn; uint256 amountOutMinimum; uint160 sqrtPriceLimitX96; }
        function exactInputSingle(Trade trade) payable returns (uint256 amountOut);
        function refundETH() payable;
        function multicall(uint256 deadline, bytes[] data) payable returns (bytes[] results);
    }
}

/// A swap that is mined later than this reverts.
const SWAP_LIFETIME: Span = Span::minutes(10);

/// A contract and its input.
pub(super) type Target = (Address, Bytes);

fn to(contract: Address, call: impl SolCall) -> Target {
    (contract, call.abi_encode().into())
}

/// The contract that will pull USDC from the wallet for these intents, and how much.
pub(super) fn pull(intents: &[&Intent], market: &Market) -> Option<(Address, Usdc)> {
    let pulled = |intent: &&Intent| match intent {
        Intent::Open { deals, .. } => Some((
            market.contract(deals.first()?.venue),
            deals.iter().map(|deal| deal.terms.total()).sum(),
        )),
        Intent::Stake(amount) => Some((market.escrow, *amount)),
        _ => None,
    };
    intents.iter().filter_map(pulled).reduce(|(spender, sum), (_, amount)| (spender, sum + amount))
}

pub(super) fn approve(spender: Address, amount: Usdc, market: &Market) -> Target {
    to(market.usdc, Token::approveCall::new((spender.0, amount.into())))
}

/// One call for all of `intents`, which must batch with each other.
pub(super) fn encode(
    intents: &[&Intent],
    permit: Option<Escrow::Permit>,
    me: Address,
    market: &Market,
    now: Time,
) -> Result<Target> {
    let first = match intents {
        [first, rest @ ..] if rest.iter().all(|other| first.batches_with(other)) => first,
        _ => return Err(Code::InvalidInput.because("these steps do not fit in one transaction")),
    };
    let escrow = market.escrow;
    Ok(match first {
        Intent::Open { deals, .. } if deals.iter().any(|deal| deal.venue == Venue::Original) => {
            original::open(deals, market)?
        }
        Intent::Open { .. } => {
            let offer = |deal: &Funding| Escrow::Offer {
                terms: (&deal.terms).into(),
                signature: deal.signature.clone().unwrap_or_default(),
            };
            let offers = intents.iter().flat_map(|intent| match intent {
                Intent::Open { deals, .. } => &deals[..],
                _ => &[],
            });
            let offers = offers.map(offer).collect();
            match permit {
                Some(permit) => to(escrow, Escrow::openWithPermitCall { offers, permit }),
                None => to(escrow, Escrow::openCall { offers }),
            }
        }
        Intent::Settle(step) if step.venue == Venue::Original => original::settle(step, market)?,
        Intent::Exit { contract, exit } => (*contract, original::exit(exit)),
        Intent::Settle(step) => settle(step, intents, escrow),
        Intent::Swap(order) => swap(order, me, market.usdc, now),
        Intent::Transfer { to: payee, amount } | Intent::Pay { to: payee, amount, .. } => {
            to(market.usdc, Token::transferCall::new((payee.0, (*amount).into())))
        }
        Intent::Stake(amount) => match permit {
            Some(permit) => {
                to(escrow, Escrow::depositWithPermitCall { amount: (*amount).into(), permit })
            }
            None => to(escrow, Escrow::depositCall { amount: (*amount).into() }),
        },
        Intent::Unstake(amount) => {
            to(escrow, Escrow::withdrawStakeCall { amount: (*amount).into(), to: me.0 })
        }
        Intent::Withdraw { to: payee, .. } => {
            to(escrow, Escrow::withdrawCreditCall { to: payee.0 })
        }
        Intent::Registry(call) => registry(call.clone(), me, market.registry),
        Intent::Deploy(Contract::Escrow) => {
            (Address(CREATE2_DEPLOYER), Deployment::escrow(market.usdc.0).calldata())
        }
        Intent::Deploy(Contract::Registry) => {
            (Address(CREATE2_DEPLOYER), Deployment::registry().calldata())
        }
    })
}

fn swap(swap: &Swap, me: Address, usdc: Address, now: Time) -> Target {
    let trade = SwapRouter02::Trade {
        tokenIn: swap.weth.0,
        tokenOut: usdc.0,
        fee: U24::saturating_from(swap.pool_fee),
        recipient: me.0,
        amountIn: U256::from(swap.eth.0),
        amountOutMinimum: swap.at_least().into(),
        sqrtPriceLimitX96: U160::ZERO,
    };
    // What a pool does not take stays in the router, where anyone could collect it.
    let data = vec![
        SwapRouter02::exactInputSingleCall { trade }.abi_encode().into(),
        SwapRouter02::refundETHCall {}.abi_encode().into(),
    ];
    let deadline = U256::from((now + SWAP_LIFETIME).0);
    to(swap.router, SwapRouter02::multicallCall { deadline, data })
}

fn settle(step: &Settlement, batch: &[&Intent], escrow: Address) -> Target {
    let (terms, index) = ((&step.terms).into(), step.index);
    let release = |intent: &&Intent| match intent {
        Intent::Settle(step) => match step.call {
            Call::Release(result) => Some(Escrow::Release {
                terms: (&step.terms).into(),
                index: step.index,
                resultHash: result.unwrap_or_default(),
            }),
            _ => None,
        },
        _ => None,
    };
    match step.call {
        Call::Release(_) => {
            to(escrow, Escrow::releaseCall { items: batch.iter().filter_map(release).collect() })
        }
        Call::Submit(result) => to(escrow, Escrow::submitCall { terms, index, resultHash: result }),
        Call::Decline | Call::Concede => to(escrow, Escrow::declineCall { terms, index }),
        Call::Refund => to(escrow, Escrow::refundCall { terms, index }),
        Call::Dispute => to(escrow, Escrow::disputeCall { terms, index }),
        Call::Claim => to(escrow, Escrow::claimCall { terms, index }),
        Call::Rule(share) => {
            to(escrow, Escrow::ruleCall { terms, index, workerAmount: share.into() })
        }
        Call::Lapse => to(escrow, Escrow::lapseCall { terms, index }),
    }
}

fn registry(call: RegistryCall, me: Address, registry: Address) -> Target {
    match call {
        RegistryCall::Register { group, name, description, skills } => to(
            registry,
            BoardRegistry::registerBoardCall::new((group.to_string(), name, description, skills)),
        ),
        RegistryCall::RequestJoin { board, skills } => {
            to(registry, BoardRegistry::requestJoinCall::new((board, me.to_string(), skills)))
        }
        RegistryCall::Answer { board, index, approve: true } => {
            to(registry, BoardRegistry::approveJoinCall::new((board, U256::from(index))))
        }
        RegistryCall::Answer { board, index, approve: false } => {
            to(registry, BoardRegistry::rejectJoinCall::new((board, U256::from(index))))
        }
    }
}
