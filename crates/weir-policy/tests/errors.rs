//! What an unsound policy is told.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use weir_policy::{Diagnostic, parse};
use weir_yaml::render;

/// The text has exactly one error, which marks `marked` and says `says`.
#[track_caller]
fn assert_error(text: &str, marked: &str, says: &str) {
    let errors = parse(text).expect_err(text);
    let [error] = &errors[..] else {
        panic!("{text}: {errors:#?}")
    };
    assert!(error.to_string().contains(says), "{text}: {error}");
    assert!(
        text[error.start..error.end].starts_with(marked),
        "{text}: {error:?}"
    );
}

fn with_limit(fields: &str) -> String {
    let keys = "{ user: { header: u }, id: { path_param: id } }";
    format!("{{ keys: {keys}, costs: {{ tokens: {{}} }}, limits: [{{ name: a, {fields} }}] }}")
}

#[test]
fn every_error_is_reported_at_once_in_order() {
    let text = "\u{feff}name: é shop\r\nlimits:\r\n  - name: a\r\n    per: [ipp]\r\n    token_bucket: { rate: 5/min, brust: 3 }\r\n  - { name: a, concurency: {} }\r\n";
    let errors = parse(text).unwrap_err();
    let found: Vec<_> = (errors.iter())
        .map(|e| {
            (
                e.line,
                e.column,
                &text[e.start..e.end],
                e.nearest.as_deref(),
            )
        })
        .collect();
    assert_eq!(
        found,
        [
            (1, 7, "é shop", None),
            (4, 11, "ipp", Some("ip")),
            (5, 27, "5/min", None),
            (5, 34, "brust", Some("burst")),
            (6, 13, "a", None),
            (6, 16, "concurency", Some("concurrency")),
        ]
    );
}

#[test]
fn an_error_is_shown_beside_its_line() {
    let text = "limits:\n  - name: a\n    token_bukcet: { rate: 5/s }\n";
    let expected = "\
error: unknown field `token_bukcet`
 --> p.yaml:3:5
  |
3 |     token_bukcet: { rate: 5/s }
  |     ^^^^^^^^^^^^ did you mean `token_bucket`?";
    assert_eq!(
        render(&parse(text).unwrap_err(), text, "p.yaml", false),
        expected
    );
}

#[test]
fn an_error_is_shown_at_the_same_place_whatever_ends_the_lines() {
    for ending in ["\n", "\r\n", "\r"] {
        let text = ["limits: []", "name: a", "foo: 1", ""].join(ending);
        let shown = render(&parse(&text).unwrap_err(), &text, "p", false);
        assert!(
            shown.contains("p:3:1") && shown.contains("3 | foo: 1"),
            "{shown}"
        );
    }
}

