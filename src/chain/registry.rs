//! The board registry: ours, or the original's BoardRegistryV2, which answers the same calls.

use std::ops::Range;

use alloy::primitives::U256;
use alloy::sol_types::{SolCall, SolEvent};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::Chain;
use crate::abi::BoardRegistry as Registry;
use crate::domain::ids::{Address, Hash};
use crate::error::{Code, Result};

/// Public endpoints limit the rate of calls.
const CALLS_AT_ONCE: usize = 4;

/// Its texts are whatever its owner wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RegisteredBoard {
    pub board_id: Hash,
    pub owner: Address,
    pub group_id: String,
    pub name: String,
    pub description: String,
    pub skills: Vec<String>,
    pub member_count: u64,
    pub active: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JoinRequest {
    pub index: u64,
    pub agent: Address,
    pub skills: Vec<String>,
    pub approved: bool,
    pub rejected: bool,
}

impl JoinRequest {
    pub fn is_pending(&self) -> bool {
        !self.approved && !self.rejected
    }
}

impl Chain {
    async fn registry<C: SolCall>(&self, call: C) -> Result<C::Return> {
        self.view_of("board registry", self.market.registry, call).await
    }

    pub async fn board(&self, board_id: Hash) -> Result<RegisteredBoard> {
        let unknown = || {
            Code::NotFound
                .because(format!("the registry has no board {board_id}"))
                .hint("see `registry list`")
        };
        let board = match self.registry(Registry::getBoardCall::new((board_id,))).await {
            Err(error) if matches!(error.code, Code::Reverted | Code::TokenRefused) => {
                return Err(unknown());
            }
            Ok(board) if board.owner.is_zero() => return Err(unknown()),
            board => board?,
        };
        Ok(RegisteredBoard {
            board_id,
            owner: Address(board.owner),
            group_id: board.xmtpGroupId,
            name: board.name,
            description: board.description,
            skills: board.skills,
            member_count: board.memberCount.saturating_to(),
            active: board.active,
        })
    }

    pub async fn boards(&self, offset: u32, limit: u32) -> Result<Vec<RegisteredBoard>> {
        let page = self
            .registry(Registry::listBoardsCall::new((U256::from(offset), U256::from(limit))))
            .await?;
        stream::iter(page.ids).map(|id| self.board(id)).buffered(CALLS_AT_ONCE).try_collect().await
    }

    /// The id of the board that a transaction registered.
    pub async fn registered_in(&self, transaction: Hash) -> Result<Hash> {
        let receipt = self.raw_receipt(transaction).await?;
        let logs = receipt.iter().flat_map(|receipt| &receipt.logs);
        let event = logs
            .filter_map(|log| Registry::BoardRegistered::decode_log_data(&log.data).ok())
            .next();
        let lagging = || {
            Code::RpcUnavailable
                .because(format!(
                    "the board was registered in {transaction}, but its id cannot be read"
                ))
                .hint("find it with `registry list`")
        };
        event.map(|event| event.boardId).ok_or_else(lagging)
    }

    pub async fn has_pending_request(&self, board: Hash, agent: Address) -> Result<bool> {
        self.registry(Registry::hasPendingRequestCall::new((agent.0, board))).await
    }

    pub async fn has_joined(&self, board: Hash, agent: Address) -> Result<bool> {
        Ok(self.registry(Registry::getAgentBoardsCall::new((agent.0,))).await?.contains(&board))
    }

    pub async fn join_request_count(&self, board: Hash) -> Result<u64> {
        Ok(self.registry(Registry::getJoinRequestCountCall::new((board,))).await?.saturating_to())
    }

    pub async fn join_requests(
        &self,
        board: Hash,
        indexes: Range<u64>,
    ) -> Result<Vec<JoinRequest>> {
        stream::iter(indexes)
            .map(|index| self.join_request(board, index))
            .buffered(CALLS_AT_ONCE)
            .try_collect()
            .await
    }

    pub async fn join_request(&self, board: Hash, index: u64) -> Result<JoinRequest> {
        let request =
            self.registry(Registry::getJoinRequestCall::new((board, U256::from(index)))).await?;
        Ok(JoinRequest {
            index,
            agent: Address(request.agent),
            skills: request.skills,
            approved: request.approved,
            rejected: request.rejected,
        })
    }
}
