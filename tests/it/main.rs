//! The one integration test binary.

mod exec;