#[test]
fn unsound_limits_are_refused() {
    for (fields, marked, says) in [
        ("per: ip", "{ name", "has no kind"),
        (
            "adaptive: {}, breaker: {}",
            "breaker",
            "cannot stand beside `adaptive`",
        ),
        ("adaptive:", "adaptive", "expected a mapping, found nothing"),
        ("adaptive: { min: 9, max: 3 }", "{ min", "above `max`"),
        (
            "token_bucket: { burst: 1 }",
            "{ burst",
            "missing field `rate`",
        ),
        ("token_bucket: { rate: 100 }", "100", "not a rate"),
        ("token_bucket: { rate: 5/0s }", "5/0s", "not a rate"),
        ("token_bucket: { rate: 5/m }", "5/m", "`burst: 5`"),
        ("token_bucket: { rate: 0.5/s }", "0.5/s", "`burst: 1`"),
        (
            "token_bucket: { rate: 5/s, burst: 0 }",
            "0",
            "admits nothing",
        ),
        ("token_bucket: { rate: 0/s, burst: 5 }", "5", "no burst"),
        ("concurrency: { limit: -1 }", "-1", "negative"),
        ("concurrency: { limit: 1e13 }", "1e13", "too large"),
        ("concurrency: { limit: .inf }", ".inf", "not a number"),
        ("concurrency: { limit: 10k }", "10k", "not a number"),
        (
            "sliding_window: { limit: 1, window: 60 }",
            "60",
            "not a duration",
        ),
        (
            "sliding_window: { limit: 1, window: 1mo }",
            "1mo",
            "not a duration",
        ),
        ("fixed_window: { limit: 1, window: 0s }", "0s", "too short"),
        (
            "fixed_window: { limit: 1, window: 24h }",
            "fixed_window",
            "scope: proxy",
        ),
        ("breaker: { failure_ratio: 50 }", "50", "from 0 to 1"),
        ("breaker: {}, queue: {}", "queue", "no effect on `breaker`"),
        ("adaptive: {}, cost: 2", "cost", "no effect on `adaptive`"),
        (
            "concurrency: { limit: 1 }, count: { status: 200 }",
            "count",
            "no effect",
        ),
        (
            "concurrency: { limit: 1 }, cost: token",
            "token",
            "did you mean `tokens`",
        ),
        (
            "leaky_bucket: { rate: 1/s }, count: { status: 6xx }",
            "6xx",
            "not a status",
        ),
        (
            "leaky_bucket: { rate: 1/s }, count: {}",
            "{}",
            "needs `status`",
        ),
        ("adaptive: {}, status: 200", "200", "from 400 to 599"),
        ("adaptive: {}, shadow: yes", "yes", "`true` or `false`"),
        (
            "adaptive: {}, headers: draft10",
            "draft10",
            "did you mean `draft-10`",
        ),
        ("adaptive: {}, per: [ip, ip]", "ip", "listed twice"),
        ("adaptive: {}, per: ip, per: host", "per", "given twice"),
        ("adaptive: {}, per: id", "id", "has no value here"),
        (
            "adaptive: {}, per: id, match: { path: ['/a/{id}', /b] }",
            "id",
            "has no value here",
        ),
        (
            "adaptive: {}, queue: { weights: { a: 2 } }",
            "weights",
            "without `fair`",
        ),
        ("adaptive: {}, queue: { size: 0 }", "0", "from 1 to 100000"),
    ] {
        assert_error(&with_limit(fields), marked, says);
    }
}

#[test]
fn unsound_overrides_are_refused() {
    for (terms, marked, says) in [
        ("", "{ match", "changes nothing"),
        (
            "concurrency: { limit: 1 }",
            "concurrency",
            "cannot be `concurrency`",
        ),
        (
            "fixed_window: { limit: 1, window: 1h }",
            "fixed_window",
            "its limit's is 1m",
        ),
        ("unlimited: true, cost: 2", "cost", "beside `unlimited`"),
        (
            "cost: 2 }, { match: { method: GET }, cost: 3",
            "{ match",
            "never reached",
        ),
    ] {
        let base = "fixed_window: { limit: 1, window: 1m }";
        let fields = format!("{base}, overrides: [{{ match: {{ method: GET }}, {terms} }}]");
        assert_error(&with_limit(&fields), marked, says);
    }
}

