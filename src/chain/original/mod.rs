//! The contracts that the JavaScript agent-swarm has on Base.
//!
//! TaskEscrowV3 holds deals as our escrow does, as `Venue::Original`. BoardRegistryV2 answers the
//! calls of our registry. The other three are retired: we read them, and take money out.

mod escrow;
mod retired;

use alloy::primitives::{U256, address};

pub use escrow::{open, settle};
pub use retired::{Retired, Stake, SwarmBid, SwarmMilestone, SwarmTask, Verification, exit};

use crate::domain::ids::Address;
use crate::domain::money::Usdc;

pub const TASK_ESCROW: Address = Address(address!("0x6CCf86DD7405C92bb117BBDC57b54EA2390be157"));
pub const BOARD_REGISTRY: Address = Address(address!("0x867Caec17C33e07BA9Bd4dc83A2d9b77521E88A7"));
pub const RETIRED: Retired = Retired {
    swarm_escrow: Address(address!("0x95c65065d5e70DF7Bff4224b580cFaDc7DaceAF3")),
    stake: Address(address!("0x22312948D480E95df26cbe7b8BbEBFc3ab3824bc")),
    verification: Address(address!("0xA2D48fFAa58966a3Ac7ac135F292abE7EfEfa6f6")),
};
/// The id of its main board in [`BOARD_REGISTRY`].
pub const MAIN_BOARD: &str = "0x3ba80a8d0abfc9fc0ac4f3dbb8442d920589514d9fbbb0b02efa0c30ecd392dc";

fn usdc(units: U256) -> Usdc {
    Usdc::from_units(units.saturating_to())
}
