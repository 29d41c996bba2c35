//! Refusals in an API's own words, and for browsers.

use serde_json::{Value, json};
use weir_core::{PlainRequest, Reply};
use weir_policy::Span;

use crate::rig::*;

const DETAIL: &str = "Limit 'only' has no room for this request. Retry in 10 s.";
const APP: &str = "https://app.example.com";

fn spent(top: &str, fields: &str) -> Proxy {
    let limit =
        format!("per: [user], token_bucket: {{ rate: 1/10s, burst: 1 }}, spread: 0s, {fields}");
    let mut proxy = Proxy::new(&format!("{top}\n{}", only(&limit)));
    proxy.send(&get("/")).unwrap();
    proxy
}

fn reply(proxy: &mut Proxy, request: &PlainRequest) -> Reply {
    let refusal = proxy.send(request).unwrap_err();
    proxy.newest().reply(&refusal)
}

fn header<'a>(reply: &'a Reply, name: &str) -> Option<&'a str> {
    let mut values = reply.headers.iter().filter(|header| header.0 == name);
    let value = values.next().map(|header| header.1.as_str());
    assert_eq!(values.next(), None);
    value
}

fn body(reply: &Reply) -> Value {
    assert_eq!(header(reply, "content-type"), Some("application/json"));
    serde_json::from_str(&reply.body).unwrap()
}

fn ambiguous() -> PlainRequest {
    with(user("a"), "x-user", "b")
}

#[test]
fn a_limits_format_comes_before_the_policys() {
    let mut proxy = spent("refusal: openai", "refusal: anthropic");
    assert_eq!(
        body(&reply(&mut proxy, &get("/"))),
        json!({ "type": "error", "error": { "type": "rate_limit_error", "message": DETAIL } })
    );
    let error = &body(&reply(&mut proxy, &ambiguous()))["error"];
    assert_eq!(
        [&error["type"], &error["code"]],
        ["invalid_request_error", "ambiguous_key"]
    );

    let mut proxy = spent(
        "refusal: openai",
        "refusal: { headers: { x-limit: $limit } }",
    );
    let refused = reply(&mut proxy, &get("/"));
    assert_eq!(header(&refused, "x-limit"), Some("only"));
    assert_eq!(
        body(&refused)["error"],
        json!({ "message": DETAIL, "type": "rate_limit_error", "param": null, "code": "rate_limit_exceeded" })
    );
}

#[test]
fn placeholders_are_escaped_for_where_they_stand() {
    let own =
        |refusal: &str, request| reply(&mut spent(&format!("refusal: {refusal}"), ""), &request);
    for template in [
        r#"{ body: { by: $limit, wait: $retry_after, text: "\"${status}\": $$5", n: [1, "2", null] } }"#,
        r#"{ body: '{"by": $limit, "wait": $retry_after, "text": "\"$status\": $5", "n": [1, "2", null]}' }"#,
    ] {
        assert_eq!(
            body(&own(template, get("/"))),
            json!({ "by": "only", "wait": 10, "text": "\"429\": $5", "n": [1, "2", null] })
        );
        let bad = body(&own(template, ambiguous()));
        assert!(bad["by"].is_null() && bad["wait"].is_null());
    }
    let page = "{ body: \"<p title='$detail'>\", headers: { location: '/w?why=$detail', Retry-After: 99, x-wait: $retry_after } }";
    let refused = own(page, get("/"));
    assert_eq!(
        refused.body,
        format!("<p title='{}'>", DETAIL.replace('\'', "&#39;"))
    );
    assert_eq!(
        header(&refused, "content-type"),
        Some("text/html; charset=utf-8")
    );
    assert!(
        header(&refused, "location")
            .unwrap()
            .starts_with("/w?why=Limit%20%27only%27%20")
    );
    assert_eq!(header(&refused, "retry-after"), Some("99"));
    assert_eq!(header(&own(page, ambiguous()), "x-wait"), None);
    assert_eq!(own("{ body: $detail }", get("/")).body, DETAIL);

    let grpc = own(page, with(get("/"), "content-type", "application/grpc"));
    assert_eq!(
        (&*grpc.body, header(&grpc, "grpc-status")),
        (DETAIL, Some("8"))
    );
}

#[test]
fn only_a_listed_origin_may_read_a_refusal_with_credentials() {
    let listed = "cors: { origins: ['HTTPS://App.example.com:443/', 'http://*.example.net:81'] }";
    let any = "cors: { origins: '*' }";
    for (cors, origin, allowed) in [
        (listed, APP, Some(APP)),
        (
            listed,
            "http://a.b.example.net:81",
            Some("http://a.b.example.net:81"),
        ),
        (listed, "http://a.example.net", None),
        (listed, "http://evilexample.net:81", None),
        (listed, "https://app.example.com.evil.test", None),
        (listed, "null", None),
        (any, APP, Some("*")),
        ("", APP, None),
    ] {
        let refused = reply(&mut spent(cors, ""), &with(get("/"), "origin", origin));
        assert_eq!(
            header(&refused, "access-control-allow-origin"),
            allowed,
            "{origin}"
        );
        assert_eq!(
            header(&refused, "access-control-allow-credentials").is_some(),
            allowed == Some(origin)
        );
        let exposed = header(&refused, "access-control-expose-headers").unwrap_or_default();
        assert_eq!(exposed.contains("retry-after, "), allowed.is_some());
    }
}

#[test]
fn a_preflight_that_would_hide_weirs_reply_is_allowed_once() {
    let top = format!("cors: {{ origins: '{APP}' }}\nusage_path: /usage");
    let limits =
        "limits: [{ name: a, match: { path: /a }, fixed_window: { limit: 0, window: 1m } }]";
    let mut proxy = Proxy::new(&format!("{top}\n{limits}"));
    let preflight = |path, origin| {
        let request = with(get(path), "access-control-request-method", "PUT");
        PlainRequest {
            method: "OPTIONS".into(),
            ..with(
                with(request, "access-control-request-headers", "x-a"),
                "origin",
                origin,
            )
        }
    };
    for path in ["/a", "/usage"] {
        let answer = reply(&mut proxy, &preflight(path, APP));
        let told = ["allow-methods", "allow-headers", "max-age"]
            .map(|name| header(&answer, &format!("access-control-{name}")).unwrap());
        assert_eq!((answer.status, told), (204, ["PUT", "x-a", "0"]));
    }
    assert_eq!(
        reply(&mut proxy, &preflight("/a", "https://other.test")).status,
        429
    );
    proxy.send(&preflight("/b", APP)).unwrap();
}

#[test]
fn a_request_that_was_held_is_answered_as_its_client_needs() {
    let limit = only("concurrency: { limit: 1 }, queue: { wait: 1s }, spread: 0s");
    let mut proxy = Proxy::new(&format!("cors: {{ origins: '{APP}' }}\n{limit}"));
    let _running = proxy.open(&get("/")).unwrap();
    let aws = with(get("/"), "amz-sdk-request", "attempt=1");
    for (request, expected) in [
        (aws, [Some("1000"), None]),
        (with(get("/"), "origin", APP), [None, Some(APP)]),
    ] {
        assert!(proxy.offer(&request).is_none());
        proxy.sleep(Span::secs(2));
        let refusal = proxy.late.pop_front().unwrap().1.unwrap_err();
        let refused = proxy.newest().reply(&refusal);
        let names = ["x-amz-retry-after", "access-control-allow-origin"];
        assert_eq!(names.map(|name| header(&refused, name)), expected);
    }
}
