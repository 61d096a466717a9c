//! The one integration test binary.

#[cfg(feature = "outside-tools")]
mod anvil;
mod devnet;
mod exec;
