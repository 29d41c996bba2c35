//! What the checker works out about an override.

use weir_policy::{Override, parse};

fn first_override(per: &str, fields: &str) -> Override {
    let policy = format!(
        "keys: {{ plan: {{ header: x-plan }}, model: {{ path_param: m }} }}
limits:
  - name: a
    match: {{ prefix: '/{{m}}' }}
    per: [{per}]
    token_bucket: {{ rate: 10/s }}
    overrides: [{{ {fields} }}]"
    );
    parse(&policy).unwrap().limits[0].overrides[0].clone()
}

/// Stored ledger records are named after these texts.
#[test]
fn the_name_of_an_own_budget_never_changes() {
    for (per, conditions, name) in [
        ("", "{ path: /big }", Some("path=/big")),
        (
            "ip",
            "{ path: /big, keys: { plan: pro } }",
            Some("path=/big"),
        ),
        (
            "",
            "[{ path: /big }, { ip: 10.0.0.0/8 }, { path: /big, present: plan }]",
            Some("path=/big"),
        ),
        (
            "",
            "{ prefix: [/b/, /a], method: [put, GET] }",
            Some("method=GET,PUT&prefix=/a,/b"),
        ),
        (
            "",
            "[{ route: r }, { host: '*.Example.com' }]",
            Some(r"host=\*.example.com|route=r"),
        ),
        ("", "{ path: '/users/{id}/' }", Some("path=/users/{}/")),
        ("", "{ prefix: / }", Some("prefix=/")),
        (
            "",
            r"{ keys: { model: [b, 'a,&|=\'] } }",
            Some(r"{m}=a\,\&\|\=\\,b"),
        ),
        (
            "",
            "{ present: model, absent: [route, plan] }",
            Some("+{m}&-route"),
        ),
        ("method", "{ method: GET, path: /big }", Some("path=/big")),
        ("", "{ method: [HEAD, GET] }", Some("method=GET")),
        ("method", "{ method: HEAD }", Some("method=HEAD")),
        (
            "",
            "{ path: { glob: '/**/a*b*' }, route: { exact: 'r*' } }",
            Some(r"path=/**/a*b*&route=r\*"),
        ),
        ("model", "{ keys: { model: large } }", None),
        ("path", "{ prefix: /big }", None),
        (
            "",
            "{ keys: { plan: pro }, ip: 10.0.0.0/8, present: peer }",
            None,
        ),
    ] {
        let fields = format!("match: {conditions}, token_bucket: {{ rate: 1/s }}");
        let own = first_override(per, &fields).own_budget;
        assert_eq!(own.as_deref(), name, "{conditions}");
    }
}

#[test]
fn an_override_without_a_kind_has_no_budget_of_its_own() {
    for terms in ["cost: 5", "unlimited: true"] {
        let fields = format!("match: {{ path: /big }}, {terms}");
        assert_eq!(first_override("", &fields).own_budget, None);
    }
}
