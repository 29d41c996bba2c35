//! Numbers from keys, billing days, thresholds, digests, and overrides that no request reaches.

use weir_policy::{OnFailure, Policy, parse, parse_in_fleet, parse_to_rehearse, warnings};

const SHOP: &str = "
keys:
  account: { jwt: sub, show: true }
  quota: { jwt: quota }
  since: { jwt: billing_start }
usage_path: /v1/usage
limits:
  - name: monthly
    per: [account]
    fixed_window:
      limit: { key: quota, default: 1000, max: 10000000 }
      window: 1mo
      starts: { key: since }
    notify: [1, 0.8]
";

fn with_limit(fields: &str) -> String {
    format!(
        "name: a\nfleet: {{ cluster: c }}\nexempt: {{ path: /healthz }}\nkeys: {{ k: {{ header: k }} }}\nlimits: [{{ name: a, {fields} }}]"
    )
}

#[test]
fn a_policy_without_a_fleet_can_be_given_one() {
    let errors = parse(SHOP).unwrap_err();
    assert_eq!(errors.len(), 2);
    assert!(
        errors
            .iter()
            .all(|it| it.to_string().contains("weir run --store"))
    );

    let policy = parse_in_fleet(SHOP, "own").unwrap();
    assert_eq!(policy.name.as_deref(), Some(Policy::DEFAULT_NAME));
    assert_eq!(policy.fleet.as_ref().unwrap().cluster, "own");
    assert_eq!(policy.limits[0].fleet, Some(OnFailure::Share));
    assert_eq!(policy.limits[0].notify, [0.8, 1.0]);
    assert_eq!(policy.keys_to_log().len(), 3);
    assert_eq!(parse_to_rehearse(SHOP), Ok(policy.on_one_proxy()));

    let stated = with_limit("concurrency: { limit: 1 }");
    assert_eq!(parse_in_fleet(&stated, "own"), parse(&stated));
}

#[test]
fn mistakes_are_named() {
    let day = "fixed_window: { limit: 1, window: 1d }";
    for (fields, says) in [
        (
            "concurrency: { limit: { key: k, default: 1 } }",
            "missing field `max`",
        ),
        (
            "concurrency: { limit: { key: k, max: 1 } }",
            "missing field `default`",
        ),
        (
            "concurrency: { limit: { key: k, default: 2, max: 1 } }",
            "is above `max`",
        ),
        (
            "concurrency: { limit: { key: kk, default: 1, max: 1 } }",
            "unknown key `kk`",
        ),
        (
            "leaky_bucket: { rate: { key: k, default: 1/s, max: 600/m } }",
            "different periods",
        ),
        (
            "leaky_bucket: { rate: { key: k, default: 1, max: 6/s } }",
            "is not a rate",
        ),
        (
            "token_bucket: { rate: { key: k, default: 0/m, max: 600/m } }",
            "needs a `burst`",
        ),
        (
            "token_bucket: { rate: 1/s, burst: { key: k, default: 0, max: 0 } }",
            "admits nothing",
        ),
        (
            "fixed_window: { limit: 1, window: 1mo, starts: 15 }",
            "is not a time",
        ),
        (
            "fixed_window: { limit: 1, window: 1mo, starts: 2027-02-30 }",
            "is not a time",
        ),
        (
            "fixed_window: { limit: 1, window: 1mo, starts: '2027-02-01T00:00[Europe/Paris]' }",
            "is not a time",
        ),
        (
            "sliding_window: { limit: 1, window: 1d }, notify: 1",
            "not possible on `sliding_window`",
        ),
        ("breaker: {}, forward: true", "has no effect"),
        (
            &format!("{day}, scope: proxy, notify: 1"),
            "not possible with `scope: proxy`",
        ),
        (&format!("{day}, notify: [80]"), "write 0.8 for 80%"),
        (&format!("{day}, notify: [0]"), "expected a number from"),
        (
            &format!("{day}, match: {{ keys: {{ k: {{ digest: sk-live-1 }} }} }}"),
            "this is not a digest",
        ),
        (
            &format!("{day}, match: {{ route: {{ digest: 2e5e54c7c5ee }} }}"),
            "unknown field `digest`",
        ),
    ] {
        let errors = parse(&with_limit(fields)).expect_err(fields);
        assert!(
            errors.iter().any(|it| it.to_string().contains(says)),
            "{fields}: {errors:?}"
        );
    }
    assert!(parse("usage_path: '/usage/{id}'\nlimits: []").is_err());
}

