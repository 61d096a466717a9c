//! USDC.

use alloy::primitives::{Log, U256};
use alloy::sol_types::{Eip712Domain, SolCall, SolEvent};

use super::Chain;
use crate::abi::Usdc as Token;
use crate::domain::ids::{Address, Hash};
use crate::domain::money::Usdc;
use crate::error::{Code, Result};

fn amount(units: U256) -> Usdc {
    Usdc::from_units(units.saturating_to())
}

impl Chain {
    pub async fn usdc_balance(&self, owner: Address) -> Result<Usdc> {
        self.view_of("token", self.market.usdc, Token::balanceOfCall::new((owner.0,)))
            .await
            .map(amount)
    }

    pub async fn allowance(&self, owner: Address, spender: Address) -> Result<Usdc> {
        self.view_of("token", self.market.usdc, Token::allowanceCall::new((owner.0, spender.0)))
            .await
            .map(amount)
    }

    pub async fn permit_nonce(&self, owner: Address) -> Result<U256> {
        self.view_of("token", self.market.usdc, Token::noncesCall::new((owner.0,))).await
    }

    /// The domain that permits are signed in. Its name differs between networks, so it is
    /// read, and then checked against the token's own separator.
    pub async fn token_domain(&self) -> Result<&Eip712Domain> {
        let usdc = self.market.usdc;
        let read = async || {
            let (name, version, separator, decimals) = tokio::try_join!(
                self.view_of("token", usdc, Token::nameCall {}),
                self.view_of("token", usdc, Token::versionCall {}),
                self.view_of("token", usdc, Token::DOMAIN_SEPARATORCall {}),
                self.view_of("token", usdc, Token::decimalsCall {}),
            )?;
            let domain = Eip712Domain::new(
                Some(name.into()),
                Some(version.into()),
                Some(U256::from(self.market.chain_id)),
                Some(usdc.0),
                None,
            );
            if domain.separator() != separator || decimals != 6 {
                return Err(Code::WrongChain
                    .because(format!("the token at {usdc} does not behave as USDC"))
                    .hint("check network.usdc"));
            }
            Ok(domain)
        };
        self.token_domain.get_or_try_init(read).await
    }

    /// How much USDC a transaction moved from `from` to `to`, once it is mined.
    pub async fn transferred(
        &self,
        transaction: Hash,
        from: Address,
        to: Address,
    ) -> Result<Option<Usdc>> {
        let receipt = self.raw_receipt(transaction).await?;
        Ok(receipt.map(|receipt| self.usdc_moved(&receipt.logs, Some(from), to)))
    }

    pub(super) fn usdc_moved(&self, logs: &[Log], from: Option<Address>, to: Address) -> Usdc {
        let ours = logs.iter().filter(|log| log.address == self.market.usdc.0);
        ours.filter_map(|log| Token::Transfer::decode_log_data(&log.data).ok())
            .filter(|moved| moved.to == to.0 && from.is_none_or(|from| moved.from == from.0))
            .map(|moved| amount(moved.value))
            .sum()
    }
}
