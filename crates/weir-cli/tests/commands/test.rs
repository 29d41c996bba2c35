//! `weir test`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{Folder, PER_IP};

fn with_cases(policy: &str, cases: &str) -> Folder {
    Folder::with(&[("policy", policy.as_bytes()), ("cases", cases.as_bytes())])
}

fn one_step(step: &str) -> String {
    format!("cases: [{{ name: a, steps: [{{ {step} }}] }}]")
}

#[test]
fn every_example_has_cases_and_passes_them() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../envoy");
    let paths = fs::read_dir(&examples)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let policies =
        Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|it| it == "yaml")));
    assert!(policies.len() >= 7);
    for policy in policies {
        let cases = examples.join("cases").join(policy.file_name().unwrap());
        let output = Folder::with(&[])
            .command("test")
            .args([policy, cases])
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

#[test]
fn the_manuals_cases_pass_and_it_names_every_field() {
    let page = include_str!("../../../../docs/testing.md");
    let mut blocks = page
        .split("```yaml\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap());
    let folder = with_cases(blocks.next().unwrap(), blocks.next().unwrap());
    assert_eq!(
        folder.succeeds("test policy cases"),
        "cases: 2 cases passed\n"
    );

    let schema = folder.succeeds("schema cases");
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../weir-cases/cases.schema.json"
    );
    if std::env::var_os("WEIR_BLESS").is_some() {
        fs::write(path, &schema).unwrap();
    }
    let [schema, committed] = [schema, fs::read_to_string(path).unwrap()]
        .map(|text| serde_json::from_str::<Value>(&text).unwrap());
    assert!(schema == committed, "run again with WEIR_BLESS=1");
    for record in schema["definitions"].as_object().unwrap().values() {
        for field in record["properties"].as_object().unwrap().keys() {
            assert!(
                page.contains(&format!("`{field}`")),
                "docs/testing.md lacks `{field}`"
            );
        }
    }
}

#[test]
fn a_failure_points_at_its_line_and_shows_the_budgets() {
    let cases = "cases:
  - name: passes
    steps: [{ request: GET /, times: 2 }]
  - name: is too hopeful
    steps:
      - { request: GET /, times: 2 }
      - wait: 15s
      - request: GET /
        expect: admitted";
    let folder = with_cases(PER_IP, cases);
    for says in [
        "`is too hopeful`, step 3: expected it to be admitted, but it was refused",
        "cases:9:17",
        "sent at 15s",
        "ip: 0 of 2 left for ip:192.0.2.1, at a cost of 1; it refuses",
        "1 of 2 cases failed",
    ] {
        folder.fails("test policy cases", says);
    }
    assert_eq!(
        folder.succeeds("test policy cases --only pass"),
        "cases: 1 case passed\n"
    );
    folder.fails("test policy cases --only absent", "no case's name holds");
}

#[test]
fn every_expectation_can_fail() {
    let policy = "limits:
  - { name: ip, per: ip, fixed_window: { limit: 2, window: 1m } }
  - { name: trial, shadow: true, fixed_window: { limit: 1, window: 1m } }";
    let rows = [
        (
            3,
            "admitted: 2",
            "admitted: 3",
            "3 of 3 to be admitted, but got 2",
        ),
        (
            3,
            "refused: 1",
            "refused: true",
            "3 of 3 to be refused, but got 1",
        ),
        (
            3,
            "refused: 1, status: 429",
            "status: 429",
            "3 of 3 to be refused",
        ),
        (1, "status: 200", "status: 201", "status 201, but got 200"),
        (
            3,
            "refused: 1, refused_by: ip",
            "refused: 1, refused_by: trial",
            "by trial, but got ip",
        ),
        (
            3,
            "refused: 1, reason: over_limit",
            "refused: 1, reason: x",
            "but got over_limit",
        ),
        (
            3,
            "refused: 1, retry_after: 59s..1m",
            "refused: 1, retry_after: never",
            "never, but got 1m",
        ),
        (1, "waited: 0s", "waited: 1ms", "1ms, but got 0s"),
        (
            2,
            "would_refuse: trial",
            "would_refuse: ip",
            "by ip, but got trial",
        ),
        (
            1,
            "limits: [trial, ip]",
            "limits: []",
            "[], but got ip, trial",
        ),
        (
            1,
            "remaining: { ip: 1 }",
            "remaining: { ip: 2 }",
            "left with 2, but got 1",
        ),
        (
            1,
            "cost: { ip: 1 }",
            "cost: { ip: 0 }",
            "charge 0, but got 1",
        ),
        (
            1,
            "headers: { X-A: b }",
            "headers: { x-a: '' }",
            r#"but got "b""#,
        ),
        (1, "body: ell", "body: bye", r#"but got "hello""#),
    ];
    let case = |times, expect: &str| {
        let response = "{ headers: { x-a: b }, body: hello }";
        format!(
            "\n  - {{ name: a, steps: [{{ request: /, response: {response}, times: {times}, expect: {{ {expect} }} }}] }}"
        )
    };
    let cases = rows.map(|(times, right, wrong, _)| case(times, right) + &case(times, wrong));
    let folder = with_cases(policy, &format!("cases:{}", cases.concat()));
    let output = folder.command("test policy cases").output().unwrap();
    assert_eq!(output.stdout, b"cases: 14 cases passed, 14 failed\n");
    let errors = String::from_utf8(output.stderr).unwrap();
    for (message, row) in errors
        .lines()
        .filter(|line| line.starts_with("error"))
        .zip(rows)
    {
        assert!(message.contains(row.3), "{message}");
    }
}

#[test]
fn cases_with_errors_are_not_run() {
    for (step, says) in [
        (
            "request: /, expect: { refused_by: ipp }",
            "did you mean `ip`?",
        ),
        ("request: /, expect: admited", "did you mean `admitted`?"),
        ("request: /, wait: 1s", "cannot stand beside `wait`"),
        ("times: 2", "needs `request` or `wait`"),
        ("request: GET users", "a path starts with `/`"),
        (
            "request: { ip: 10.0.0.$n }, times: 256",
            "`10.0.0.256` is not an IP address",
        ),
        ("request: /, expect: { waited: 2s..1s }", "a range such as"),
    ] {
        with_cases(PER_IP, &one_step(step)).fails("test policy cases", says);
    }
    with_cases(PER_IP, "cases: []").fails("test policy cases", "this list is empty");
}

#[test]
fn a_body_over_the_limit_is_refused_as_in_a_proxy() {
    let policy = "max_body: 1KiB\nkeys: { a: { json: a } }\n".to_owned()
        + &PER_IP.replace("per: ip", "per: a");
    let step = format!(
        "request: {{ body: {{ a: {} }} }}, expect: 413",
        "x".repeat(1024)
    );
    with_cases(&policy, &one_step(&step)).succeeds("test policy cases");
}

#[test]
fn a_request_is_normalised_as_envoy_would() {
    let policy = format!("exempt: {{ path: /healthz }}\n{PER_IP}");
    for step in [
        "request: //a/../healthz, expect: { limits: [] }",
        "request: /a%00, expect: 400",
    ] {
        with_cases(&policy, &one_step(step)).succeeds("test policy cases");
    }
}
