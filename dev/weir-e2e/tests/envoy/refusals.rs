//! Refusals in an API's own words.

use serde_json::Value;
use weir_e2e::{Call, Proxy};

use crate::support::{output, python_client};

const POLICY: &str = "
refusal: openai
cors: { origins: 'https://app.example.com' }
limits:
  - { name: chat, match: { prefix: /v1/chat }, fixed_window: { limit: 0, window: 1h } }
  - name: messages
    match: { prefix: /v1/messages }
    fixed_window: { limit: 0, window: 1h }
    refusal: anthropic
  - name: page
    match: { path: /page }
    token_bucket: { rate: 1/h, burst: 1 }
    refusal: { body: '<p>Back in $retry_after s', headers: { x-limit: $limit } }
";

#[tokio::test]
async fn each_client_can_read_its_refusal() {
    let proxy = Proxy::start(POLICY).await;
    let printed = output(&mut python_client("refused_sdks.py", &proxy)).await;
    assert_eq!(printed.lines().count(), 4, "{printed}");
    for (line, limit) in printed
        .lines()
        .zip(["chat", "chat", "messages", "messages"])
    {
        let error: Value = serde_json::from_str(line).unwrap();
        let message = format!("Limit '{limit}' never allows a request of this cost.");
        assert!(
            error["shown"].as_str().unwrap().contains(&message),
            "{line}"
        );
        assert_eq!(error["type"], "rate_limit_error");
    }

    let page = Call::get("/page").header("origin", "https://app.example.com");
    let admitted = proxy.send(&page).await;
    let exposed = admitted.header("access-control-expose-headers").unwrap();
    assert!(exposed.starts_with("ratelimit, "), "{exposed}");
    assert_eq!(admitted.header("access-control-allow-origin"), None);
    let refused = proxy
        .send(&page.header("amz-sdk-request", "attempt=1"))
        .await;
    assert_eq!(
        refused.text(),
        format!("<p>Back in {} s", refused.number("retry-after"))
    );
    assert_eq!(
        refused.number("x-amz-retry-after"),
        refused.number("retry-after-ms")
    );
    assert_eq!(
        ["content-type", "x-limit", "access-control-allow-origin"]
            .map(|it| refused.header(it).unwrap()),
        [
            "text/html; charset=utf-8",
            "page",
            "https://app.example.com"
        ]
    );
}
