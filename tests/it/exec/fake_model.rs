//! A stand-in for an OpenAI-compatible server, on loopback.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, header};
use axum::{Json, Router, routing};
use serde_json::{Value, json};

/// What the server was asked.
#[derive(Clone, Debug)]
pub struct Request {
    pub authorization: Option<String>,
    pub model: String,
    /// The contents of all the messages, in order.
    pub prompt: String,
}

/// It runs on a thread of its own until dropped, so tests that block can use it too.
pub struct FakeModel {
    url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    _stop: tokio::sync::oneshot::Sender<()>,
}

impl FakeModel {
    /// A model whose answer is a function of the prompt.
    pub fn answering(answer: impl Fn(&str) -> String + Send + Sync + 'static) -> FakeModel {
        FakeModel::replying(move |prompt| (StatusCode::OK, completion(&answer(prompt))))
    }

    /// A server whose whole reply is a function of the prompt.
    pub fn replying(
        reply: impl Fn(&str) -> (StatusCode, Value) + Send + Sync + 'static,
    ) -> FakeModel {
        let requests: Arc<Mutex<Vec<Request>>> = Arc::default();
        let (seen, reply) = (requests.clone(), Arc::new(reply));
        let handler = move |headers: HeaderMap, Json(body): Json<Value>| async move {
            let text = |value: &Value| value.as_str().expect("a string").to_owned();
            let messages = body["messages"].as_array().expect("a list of messages");
            let prompt = Vec::from_iter(messages.iter().map(|m| text(&m["content"]))).join("\n");
            let (status, answer) = reply(&prompt);
            let authorization = headers.get(header::AUTHORIZATION);
            seen.lock().expect("a lock").push(Request {
                authorization: authorization.and_then(|v| v.to_str().ok().map(str::to_owned)),
                model: text(&body["model"]),
                prompt,
            });
            (status, Json(answer))
        };
        let app = Router::new().route("/v1/chat/completions", routing::post(handler));
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
        listener.set_nonblocking(true).expect("a socket");
        let url = format!("http://{}/v1", listener.local_addr().expect("an address"));
        let (stop, stopped) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_all().build().expect("a runtime");
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
                tokio::spawn(axum::serve(listener, app).into_future());
                let _ = stopped.await;
            });
        });
        FakeModel { url, requests, _stop: stop }
    }

    /// The config of an executor, or of a judge, that uses this model.
    pub fn config(&self) -> Value {
        json!({"url": self.url, "model": "fake"})
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().expect("a lock").clone()
    }
}

/// A reply in the shape that llama.cpp gives.
pub fn completion(content: &str) -> Value {
    let message = json!({"role": "assistant", "content": content});
    json!({
        "object": "chat.completion",
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
    })
}
