//! A local node whose calls can be counted and made to fail.

use std::convert::Infallible;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use agent_swarm::devnet::xmtp::router_with;
use alloy::primitives::{B256, Signature};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures_util::stream;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use super::peer::eventually;

/// What happens to one call.
#[derive(Clone)]
pub enum Fault {
    /// It fails with this gRPC status and message.
    Refuse(u32, &'static str),
    /// It takes effect, but the caller hears that it failed.
    LoseAnswer,
    /// It waits for a permit.
    Hold(Arc<Semaphore>),
    /// It gets headers and then nothing, for ever.
    Stall,
}

#[derive(Default)]
struct Script {
    calls: Vec<String>,
    faults: Vec<(&'static str, Fault)>,
}

pub struct Network {
    pub url: String,
    script: Arc<Mutex<Script>>,
    /// Kept across restarts, so that no other test can take the port.
    listener: TcpListener,
    runtime: Option<Runtime>,
    dir: TempDir,
}

impl Network {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let mut network = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            script: Arc::default(),
            listener,
            runtime: None,
            dir: TempDir::new().unwrap(),
        };
        network.restart();
        network
    }

    /// Drops every connection, and starts again from the disk.
    pub fn restart(&mut self) {
        self.stop();
        let router = router_with(&self.dir.path().join("node.db"), owner_signed).unwrap();
        let router = router.layer(middleware::from_fn_with_state(
            self.script.clone(),
            intercept,
        ));
        let listener = self.listener.try_clone().unwrap();
        let mut runtime = Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
            axum::serve(listener, router).await
        });
        self.runtime = Some(runtime);
    }

    /// Applies `fault` to the next call of `method` that has no fault of its own yet.
    pub fn fail_next(&self, method: &'static str, fault: Fault) {
        self.script.lock().unwrap().faults.push((method, fault));
    }

    /// Waits until every fault has met its call.
    pub async fn faults_met(&self) {
        eventually(|| self.script.lock().unwrap().faults.is_empty()).await;
    }

    /// The methods called since this was last asked, sorted.
    pub fn take_calls(&self) -> Vec<String> {
        let mut calls = std::mem::take(&mut self.script.lock().unwrap().calls);
        calls.sort();
        calls
    }

    fn stop(&mut self) {
        let runtime = self.runtime.take();
        std::thread::spawn(|| drop(runtime)).join().unwrap();
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Every contract wallet here is one that accepts what the key of its own address signs.
fn owner_signed(account: &str, hash: &[u8], signature: &[u8]) -> bool {
    let signer = Signature::from_raw(signature)
        .and_then(|signature| signature.recover_address_from_prehash(&B256::from_slice(hash)));
    signer.is_ok_and(|signer| account.to_lowercase().ends_with(&format!("{signer:x}")))
}

async fn intercept(
    State(script): State<Arc<Mutex<Script>>>,
    request: Request,
    next: Next,
) -> Response {
    let method = request.uri().path().rsplit('/').next().unwrap().to_owned();
    let fault = {
        let mut script = script.lock().unwrap();
        let due = script.faults.iter().position(|(name, _)| *name == method);
        script.calls.push(method);
        due.map(|index| script.faults.remove(index).1)
    };
    let refusal = |code: u32, message: &str| {
        [
            ("grpc-status", code.to_string()),
            ("grpc-message", message.to_owned()),
        ]
        .into_response()
    };
    match fault {
        None => next.run(request).await,
        Some(Fault::Refuse(code, message)) => refusal(code, message),
        Some(Fault::LoseAnswer) => {
            next.run(request).await;
            refusal(14, "the answer was lost")
        }
        Some(Fault::Hold(gate)) => {
            gate.acquire().await.unwrap().forget();
            next.run(request).await
        }
        Some(Fault::Stall) => {
            Body::from_stream(stream::pending::<Result<Vec<u8>, Infallible>>()).into_response()
        }
    }
}
