//! Finding deals by their opening events. Only recovery needs this.

use std::ops::RangeInclusive;

use alloy::providers::Provider;
use alloy::rpc::types::{Filter, Log};
use alloy::sol_types::SolEvent;

use super::Chain;
use crate::abi::Escrow;
use crate::domain::ids::Address;
use crate::domain::terms::Terms;
use crate::error::Result;

/// Providers word their range limits in many ways, so any error shrinks the range, down to this.
const SMALLEST_RANGE: u64 = 8;

impl Chain {
    /// The terms of every deal opened in `blocks` with `party` as its requestor or worker.
    pub async fn opened_deals(
        &self,
        party: Address,
        blocks: RangeInclusive<u64>,
    ) -> Result<Vec<Terms>> {
        let opened = Filter::new()
            .address(self.market.escrow.0)
            .event_signature(Escrow::Opened::SIGNATURE_HASH);
        let (as_requestor, as_worker) =
            (opened.clone().topic2(party.0.into_word()), opened.topic3(party.0.into_word()));
        let (posted, worked) = tokio::try_join!(
            self.scan(as_requestor, blocks.clone()),
            self.scan(as_worker, blocks)
        )?;
        let events = posted
            .iter()
            .chain(&worked)
            .filter_map(|log| Escrow::Opened::decode_log_data(log.data()).ok());
        Ok(events.map(|event| event.terms.into()).collect())
    }

    async fn scan(&self, filter: Filter, blocks: RangeInclusive<u64>) -> Result<Vec<Log>> {
        let (mut from, last) = blocks.into_inner();
        let mut width = last.saturating_sub(from) + 1;
        let mut found = Vec::new();
        while from <= last {
            let to = last.min(from + width - 1);
            match self.ask(self.provider.get_logs(&filter.clone().select(from..=to))).await {
                Ok(logs) => {
                    found.extend(logs);
                    from = to + 1;
                }
                Err(error) if width <= SMALLEST_RANGE => return Err(error),
                Err(_) => width /= 2,
            }
        }
        Ok(found)
    }
}
