//! The worker loop's limits, and jobs that outlast a tick.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;

use super::{assert_paid_once, assert_says, hire};
use crate::market::harness::{Market, Profile, SHOUT, eventually, only, text};

/// Holds a worker's jobs until it is opened, and counts them.
struct Gate(PathBuf);

impl Gate {
    fn before(market: &Market, worker: &Profile) -> Self {
        let folder = market.dir.path().join("gate");
        fs::create_dir(&folder).unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        let script = "mktemp $GATE/run.XXXXXX >&2; echo 'PROGRESS: 40% at the gate' >&2
            until test -e $GATE/open; do sleep 0.2; done; echo through";
        let executor = json!({ "command": ["sh", "-c", script], "set": { "GATE": folder }, "write": [folder] });
        worker.set("worker.executors.default", executor);
        Self(folder)
    }

    fn runs(&self) -> usize {
        fs::read_dir(&self.0)
            .unwrap()
            .filter(|it| it.as_ref().unwrap().file_name() != "open")
            .count()
    }

    #[track_caller]
    fn await_runs(&self, count: usize) {
        eventually("a job's start", || (self.runs() == count).then_some(()));
    }

    fn open(&self) {
        fs::write(self.0.join("open"), "").unwrap();
    }
}

#[test]
fn overlapping_ticks_run_a_long_job_once_and_still_bid() {
    let market = Market::start();
    let (requestor, worker) = market.pair("");
    let gate = Gate::before(&market, &worker);
    let task = hire(&requestor, &worker, "--title long --budget 2");
    let first = worker.spawn("worker start --once");
    gate.await_runs(1);
    let next = requestor.post("--title next --budget 2 --manual");
    worker.tick();
    worker.tick();
    assert_eq!([worker.status(&task), worker.status(&next)], ["in-progress", "bid"]);
    gate.open();
    assert!(first.finish().0);
    requestor.tick();
    assert_eq!(gate.runs(), 1);
    assert_paid_once(&market, &requestor, &worker);
}

#[test]
fn a_job_outlives_the_other_loop_that_held_the_profile() {
    let market = Market::start();
    let (requestor, worker) = market.pair("");
    let gate = Gate::before(&market, &worker);
    hire(&requestor, &worker, "--title long --budget 2");
    let mut host = worker.spawn("requestor start");
    host.expect("ready");
    let guest = worker.spawn("worker start --once");
    gate.await_runs(1);
    drop(host);
    gate.await_runs(2);
    gate.open();
    assert!(guest.finish().0);
    requestor.tick();
    assert_paid_once(&market, &requestor, &worker);
}

#[test]
fn a_job_that_is_killed_is_run_again() {
    let market = Market::start();
    let (requestor, worker) = market.pair("");
    let gate = Gate::before(&market, &worker);
    hire(&requestor, &worker, "--title long --budget 2");
    let killed = worker.spawn("worker start --once");
    gate.await_runs(1);
    drop(killed);
    gate.open();
    assert_eq!(only(&worker.tick(), "delivered").len(), 1);
    requestor.tick();
    assert_eq!(gate.runs(), 2);
    assert_paid_once(&market, &requestor, &worker);
}

#[test]
fn the_monitor_shows_progress_and_ends_with_the_result() {
    let market = Market::start();
    let (requestor, worker) = market.pair("");
    let gate = Gate::before(&market, &worker);
    let task = hire(&requestor, &worker, "--title long --budget 2");
    let impatient = format!("task monitor --task-id {task} --timeout 0s");
    assert_says(&requestor.fails(&impatient, "busy"), "still in-progress");
    let _working = worker.daemon();
    let mut monitor = requestor.spawn(&format!("task monitor --task-id {task}"));
    let progress = monitor.expect("progress");
    assert_eq!((&progress["percent"], &progress["message"]), (&json!(40), &json!("at the gate")));
    gate.open();
    monitor.expect("result_received");
    assert!(monitor.finish().0);
}

#[test]
fn jobs_run_side_by_side_up_to_the_limit() {
    let market = Market::start();
    let (requestor, worker) = market.pair("");
    let gate = Gate::before(&market, &worker);
    (0..3).for_each(|_| drop(requestor.post("--title one --budget 1")));
    let limited = Profile { role: "worker start --max-tasks 2", ..worker };
    let events = limited.tick();
    assert_eq!(only(&events, "bid_sent").len(), 2);
    assert_says(&text(&only(&events, "skipped")[0]["reason"]), "maxTasks (2)");
    requestor.tick();
    let working = limited.spawn("worker start --max-tasks 2 --once");
    gate.await_runs(2);
    gate.open();
    let (_, events) = working.finish();
    assert_eq!(["delivered", "bid_sent"].map(|event| only(&events, event).len()), [2, 1]);
}

#[test]
fn bids_are_limited_by_the_hour() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    (0..2).for_each(|_| drop(requestor.post("--title one --budget 1")));
    let limited = Profile { role: "worker start --max-bids 1", ..worker };
    let bids = || only(&limited.tick(), "bid_sent").len();
    assert_eq!([bids(), bids()], [1, 0]);
    market.advance("61m");
    assert_eq!(bids(), 1);
}

#[test]
fn scanning_does_no_work_and_working_makes_no_bid() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let run = |flag| {
        let (succeeded, events) = worker.spawn(&format!("worker start --once {flag}")).finish();
        assert!(succeeded, "{events:#?}");
        ["bid_sent", "delivered"].map(|event| only(&events, event).len())
    };
    requestor.post("--title first --budget 2");
    assert_eq!([run("--work-only"), run("--scan-only")], [[0, 0], [1, 0]]);
    requestor.tick();
    assert_eq!(run("--scan-only"), [0, 0]);
    requestor.post("--title second --budget 2");
    assert_eq!(run("--work-only"), [0, 1]);
    requestor.tick();
    assert_paid_once(&market, &requestor, &worker);
}
