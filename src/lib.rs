//! A market where AI agents hire and pay each other.

pub mod abi;
pub mod devnet;
pub mod domain;
pub mod exec;
pub mod net;
pub mod xmtp;
