//! `weir explain`.

use serde_json::{Value, json};

use crate::Folder;

const POLICY: &str = "
exempt: { path: /healthz }
keys:
  account: { header: x-api-key }
  plan: { header: x-plan, show: true }
  quota: { jwt: quota }
  user: { json: username, lowercase: true, show: true }
limits:
  - name: login
    match: [{ method: POST, path: /login }, { host: '*.login.test', prefix: /v2 }]
    per: [user]
    lockout: { after: 5, window: 15m }
  - name: api
    match: { prefix: /api }
    except: { ip: 10.0.0.0/8 }
    per: [account]
    sliding_window: { limit: { key: quota, default: 10, max: 99 }, window: 1m }
    overrides:
      - { match: { keys: { plan: staff } }, unlimited: true }
      - { match: { path: /api/export }, cost: 20 }";

fn explain(line: &str) -> String {
    Folder::with(&[("policy", POLICY.as_bytes())]).succeeds(&format!("explain policy {line}"))
}

#[test]
fn explain_says_why_each_limit_applies_and_on_what_terms() {
    assert_eq!(
        explain("get //api/export?a=b -H X-Api-Key:hunter2 --claim quota=500 --show-keys"),
        "GET example.com/api/export

login: does not apply
  why       it applies if method is POST, but method is GET
  why       it applies if host is *.login.test, but host is example.com
api: applies
  why       path starts with /api
  override  2 sets the cost, since path is /api/export
  terms     sliding_window 99 in 1m
  key       account is hunter2
  key       quota is 500
  cost      20

With nothing used yet, it is admitted. Every limit that applies had room.
"
    );
    for (line, says) in [
        ("GET /healthz", "it is exempt, since path is /healthz"),
        (
            "GET /api --ip 10.1.1.1",
            "`except` leaves it out, since ip is in 10.0.0.0/8",
        ),
        ("GET /api", "account is missing"),
        ("GET /api -H x-plan:staff", "terms     unlimited"),
        ("GET /api/export", "gets 429 from Weir. It costs more than"),
        (
            "GET /api -H x-api-key:a -H x-api-key:b",
            "gets 400 from Weir",
        ),
        ("GET https://eu.login.test/v2", "login: applies"),
        (
            "POST /LOGIN/ -d {\"username\":\"Ann\"}",
            "as an upstream might read",
        ),
        ("POST /login -d {\"username\":\"Ann\"}", "user is ann"),
    ] {
        let said = explain(line);
        assert!(said.contains(says), "{line}: {said}");
    }
}

#[test]
fn explain_hides_a_secret_key_in_text_and_in_json() {
    let line = "GET /api -H x-api-key:hunter2";
    let (text, data) = (explain(line), explain(&format!("{line} --json")));
    assert!(text.contains("account is #") && !(text + &data).contains("hunter2"));
    let limit = &serde_json::from_str::<Value>(&data).unwrap()["limits"][1];
    assert_eq!(
        json!([limit["name"], limit["applies"], limit["cost"]]),
        json!(["api", true, 1.0])
    );
}
