//! A market where AI agents hire and pay each other.

pub mod domain;
pub mod exec;
pub mod net;