fn warning(limit: &str, first: &str, second: &str) -> Option<String> {
    let text = with_limit(&format!(
        "concurrency: {{ limit: 1 }}, {limit} overrides: [{{ {first} }}, {{ {second} }}]"
    ));
    parse(&text).expect(&text);
    warnings(&text).first().map(ToString::to_string)
}

#[test]
fn an_override_behind_a_wider_one_loads_with_a_warning() {
    for (wide, narrow) in [
        ("{ prefix: /api }", "{ path: /api/export }"),
        ("{ prefix: / }", "{ method: POST }"),
        ("{ path: '/u/{id}' }", "{ path: /u/7, method: GET }"),
        ("{ path: { glob: '/u/**' } }", "{ path: /u/7/a }"),
        ("{ keys: { k: [a, b] } }", "{ keys: { k: b }, path: /x }"),
        (
            "{ keys: { k: { glob: 'trial-*' } } }",
            "{ keys: { k: trial-1 } }",
        ),
        (
            "{ present: k }",
            "{ keys: { k: { digest: 2e5e54c7c5ee } } }",
        ),
        ("{ host: '*.a.com' }", "{ host: b.a.com }"),
        ("{ ip: 10.0.0.0/8 }", "{ ip: 10.1.0.0/16 }"),
        (
            "[{ method: PUT }, { method: POST }, { absent: k }]",
            "{ method: [POST, PUT] }",
        ),
    ] {
        let [wide, narrow] = [wide, narrow].map(|it| format!("match: {it}, cost: 2"));
        let found = warning("", &wide, &narrow).expect(&narrow);
        assert!(
            found.contains("never reached") && found.contains("override 1"),
            "{found}"
        );
        assert_eq!(warning("", &narrow, &wide), None, "{wide}");
    }
}

#[test]
fn only_what_an_earlier_override_sets_is_hidden() {
    let (cost, numbers) = ("cost: 2", "concurrency: { limit: 2 }");
    let both = &format!("{cost}, {numbers}")[..];
    for (first, second, says) in [
        (cost, numbers, None),
        (numbers, cost, None),
        (cost, "unlimited: true", None),
        (numbers, "unlimited: true", Some("never reached")),
        ("unlimited: true", cost, Some("never reached")),
        (cost, both, Some("`cost` never applies")),
        (numbers, both, Some("numbers never apply")),
    ] {
        let found = warning(
            "",
            &format!("match: {{ prefix: /a }}, {first}"),
            &format!("match: {{ path: /a }}, {second}"),
        );
        assert_eq!(found.is_some(), says.is_some(), "{first} then {second}");
        assert!(found.unwrap_or_default().contains(says.unwrap_or_default()));
    }
}

#[test]
fn an_override_outside_its_limit_gets_a_warning() {
    for (limit, conditions, is_outside) in [
        ("match: { prefix: /api },", "path: /export", true),
        ("match: { prefix: /api },", "path: /API/export", false),
        ("match: { method: POST },", "method: GET", true),
        ("except: { prefix: /a },", "path: /a/b", true),
        ("", "path: /healthz", true),
    ] {
        let found = warning(
            limit,
            "match: { present: k }, cost: 2",
            &format!("match: {{ {conditions} }}, cost: 3"),
        );
        assert_eq!(
            found.is_some_and(|it| it.contains("leaves out")),
            is_outside,
            "{conditions}"
        );
    }
}

#[test]
fn a_key_that_only_supplies_terms_is_shown() {
    let shown = |text: &str| {
        let keys = parse_to_rehearse(text).unwrap().keys;
        Vec::from_iter(keys[keys.len() - 2..].iter().map(|key| key.show))
    };
    assert_eq!(shown(SHOP), [true, true]);
    assert_eq!(shown(&SHOP.replace("[account]", "[since]")), [true, false]);
    assert_eq!(
        shown(&SHOP.replace("jwt: quota", "jwt: quota, show: false")),
        [false, true]
    );
}
