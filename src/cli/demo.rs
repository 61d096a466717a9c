//! A small market on a throwaway devnet, run through the same calls that users make.

use std::path::Path;

use serde_json::{Value, json};

use super::output::Output;
use super::render;
use crate::chain::Chain;
use crate::config::Settings;
use crate::devnet::{self, Devnet};
use crate::domain::ids::{Address, TaskId};
use crate::domain::money::Usdc;
use crate::domain::task::Status;
use crate::domain::time::Span;
use crate::error::{Code, Result};
use crate::ops::post::Post;
use crate::ops::{FileData, Files, board, guard, listing, results, setup, task, wallet};
use crate::{Agent, Shift, exec, files};

/// Adds up its share of the attached numbers: every line, or in a swarm every nth.
const ADDER: &str = r#"task=$(cat)
field() { printf %s "$task" | sed "s/.*\"$1\": *\([0-9]*\).*/\1/"; }
awk -v seat="$(field seat)" -v of="$(field workers)" '(NR - 1) % of == seat { sum += $1 } END { print sum }' numbers.txt"#;
const CARELESS_ADDER: &str = "awk 'NR > 1 { sum += $1 } END { print sum }' numbers.txt";
const ROUNDS: usize = 12;

struct Member {
    name: &'static str,
    agent: Agent,
    address: Address,
    shift: Shift,
}

struct Demo {
    output: Output,
    numbers: Vec<u32>,
    /// Whether scripts can run in a sandbox here. If not, a JSON Schema does the checking.
    has_sandbox: bool,
    requestor: Member,
}

pub(super) async fn run(output: Output) -> Result<()> {
    let folder = tempfile::tempdir()
        .map_err(|cause| files::failure("write in", &std::env::temp_dir(), &cause))?;
    let settings = devnet::Settings {
        dir: folder.path().join("devnet"),
        rpc_port: 0,
        xmtp_port: 0,
        chain_url: None,
    };
    let devnet = Devnet::start(settings).await.map_err(|cause| Code::Config.because(cause))?;
    let report = play(output, folder.path(), devnet.info()).await;
    devnet.stop().await;
    let report = report?;
    output.line(&if output.json {
        report.to_string()
    } else {
        format!(
            "\n{}",
            render::text("demo", &json!({ "balances": report["balances"], "jobs": report["gas"] }))
                .trim_start()
        )
    });
    Ok(())
}

