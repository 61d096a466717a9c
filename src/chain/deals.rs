//! Deals and accounts, through the escrows' views.

use std::collections::HashMap;

use alloy::primitives::Bytes;
use alloy::sol_types::SolCall;
use serde::{Deserialize, Serialize};

use super::{Chain, call_to, decode};
use crate::abi::{Erc1271, Escrow};
use crate::domain::deal::{MilestoneView, Stage, View};
use crate::domain::ids::{Address, Hash};
use crate::domain::money::Usdc;
use crate::domain::terms::{Venue, signed_by};
use crate::domain::time::Time;
use crate::error::{Code, Result};

/// Keeps one call well under the gas that public endpoints allow a view.
const DEALS_PER_CALL: usize = 200;

/// Some deals, no earlier than `block`.
#[derive(Clone, Debug)]
pub struct Reading {
    /// The ones that are open.
    pub views: HashMap<Hash, View>,
    pub block: u64,
    pub time: Time,
}

/// What the escrow holds for an address outside any deal, and against it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub free_stake: Usdc,
    pub locked_stake: Usdc,
    /// Payouts that the token refused at the time.
    pub credit: Usdc,
    pub misses: u32,
    pub losses: u32,
}

impl Chain {
    /// Reads deals along with the chain's clock, which for none is one call.
    pub async fn read_deals(&self, deals: &[(Venue, Hash)]) -> Result<Reading> {
        let at = |venue| deals.iter().filter(move |deal| deal.0 == venue).map(|deal| deal.1);
        let ours: Vec<_> = at(Venue::Escrow).collect();
        let mut pages = ours.chunks(DEALS_PER_CALL);
        let mut reading = self.read_page(pages.next().unwrap_or_default()).await?;
        for page in pages {
            let more = self.read_page(page).await?;
            reading.views.extend(more.views);
            reading.block = reading.block.min(more.block);
        }
        for key in at(Venue::Original) {
            reading.views.extend(self.read_original(key).await?.map(|view| (key, view)));
        }
        Ok(reading)
    }

    async fn read_page(&self, ids: &[Hash]) -> Result<Reading> {
        let escrow = self.market.escrow;
        let request = call_to(escrow, &Escrow::dealsCall { ids: ids.to_vec() });
        let read = |answer: &Bytes| decode::<Escrow::dealsCall>(escrow, answer);
        let block_of = |answer: &Bytes| Some(read(answer).ok()??.blockNumber);
        let answer = self.ask_forward("eth_call", serde_json::json!([request, "latest"]), block_of);
        let Some(page) = read(&answer.await?)? else {
            if !ids.is_empty() {
                return Err(self.not_deployed("escrow", self.market.escrow));
            }
            let head = self.head().await?;
            return Ok(Reading { views: HashMap::new(), block: head.number, time: head.time });
        };
        let milestone = |state: Escrow::MilestoneView| {
            Some(MilestoneView {
                stage: *Stage::ALL.get(usize::from(state.stage))?,
                since: Time(state.since.to()),
                submitted: (!state.resultHash.is_zero()).then_some(state.resultHash),
                ruled: state.ruled.into(),
            })
        };
        let view = |(id, deal): (&Hash, Escrow::DealView)| {
            let milestones = deal.milestones.into_iter().map(milestone).collect::<Option<_>>()?;
            let view = View {
                opened_at: Time(deal.openedAt.to()),
                worker_signed: deal.workerSigned,
                milestones,
                terms: None,
            };
            (!deal.openedAt.is_zero()).then_some((*id, view))
        };
        let views = ids.iter().zip(page.views).filter_map(view).collect();
        Ok(Reading { views, block: page.blockNumber, time: Time(page.timestamp) })
    }

    /// All zeroes where the escrow is not deployed.
    pub async fn account(&self, who: Address) -> Result<Account> {
        let account = self.view(self.market.escrow, Escrow::accountCall { who: who.0 }).await?;
        Ok(account.map_or_else(Account::default, |account| Account {
            free_stake: account.freeStake.into(),
            locked_stake: account.lockedStake.into(),
            credit: Usdc::from_units(account.credit.saturating_to()),
            misses: account.misses,
            losses: account.losses,
        }))
    }

    /// Whether the escrow would take this as `signer`'s signature, by ECDSA or by ERC-1271.
    pub async fn is_signed_by(
        &self,
        signer: Address,
        hash: Hash,
        signature: &Bytes,
    ) -> Result<bool> {
        if signed_by(signer, hash, signature) {
            return Ok(true);
        }
        match self
            .view(signer, Erc1271::isValidSignatureCall { hash, signature: signature.clone() })
            .await
        {
            Ok(magic) => {
                Ok(magic.is_some_and(|magic| magic == Erc1271::isValidSignatureCall::SELECTOR))
            }
            Err(error) if error.code == Code::RpcUnavailable => Err(error),
            Err(_) => Ok(false),
        }
    }
}
