//! The wallet's XMTP inbox.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Access, Call, Op};
use crate::domain::time::Time;
use crate::error::Result;
use crate::xmtp;

/// Show the inbox, its installations, the last good sync and any group in trouble.
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Status {}

impl Op for Status {
    const NAME: &'static str = "xmtp.status";
    const ACCESS: Access = Access::Read;
    type Output = Value;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let client = call.xmtp()?;
        let installations = call.or_warn(
            "the installations were not read",
            client.installations_of(call.me.0).await.map_err(Into::into),
        );
        let describe = |it: xmtp::Installation| json!({ "id": it.id, "createdAt": Time(it.created_at), "current": it.current });
        let status = client.status()?;
        let troubled = status.groups.iter().map(|group| {
            let health = json!(group.health);
            json!({ "id": group.id, "name": group.name, "state": health["state"], "reason": health["reason"] })
        });
        Ok(json!({
            "address": call.me,
            "inboxId": status.inbox_id,
            "installationId": status.installation_id,
            "lastSync": status.last_sync.map(Time),
            "installations": installations.map(|all| Vec::from_iter(all.into_iter().map(describe))),
            "groups": Vec::from_iter(troubled),
        }))
    }
}

/// Revoke the wallet's other installations, to free their slots. It needs only the wallet.
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Revoke {
    /// Only these, by their ids from `xmtp status` (default: all but this one).
    #[arg(long, alias = "id", value_delimiter = ',')]
    #[serde(default)]
    pub ids: Vec<String>,
}

impl Op for Revoke {
    const NAME: &'static str = "xmtp.revoke";
    const ACCESS: Access = Access::Owner;
    type Output = Value;

    async fn run(self, call: &Call) -> Result<Self::Output> {
        let which =
            if self.ids.is_empty() { xmtp::Revoke::Others } else { xmtp::Revoke::Ids(self.ids) };
        Ok(json!({ "revoked": call.xmtp()?.revoke(&call.wallet, which).await? }))
    }
}
