//! What an RPC error means.

use alloy::primitives::Bytes;
use alloy::sol_types::{Revert, SolError, SolInterface};
use alloy::transports::{RpcError, TransportError, TransportErrorKind};

use super::Chain;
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
    /// The node looked at it and will not take it.
    Refused(Error),
    /// It may or may not have got through.
    Unknown,
}

impl Chain {
    pub(super) fn explain(&self, cause: &TransportError) -> Error {
        let why = match cause {
            RpcError::ErrorResp(answer) => match answer.as_revert_data() {
                Some(data) => return reverted(&data),
                None if answer.message.contains("revert") => return reverted(&Bytes::new()),
                None => format!("{} (code {})", answer.message, answer.code),
            },
            RpcError::Transport(TransportErrorKind::HttpError(error)) => {
                format!("HTTP {}: {}", error.status, error.body)
            }
            // The outer errors quote the URL; the innermost says what went wrong.
            other => {
                std::iter::successors(Some(other as &dyn std::error::Error), |error| error.source())
                    .last()
                    .map(ToString::to_string)
                    .unwrap_or_default()
            }
        };
        let secrets = [
            self.url.path(),
            self.url.query().unwrap_or_default(),
            self.url.password().unwrap_or_default(),
        ];
        let parts = secrets
            .iter()
            .flat_map(|part| part.split(['/', '&', '=']))
            .filter(|part| part.len() >= 8);
        let why = parts.fold(why, |why, secret| why.replace(secret, "…"));
        Code::RpcUnavailable
            .because(format!("the RPC endpoint {} failed: {}", self.host(), clip(&why, 300)))
            .hint("check network.rpc, or try again")
    }

    pub(super) fn classify(&self, cause: &TransportError) -> Broadcast {
        let text =
            cause.as_error_resp().map(|answer| answer.message.to_lowercase()).unwrap_or_default();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        if says(&["already known", "already imported"]) {
            Broadcast::Accepted
        } else if says(&["nonce too low"]) {
            Broadcast::NonceUsed
        } else if says(&["insufficient funds"]) {
            Broadcast::Refused(
                Code::InsufficientFunds
                    .because("the wallet has too little ETH for the fee")
                    .hint("send it some ETH"),
            )
        } else if says(&[
            "underpriced",
            "intrinsic gas",
            "less than block base fee",
            "exceeds block gas limit",
        ]) {
            Broadcast::Refused(self.explain(cause))
        } else {
            Broadcast::Unknown
        }
    }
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
