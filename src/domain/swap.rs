//! Buying USDC with ETH.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::ids::Address;
use super::money::{Eth, Usdc};
use super::text::{Invalid, clip, json_as_text};

/// One trade in one Uniswap v3 pool. The USDC goes to the wallet itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Swap {
    pub router: Address,
    pub weth: Address,
    /// In millionths.
    pub pool_fee: u32,
    pub eth: Eth,
    pub quoted: Usdc,
    pub slippage: Slippage,
}

impl Swap {
    /// The router reverts rather than give less.
    pub fn at_least(&self) -> Usdc {
        self.slippage.floor(self.quoted)
    }
}

/// How far below its quote a swap may end, in hundredths of a percent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slippage(u64);

impl Slippage {
    pub const USUAL: Self = Self(50);
    /// Any more would be a gift to whoever trades just before us.
    const MOST: u64 = 500;

    /// The least that is accepted for `quoted`.
    pub fn floor(self, quoted: Usdc) -> Usdc {
        quoted.share(10_000 - self.0, 10_000)
    }
}

impl FromStr for Slippage {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // Hundredths are written as cents are.
        let cents = text.trim().trim_end_matches('%').parse::<Usdc>().ok();
        let hundredths = cents.map(|cents| cents.units() / Usdc::cents(1).units());
        hundredths.filter(|found| (1..=Self::MOST).contains(found)).map(Self).ok_or_else(|| {
            Invalid(format!("the slippage {:?} is not a percentage from 0.01 to 5", clip(text, 40)))
        })
    }
}

impl fmt::Display for Slippage {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{}%", Usdc::cents(self.0))
    }
}

json_as_text!(Slippage, "a percentage such as \"0.5\"");