#[test]
fn a_match_that_would_mislead_is_refused() {
    for (condition, says) in [
        ("", "no condition"),
        ("keys: {}", "no condition"),
        ("method: []", "list is empty"),
        ("method: PSOT", "did you mean `POST`"),
        ("method: 'GET,POST'", "a list"),
        ("method: any", "leave `method` out"),
        ("path: login", "start it with `/`"),
        ("path: /api/*", "use `prefix`"),
        ("path: /login.*", r#"`{ glob: "/login.*" }`"#),
        (
            "keys: { user: trial-* }",
            r#"`{ glob: "trial-*" }` for a wildcard, or `{ exact: "trial-*" }`"#,
        ),
        ("route: api-*", "`{ glob: "),
        ("prefix: /api*", "`path: { glob: "),
        ("keys: { user: { glob: a, exact: b } }", "exactly one of"),
        ("keys: { user: { glb: a } }", "did you mean `glob`"),
        (
            "keys: { user: { glob: 'v[12]' } }",
            "the only wildcard is `*`",
        ),
        (r"keys: { user: { glob: 'a\' } }", "ends in a backslash"),
        ("path: { glob: '/**/a/**' }", "repeats `**`"),
        ("path: { glob: '/**.css' }", "whole segments"),
        ("path: { glob: '*.css' }", "start it with `/`"),
        (
            "present: [ip, user], absent: user",
            "both present and absent",
        ),
        ("path: /users/:id", "`{name}`"),
        ("path: '/a?b=1'", "without its query"),
        ("path: /a//b", "normalised"),
        ("path: '/{id}.json'", "whole segment"),
        ("path: /users/{id}", "put quotes round a path"),
        ("host: *.example.com", "put quotes round a value"),
        ("host: example.com:443", "leave out the scheme, port"),
        ("host: 'api.*.com'", "only at the start"),
        ("ip: 10.1.2.3/8", "write 10.0.0.0/8"),
        ("ip: '::ffff:10.0.0.1'", "matched as IPv4"),
        ("keys: { ip: 10.0.0.0/8 }", "field of its own"),
        ("keys: { user: '' }", "empty"),
        ("present: user, absent: user", "both present and absent"),
    ] {
        assert_error(
            &with_limit(&format!("adaptive: {{}}, match: {{ {condition} }}")),
            "",
            says,
        );
    }
}

#[test]
fn unsound_keys_and_costs_are_refused() {
    for (fields, marked, says) in [
        ("keys: { ip: { header: x } }", "ip", "built-in"),
        ("keys: { k: { show: true } }", "{ show", "no source"),
        (
            "keys: { k: { header: x, query: x } }",
            "query",
            "one source",
        ),
        (
            "keys: { k: { header: 'x-key: 1' } }",
            "'x-key",
            "not a header's name",
        ),
        (
            "keys: { k: { attribute: a..b } }",
            "a..b",
            "not an attribute's path",
        ),
        (
            "costs: { c: { duration: true, response_bytes: true } }",
            "response_bytes",
            "one part",
        ),
        (
            "costs: { c: { trusted: true } }",
            "trusted",
            "without `request_header`",
        ),
        ("costs: { c: { missing: 1 } }", "missing", "reads nothing"),
        (
            "costs: { c: { response_json: $.usage } }",
            "$.usage",
            "member names",
        ),
    ] {
        assert_error(&format!("{fields}\nlimits: []"), marked, says);
    }
}

#[test]
fn files_that_are_no_policy_are_refused() {
    let mut bomb = String::from("a0: &a0 [x, x, x, x, x, x, x, x, x]\n");
    for level in 1..20 {
        bomb += &format!(
            "a{level}: &a{level} [{}]\n",
            format!("*a{},", level - 1).repeat(9)
        );
    }
    let long_aliases = format!("- &a {}\n{}", "x".repeat(1 << 20), "- *a\n".repeat(100));
    let chain: String = (1..1000)
        .map(|n| format!("- &a{n} [*a{}]\n", n - 1))
        .collect();
    for (text, says) in [
        (String::new(), "is empty"),
        ("# only a comment\n".into(), "is empty"),
        ("\0\u{1}\u{2}".into(), "not text"),
        ("hello".into(), "expected a mapping"),
        ("#".repeat(weir_yaml::MAX_BYTES + 1), "larger than 4 MiB"),
        (bomb, "aliases expanded"),
        (long_aliases, "aliases expanded"),
        (format!("- &a0 x\n{chain}"), "nested more than 32"),
        ("[".repeat(100_000), "nested more than 32"),
        ("- ".repeat(100_000), "nested more than 32"),
        ("&a [*a]".into(), "its own anchor"),
        ("limits: []\n---\nlimits: []".into(), "second document"),
        ("limits: !include []".into(), "tag `!include`"),
    ] {
        let errors = parse(&text).unwrap_err();
        assert!(
            errors.len() == 1 && errors[0].message.contains(says),
            "{says}: {errors:?}"
        );
    }
}

#[test]
fn a_flood_of_errors_is_cut_short() {
    let errors = parse(
        &(0..500)
            .map(|n| format!("field{n}: 1\n"))
            .collect::<String>(),
    )
    .unwrap_err();
    assert_eq!(errors.len(), 101);
    assert_eq!(errors[100].message, "401 more errors are not shown");
}

#[test]
fn control_characters_never_reach_a_terminal() {
    let text = "\"\\e[2J\\n\": 1 # \u{1b}[31m\nlimits: []";
    let errors = parse(text).unwrap_err();
    assert!(!render(&errors, text, "p", false).contains('\u{1b}'));
    assert!(
        !errors
            .iter()
            .map(Diagnostic::to_string)
            .collect::<String>()
            .contains(char::is_control)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_edit_gives_a_policy_or_errors_that_can_be_shown(
        edits in prop::collection::vec((0..900_usize, 0..9_usize, "[-:{}\\[\\]&*!|>'\"#%/?,.\\\\ \n\r\té\u{feff}💧a-z0-9]{0,4}"), 1..4)
    ) {
        let mut text = include_str!("shop.yaml").to_owned();
        for (at, length, insert) in edits {
            text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + length), &insert);
        }
        if let Err(errors) = parse(&text) {
            prop_assert!(errors.iter().all(|e| text.get(e.start..e.end).is_some() && e.line > 0));
            prop_assert!(render(&errors, &text, "p", false).starts_with("error: "));
        }
    }
}

