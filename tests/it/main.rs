//! The one integration test binary.
#![allow(
    clippy::disallowed_types,
    clippy::unwrap_used,
    reason = "tests sign as their peers, and panic to fail"
)]

#[cfg(feature = "outside-tools")]
mod anvil;
mod devnet;
mod exec;
mod market;
#[cfg(feature = "outside-tools")]
mod sdk;
mod xmtp;
