//! JSON Schema as an acceptance check.
//!
//! A few lines of schema can ask for any amount of work, so the validator only ever runs in a
//! bounded fork.

use std::path::Path;

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

use super::error::{At, Error};
use super::excerpt::head;
use super::sandbox::{Cancel, compute_in_fork};

const COMPILE_SECONDS: u64 = 2;
const VALIDATE_SECONDS: u64 = 5;
const MAX_FAULTS: usize = 10;

/// The schema's own address, which relative references are resolved against.
const LOCATION: &str = "check:///schema.json";

/// Checks that a schema is valid and refers to nothing outside itself.
///
/// This blocks for some milliseconds, and for up to two seconds of processor time on a hostile
/// schema.
pub fn validate_schema(schema: &Value) -> Result<(), Error> {
    bounded(COMPILE_SECONDS, None, || compile(schema).map(|_| None)).map(drop)
}

/// Says why `text` is not JSON that matches `schema`, or nothing if it is.
pub(super) fn find_fault(
    schema: &Value,
    text: &str,
    cancel: &Cancel,
) -> Result<Option<String>, Error> {
    bounded(VALIDATE_SECONDS, Some(cancel), || {
        let (schemas, index) = compile(schema)?;
        let fault = match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
            Ok(json) => schemas.validate(&json, index).err().map(describe),
            Err(error) => Some(format!("the result's text is not JSON: {error}")),
        };
        Ok(fault)
    })
}

fn bounded(
    seconds: u64,
    cancel: Option<&Cancel>,
    compute: impl FnOnce() -> Result<Option<String>, String>,
) -> Result<Option<String>, Error> {
    let answer = compute_in_fork(seconds, cancel, compute).at(Path::new("a new process"))?;
    let too_costly = || Err("it takes too much time or memory; simplify it".to_owned());
    answer.unwrap_or_else(too_costly).map_err(Error::Schema)
}

fn compile(schema: &Value) -> Result<(Schemas, SchemaIndex), String> {
    let mut compiler = Compiler::new();
    // With no scheme registered it loads nothing. The default one reads files.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let mut schemas = Schemas::new();
    let explain = |error| head(&format!("{error:#}").replace(LOCATION, "schema")).to_owned();
    compiler.add_resource(LOCATION, schema.clone()).map_err(explain)?;
    let index = compiler.compile(LOCATION, &mut schemas).map_err(explain)?;
    Ok((schemas, index))
}

/// Lists the first of the innermost errors, which are the ones that name a value.
fn describe(error: ValidationError) -> String {
    let mut lines = vec!["the result does not match the schema".to_owned()];
    let mut pending = vec![&error];
    while lines.len() <= MAX_FAULTS
        && let Some(error) = pending.pop()
    {
        if error.causes.is_empty() {
            lines.push(format!("at '{}': {}", error.instance_location, error.kind));
        }
        pending.extend(error.causes.iter().rev());
    }
    head(&lines.join("\n")).to_owned()
}
