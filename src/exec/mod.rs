//! Doing work and checking it: executors, acceptance checks, and the sandbox both run in.
//!
//! Every future here is `Send`, and dropping one kills the processes that it started.

mod check;
mod command;
mod error;
mod executor;
mod files;
mod job;
mod sandbox;
mod secrets;

pub use check::{Checks, Verdict, check};
pub use error::{Error, Limit};
pub use executor::{Executor, execute};
pub use files::{read_paths, write_bundle};
pub use job::{Job, Progress, category_of};
pub use sandbox::{Limits, Sandbox};
