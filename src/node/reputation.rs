//! Asking for a party's history, checking it against the chain, and presenting our own.

use std::collections::BTreeMap;

use super::{Engine, Node};
use crate::domain::deal::Deal;
use crate::domain::ids::{Address, TaskId};
use crate::domain::message::{Letter, MAX_HISTORY, Message, Route};
use crate::domain::reputation::Reputation;
use crate::domain::terms::{Terms, Venue};
use crate::domain::time::Span;
use crate::error::Result;
use crate::store::Errand;

const ANSWER_GAP: Span = Span(10);
/// First-hand deals that count towards a score.
const OWN_DEALS: u32 = 1000;

impl Engine<'_> {
    /// Asks a party for its history, unless we have lately. Until it answers, the escrow's
    /// counters and our own dealings stand in.
    pub(super) fn ask_about(&mut self, party: Address, again: bool) -> Result<()> {
        if !again && self.db.reputation(party)?.is_some_and(|known| known.is_fresh(self.now)) {
            return Ok(());
        }
        self.db.save_reputation(&Reputation {
            address: party,
            checked_at: self.now,
            ..Reputation::default()
        })?;
        self.enqueue(None, &Errand::CheckHistory { party, deals: None })?;
        if party == self.node.me {
            return Ok(());
        }
        let message = Message::ReputationQuery {
            agent: party,
            escrow_contract: Some(self.node.market.escrow),
        };
        self.post(None, Letter { route: Route::to(party), message, enclosures: Vec::new() })
    }

    pub(super) fn present_history(&mut self, to: Address) -> Result<()> {
        if !self.db.is_due(&format!("history {to}"), "", ANSWER_GAP, self.now)? {
            return Ok(());
        }
        let paid = self.db.paid_deals(None, MAX_HISTORY as u32)?.into_iter();
        let deals =
            paid.filter(|deal| deal.venue == Venue::Escrow).map(|deal| deal.terms).collect();
        self.post(
            None,
            Letter {
                route: Route::to(to),
                message: Message::Reputation { address: self.node.me, deals },
                enclosures: Vec::new(),
            },
        )
    }
}

impl Node {
    /// Starts finding out a party's reputation.
    pub fn inquire(&self, party: Address, again: bool) -> Result<()> {
        self.change(|engine| engine.ask_about(party, again))
    }

    /// Works out a reputation from our own deals and those `presented`, of which only what the
    /// chain shows paid is believed.
    pub(super) async fn assess(&self, party: Address, presented: Option<&[Terms]>) -> Result<()> {
        let named = |terms: &Terms| {
            Deal::new(&self.market, Venue::Escrow, &TaskId::of_deal(terms.spec_hash), terms.clone())
        };
        let mut deals: BTreeMap<_, _> =
            presented.unwrap_or_default().iter().map(named).map(|deal| (deal.id, deal)).collect();
        let ids: Vec<_> = deals.keys().map(|id| (Venue::Escrow, *id)).collect();
        let (mut reading, account) =
            tokio::try_join!(self.chain.read_deals(&ids), self.chain.account(party))?;
        deals.values_mut().for_each(|deal| deal.view = reading.views.remove(&deal.id));
        self.change(|engine| {
            let (db, is_us) = (engine.db, party == self.me);
            deals.extend(
                db.paid_deals((!is_us).then_some(party), OWN_DEALS)?
                    .into_iter()
                    .map(|deal| (deal.id, deal)),
            );
            let asked = db.reputation(party)?.unwrap_or_default();
            if asked.answered && presented.is_none() {
                return Ok(());
            }
            let (misses, losses, answered) =
                (account.misses, account.losses, is_us || presented.is_some());
            let blank = Reputation {
                address: party,
                misses,
                losses,
                answered,
                checked_at: asked.checked_at,
                ..Reputation::default()
            };
            let deals: Vec<_> = deals.into_values().collect();
            db.save_reputation(&blank.tally(&deals, |other| {
                other == self.me || db.has_dealt_with(other).unwrap_or(false)
            }))?;
            if answered {
                db.wake_open_tasks()?;
                db.weigh_again()?;
                self.live().weigh_at = None;
                engine.after.stirred = true;
            }
            Ok(())
        })
    }
}
