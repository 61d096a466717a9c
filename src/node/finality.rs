//! Holding larger deals back until their funding can no longer be undone.

use serde_json::json;

use super::Node;
use crate::chain::Reading;
use crate::domain::deal::View;
use crate::domain::money::Usdc;
use crate::domain::step::Note;
use crate::domain::time::Time;
use crate::error::Result;
use crate::store::Watched;

const DEFAULT_SAFE_ABOVE: Usdc = Usdc::cents(500);

impl Node {
    /// Leaves out the larger deals that were funded for us after the `safe` block. To the
    /// worker they are not funded yet, and they stay watched.
    pub(super) async fn without_unsafe(
        &self,
        watched: Vec<Watched>,
        reading: &Reading,
    ) -> Result<Vec<Watched>> {
        let limit = self.settings().config.network.safe_above.unwrap_or(DEFAULT_SAFE_ABOVE);
        let is_large_and_new = |Watched { deal, .. }: &Watched| {
            let terms = reading.views.get(&deal.id).map(|view| view.terms.as_ref());
            deal.terms.worker == self.me
                && !deal.is_opened()
                && terms.is_some_and(|stored| stored.unwrap_or(&deal.terms).total() > limit)
        };
        let (large, mut ready): (Vec<_>, Vec<_>) = watched.into_iter().partition(is_large_and_new);
        if large.is_empty() {
            return Ok(ready);
        }
        // Other deals must not wait on an endpoint that cannot say.
        let safe = self.chain.safe_head().await.inspect_err(|error| tracing::info!("{error}")).ok();
        for watched in large {
            let view = &reading.views[&watched.deal.id];
            let key = format!("funded {}", watched.deal.id);
            let first_seen = self.store.read(|db| db.fact::<Time>(&key))?;
            // The original's escrow does not say when a deal opened.
            let funded_at = if view.terms.is_some() {
                first_seen.unwrap_or(reading.time)
            } else {
                view.opened_at
            };
            let is_safe =
                safe.is_some_and(|safe| safe.number >= reading.block || safe.time > funded_at);
            if is_safe || reading.time >= halfway(&watched, view, funded_at) {
                ready.push(watched);
            } else if first_seen.is_none() {
                self.change(|engine| {
                    engine.db.set_fact(&key, &reading.time)?;
                    let task = engine.db.task(watched.task)?.task;
                    let about = (task.listing().task_id.clone(), Some(task.role()));
                    let text = format!(
                        "funded above {limit} USDC, so work starts once that block is safe"
                    );
                    let data = json!({ "dealId": watched.deal.id });
                    engine.notice(
                        Some(watched.task),
                        Some(about),
                        Note { event: "confirming", text, data },
                    )
                })?;
            }
        }
        Ok(ready)
    }
}

/// Half way to the first deadline. A `safe` block that stalls must not cost the worker a miss.
fn halfway(watched: &Watched, view: &View, funded_at: Time) -> Time {
    let terms = view.terms.as_ref().unwrap_or(&watched.deal.terms);
    let allowed = terms.milestones.iter().map(|milestone| milestone.duration).min();
    funded_at + (view.opened_at + allowed.unwrap_or_default()).since(funded_at) / 2
}