async fn play(output: Output, folder: &Path, devnet: &devnet::Info) -> Result<Value> {
    let has_sandbox = exec::Sandbox::new(Vec::new()).available().await.is_ok();
    let join = async |name: &'static str, skill: &str, script: Option<&str>| {
        let agent = Agent::at(folder.join(name).join("swarm.config.json"))?;
        let init = setup::Init {
            devnet: Some(folder.join("devnet")),
            skills: vec![skill.into()],
            auto_accept: Some(script.is_some()),
            ..Default::default()
        };
        let address = agent.init(init).await?.value.address;
        files::edit_json::<Value>(&agent.profile().config, |config| {
            config["worker"]["executors"] = Value::from_iter(script.map(|script| {
                ("default", json!({ "command": ["sh", "-c", script], "sandbox": has_sandbox }))
            }));
            // The careless worker skips the checks, so that it falls to the requestor to catch it.
            config["worker"]["runChecks"] = (script == Some(ADDER)).into();
        })?;
        let shift = Shift {
            once: true,
            ..if script.is_some() { Shift::worker() } else { Shift::requestor() }
        };
        Result::<_>::Ok(Member { name, agent, address, shift })
    };
    let (requestor, first, second, third, careless) = tokio::try_join!(
        join("requestor", "hiring", None),
        join("worker-1", "sums", Some(ADDER)),
        join("worker-2", "sums", Some(ADDER)),
        join("worker-3", "sums", Some(ADDER)),
        join("careless", "sums", Some(CARELESS_ADDER)),
    )?;
    let workers = [&first, &second, &third, &careless];
    let members = workers.map(|worker| worker.address).into();
    let id = requestor
        .agent
        .call(board::Create {
            name: Some("Demo".into()),
            members,
            no_register: true,
            ..Default::default()
        })
        .await?
        .id;
    futures_util::future::try_join_all(
        workers.map(|worker| worker.agent.call(board::Connect { id: Some(id.clone()) })),
    )
    .await?;
    let numbers = std::iter::repeat_with(|| rand::random_range(1..1000)).take(300).collect();
    let demo = Demo { output, numbers, has_sandbox, requestor };
    let (requestor, everyone) =
        (&demo.requestor, [&demo.requestor, &first, &second, &third, &careless]);
    demo.say(&format!("A local chain and XMTP node, one board, and five agents with a wallet each.\nEvery job is to add up 300 random numbers, which come to {}.", demo.total()));

    demo.say("\n1. A job is paid, and a late bidder is turned away");
    let paid = demo.post("Add up the numbers", 1).await?;
    demo.until(&paid, requestor, Status::Paid, &[&first, &second, requestor], &everyone).await?;
    demo.show_result(&paid, &first).await?;

    demo.say("\n2. A wrong result is not paid");
    let wrong = demo.post("Add them up again", 1).await?;
    demo.until(&wrong, &careless, Status::Refunded, &[requestor, &careless], &everyone).await?;
    requestor.agent.call(listing::Cancel { task_id: wrong.to_string() }).await?;

    demo.say("\n3. The guard blocks a spend over the limit");
    let blocked = requestor
        .agent
        .call(wallet::Transfer { to: careless.address, amount: Usdc::cents(5000) })
        .await
        .err();
    let blocked =
        blocked.ok_or_else(|| Code::GuardDenied.because("the guard let the transfer through"))?;
    demo.say(&format!("   {:10} sending 50.00 USDC is {}", requestor.name, blocked.message));

    demo.say("\n4. A swarm of three shares one job");
    let shared = demo.post("Add up a third each", 3).await?;
    demo.until(&shared, requestor, Status::Paid, &[&first, &second, &third, requestor], &everyone)
        .await?;
    for worker in [&first, &second, &third] {
        demo.show_result(&shared, worker).await?;
    }

    demo.say("\n5. The requestor vanishes after delivery, and the worker is paid anyway");
    let abandoned = demo.post("Add them up once more", 1).await?;
    demo.until(&abandoned, requestor, Status::InProgress, &[&second, requestor], &everyone).await?;
    demo.until(&abandoned, &second, Status::Delivered, &[&second], &everyone).await?;
    for (wait, status) in [(Span::minutes(6), Status::Submitted), (Span::days(3), Status::Paid)] {
        demo.say(&format!("   {:10} {wait} pass", "(clock)"));
        devnet::advance_time(devnet, wait.0.into())
            .await
            .map_err(|cause| Code::RpcUnavailable.because(cause))?;
        demo.until(&abandoned, &second, status, &[&second], &everyone).await?;
    }
    requestor.agent.work(requestor.shift, |_| {}).await?;
    demo.report(&everyone, &blocked).await
}

impl Demo {
    fn say(&self, text: &str) {
        if !self.output.json {
            self.output.line(text);
        }
    }

    fn total(&self) -> u32 {
        self.numbers.iter().sum()
    }

    async fn post(&self, title: &str, workers: u8) -> Result<TaskId> {
        let share = |seat| self.numbers.iter().skip(seat).step_by(workers.into()).sum::<u32>();
        let shares: Vec<_> = (0..workers.into()).map(share).collect();
        let script = format!(
            r#"awk -v got="$(cat RESULT.md)" '{{ sum[(NR - 1) % {workers}] += $1 }} END {{ for (seat in sum) if (sum[seat] == got) exit 0; print got " is not the sum"; exit 1 }}' "$SWARM_INPUTS/numbers.txt""#
        );
        let numbers: String = self.numbers.iter().map(|number| format!("{number}\n")).collect();
        let post = Post {
            title: title.into(),
            budget: Some(Usdc::cents(150 * u64::from(workers))),
            skills: vec!["sums".into()],
            workers: Some(workers),
            attach: vec![Files(vec![FileData::text("numbers.txt", &numbers)])],
            check: self.has_sandbox.then_some(script),
            schema: (!self.has_sandbox).then(|| json!({ "enum": shares }).to_string()),
            ..Post::default()
        };
        let posted = self.requestor.agent.call(post).await?;
        self.say(&format!(
            "   {:10} lists \"{title}\" for {} USDC, with a check",
            self.requestor.name, posted.budget
        ));
        Ok(posted.task_id)
    }