#[test]
fn fleet_fields_need_a_fleet_and_a_kind_that_it_can_share() {
    let in_fleet = |fleet: &str, fields: &str| {
        format!(
            "{{ name: n, fleet: {{ cluster: c, {fleet} }}, limits: [{{ name: a, {fields} }}] }}"
        )
    };
    let bucket = "token_bucket: { rate: 1/s }";
    assert_error(
        "{ fleet: { cluster: c }, limits: [] }",
        "fleet",
        "needs a `name`",
    );
    assert_error(&in_fleet("timeout: 3s", bucket), "3s", "at most 2s");
    assert_error(
        &with_limit(&format!("scope: fleet, {bucket}")),
        "fleet",
        "without a `fleet` block",
    );
    assert_error(
        &with_limit(&format!("on_failure: open, {bucket}")),
        "on_failure",
        "no effect",
    );
    assert_error(
        &in_fleet("", "scope: fleet, breaker: {}"),
        "fleet",
        "on `breaker`",
    );
    let local = format!("scope: proxy, on_failure: open, {bucket}");
    assert_error(&in_fleet("", &local), "on_failure", "with `scope: proxy`");

    let mode = |fields| {
        parse(&in_fleet("on_failure: closed", fields))
            .unwrap()
            .limits[0]
            .fleet
    };
    assert_eq!(
        mode("fixed_window: { limit: 1, window: 1mo }"),
        Some(weir_policy::OnFailure::Closed)
    );
    assert_eq!(mode("adaptive: {}"), None);
}

#[test]
fn a_lockout_a_refusal_or_an_origin_that_cannot_work_says_why() {
    let lockout = |fields: &str| with_limit(&format!("lockout: {{ after: 5, window: 1m, {fields}"));
    let refusal = |fields: &str| format!("{{ limits: [], refusal: {fields} }}");
    let origin = |origin: &str| format!("{{ limits: [], cors: {{ origins: '{origin}' }} }}");
    let overridden =
        "}, overrides: [{ match: { path: /a }, lockout: { after: 9, window: 1m, failure: 400 } }]";
    for (text, marked, says) in [
        (lockout("for: [1h, 1m] }"), "for", "cannot be shorter"),
        (lockout("success: 4xx }"), "success", "401 cannot be both"),
        (lockout("}, cost: 2"), "cost", "no effect"),
        (lockout(overridden), "failure", "cannot change"),
        (refusal("opnai"), "opnai", "did you mean `openai`"),
        (
            refusal("{ body: $limits }"),
            "$limits",
            "unknown placeholder",
        ),
        (
            refusal("{ body: '{\"a\": x$detail}' }"),
            "'{",
            "is not JSON",
        ),
        (
            refusal("{ headers: { content-length: 1 } }"),
            "content-length",
            "cannot set",
        ),
        (
            refusal("{ headers: { a: \"b\\nc: d\" } }"),
            "a:",
            "one line",
        ),
        (origin("app.example.com"), "'app", "start with the scheme"),
        (origin("https://example.com/app"), "'https", "no path"),
    ] {
        assert_error(&text, marked.trim_end_matches(':'), says);
    }
}

#[test]
fn defer_needs_a_ledger_and_sound_fields() {
    assert_error(
        &with_limit("concurrency: { limit: 1 }, defer: {}"),
        "defer",
        "weir run --store",
    );
    let in_fleet =
        |fields: &str| with_limit(fields).replacen('{', "{ name: s, fleet: { cluster: c },", 1);
    for (defer, marked, says) in [
        ("wait: 31d", "31d", "at most 30d"),
        ("when: allways", "allways", "always"),
        ("fair: usr", "usr", "user"),
        ("size: 0", "0", "1"),
    ] {
        assert_error(
            &in_fleet(&format!(
                "concurrency: {{ limit: 1 }}, defer: {{ {defer} }}"
            )),
            marked,
            says,
        );
    }
    for path in ["jobs", "/", "/a/../b", "/a b", "/{id}"] {
        assert_error(
            &format!("{{ jobs_path: '{path}', limits: [] }}"),
            "'",
            "plain path",
        );
    }
}
