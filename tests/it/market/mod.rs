//! The product as its users run it: the real binary on a devnet.

mod deals;
mod guard;
pub mod harness;
mod listing_files;
#[cfg(feature = "outside-tools")]
mod official_sdk;
mod processes;
mod refusals;
mod walkthrough;
mod work;
mod xmtp;
