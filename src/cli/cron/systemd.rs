//! A systemd user timer, and the service that it starts.

use std::path::PathBuf;

use super::job::{Job, remove_file, write_file};
use super::run_program;
use crate::error::Result;
use crate::{config, files};

fn folder() -> Result<PathBuf> {
    Ok(config::user_folder()?.join("systemd/user"))
}

fn unit(job: &Job, kind: &str) -> Result<PathBuf> {
    Ok(folder()?.join(format!("{}.{kind}", job.name)))
}

fn on_timer(job: &Job, verb: &[&str]) -> Result<()> {
    let timer = format!("{}.timer", job.name);
    run_program("systemctl", &[&["--user"], verb, &[&timer]].concat()).map(drop)
}

fn reload() -> Result<()> {
    run_program("systemctl", &["--user", "daemon-reload"]).map(drop)
}

pub(super) fn install(job: &Job, minutes: u32) -> Result<()> {
    let folder = folder()?;
    std::fs::create_dir_all(&folder).map_err(|cause| files::failure("create", &folder, &cause))?;
    let script =
        job.script.to_string_lossy().replace('"', "\\\"").replace('%', "%%").replace('$', "$$");
    let head = "[Unit]\nDescription=One run of an agent-swarm profile\n";
    let service =
        format!("{head}\n[Service]\nType=oneshot\nExecStart=/bin/sh \"{script}\" --log\n");
    let timer = format!(
        "{head}\n[Timer]\nOnCalendar=*:0/{minutes}\nAccuracySec=1s\n\n[Install]\nWantedBy=timers.target\n"
    );
    write_file(&unit(job, "service")?, &service)?;
    write_file(&unit(job, "timer")?, &timer)?;
    let started = reload().and_then(|()| on_timer(job, &["enable", "--now"]));
    started.or_else(|error| remove_units(job).and(Err(error)))
}

fn is_written(job: &Job) -> bool {
    unit(job, "timer").is_ok_and(|timer| timer.exists())
}

pub(super) fn has(job: &Job) -> bool {
    is_written(job) && on_timer(job, &["is-active"]).is_ok()
}

pub(super) fn remove(job: &Job) -> Result<()> {
    if !is_written(job) {
        return Ok(());
    }
    on_timer(job, &["disable", "--now"])?;
    remove_units(job).and_then(|()| reload())
}

fn remove_units(job: &Job) -> Result<()> {
    ["timer", "service"].into_iter().try_for_each(|kind| remove_file(&unit(job, kind)?))
}
