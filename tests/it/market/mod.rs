//! The product as its users run it: the real binary on a devnet.

mod cron;
mod deals;
mod guard;
pub mod harness;
mod listing_files;
#[cfg(feature = "outside-tools")]
mod official_sdk;
mod original;
mod processes;
mod refusals;
mod terminal;
mod walkthrough;
mod work;
mod xmtp;
