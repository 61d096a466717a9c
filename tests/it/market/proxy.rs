//! An RPC endpoint that misbehaves to order, in front of an anvil with Base's 200 ms blocks.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::harness::{Market, Profile, eventually, text};
use crate::anvil::Anvil;

/// In every proxy's URL, where providers put it.
pub const API_KEY: &str = "k3y-0f-the-pr0vider";

/// What the proxy does with a call.
pub enum Act {
    Pass,
    /// Passes it on, and changes the result.
    Edit(Box<dyn FnOnce(&mut Value) + Send>),
    Answer(Value),
    /// An HTTP status, and a JSON-RPC error's code and message.
    Refuse(u16, i64, String),
    /// Passes it on, and loses the answer.
    Garble,
    Hang,
    PassAndHang,
}

pub fn refuse(status: u16, code: i64, message: &str) -> Act {
    Act::Refuse(status, code, message.into())
}

type Rule = Box<dyn FnMut(&str, &mut Value) -> Act + Send>;

struct Shared {
    upstream: String,
    client: reqwest::Client,
    rule: Mutex<Rule>,
    calls: Mutex<Vec<(String, Value)>>,
}

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn start(market: &Market) -> Self {
        let client = agent_swarm::net::client(rustls::RootCertStore::empty()).no_proxy();
        let shared = Arc::new(Shared {
            upstream: text(&market.info["rpc"]),
            client: client.build().unwrap(),
            rule: Mutex::new(Box::new(|_, _| Act::Pass)),
            calls: Mutex::default(),
        });
        let listener =
            market.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/v2/{API_KEY}?token={API_KEY}", listener.local_addr().unwrap());
        let router = Router::new().fallback(serve).with_state(shared.clone());
        market.runtime.spawn(axum::serve(listener, router).into_future());
        Self { url, shared }
    }

    /// From now on `rule` sees each call's method and parameters. Earlier calls are forgotten.
    pub fn obey(&self, rule: impl FnMut(&str, &mut Value) -> Act + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
        self.shared.calls.lock().unwrap().clear();
    }

    /// Does `act` to the next `times` calls of one method.
    pub fn fault(
        &self,
        method: &'static str,
        mut times: usize,
        act: impl Fn() -> Act + Send + 'static,
    ) {
        self.obey(move |called, _| {
            if called != method || times == 0 {
                return Act::Pass;
            }
            times -= 1;
            act()
        });
    }

    pub fn heal(&self) {
        self.obey(|_, _| Act::Pass);
    }

    /// The parameters of each call whose method begins so.
    pub fn calls(&self, method: &str) -> Vec<Value> {
        let calls = self.shared.calls.lock().unwrap();
        calls.iter().filter(|call| call.0.starts_with(method)).map(|call| call.1.clone()).collect()
    }

    pub fn await_call(&self, method: &str) {
        eventually(method, || self.calls(method).pop());
    }
}

async fn serve(
    State(shared): State<Arc<Shared>>,
    Json(mut call): Json<Value>,
) -> (StatusCode, String) {
    let method = text(&call["method"]);
    let act = shared.rule.lock().unwrap()(&method, &mut call["params"]);
    let mut answer = json!({ "jsonrpc": "2.0", "id": call["id"] });
    if matches!(act, Act::Pass | Act::Edit(_) | Act::Garble | Act::PassAndHang) {
        let sent = shared.client.post(&shared.upstream).json(&call).send().await;
        answer = sent.unwrap().json().await.unwrap();
    }
    shared.calls.lock().unwrap().push((method, call["params"].take()));
    match act {
        Act::Pass => {}
        Act::Edit(edit) => edit(&mut answer["result"]),
        Act::Answer(result) => answer["result"] = result,
        Act::Refuse(status, code, message) => {
            answer["error"] = json!({ "code": code, "message": message });
            return (StatusCode::from_u16(status).unwrap(), answer.to_string());
        }
        Act::Garble => return (StatusCode::BAD_GATEWAY, format!("no route to /v2/{API_KEY}")),
        Act::Hang | Act::PassAndHang => std::future::pending().await,
    }
    (StatusCode::OK, answer.to_string())
}

/// A market on anvil, and one profile that reaches it through a proxy.
pub struct Stage {
    pub payer: Profile,
    pub proxy: Proxy,
    pub market: Market,
    _anvil: Anvil,
}

impl Stage {
    pub fn start() -> Self {
        let anvil = Anvil::start_with(&["--block-time", "0.2"]);
        let market = Market::start_with(&format!("--xmtp-port 0 --chain-url {}", anvil.url));
        let (payer, proxy) = (market.profile("payer"), Proxy::start(&market));
        payer.set("network.rpc", json!(proxy.url));
        Self { payer, proxy, market, _anvil: anvil }
    }

    /// A worker on a board with the payer.
    pub fn worker(&self) -> Profile {
        let worker = self.market.worker("worker", super::harness::SHOUT);
        self.market.board(&self.payer, &[&worker]);
        worker
    }

    /// Gives the payer a second endpoint.
    pub fn fallback(&self) -> Proxy {
        let fallback = Proxy::start(&self.market);
        self.payer.set("network.fallbackRpcs", json!([fallback.url]));
        fallback
    }

    /// Runs a command that has to run out of patience, and returns its error.
    #[track_caller]
    pub fn gives_up(&self, line: &str, code: &str) -> String {
        self.payer.set("network.patience", json!("1s"));
        let error = self.payer.fails(line, code);
        self.payer.set("network.patience", Value::Null);
        error
    }

    pub fn head(&self) -> u64 {
        self.market.number("eth_blockNumber", json!([]))
    }

    /// Returns what replaces every block after this one with an empty one.
    pub fn fork(&self) -> impl FnOnce() {
        let snapshot = self.market.rpc("evm_snapshot", json!([]));
        move || {
            let top = self.head();
            assert_eq!(self.market.rpc("evm_revert", json!([snapshot])), true);
            self.market.rpc("anvil_mine", json!([(top + 1).saturating_sub(self.head()), 0]));
        }
    }

    /// What the guard has counted against the payer today.
    pub fn debited(&self) -> String {
        text(&self.payer.ok("wallet guard-status")["dailySpend"])
    }
}

pub fn quantity(value: &Value) -> Option<u64> {
    u64::from_str_radix(value.as_str()?.strip_prefix("0x")?, 16).ok()
}
