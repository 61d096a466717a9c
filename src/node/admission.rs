//! Answering requests to join the board that this wallet registered.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Node, wire_id};
use crate::chain::{JoinRequest, Receipt};
use crate::domain::ids::Hash;
use crate::domain::intent::{Intent, RegistryCall};
use crate::error::{Code, Result};

const REQUESTS_AT_ONCE: u64 = 100;
const MAX_DEFERRED: usize = 50;

/// How far through a board's requests we are.
#[derive(Default, PartialEq, Clone, Serialize, Deserialize)]
struct Queue {
    next: u64,
    /// Requests that we would approve, and could not yet.
    deferred: Vec<u64>,
}

impl Node {
    /// Adds the agent to the group, and then records that on chain. In that order, a crash
    /// leaves the request pending rather than an approved agent outside.
    pub async fn admit(&self, board: Hash, request: &JoinRequest) -> Result<Receipt> {
        let registered = self.chain.board(board).await?;
        if registered.owner != self.me {
            return Err(Code::Forbidden.because(format!(
                "only the board's owner, {}, can answer its requests",
                registered.owner
            )));
        }
        let group = wire_id(&registered.group_id.parse()?)?;
        self.messenger().await?.add_members(&group, &[request.agent.0]).await?;
        self.transact(Intent::Registry(RegistryCall::Answer {
            board,
            index: request.index,
            approve: true,
        }))
        .await
    }

    /// Approves new requests that the owner's rules allow. The rest stay pending for the owner,
    /// since rejecting them would let a stranger spend our gas.
    pub(super) async fn admit_by_policy(&self) -> Result<()> {
        let settings = self.settings();
        let Some(board) = settings.config.registry.board_id else {
            return Ok(());
        };
        let (key, rules) = (format!("requests {board}"), &settings.config.registry.join);
        let before: Queue = self.store.read(|db| db.fact(&key))?.unwrap_or_default();
        let end = self
            .chain
            .join_request_count(board)
            .await?
            .clamp(before.next, before.next + REQUESTS_AT_ONCE);
        let mut queue = Queue { next: end, deferred: Vec::new() };
        for index in before.deferred.iter().copied().chain(before.next..end) {
            let request = self.chain.join_request(board, index).await?;
            if !request.is_pending() {
                continue;
            }
            let agent = request.agent;
            let stake = if rules.min_stake.is_zero() {
                rules.min_stake
            } else {
                self.chain.account(agent).await?.free_stake
            };
            let (event, text) = if !rules.admits(agent, &request.skills, stake) {
                (
                    "join_left",
                    format!(
                        "{agent} asks to join, and registry.join does not allow it: answer with `registry approve` or `registry reject`"
                    ),
                )
            } else if self.rehearsal.is_some() {
                ("would_admit", format!("would let {agent} join"))
            } else if let Err(error) = self.admit(board, &request).await {
                queue.deferred.push(index);
                if index < before.next {
                    continue;
                }
                ("join_deferred", format!("cannot add {agent} yet: {error}"))
            } else {
                ("join_approved", format!("let {agent} join"))
            };
            self.change(|engine| {
                engine.announce(event, text, json!({ "agent": agent, "index": index }))
            })?;
        }
        queue.deferred.drain(..queue.deferred.len().saturating_sub(MAX_DEFERRED));
        if queue == before { Ok(()) } else { self.store.write(|db| db.set_fact(&key, &queue)) }
    }
}
