//! What an RPC error means.

use std::time::Duration;

use alloy::primitives::Bytes;
use alloy::sol_types::{Revert, SolError, SolInterface};
use alloy::transports::{RpcError, TransportError, TransportErrorKind};
use reqwest::Url;

use super::endpoints::host;
use crate::abi::BoardRegistry::BoardRegistryErrors;
use crate::abi::Escrow::EscrowErrors;
use crate::domain::clip;
use crate::domain::time::Time;
use crate::error::{Code, Error};

/// What became of handing a node a transaction.
#[derive(Clone, Debug, PartialEq)]
pub enum Broadcast {
    Accepted,
    /// The nonce is spent, by this transaction or by another.
    NonceUsed,
    /// Another transaction with this nonce is waiting, and pays as much.
    Outbid,
    /// The node looked at it and will not take it.
    Refused(Error),
    /// It may or may not have got through.
    Unknown,
}

/// The kinds of failure that call for different responses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// No answer from a node of our chain.
    Down,
    /// A rate limit or a lagging replica, and how long the endpoint asks us to wait.
    Busy(Duration),
    /// An error that we do not know. Another endpoint may do better.
    Unexplained,
    /// A query for logs covers too much.
    TooWide,
    AlreadyKnown,
    NonceUsed,
    Outbid,
    Unaffordable,
    /// A call that reverts, or a transaction that no node would take.
    Invalid,
}

const WAIT: Fault = Fault::Busy(Duration::ZERO);

/// Nodes agree on their wording far more than on their codes. The first match counts.
const WORDINGS: [(Fault, &[&str]); 7] = [
    (Fault::AlreadyKnown, &["already known", "already imported"]),
    (Fault::NonceUsed, &["nonce too low"]),
    (Fault::Outbid, &["replacement transaction underpriced"]),
    (Fault::Unaffordable, &["insufficient funds"]),
    (
        Fault::Invalid,
        &["underpriced", "intrinsic gas", "less than block base fee", "exceeds block gas limit"],
    ),
    (
        WAIT,
        &[
            "rate limit",
            "in-flight transaction limit",
            "header not found",
            "block not found",
            "unknown block",
            "blockoutofrange",
            "beyond current head",
        ],
    ),
    (Fault::TooWide, &["range", "max results", "returned more than", "response size"]),
];

impl Fault {
    /// Whether asking again, here or elsewhere, would be pointless.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Down | Self::Busy(_) | Self::Unexplained)
    }

    fn worded(message: &str) -> Option<Self> {
        let message = message.to_lowercase();
        let fits = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        WORDINGS.iter().find(|(_, phrases)| fits(phrases)).map(|(fault, _)| *fault)
    }
}

/// A call that failed.
#[derive(Debug)]
pub(super) struct Failure {
    pub fault: Fault,
    pub error: Error,
    /// Whether some attempt may have reached a node without our hearing its answer.
    pub may_have_acted: bool,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<Failure> for Broadcast {
    fn from(failure: Failure) -> Self {
        match failure.fault {
            Fault::AlreadyKnown => Self::Accepted,
            Fault::NonceUsed => Self::NonceUsed,
            Fault::Outbid => Self::Outbid,
            Fault::Unaffordable | Fault::Invalid if !failure.may_have_acted => {
                Self::Refused(failure.error)
            }
            _ => Self::Unknown,
        }
    }
}

impl Failure {
    pub fn new(url: &Url, cause: &TransportError) -> Self {
        let (fault, why) = match cause {
            RpcError::ErrorResp(answer) if answer.message.contains("revert") => {
                let error = reverted(&answer.as_revert_data().unwrap_or_default());
                return Self { fault: Fault::Invalid, error, may_have_acted: false };
            }
            RpcError::ErrorResp(answer) => {
                let otherwise = if answer.is_retry_err() { WAIT } else { Fault::Unexplained };
                let fault = Fault::worded(&answer.message).unwrap_or(otherwise);
                (fault, format!("{} (code {})", answer.message, answer.code))
            }
            RpcError::Transport(
                kind @ (TransportErrorKind::HttpError(error)
                | TransportErrorKind::HttpErrorWithRetryAfter { error, .. }),
            ) => {
                let fault = match error.status {
                    429 => Fault::Busy(kind.retry_after().unwrap_or_default()),
                    400 | 413 => Fault::worded(&error.body).unwrap_or(Fault::Unexplained),
                    _ => Fault::Down,
                };
                (fault, format!("HTTP {}: {}", error.status, error.body))
            }
            // The outer errors quote the URL; the innermost says what went wrong.
            other => {
                let outermost = Some(other as &dyn std::error::Error);
                let innermost = std::iter::successors(outermost, |error| error.source()).last();
                (Fault::Down, innermost.map(ToString::to_string).unwrap_or_default())
            }
        };
        let error = match fault {
            Fault::Unaffordable => Code::InsufficientFunds
                .because("the wallet has too little ETH for the fee, L1 fee included")
                .hint("send it some ETH"),
            _ => unavailable(url, &why).hint("check network.rpc, or try again"),
        };
        Self { fault, error, may_have_acted: matches!(fault, Fault::Down | Fault::Unexplained) }
    }

