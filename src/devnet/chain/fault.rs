//! Why a JSON-RPC call failed. Clients match on geth's texts, so those are kept word for word.

use alloy::primitives::{Address, Bytes};
use alloy::sol_types::{Revert, SolError};
use revm::context::result::{EVMError, HaltReason, InvalidTransaction};
use revm::database_interface::DBErrorMarker;
use serde_json::{Value, json};

use super::BASE_FEE;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("parse error: {0}")]
    Parse(serde_json::Error),
    #[error("invalid request: {0}")]
    InvalidRequest(String),
    #[error("the method {0} does not exist on the devnet")]
    UnknownMethod(String),
    #[error("invalid params: {0}")]
    InvalidParams(String),
    #[error("execution reverted{}", revert_reason(.0))]
    Reverted(Bytes),
    #[error("{0}")]
    Refused(String),
    #[error("the chain's database failed: {0}")]
    Store(#[from] rusqlite::Error),
    #[error("internal error: {0}")]
    Internal(String),
}

impl DBErrorMarker for Fault {}

impl Fault {
    pub fn refused(reason: impl Into<String>) -> Self {
        Self::Refused(reason.into())
    }

    pub fn halted(reason: &HaltReason) -> Self {
        match reason {
            HaltReason::OutOfGas(_) => Self::refused("out of gas"),
            other => Self::Refused(format!("execution halted: {other}")),
        }
    }

    /// Explains why the EVM would not start a transaction from `sender`.
    pub fn not_started(error: EVMError<Self>, sender: Address) -> Self {
        match error {
            EVMError::Transaction(invalid) => Self::Refused(geth_text(&invalid, sender)),
            EVMError::Database(fault) => fault,
            other => Self::Internal(other.to_string()),
        }
    }

    /// The `error` member of a JSON-RPC response.
    pub fn to_json(&self) -> Value {
        let code = match self {
            Self::Reverted(data) => {
                return json!({ "code": 3, "message": self.to_string(), "data": data });
            }
            Self::Parse(_) => -32700,
            Self::InvalidRequest(_) => -32600,
            Self::UnknownMethod(_) => -32601,
            Self::InvalidParams(_) => -32602,
            Self::Store(_) | Self::Internal(_) => -32603,
            Self::Refused(_) => -32000,
        };
        json!({ "code": code, "message": self.to_string() })
    }
}

fn revert_reason(data: &[u8]) -> String {
    Revert::abi_decode(data).map_or_else(|_| String::new(), |error| format!(": {}", error.reason))
}

fn geth_text(invalid: &InvalidTransaction, sender: Address) -> String {
    use InvalidTransaction as Invalid;
    match invalid {
        Invalid::LackOfFundForMaxFee { fee, balance } => format!(
            "insufficient funds for gas * price + value: address {sender} have {balance} want {fee}"
        ),
        Invalid::OverflowPaymentInTransaction => {
            "insufficient funds for gas * price + value".into()
        }
        Invalid::CallGasCostMoreThanGasLimit { initial_gas, gas_limit } => {
            format!("intrinsic gas too low: gas {gas_limit}, minimum needed {initial_gas}")
        }
        Invalid::GasFloorMoreThanGasLimit { gas_floor, gas_limit } => format!(
            "insufficient gas for floor data gas cost: gas {gas_limit}, minimum needed {gas_floor}"
        ),
        Invalid::GasPriceLessThanBasefee => {
            format!("max fee per gas less than block base fee: baseFee: {BASE_FEE}")
        }
        Invalid::PriorityFeeGreaterThanMaxFee => {
            "max priority fee per gas higher than max fee per gas".into()
        }
        Invalid::CallerGasLimitMoreThanBlock => "exceeds block gas limit".into(),
        Invalid::CreateInitCodeSizeLimit => "max initcode size exceeded".into(),
        Invalid::InvalidChainId => "invalid sender: invalid chain id for signer".into(),
        Invalid::RejectCallerWithCode => format!("sender not an eoa: address {sender}"),
        other => other.to_string(),
    }
}
