//! A job as it is offered on a board.

use alloy::primitives::keccak256;
use alloy::sol_types::SolValue;
use serde::{Deserialize, Serialize};

use super::ids::{Address, Hash, TaskId};
use super::money::Usdc;
use super::terms::{self, Market, Milestone, Terms, Venue};
use super::text::{Invalid, clip, require};
use super::time::{Span, Time, seconds};

/// How long a listing stays open unless it says otherwise.
pub const LIFETIME: Span = Span::days(7);
pub const DEFAULT_DEADLINE: Span = Span::hours(24);
pub const MAX_WORKERS: u8 = 20;
/// The most bytes in a check script or a schema.
pub const MAX_CHECK_BYTES: usize = 32 * 1024;

/// The original's listing, with what a worker needs in order to sign for the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    pub task_id: TaskId,
    pub title: String,
    #[serde(default)]
    pub description: String,
    /// The most that one worker is paid.
    pub budget: Usdc,
    #[serde(rename = "skills_needed", default)]
    pub skills: Vec<String>,
    pub requestor: Address,
    #[serde(default)]
    pub expires: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
    #[serde(flatten)]
    pub acceptance: Acceptance,
    /// The hash of the files that are sent privately after the award.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attachments: Option<Hash>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// How many workers are wanted, if more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workers: Option<u8>,
    /// Absent from the original's listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<Conditions>,
}

/// What a result must satisfy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    /// Written criteria, for a model or a person to judge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub criteria: Option<String>,
    /// A script that exits with 0 to pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// A JSON Schema, kept as text so that every party hashes the same bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
}

/// The part of the terms that a listing fixes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Conditions {
    pub chain_id: u64,
    pub escrow: Address,
    pub arbiter: Option<Address>,
    /// They add up to the budget; a lower price is shared out in the same proportions.
    pub milestones: Vec<Milestone>,
    pub stake: Usdc,
    #[serde(with = "seconds")]
    pub review_window: Span,
    #[serde(with = "seconds")]
    pub dispute_window: Span,
}

impl Listing {
    /// A listing with nothing but a name, for a deal that was never on a board.
    pub fn bare(task_id: TaskId, requestor: Address, budget: Usdc) -> Self {
        Self {
            title: task_id.to_string(),
            task_id,
            description: String::new(),
            budget,
            skills: Vec::new(),
            requestor,
            expires: None,
            category: None,
            acceptance: Acceptance::default(),
            attachments: None,
            repository: None,
            workers: None,
            terms: None,
        }
    }

    /// A stand-in for the listing behind `terms`, which is not to hand.
    pub fn for_terms(task_id: TaskId, terms: &Terms, market: &Market) -> Self {
        let conditions = Conditions {
            chain_id: market.chain_id,
            escrow: market.escrow,
            arbiter: terms.arbiter,
            milestones: terms.milestones.clone(),
            stake: terms.stake,
            review_window: terms.review_window,
            dispute_window: terms.dispute_window,
        };
        Self { terms: Some(conditions), ..Self::bare(task_id, terms.requestor, terms.total()) }
    }

    /// The limits that the original states, and ours for the fields that we add.
    pub fn validate(&self) -> Result<(), Invalid> {
        require!(!self.title.trim().is_empty(), "the title is empty: say what the job is");
        let texts = [
            ("title", Some(&self.title), 200),
            ("description", Some(&self.description), 5000),
            ("criteria text", self.acceptance.criteria.as_ref(), 5000),
            ("repository", self.repository.as_ref(), 500),
            ("category", self.category.as_ref(), 50),
        ];
        for (name, text, limit) in texts {
            require!(
                text.is_none_or(|text| text.encode_utf16().count() <= limit),
                "the {name} is longer than {limit} characters: shorten it, and attach long text as a file"
            );
        }
        for (name, text) in [("check", &self.acceptance.check), ("schema", &self.acceptance.schema)]
        {
            require!(
                text.as_ref()
                    .is_none_or(|text| !text.trim().is_empty() && text.len() <= MAX_CHECK_BYTES),
                "the {name} must hold 1 to {MAX_CHECK_BYTES} bytes: attach anything larger as a file"
            );
        }
        self.budget.positive("budget")?;
        validate_skills(&self.skills)?;
        require!(
            (1..=MAX_WORKERS).contains(&self.seats()),
            "a task has 1 to {MAX_WORKERS} workers"
        );
        let Some(conditions) = &self.terms else {
            return Ok(());
        };
        let windows = [conditions.review_window, conditions.dispute_window];
        terms::validate_schedule(&conditions.milestones, windows)?;
        let total: Usdc = conditions.milestones.iter().map(|m| m.amount).sum();
        require!(
            total == self.budget,
            "the milestones add up to {total}, but the budget is {}: make them agree",
            self.budget
        );
        Ok(())
    }

    pub fn seats(&self) -> u8 {
        self.workers.unwrap_or(1)
    }

    /// The most that all of its workers together are paid.
    pub fn whole_budget(&self) -> Usdc {
        self.budget.share(self.seats().into(), 1)
    }

    /// Where the job would be funded, unless that is nowhere that we trade.
    pub fn venue(&self, market: &Market) -> Option<Venue> {
        let Some(conditions) = &self.terms else {
            return Some(Venue::Original);
        };
        let names = |venue: &Venue| {
            conditions.chain_id == market.chain_id && conditions.escrow == market.contract(*venue)
        };
        [Venue::Escrow, Venue::Original].into_iter().find(names)
    }

    /// Commits to everything that a result is judged by.
    pub fn spec_hash(&self) -> Hash {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        let fields = (
            self.task_id.to_string(),
            self.title.clone(),
            self.description.clone(),
            text(&self.acceptance.criteria),
            text(&self.acceptance.check),
            text(&self.acceptance.schema),
            self.attachments.unwrap_or_default(),
            text(&self.repository),
        );
        keccak256(fields.abi_encode_params())
    }

    /// The terms that a bid stands for. Both sides compute them, so a bid need not carry them.
    pub fn terms_for(
        &self,
        worker: Address,
        price: Usdc,
        expiry: u64,
        salt: u64,
    ) -> Result<Terms, Invalid> {
        price.positive("price")?;
        let whole = [Milestone { amount: self.budget, duration: DEFAULT_DEADLINE }];
        let conditions = self.terms.as_ref();
        let mut milestones = conditions.map_or(&whole[..], |c| &c.milestones).to_vec();
        let mut left = price;
        for milestone in &mut milestones {
            milestone.amount = price.share(milestone.amount.units(), self.budget.units());
            left = left - milestone.amount;
        }
        if let Some(last) = milestones.last_mut() {
            last.amount = last.amount + left;
        }
        let terms = Terms {
            requestor: self.requestor,
            worker,
            arbiter: conditions.and_then(|c| c.arbiter),
            spec_hash: self.spec_hash(),
            milestones,
            stake: conditions.map_or(Usdc::ZERO, |c| c.stake),
            review_window: conditions.map_or(Span::hours(72), |c| c.review_window),
            dispute_window: conditions.map_or(Span::days(7), |c| c.dispute_window),
            expiry,
            salt,
        };
        terms.validate()?;
        Ok(terms)
    }
}

pub fn validate_skills(skills: &[String]) -> Result<(), Invalid> {
    require!(skills.len() <= 20, "name at most 20 skills");
    for skill in skills {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        require!(
            (1..=50).contains(&skill.len()) && skill.bytes().all(allowed),
            "{:?} is not a skill: use up to 50 letters, digits, hyphens or underscores",
            clip(skill, 60)
        );
    }
    Ok(())
}