    /// For an answer from before a block that we have seen.
    pub fn behind(url: &Url) -> Self {
        let error = unavailable(url, "it is behind a block that we have seen")
            .hint("try again; if this is a devnet that was reset, make a new profile");
        Self { fault: WAIT, error, may_have_acted: false }
    }
}

/// Endpoints quote the key that they were called with, so every long part of the URL is hidden.
fn unavailable(url: &Url, why: &str) -> Error {
    let private = [Some(url.path()), url.query(), Some(url.username()), url.password()];
    let parts = private.into_iter().flatten().flat_map(|part| part.split(['/', '&', '=']));
    let secrets = parts.filter(|part| part.len() >= 8);
    let why = secrets.fold(why.to_owned(), |why, secret| why.replace(secret, "…"));
    Code::RpcUnavailable.because(format!(
        "the RPC endpoint {} failed: {}",
        host(url),
        clip(&why, 300)
    ))
}

fn reverted(data: &Bytes) -> Error {
    if let Ok(revert) = Revert::abi_decode(data) {
        // Our contracts use custom errors, so text comes from the token or the original's contracts.
        return Code::TokenRefused
            .because(format!("the contract refused: {}", clip(&revert.reason, 200)))
            .hint("nothing was sent");
    }
    let why = match (EscrowErrors::abi_decode(data), BoardRegistryErrors::abi_decode(data)) {
        (Ok(error), _) => format!("the escrow refused: {}", describe(&error)),
        (_, Ok(error)) => format!("the registry refused: {error:?}"),
        _ => "the contract refused, and gave no reason".into(),
    };
    Code::Reverted.because(why).hint("nothing was sent")
}

fn describe(error: &EscrowErrors) -> String {
    use EscrowErrors as E;
    let at = |seconds: alloy::primitives::U256| Time(seconds.saturating_to());
    let usdc = |units: alloy::primitives::U256| {
        crate::domain::money::Usdc::from_units(units.saturating_to())
    };
    match error {
        E::DeadlineNotReached(e) => format!("the deadline is not until {}", at(e.deadline)),
        E::DeadlinePassed(e) => format!("the deadline passed at {}", at(e.deadline)),
        E::ReviewWindowStillOpen(e) => {
            format!("the review window is open until {}", at(e.closesAt))
        }
        E::ReviewWindowClosed(e) => format!("the review window closed at {}", at(e.closedAt)),
        E::DisputeWindowStillOpen(e) => {
            format!("the dispute window is open until {}", at(e.closesAt))
        }
        E::DisputeWindowClosed(e) => format!("the dispute window closed at {}", at(e.closedAt)),
        E::OfferExpired(e) => format!("the worker's offer expired at {}", at(e.expiry)),
        E::InvalidWorkerSignature(e) => format!("{} did not sign these terms", e.worker),
        E::NotEnoughFreeStake(e) => format!(
            "{} has {} of free stake, and {} is needed",
            e.worker,
            usdc(e.free),
            usdc(e.needed)
        ),
        E::RulingExceedsAmount(e) => format!("the milestone holds only {}", usdc(e.amount)),
        E::UnpayableAddress(e) => format!("money sent to {} would be lost", e.payee),
        E::AlreadySettled(_) => "the milestone is settled already".into(),
        E::DealAlreadyOpened(_) => "the deal is funded already".into(),
        E::DealNotOpened(_) => "the deal is not funded".into(),
        other => format!("{other:?}"),
    }
}
