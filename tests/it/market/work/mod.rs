//! Executors, files and acceptance checks.

#![cfg(target_os = "linux")]

mod acceptance;
mod confinement;
mod executors;
mod files;
mod shifts;

use serde_json::Value;

use super::harness::{Market, Process, Profile, only, text};

/// Posts a listing, and has it bid on and funded.
#[track_caller]
fn hire(requestor: &Profile, worker: &Profile, flags: &str) -> String {
    let task = requestor.post(flags);
    let events = [worker.tick(), requestor.tick()].concat();
    assert_eq!(requestor.status(&task), "in-progress", "{events:#?}");
    task
}

/// A tick with a variable set.
#[track_caller]
fn tick_with(profile: &Profile, (name, value): (&str, &str)) -> Vec<Value> {
    let mut command = profile.command(&format!("--json {} --once", profile.role));
    let (succeeded, events) = Process::start(command.env(name, value)).finish();
    assert!(succeeded, "{events:#?}");
    events
}

/// The `reason` of the one event of this kind about a task.
#[track_caller]
fn reason(events: &[Value], event: &str, task: &str) -> String {
    let found = Vec::from_iter(only(events, event).into_iter().filter(|it| it["taskId"] == task));
    assert_eq!(found.len(), 1, "{event} for {task}: {events:#?}");
    text(&found[0]["reason"])
}

fn result_text(profile: &Profile, task: &str) -> String {
    text(&profile.ok(&format!("task result --task-id {task}"))["text"]).trim().into()
}

#[track_caller]
fn assert_paid_once(market: &Market, requestor: &Profile, worker: &Profile) {
    assert_eq!(market.balances(&[requestor, worker]), ["998.00", "1002.00", "0.00"]);
}

#[track_caller]
fn assert_refunded(market: &Market, requestor: &Profile, worker: &Profile) {
    assert_eq!(market.balances(&[requestor, worker]), ["1000.00", "1000.00", "0.00"]);
}

#[track_caller]
fn assert_says(said: &str, part: &str) {
    assert!(said.contains(part), "{said:?} does not say {part:?}");
}
