//! What Uniswap v3 gives for ETH.

use alloy::primitives::aliases::{U24, U160};
use alloy::primitives::{U256, address};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::Chain;
use crate::domain::ids::Address;
use crate::domain::money::{Eth, Usdc};
use crate::domain::swap::{Slippage, Swap};
use crate::error::{Code, Result};

alloy::sol! {
    interface QuoterV2 {
        struct Question { address tokenIn; address tokenOut; uint256 amountIn; uint24 fee; uint160 sqrtPriceLimitX96; }
        function WETH9() view returns (address);
        function quoteExactInputSingle(Question question) returns (uint256 amountOut, uint160 priceAfter, uint32 ticksCrossed, uint256 gas);
    }
}

/// The pools worth asking, by their fee in millionths.
const POOL_FEES: [u32; 3] = [100, 500, 3000];
/// Too little to move a price, and enough to show it to five digits.
const SAMPLE: Eth = Eth(10u128.pow(14));

/// The `network.swap` section of the config.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct SwapRules {
    /// Uniswap's SwapRouter02.
    pub router: Option<Address>,
    /// Uniswap's QuoterV2.
    pub quoter: Option<Address>,
    pub slippage: Slippage,
    /// What a swap must leave in the wallet for fees.
    pub keep_eth: Eth,
    /// Whether a payment that is short of USDC buys the rest.
    pub top_up: bool,
}

impl Default for SwapRules {
    fn default() -> Self {
        let (slippage, keep_eth) = (Slippage::USUAL, Eth(5 * 10u128.pow(14)));
        Self { router: None, quoter: None, slippage, keep_eth, top_up: false }
    }
}

/// The side of a swap that is fixed.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    Sell(Eth),
    BuyAtLeast(Usdc),
}

impl SwapRules {
    /// The router and the quoter.
    fn contracts(&self, chain_id: u64) -> Result<(Address, Address)> {
        let known = match chain_id {
            8453 => Some((
                Address(address!("0x2626664c2603336E57B271c5C0b26F421741e481")),
                Address(address!("0x3d4e44Eb1374240CE5F1B871ab261CD16335B76a")),
            )),
            84532 => Some((
                Address(address!("0x94cC0AaC535CCDB3C01d6787D6413C739ae12bc4")),
                Address(address!("0xC5290058841028F1614F3A6F0F5816cAd0df5E27")),
            )),
            _ => None,
        };
        let (router, quoter) = known.unzip();
        self.router.or(router).zip(self.quoter.or(quoter)).ok_or_else(|| {
            Code::Config
                .because(format!("no Uniswap v3 is known on chain {chain_id}"))
                .hint("set network.swap.router and network.swap.quoter")
        })
    }
}

impl Chain {
    /// The best swap for `owner`'s order, unless it would move the price or leave no gas money.
    pub async fn plan_swap(&self, owner: Address, order: Order, rules: &SwapRules) -> Result<Swap> {
        let (router, quoter) = rules.contracts(self.market.chain_id)?;
        let (weth, quoter_weth, held) = tokio::try_join!(
            self.wrapped_ether(router),
            self.wrapped_ether(quoter),
            self.eth_balance(owner)
        )?;
        if weth != quoter_weth {
            return Err(Code::Config
                .because("the router and the quoter do not belong together")
                .hint("correct network.swap"));
        }
        let samples = self.quotes(quoter, weth, SAMPLE).await?;
        let price = samples.into_iter().max().unwrap_or_default().0;
        if price.is_zero() {
            return Err(Code::NotFound.because("Uniswap has no pool that sells this USDC for ETH"));
        }
        let slippage = rules.slippage;
        let eth = match order {
            Order::Sell(eth) => eth,
            // The slippage may be lost twice: to the order's size, and until it is mined.
            Order::BuyAtLeast(usdc) => {
                let worst = slippage.floor(slippage.floor(price)).units().max(1);
                Eth(u128::from(usdc.units().div_ceil(worst)) * SAMPLE.0)
            }
        };
        if eth.0.saturating_add(rules.keep_eth.0) > held.0 {
            let keep = rules.keep_eth;
            return Err(Code::InsufficientFunds
                .because(format!(
                    "the swap takes {eth} ETH, {keep} is kept for fees, and the wallet holds {held}"
                ))
                .hint("swap less, or lower network.swap.keepEth"));
        }
        let quotes = self.quotes(quoter, weth, eth).await?;
        let (quoted, pool_fee) = quotes.into_iter().max().unwrap_or_default();
        let fair = U256::from(price.units()) * U256::from(eth.0) / U256::from(SAMPLE.0);
        let fair = Usdc::from_units(fair.saturating_to());
        if quoted < slippage.floor(fair) || slippage.floor(quoted).is_zero() {
            return Err(Code::InvalidInput
                .because(format!(
                    "{eth} ETH would buy {quoted} USDC where the going price gives {fair}, which \
                     is beyond the slippage limit of {slippage}"
                ))
                .hint("swap another amount"));
        }
        Ok(Swap { router, weth, pool_fee, eth, quoted, slippage })
    }

    /// Both contracts name it. ETH sent to an address that does not would be lost.
    async fn wrapped_ether(&self, contract: Address) -> Result<Address> {
        self.view(contract, QuoterV2::WETH9Call {}).await?.map(Address).ok_or_else(|| {
            Code::NotDeployed
                .because(format!("there is no Uniswap contract at {contract}"))
                .hint("correct network.swap")
        })
    }

    /// What each pool gives, and its fee. The quoter reverts for a pool that is missing or empty.
    async fn quotes(&self, quoter: Address, weth: Address, eth: Eth) -> Result<Vec<(Usdc, u32)>> {
        let quote = |fee: u32| async move {
            let question = QuoterV2::Question {
                tokenIn: weth.0,
                tokenOut: self.market.usdc.0,
                amountIn: U256::from(eth.0),
                fee: U24::from(fee),
                sqrtPriceLimitX96: U160::ZERO,
            };
            let units =
                match self.view(quoter, QuoterV2::quoteExactInputSingleCall { question }).await {
                    Ok(quote) => quote.map_or(0, |quote| quote.amountOut.saturating_to()),
                    Err(error) if matches!(error.code, Code::Reverted | Code::TokenRefused) => 0,
                    Err(error) => return Err(error),
                };
            Ok((Usdc::from_units(units), fee))
        };
        try_join_all(POOL_FEES.map(quote)).await
    }
}
