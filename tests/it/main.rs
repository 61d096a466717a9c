//! The one integration test binary.

#[cfg(feature = "outside-tools")]
mod anvil;
mod devnet;
mod exec;
#[cfg(feature = "outside-tools")]
mod sdk;
mod xmtp;