    /// Gives `players` turns, as cron would, until `observer` sees the task in that status.
    async fn until(
        &self,
        task: &TaskId,
        observer: &Member,
        status: Status,
        players: &[&Member],
        everyone: &[&Member],
    ) -> Result<()> {
        for player in players.iter().cycle().take(ROUNDS * players.len()) {
            let tell = |notice: crate::Notice| {
                let is_story = match notice.event.as_str() {
                    "bid_sent" | "delivered" | "bid_rejected" => true,
                    "funded" | "result_rejected" => player.shift.request,
                    "paid" | "refunded" | "submitted" => notice.data.contains_key("txHash"),
                    _ => false,
                };
                if is_story && notice.task_id.as_ref() == Some(task) {
                    let text = everyone.iter().fold(notice.text, |text, member| {
                        text.replace(&member.address.to_string(), member.name)
                    });
                    self.say(&format!("   {:10} {}", player.name, render::one_line(&text)));
                }
            };
            player.agent.work(player.shift, tell).await?;
            if player.name == observer.name
                && observer
                    .agent
                    .call(task::List::default())
                    .await?
                    .iter()
                    .any(|seen| (&seen.id, seen.status) == (task, status))
            {
                return Ok(());
            }
        }
        Err(Code::Busy.because(format!("the task {task} never became {status}")))
    }

    async fn show_result(&self, task: &TaskId, worker: &Member) -> Result<()> {
        let result = self
            .requestor
            .agent
            .call(results::Fetch {
                task_id: task.to_string(),
                worker: Some(worker.address),
                ..Default::default()
            })
            .await?;
        self.say(&format!(
            "   {:10} has {} from {}",
            self.requestor.name,
            render::one_line(result.text.trim()),
            worker.name
        ));
        Ok(())
    }

    /// Balances and gas, read back from the chain.
    async fn report(&self, everyone: &[&Member], blocked: &crate::Error) -> Result<Value> {
        let config = Settings::load(self.requestor.agent.profile())?.config;
        let chain = Chain::new(&config.rpc_url(), config.market())?;
        let (tasks, mut balances, mut gas) =
            (self.requestor.agent.call(task::List::default()).await?, Vec::new(), Vec::new());
        for member in everyone {
            balances.push(json!({ "agent": member.name, "address": member.address, "usdc": chain.usdc_balance(member.address).await? }));
        }
        balances.push(json!({ "agent": "escrow", "address": chain.market.escrow, "usdc": chain.usdc_balance(chain.market.escrow).await? }));
        for summary in &tasks {
            let mut hashes = std::collections::BTreeSet::<crate::domain::ids::Hash>::new();
            for member in everyone {
                let timeline = member
                    .agent
                    .call(task::Show { task_id: summary.id.to_string() })
                    .await
                    .map(|details| details.timeline);
                hashes.extend(timeline.iter().flatten().filter_map(|notice| {
                    notice.data.get("txHash")?.as_str()?.parse::<crate::domain::ids::Hash>().ok()
                }));
            }
            let mut used = 0;
            for hash in &hashes {
                used += chain.receipt(*hash).await?.map_or(0, |receipt| receipt.gas_used);
            }
            gas.push(json!({ "title": summary.title, "status": summary.status, "paid": summary.paid, "transactions": hashes.len(), "gas": used }));
        }
        let audit = self.requestor.agent.call(guard::AuditLog { limit: Some(100) }).await?;
        Ok(
            json!({ "tasks": tasks, "balances": balances, "gas": gas, "blocked": blocked, "auditLog": audit }),
        )
    }
}
