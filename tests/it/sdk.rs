//! A client of the official XMTP SDK in a child process. `tests/interop/client.js` is the other
//! end, and `scripts/test-interop` installs what it needs.
#![cfg(test)]

use std::env;
use std::process::Stdio;

use agent_swarm::xmtp::GroupId;
use alloy::primitives::Address;
use alloy::signers::local::PrivateKeySigner;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

/// A text as the SDK shows it.
#[derive(Debug, Deserialize)]
pub struct SdkMessage {
    pub id: String,
    /// The sender's inbox.
    pub sender: String,
    pub text: String,
}

/// Each call that names a group first syncs the welcomes and that group.
pub struct Sdk {
    pub wallet: PrivateKeySigner,
    pub address: Address,
    pub inbox_id: String,
    pub installation_id: String,
    url: String,
    chain_id: Option<u64>,
    process: (Child, Lines<BufReader<ChildStdout>>),
    dir: TempDir,
}

impl Sdk {
    /// Registers a new wallet with the node at `url`, which must be on loopback.
    pub async fn start(url: &str) -> Self {
        Self::start_as(url, PrivateKeySigner::random(), None).await
    }

    /// Registers a new installation of `wallet`. With a chain id, it poses as a contract wallet.
    pub async fn start_as(url: &str, wallet: PrivateKeySigner, chain_id: Option<u64>) -> Self {
        let mut sdk = Self {
            address: wallet.address(),
            wallet,
            inbox_id: String::new(),
            installation_id: String::new(),
            url: url.to_owned(),
            chain_id,
            process: spawn(url),
            dir: TempDir::new().unwrap(),
        };
        sdk.create().await;
        sdk
    }

    /// Kills the process, and starts another on the same database.
    pub async fn restart(&mut self) {
        self.process.0.kill().await.unwrap();
        self.process = spawn(&self.url);
        self.create().await;
    }

    pub async fn groups(&mut self) -> Vec<GroupId> {
        self.call(json!({"op": "groups"})).await
    }

    /// Makes a group in which only admins change anything, as a board is.
    pub async fn create_group(&mut self, name: &str, members: &[Address]) -> GroupId {
        self.call(
            json!({"op": "createGroup", "name": name, "members": members, "adminsOnly": true}),
        )
        .await
    }

    pub async fn add(&mut self, group: &GroupId, members: &[Address]) {
        self.call(json!({"op": "add", "group": group, "members": members})).await
    }

    pub async fn remove(&mut self, group: &GroupId, members: &[Address]) {
        self.call(json!({"op": "remove", "group": group, "members": members})).await
    }

    /// Calls any other method of a group that takes one string, such as `updateName`.
    pub async fn invoke(&mut self, group: &GroupId, method: &str, argument: &str) {
        self.call(json!({"op": "invoke", "group": group, "method": method, "args": [argument]}))
            .await
    }

    /// Returns the message's id.
    pub async fn send(&mut self, group: &GroupId, text: &str) -> String {
        self.call(json!({"op": "send", "group": group, "text": text})).await
    }

    /// Every text in the group, its own included, oldest first.
    pub async fn messages(&mut self, group: &GroupId) -> Vec<SdkMessage> {
        self.call(json!({"op": "messages", "group": group})).await
    }

    pub async fn texts(&mut self, group: &GroupId) -> Vec<String> {
        let messages = self.messages(group).await;
        messages.into_iter().map(|message| message.text).collect()
    }

    /// Runs one of the operations in `client.js`, which must succeed.
    pub async fn call<T: DeserializeOwned>(&mut self, request: Value) -> T {
        let answer = self.try_call(&request).await;
        let answer = answer.unwrap_or_else(|error| panic!("the SDK failed {request}: {error}"));
        serde_json::from_value(answer).unwrap()
    }

    pub async fn try_call(&mut self, request: &Value) -> Result<Value, String> {
        let (child, lines) = &mut self.process;
        let line = format!("{request}\n");
        let stdin = child.stdin.as_mut().unwrap();
        stdin.write_all(line.as_bytes()).await.unwrap();
        loop {
            let line = lines.next_line().await.unwrap();
            let line = line.expect("the SDK has exited; scripts/test-interop installs it");
            let Some(answer) = line.strip_prefix("answer ") else {
                eprintln!("{line}");
                continue;
            };
            let mut answer: Value = serde_json::from_str(answer).unwrap();
            return match answer["error"].as_str() {
                Some(error) => Err(error.to_owned()),
                None => Ok(answer["ok"].take()),
            };
        }
    }

    async fn create(&mut self) {
        let (key, db) = (self.wallet.to_bytes(), self.dir.path().join("sdk.db3"));
        let request = json!({"op": "create", "key": key, "db": db, "chainId": self.chain_id});
        let created: Value = self.call(request).await;
        self.inbox_id = created["inboxId"].as_str().unwrap().to_owned();
        self.installation_id = created["installationId"].as_str().unwrap().to_owned();
    }
}

fn spawn(url: &str) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut child = Command::new(env::var_os("XMTP_NODE").unwrap_or("node".into()))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/client.js"))
        .arg(url)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .expect("Node is installed");
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines)
}
