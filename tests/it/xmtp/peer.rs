//! One of our clients, with its wallet and its directory.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use agent_swarm::xmtp::{
    Client, GroupId, Health, Incoming, Outgoing, Settings, SignatureRequest, Signer,
};
use alloy::primitives::Address;
use alloy::signers::SignerSync;
use alloy::signers::local::PrivateKeySigner;
use rusqlite::Connection;
use rusqlite::types::FromSql;
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::network::Network;

/// Long enough for a daemon's own recovery on a busy machine. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Wallet(pub PrivateKeySigner);

impl Wallet {
    pub fn random() -> Self {
        Self(PrivateKeySigner::random())
    }
}

impl Signer for Wallet {
    fn address(&self) -> Address {
        self.0.address()
    }

    fn sign(&self, request: &SignatureRequest) -> Result<[u8; 65], String> {
        let signature = self.0.sign_message_sync(request.text().as_bytes());
        Ok(signature.unwrap().as_bytes())
    }
}

pub struct Peer {
    pub wallet: Wallet,
    pub address: Address,
    pub settings: Settings,
    client: Option<Client>,
    _dir: TempDir,
}

impl Deref for Peer {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.client.as_ref().unwrap()
    }
}

impl Peer {
    pub fn unregistered(network: &Network, wallet: &Wallet) -> Self {
        let dir = TempDir::new().unwrap();
        let settings = Settings {
            url: network.url.clone(),
            db_path: dir.path().join("xmtp.db"),
            ca_file: None,
        };
        Self {
            wallet: wallet.clone(),
            address: wallet.address(),
            client: Some(Client::open(settings.clone()).unwrap()),
            settings,
            _dir: dir,
        }
    }

    pub async fn new(network: &Network) -> Self {
        Self::with_wallet(network, &Wallet::random()).await
    }

    /// A new installation of `wallet`.
    pub async fn with_wallet(network: &Network, wallet: &Wallet) -> Self {
        let peer = Self::unregistered(network, wallet);
        peer.register(wallet).await.unwrap();
        peer
    }

    pub fn restart(&mut self) {
        self.while_closed(|_| {});
    }

    /// Closes the client, runs `work` on the database's path, and opens it again.
    pub fn while_closed(&mut self, work: impl FnOnce(&PathBuf)) {
        self.client = None;
        work(&self.settings.db_path);
        self.client = Some(Client::open(self.settings.clone()).unwrap());
    }

    pub fn inbox_id(&self) -> String {
        self.status().unwrap().inbox_id.unwrap()
    }

    pub fn installation(&self) -> Vec<u8> {
        alloy::hex::decode(self.status().unwrap().installation_id.unwrap()).unwrap()
    }

    /// Restarts, with `sql` run on the database in between. Tests use it to make time pass.
    pub fn edit(&mut self, sql: &str) {
        self.while_closed(|path| Connection::open(path).unwrap().execute_batch(sql).unwrap());
    }

    /// The first column of each row.
    pub fn select<T: FromSql>(&self, sql: &str) -> Vec<T> {
        let db = Connection::open(&self.settings.db_path).unwrap();
        let mut statement = db.prepare(sql).unwrap();
        let rows = statement.query_map([], |row| row.get(0)).unwrap();
        rows.map(Result::unwrap).collect()
    }

    pub fn backup(&mut self) -> Vec<u8> {
        let mut copy = Vec::new();
        self.while_closed(|path| copy = fs::read(path).unwrap());
        copy
    }

    pub fn restore(&mut self, copy: &[u8]) {
        self.while_closed(|path| fs::write(path, copy).unwrap());
    }

    pub fn is_cut_off_from(&self, group: &GroupId) -> bool {
        matches!(self.health(group).unwrap(), Some(Health::Unreadable(_)))
    }

    /// Makes a group, and has `others` join it.
    pub async fn group_with(&self, others: &[&Peer]) -> GroupId {
        let id = GroupId::random();
        let addresses: Vec<_> = others.iter().map(|peer| peer.address).collect();
        self.create_group(&id, "test", &addresses).await.unwrap();
        for other in others {
            other.sync().await.unwrap();
        }
        id
    }

    /// Sends one text, which is also its key.
    pub async fn say(&self, group: &GroupId, text: &str) {
        self.send(group, &[outgoing(text)]).await.unwrap();
    }

    /// Takes and acknowledges what is pending.
    pub fn take(&self) -> Vec<Incoming> {
        let pending = self.pending(usize::MAX).unwrap();
        if let Some(last) = pending.last() {
            self.acknowledge(last.seq).unwrap();
        }
        pending
    }

    /// Syncs, and takes the texts.
    pub async fn read(&self) -> Vec<String> {
        self.sync().await.unwrap();
        self.take().into_iter().map(|message| message.text).collect()
    }

    /// Streams until the result is dropped.
    pub fn daemon(&self) -> JoinSet<()> {
        let client = Client::clone(self);
        JoinSet::from_iter([async move { panic!("{}", client.stream().await) }])
    }

    /// Waits for a daemon to bring at least `count` texts.
    pub async fn await_texts(&self, count: usize) -> Vec<String> {
        let mut texts = Vec::new();
        while texts.len() < count {
            let arrival = tokio::time::timeout(PATIENCE, self.arrived()).await;
            arrival.unwrap_or_else(|_| panic!("only {texts:?} arrived"));
            texts.extend(self.take().into_iter().map(|message| message.text));
        }
        texts
    }
}

/// A node with a group of two, which the first peer made.
pub async fn pair() -> (Network, Peer, Peer, GroupId) {
    let network = Network::start();
    let (admin, member) = (Peer::new(&network).await, Peer::new(&network).await);
    let group = admin.group_with(&[&member]).await;
    (network, admin, member, group)
}

pub fn outgoing(text: &str) -> Outgoing {
    Outgoing { key: text.into(), text: text.into() }
}

pub fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix} {n}")).collect()
}

pub fn batch(texts: &[String]) -> Vec<Outgoing> {
    texts.iter().map(|text| outgoing(text)).collect()
}

pub async fn eventually(mut condition: impl FnMut() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let waited = tokio::time::timeout(PATIENCE, wait).await;
    waited.expect("the condition never held");
}
