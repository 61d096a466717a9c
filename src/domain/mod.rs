//! The rules of the market, with no I/O.

pub mod bundle;
