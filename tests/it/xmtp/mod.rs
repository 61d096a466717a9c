//! The XMTP client and the local node, over real sockets.
#![cfg(test)]

mod account;
mod groups;
#[cfg(feature = "outside-tools")]
mod interop;
mod network;
mod peer;
mod races;
mod streams;
