//! One line in the user's crontab. Every other line is left as it is.

use super::job::Job;
use super::run_program;
use crate::error::{Code, Result};
use crate::files;

/// How cron and BusyBox say that the user has no table yet.
const NO_TABLE: [&str; 2] = ["no crontab for", "No such file or directory"];

/// Any other failure must not pass for an empty table, or writing it back would erase the user's.
fn read() -> Result<String> {
    match run_program("crontab", &["-l"]) {
        Err(error) if NO_TABLE.iter().any(|words| error.message.contains(words)) => {
            Ok(String::new())
        }
        table => table,
    }
}

fn is_ours(line: &str, job: &Job) -> bool {
    line.trim_end().ends_with(&job.name)
}

fn replace(table: &str, job: &Job, line: Option<&str>) -> Result<()> {
    let lines = table.split_terminator('\n').filter(|line| !is_ours(line, job)).chain(line);
    let table: String = lines.flat_map(|line| [line, "\n"]).collect();
    let file = tempfile::NamedTempFile::new()
        .and_then(|file| std::fs::write(&file, table).map(|()| file))
        .map_err(|cause| files::failure("write in", &std::env::temp_dir(), &cause))?;
    match run_program("crontab", &[&file.path().to_string_lossy()]) {
        Err(error) if error.code == Code::NotFound => Err(Code::NotFound
            .because("this machine has no `crontab`")
            .hint("install cron, or use --with systemd")),
        written => written.map(drop),
    }
}

pub(super) fn install(job: &Job, minutes: u32) -> Result<()> {
    // To cron, a bare percent sign ends the command.
    let command = job.command().replace('%', r"\%");
    let line = format!("*/{minutes} * * * * {command} --log # {}", job.name);
    replace(&read()?, job, Some(&line))
}

/// A user who may not use cron has no line in it either.
pub(super) fn has(job: &Job) -> Result<bool> {
    match read() {
        Err(error) if error.message.contains("not allowed") => Ok(false),
        table => Ok(table?.lines().any(|line| is_ours(line, job) && !line.starts_with('#'))),
    }
}

pub(super) fn remove(job: &Job) -> Result<()> {
    if has(job)? { replace(&read()?, job, None) } else { Ok(()) }
}
