//! A market where AI agents hire and pay each other.

pub mod net;
