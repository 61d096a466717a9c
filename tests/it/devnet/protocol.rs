//! JSON-RPC framing, and what the HTTP server turns away.

use serde_json::json;

use super::*;

fn post(net: &Net, body: impl Into<reqwest::Body>) -> reqwest::RequestBuilder {
    let request = http().post(&net.info.rpc).body(body);
    request.header("content-type", "application/json; charset=utf-8")
}

async fn exchange(net: &Net, body: impl ToString) -> Value {
    let response = post(net, body.to_string()).send().await.unwrap();
    response.json().await.unwrap()
}

#[tokio::test]
async fn a_batch_answers_each_call_by_its_id() {
    let net = Net::start().await;
    let batch = json!([
        { "jsonrpc": "2.0", "id": "a", "method": "eth_chainId" },
        { "jsonrpc": "2.0", "method": "net_version" },
        { "jsonrpc": "2.0", "id": 2, "method": "eth_getProof", "params": [] },
        { "jsonrpc": "2.0", "id": 3, "method": "eth_getBalance", "params": ["0x12"] },
        7,
    ]);
    let replies = exchange(&net, batch).await;
    let first = json!({ "jsonrpc": "2.0", "id": "a", "result": "0x7a69" });
    assert_eq!(replies[0], first);
    let errors = replies.as_array().unwrap()[1..].iter();
    let errors: Value = errors.map(|reply| json!([reply["id"], reply["error"]["code"]])).collect();
    assert_eq!(errors, json!([[2, -32601], [3, -32602], [null, -32600]]));
}

#[tokio::test]
async fn malformed_and_oversized_requests_are_refused() {
    let net = Net::start().await;
    let long_batch = json!(vec![json!({ "id": 1, "method": "eth_chainId" }); 1_001]);
    for (body, code) in [
        ("{".into(), -32700),
        ("[".repeat(100_000), -32700),
        ("[]".into(), -32600),
        (long_batch.to_string(), -32600),
    ] {
        assert_eq!(exchange(&net, body).await["error"]["code"], code);
    }
    let huge = post(&net, vec![b' '; 5 * 1024 * 1024 + 1]).send().await;
    assert_eq!(huge.unwrap().status(), 413);
}

#[tokio::test]
async fn a_web_page_cannot_use_the_chain() {
    let net = Net::start().await;
    let call = json!({ "id": 1, "method": "anvil_setBalance", "params": [BOB, 1] }).to_string();
    let form = http().post(&net.info.rpc).body(call.clone());
    let form = form.header("content-type", "text/plain");
    assert_eq!(form.send().await.unwrap().status(), 415);
    let script = post(&net, call.clone()).header("origin", "http://page.invalid");
    assert_eq!(script.send().await.unwrap().status(), 403);
    assert_eq!(net.chain.get_balance(BOB).await.unwrap(), 0);

    exchange(&net, call).await;
    assert_eq!(net.chain.get_balance(BOB).await.unwrap(), 1);
}
