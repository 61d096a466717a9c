//! A requestor and a worker, both written in Rust, trade on a throwaway devnet.
//!
//! The worker's executor is `manual`, so its loop bids and collects the pay, and this program
//! does the job. Run it with `cargo run --example market`.
#![allow(clippy::print_stdout, reason = "an example shows what it did")]

use std::path::Path;

use agent_swarm::devnet::{self, Devnet};
use agent_swarm::ops::{board, post, results, setup, task, wallet, worker};
use agent_swarm::{Agent, Notice, Shift};
use tokio::sync::mpsc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let dir = folder.path().join("devnet");
    let _devnet =
        Devnet::start(devnet::Settings { dir, rpc_port: 0, xmtp_port: 0, chain_url: None }).await?;
    let (requestor, worker) =
        (new_agent(folder.path(), "requestor").await?, new_agent(folder.path(), "worker").await?);

    worker.call(worker::SetExecutor { manual: true, ..Default::default() }).await?;
    worker.call(worker::AutoAccept { enabled: true }).await?;
    let members = vec![worker.call(wallet::Balance {}).await?.address];
    let board = requestor.call(board::Create { members, ..Default::default() }).await?;
    worker.call(board::Connect { id: Some(board.id) }).await?;

    let answer = tokio::select! {
        answer = hire(&requestor, "stressed") => answer?,
        stopped = reverse_titles(&worker) => return stopped,
    };
    println!("the requestor got {answer:?}");
    println!("the worker holds {} USDC", worker.call(wallet::Balance {}).await?.usdc);
    Ok(())
}

async fn new_agent(folder: &Path, name: &str) -> Result<Agent> {
    let agent = Agent::at(folder.join(name).join("swarm.config.json"))?;
    agent.init(setup::Init { devnet: Some(folder.join("devnet")), ..Default::default() }).await?;
    Ok(agent)
}

/// Runs a loop in the background, and returns what it reports.
fn on_duty(agent: &Agent, shift: Shift) -> mpsc::UnboundedReceiver<Notice> {
    let (agent, (notices, heard)) = (agent.clone(), mpsc::unbounded_channel());
    tokio::spawn(async move { agent.work(shift, |notice| drop(notices.send(notice))).await });
    heard
}

/// Posts a job, and returns its result once it is paid for.
async fn hire(requestor: &Agent, title: &str) -> Result<String> {
    let listing =
        post::Post { title: title.into(), budget: Some("2.00".parse()?), ..Default::default() };
    let task_id = requestor.call(listing).await?.task_id.to_string();
    let mut notices = on_duty(requestor, Shift::requestor());
    while notices.recv().await.ok_or("the requestor's loop stopped")?.event != "paid" {}
    Ok(requestor.call(results::Fetch { task_id, ..Default::default() }).await?.text)
}

/// Does each job as soon as the chain shows it funded.
async fn reverse_titles(worker: &Agent) -> Result<()> {
    let mut notices = on_duty(worker, Shift::worker());
    while let Some(notice) = notices.recv().await {
        if let ("funded", Some(id)) = (notice.event.as_str(), notice.task_id) {
            let title = worker.call(task::Show { task_id: id.to_string() }).await?.summary.title;
            let text = Some(title.chars().rev().collect());
            worker
                .call(results::Deliver { task_id: id.to_string(), text, ..Default::default() })
                .await?;
        }
    }
    Err("the worker's loop stopped".into())
}
