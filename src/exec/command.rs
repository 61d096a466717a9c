//! Running a program on a job, and collecting what it leaves.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::error::{At, Error};
use super::files::{Gathered, holds, overlay, text_file, walk, write_files};
use super::sandbox::{Cancel, Process, Workspace, tail};
use super::secrets::Secrets;
use super::{Job, Progress, Sandbox};
use crate::domain::bundle::{Bundle, TEXT_FILE};

const MAX_ERROR_BYTES: usize = 2000;

/// Runs `process` in a fresh directory with `stdin` as its input.
pub(super) fn run(
    sandbox: &Sandbox,
    mut process: Process,
    stdin: &str,
    secrets: &Secrets,
    job: &Job,
    cancel: &Cancel,
) -> Result<Bundle, Error> {
    if job.repository.is_some() {
        return Err(Error::Repository("this version cannot clone".to_owned()));
    }
    let workspace = Workspace::create()?;
    let work = workspace.work();
    let nothing = Bundle::default();
    let previous = job.previous.as_ref().unwrap_or(&nothing);
    write_files(overlay(&job.inputs, previous), &work)?;
    if !previous.text().is_empty() {
        write_files([&text_file(previous.text())], &work)?;
        backdate(&work.join(TEXT_FILE))?;
    }
    process.stdin = Some(workspace.give("stdin", stdin)?);

    let readable = |printed: &[u8]| secrets.redact(&String::from_utf8_lossy(printed));
    let output = sandbox.run(&process, &workspace, cancel, |line| {
        if let Some(channel) = &job.progress
            && let Some(progress) = Progress::parse(&readable(line))
        {
            // A slow listener must not hold up the work.
            let _ = channel.try_send(progress);
        }
    })?;
    if !output.status.success() {
        let printed = readable(&[output.stdout, output.stderr].concat());
        return Err(Error::Failed {
            status: output.status,
            output: tail(&printed, MAX_ERROR_BYTES).to_owned(),
        });
    }

    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let mut gathered = Gathered::default();
    walk(&work, |name, metadata| {
        let source = work.join(name);
        let outdated_text = name == TEXT_FILE && !stdout.trim().is_empty();
        if outdated_text && metadata.modified().ok() == Some(long_ago())
            || is_input(&job.inputs, name, &source)?
        {
            return Ok(());
        }
        gathered.add(&source, name, metadata)
    })?;
    secrets.release(gathered.into_bundle(|| stdout)?)
}

/// Whether the file is an attachment that the executor left as it was.
fn is_input(inputs: &Bundle, name: &Path, source: &Path) -> Result<bool, Error> {
    let mut inputs = inputs.files().iter();
    let Some(input) = inputs.find(|input| *input.path == *name.as_os_str()) else {
        return Ok(false);
    };
    holds(fs::File::open(source).at(source)?, &input.bytes).at(source)
}

/// The start of 2000.
fn long_ago() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(946_684_800)
}

/// Gives a file a time that any later write changes, however coarse the clock.
fn backdate(path: &Path) -> Result<(), Error> {
    let file = fs::File::open(path).at(path)?;
    file.set_modified(long_ago()).at(path)
}
