//! What a sound policy becomes.

use weir_policy::*;

const SHOP: &str = include_str!("shop.yaml");

fn limit(fields: &str) -> Limit {
    parse(&format!("limits: [{{ name: a, {fields} }}]"))
        .unwrap()
        .limits
        .remove(0)
}

#[test]
fn names_resolve_and_defaults_fill_in() {
    let policy = parse(SHOP).unwrap();
    assert_eq!(
        (policy.name.as_deref(), policy.max_keys),
        (Some("shop"), 1_000_000)
    );
    assert_eq!(policy.exempt[1].ips, ["10.20.0.0/16".parse().unwrap()]);
    let [login, users, tokens, backend] = &policy.limits[..] else {
        panic!()
    };

    assert_eq!(login.matches[0].methods, ["POST"]);
    assert_eq!(
        login.count,
        Some(Count {
            statuses: vec![401..=401, 500..=599],
            except: false
        })
    );
    assert_eq!(
        login.kind,
        Kind::SlidingWindow {
            limit: Amount::units(5),
            window: Span::secs(900)
        }
    );
    assert_eq!(
        (login.status, login.spread, &login.queue),
        (429, Span::secs(30), &None)
    );

    let per: Vec<_> = users.per.iter().map(|id| &policy.keys[id.0]).collect();
    assert_eq!(
        (&per[0].source, per[0].show),
        (&KeySource::Header("x-tenant".into()), true)
    );
    assert_eq!(
        (&per[1].source, per[1].show),
        (&KeySource::Jwt("sub".into()), false)
    );
    let rate = "1000/s".parse().unwrap();
    assert_eq!(
        users.overrides[0].kind,
        Some(Kind::TokenBucket {
            rate,
            burst: Amount::units(1000)
        })
    );

    assert_eq!(tokens.price, Price::Named(CostId(0)));
    let Some(CostSource::ResponseJson(terms)) = &policy.costs[0].source else {
        panic!()
    };
    assert_eq!(
        terms[0],
        JsonTerm {
            any: vec![vec!["usage".into(), "input".into()]],
            times: 1.0
        }
    );
    assert_eq!((terms[1].any.len(), terms[1].times), (2, 2.5));

    let queue = backend.queue.as_ref().unwrap();
    assert_eq!(
        (backend.status, queue.wait, queue.size),
        (503, Span::secs(2), 1000)
    );
    assert_eq!(queue.weights, [("acme".to_owned(), 3.0)]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for saved in [
        SHOP.replace('\n', "\r\n"),
        SHOP.replace('\n', "\r"),
        SHOP.replace('\n', "  \n\n"),
        format!("\u{feff}{SHOP}"),
        format!("---\n{SHOP}---\n"),
    ] {
        assert_eq!(parse(&saved), parse(SHOP), "{saved:?}");
    }
}

#[test]
fn json_from_protobuf_reads_as_yaml_does() {
    let json = r#"{"max_keys":1e6,"limits":[{"status":503.0,"count":{"status":[401.0]},
        "fixed_window":{"window":"1m","limit":100.0},"name":"a"}]}"#;
    let yaml = "status: 503, count: { status: 401 }, fixed_window: { limit: 100, window: 1m }";
    assert_eq!(parse(json).unwrap().limits, [limit(yaml)]);
}

#[test]
fn key_values_keep_their_spelling() {
    let values = &limit("adaptive: {}, match: { keys: { peer: [no, 1.10, 007, 2.0, '3.0'] } }")
        .matches[0]
        .keys[0]
        .1;
    let spellings = ["no", "1.10", "007", "2.0", "2", "3.0"];
    assert_eq!(
        values,
        &spellings.map(|text| TextPattern::Exact(text.into()))
    );
}

#[test]
fn anchors_and_merges_share_fields() {
    let text =
        "limits:\n- &a { name: a, per: ip, concurrency: { limit: 2 } }\n- { <<: *a, name: b }";
    let limits = parse(text).unwrap().limits;
    assert_eq!(
        limits[1],
        Limit {
            name: "b".into(),
            ..limits[0].clone()
        }
    );
}

#[test]
fn only_a_full_service_answers_503() {
    for (fields, status) in [
        ("concurrency: { limit: 1 }", 503),
        ("concurrency: { limit: 1 }, per: ip", 429),
        ("adaptive: {}, per: ip", 503),
        ("breaker: {}", 503),
        ("upstream_backoff: {}", 429),
        ("breaker: {}, status: 418", 418),
    ] {
        assert_eq!(limit(fields).status, status, "{fields}");
    }
}

#[test]
fn a_leaky_bucket_always_queues() {
    assert_eq!(
        limit("leaky_bucket: { rate: 5/s }").queue.unwrap().wait,
        Span::SECOND
    );
}

#[test]
fn a_default_adaptive_bound_yields_to_a_given_one() {
    assert_eq!(
        limit("adaptive: { min: 2000 }").kind,
        Kind::Adaptive(Adaptive {
            min: 2000,
            max: 2000
        })
    );
}

#[test]
fn a_prefix_drops_its_trailing_slash_and_a_path_keeps_it() {
    let matched = &limit("adaptive: {}, match: { path: '/a/{id}/', prefix: [/, /a/] }").matches[0];
    let literal = |text: &str| Segment::Literal(text.into());
    assert_eq!(
        matched.paths[0].segments,
        [literal("a"), Segment::Param("id".into()), literal("")]
    );
    assert_eq!(matched.prefixes[0].segments, []);
    assert_eq!(matched.prefixes[1].segments, [literal("a")]);
}

#[test]
fn an_attribute_has_three_spellings() {
    for path in [
        r#"'metadata.filter_metadata["a.b"].c'"#,
        r#""metadata['filter_metadata']['a.b'].c""#,
        "[metadata, filter_metadata, a.b, c]",
    ] {
        let policy = parse(&format!(
            "{{ keys: {{ k: {{ attribute: {path} }} }}, limits: [] }}"
        ))
        .unwrap();
        let segments = ["metadata", "filter_metadata", "a.b", "c"]
            .map(String::from)
            .to_vec();
        assert_eq!(
            policy.keys.last().unwrap().source,
            KeySource::Attribute(segments)
        );
    }
}

#[test]
fn quantities_are_shown_as_they_are_written() {
    for text in ["0s", "0.25ms", "250ms", "1500ms", "90s", "15m", "1h", "7d"] {
        assert_eq!(text.parse::<Span>().unwrap().to_string(), text);
    }
    for text in ["0/s", "100/s", "0.5/m", "10/30s", "999999999999/d"] {
        assert_eq!(text.parse::<Rate>().unwrap().to_string(), text);
    }
    assert_eq!("3mo".parse(), Ok(Window::Months(3)));
    assert_eq!("1.5h".parse(), Ok(Span::secs(5400)));
}

#[test]
fn a_thousand_limits_and_ten_thousand_overrides_fit() {
    let mut text = String::from("keys: { user: { header: u } }\nlimits:\n");
    for limit in 0..1000 {
        text += &format!("- name: l{limit}\n  token_bucket: {{ rate: 1/s }}\n");
    }
    text += "  overrides:\n";
    for user in 0..10_000 {
        text += &format!(
            "  - {{ match: {{ keys: {{ user: u{user} }} }}, token_bucket: {{ rate: 2/s }} }}\n"
        );
    }
    assert_eq!(parse(&text).unwrap().limits[999].overrides.len(), 10_000);
}
