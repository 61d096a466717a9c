//! The product as its users run it: the real binary on a devnet.

pub mod harness;
mod walkthrough;
