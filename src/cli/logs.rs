//! Logs on stderr, by `-v` or `RUST_LOG`.

use tracing::Level;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::error::{Code, Result};

pub(super) fn start(verbosity: u8) -> Result<()> {
    let wanted = match (verbosity, std::env::var("RUST_LOG")) {
        (0, Ok(directives)) if !directives.is_empty() => directives.parse().map_err(|cause| {
            Code::Config.because(format!("RUST_LOG: {cause}")).hint("try RUST_LOG=debug")
        })?,
        (0, _) => return Ok(()),
        (1, _) => Targets::new().with_default(Level::INFO),
        _ => Targets::new().with_default(Level::DEBUG),
    };
    // Libraries log whole URLs and request bodies, API keys included.
    let ours = filter_fn(|event| event.target().starts_with(env!("CARGO_CRATE_NAME")));
    let stderr = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry().with(stderr).with(wanted).with(ours).init();
    Ok(())
}
