//! Seeing a stored transaction through to its receipt.

use std::time::Duration;

use alloy::consensus::{Signed as Envelope, TxEip1559};
use alloy::eips::Decodable2718;
use tokio::time::{Instant, sleep};

use super::Wallet;
use crate::chain::{Broadcast, Receipt};
use crate::clock;
use crate::domain::time::Span;
use crate::error::{Code, Result};
use crate::store::Signed;

/// How long one call waits. The transaction stays stored, and the next call carries on.
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
const RESEND_EVERY: Duration = Duration::from_secs(3);
const BUMP_AFTER: Span = Span(15);
/// How long a spent nonce may go without one of our receipts before we stop looking.
const RECEIPT_LAG: Span = Span::minutes(5);

pub(super) fn decode(raw: &[u8]) -> Option<TxEip1559> {
    Envelope::<TxEip1559>::decode_2718_exact(raw).ok().map(Envelope::strip_signature)
}

impl Wallet {
    /// Sends a transaction until one of its versions is mined. `is_new` says that no node can
    /// have seen it yet. A timeout means unknown, never failed.
    pub async fn follow(&self, mut signed: Signed, mut is_new: bool) -> Result<Receipt> {
        let started = Instant::now();
        let (mut send_at, mut pause) = (started, Duration::from_millis(2));
        let mut nonce_used = false;
        loop {
            if send_at <= Instant::now() {
                send_at = Instant::now() + RESEND_EVERY;
                match self.chain.broadcast(signed.versions.last().map_or(&[], |raw| &raw[..])).await
                {
                    Broadcast::Refused(error) if is_new => {
                        self.store.write(|db| db.discard_transaction(signed.nonce))?;
                        return Err(error);
                    }
                    answer => nonce_used = answer == Broadcast::NonceUsed,
                }
                is_new = false;
            }
            let receipt = self.find_receipt(&signed).await;
            if let Ok(Some(receipt)) = receipt {
                return self.close(&signed, receipt);
            }
            let age = clock::wall().since(signed.signed_at);
            let abandoned = nonce_used && receipt.is_ok() && age > RECEIPT_LAG;
            if abandoned {
                // Its headroom stays counted, as we cannot tell that it took no effect.
                self.store.write(|db| db.close_transaction(signed.nonce, None))?;
            }
            if abandoned || started.elapsed() > PATIENCE {
                let hash = signed.hashes().next().unwrap_or_default();
                let hint = match abandoned {
                    true => {
                        "another program may have used this wallet's nonce; check the balance before trying again"
                    }
                    false => {
                        "it may still be mined, and the next run looks for it; do not pay another way"
                    }
                };
                return Err(Code::OutcomeUnknown
                    .because(format!("the outcome of transaction {hash} is unknown"))
                    .hint(hint));
            }
            if !nonce_used && receipt.is_ok() && age > BUMP_AFTER {
                // If the guard refuses a higher fee, the last version keeps its place.
                if let Err(error) = self.bump(&mut signed).await {
                    tracing::warn!("cannot raise the fee: {error}");
                }
                send_at = Instant::now();
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn find_receipt(&self, signed: &Signed) -> Result<Option<Receipt>> {
        for hash in signed.hashes() {
            if let Some(receipt) = self.chain.receipt(hash).await? {
                return Ok(Some(receipt));
            }
        }
        Ok(None)
    }

    fn close(&self, signed: &Signed, receipt: Receipt) -> Result<Receipt> {
        self.store.write(|db| {
            if !receipt.succeeded {
                db.free_reserved(Some(signed.nonce))?;
            }
            db.close_transaction(signed.nonce, Some(receipt.fee))
        })?;
        let reverted = || {
            Code::Reverted
                .because(format!("transaction {} was mined and reverted", receipt.tx_hash))
                .hint("no USDC moved; see `escrow status`")
        };
        if receipt.succeeded { Ok(receipt) } else { Err(reverted()) }
    }

    async fn bump(&self, signed: &mut Signed) -> Result<()> {
        signed.signed_at = clock::wall();
        let (head, tip) = tokio::try_join!(self.chain.head(), self.chain.tip())?;
        let (transaction, pass, price) = self.guard.pass_bump(tip, head.base_fee, head.time)?;
        let mut bumped = signed.clone();
        bumped.versions.push(self.seal(transaction, pass)?);
        self.store.write(|db| db.save_transaction(&bumped, price.most(), head.time))?;
        *signed = bumped;
        Ok(())
    }
}
