use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use weir_policy::{Amount, JsonTerm};

use super::Framing::{EventStream, Json};
use super::{Framing, JsonPaths, JsonScanner};

fn term(paths: &[&str], times: f64) -> JsonTerm {
    let split = |path: &&str| path.split('.').map(String::from).collect();
    JsonTerm {
        any: paths.iter().map(split).collect(),
        times,
    }
}

/// The total, which must be the same wherever the body is cut.
fn scan(terms: &[JsonTerm], framing: Framing, body: &[u8]) -> Option<Amount> {
    let paths = Arc::new(JsonPaths::new(terms));
    let total = |pieces: &mut dyn Iterator<Item = &[u8]>| {
        let mut scanner = JsonScanner::new(paths.clone(), framing);
        pieces.for_each(|piece| scanner.feed(piece));
        scanner.total()
    };
    let bytewise = total(&mut body.chunks(1));
    for cut in 0..=body.len() {
        let (head, tail) = body.split_at(cut);
        let cut_once = total(&mut [head, &[], tail].into_iter());
        assert_eq!(cut_once, bytewise, "cut at {cut}");
    }
    bytewise
}

fn tokens(framing: Framing, body: &str) -> Option<f64> {
    scan(&[term(&["usage.n"], 1.0)], framing, body.as_bytes()).map(Amount::as_f64)
}

fn value(text: &str) -> Option<f64> {
    tokens(Json, &format!(r#"{{"usage":{{"n":{text}}}}}"#))
}

#[test]
fn numbers_are_read_in_every_notation() {
    for text in ["12.5", "1.25e1", "125E-1", "0.125e+2", " 12.50\n"] {
        assert_eq!(value(text), Some(12.5), "{text}");
    }
    assert_eq!(value("0"), Some(0.0));
    assert_eq!(value("1e-99999999999999999999"), Some(0.0));
    assert_eq!(value(&format!("7{}e-80", "0".repeat(80))), Some(7.0));
    assert_eq!(value(&format!("0.{}7e81", "0".repeat(80))), Some(7.0));
}

#[test]
fn huge_numbers_are_clamped() {
    for text in ["1e13", "1e999", "1e99999999999999999999", &"9".repeat(400)] {
        assert_eq!(value(text), Some(Amount::MAX.as_f64()), "{text}");
    }
    let free = scan(&[term(&["n"], 0.0)], Json, br#"{"n":1e999}"#);
    assert_eq!(free, Some(Amount::ZERO));
}

#[test]
fn anything_but_a_number_of_zero_or_more_is_no_cost() {
    for text in r#"-1 "7" null true [7] {"n":7} 1. 1e 0x7 7a NaN"#.split(' ') {
        assert_eq!(value(text), None, "{text}");
    }
}

#[test]
fn a_number_that_is_cut_off_is_no_cost() {
    assert_eq!(tokens(Json, r#"{"usage":{"n":12"#), None);
    assert_eq!(tokens(EventStream, "data: {\"usage\":{\"n\":12\n\n"), None);
}

#[test]
fn look_alikes_do_not_count() {
    let body = r#"{"usage":{"n":3,"nn":4,"x":{"n":5}},"n":6,"a":{"usage":{"n":7}},
        "b":[{"usage":{"n":8}}],"c":"\"},\"usage\":{\"n\":9}\\","usage.n":10,"d":"usage"}"#;
    assert_eq!(tokens(Json, body), Some(3.0));
}

#[test]
fn escaped_names_match() {
    let body = r#"{"\u0075\u0073\u0061\u0067\u0065":{"\u006E":3}}"#;
    assert_eq!(tokens(Json, body), Some(3.0));
    let body = br#"{"\ud83d\ude00\/":4,"\ud83d":5}"#;
    let total = scan(&[term(&["\u{1f600}/"], 1.0)], Json, body);
    assert_eq!(total, Some(Amount::units(4)));
}

#[test]
fn the_greatest_number_in_a_run_of_documents_wins() {
    let documents = [
        r#"{"usage":{"n":3}}"#,
        r#"{"usage":{"n":9}}"#,
        r#"{"usage":{"n":2}}"#,
        r#"{"usage":null}"#,
    ];
    assert_eq!(tokens(Json, &documents.join("\n")), Some(9.0));
    let array = format!("\u{feff}[{}]", documents.join(",\r\n"));
    assert_eq!(tokens(Json, &array), Some(9.0));
}

#[test]
fn terms_spread_over_events_are_summed() {
    let terms = [
        term(&["usage.in", "message.usage.in"], 1.0),
        term(&["usage.out", "message.usage.out"], 5.0),
        term(&["usage.cached"], 0.1),
    ];
    let body = b"event: start\ndata: {\"message\":{\"usage\":{\"in\":25,\"out\":1}}}\n\n\
        event: delta\ndata: {\"usage\":{\"out\":15}}\n\ndata: [DONE]\n\n";
    assert_eq!(scan(&terms, EventStream, body), Some(Amount::units(100)));
}

#[test]
fn a_later_event_that_repeats_a_term_as_zero_does_not_erase_it() {
    let terms = [
        term(&["usage.in", "message.usage.in"], 1.0),
        term(&["usage.out"], 1.0),
    ];
    let body = b"data: {\"message\":{\"usage\":{\"in\":9000}}}\n\n\
        data: {\"usage\":{\"in\":0,\"out\":20}}\n\n";
    assert_eq!(scan(&terms, EventStream, body), Some(Amount::units(9020)));
}

#[test]
fn data_may_span_lines_with_any_ending() {
    for end in ["\n", "\r", "\r\n"] {
        let lines = [
            "\u{feff}data:{\"usage\":",
            ": }",
            "id: \"",
            "data",
            "data: {\"n\":4",
            "data:}}",
        ];
        assert_eq!(tokens(EventStream, &lines.join(end)), Some(4.0), "{end:?}");
    }
}

#[test]
fn only_data_fields_are_read() {
    for field in [":", "event:", "database:", " data:", "Data:", ""] {
        let body = format!("{field}{{\"usage\":{{\"n\":4}}}}\n\n");
        assert_eq!(tokens(EventStream, &body), None, "{field}");
    }
}

#[test]
fn a_broken_event_does_not_spoil_the_next() {
    for broken in [
        r#"{"a":"\"#,
        r#"{"a":[[{"#,
        r#"{"usage":{"#,
        r#"{"us"#,
        "}}]",
    ] {
        let body = format!("data: {broken}\r\n\r\ndata: {{\"usage\":{{\"n\":4}}}}\r\n\r\n");
        assert_eq!(tokens(EventStream, &body), Some(4.0), "{broken}");
    }
}

#[test]
fn a_stream_is_done_only_if_its_last_event_says_so() {
    for (body, is_done) in [
        ("data: {}\n\ndata: [DONE]\n\n: ping\n\n", true),
        ("data:[DONE]", true),
        ("data: [DON", false),
        ("data: [DONE]\n\ndata: {}\n\n", false),
        ("data: {\"text\":\ndata: [DONE]\n\n", false),
        ("data: \"[DONE]\"\n\nevent: [DONE]\n\n", false),
    ] {
        for size in 1..=body.len() {
            let mut scanner = JsonScanner::new(Arc::new(JsonPaths::new(&[])), EventStream);
            body.as_bytes()
                .chunks(size)
                .for_each(|piece| scanner.feed(piece));
            assert_eq!(scanner.is_done(), is_done, "{body:?} in pieces of {size}");
        }
    }
}

#[test]
fn long_names_and_deep_nesting_take_no_memory() {
    let paths = Arc::new(JsonPaths::new(&[term(&["n"], 1.0)]));
    let mut scanner = JsonScanner::new(paths, Json);
    for (opening, filler) in [("{\"", b'n'), ("\":", b'['), ("", b']')] {
        scanner.feed(opening.as_bytes());
        (0..100).for_each(|_| scanner.feed(&[filler; 1000]));
        assert!(format!("{scanner:?}").len() < 1000);
    }
    scanner.feed(br#","n":4}"#);
    assert_eq!(scanner.total(), Some(Amount::units(4)));
}

fn documents() -> impl Strategy<Value = Vec<Value>> {
    let text =
        || proptest::collection::vec(proptest::sample::select(&b"ab\"\\{}[]:,\n 1"[..]), 0..12);
    let leaf = prop_oneof![
        Just(Value::Null),
        (-9..99).prop_map(Value::from),
        (0..9999).prop_map(|n| Value::from(f64::from(n) / 8.0)),
        text().prop_map(|text| Value::from(String::from_utf8(text).unwrap())),
    ];
    let object = |value| {
        let name = proptest::sample::select(&["a", "b", "ab", "\"", ""][..]);
        proptest::collection::vec((name, value), 0..5).prop_map(Value::from_iter)
    };
    let value = leaf.prop_recursive(3, 24, 4, move |inner| {
        let array = proptest::collection::vec(inner.clone(), 0..3).prop_map(Value::from);
        prop_oneof![1 => array, 3 => object(inner)]
    });
    proptest::collection::vec(object(value.boxed()), 1..3)
}

fn overlapping_terms() -> [JsonTerm; 4] {
    [("a", 1.0), ("a.b", 2.0), ("b.\"", 0.5), ("ab.a.b", 3.0)]
        .map(|(path, times)| term(&[path], times))
}

fn parsed_total(terms: &[JsonTerm], documents: &[Value]) -> Option<Amount> {
    let greatest = |term: &JsonTerm| {
        documents
            .iter()
            .filter_map(|document| {
                let value = term.any[0]
                    .iter()
                    .try_fold(document, |value, name| value.get(name))?;
                Amount::from_f64(value.as_f64()? * term.times)
            })
            .max()
    };
    terms
        .iter()
        .filter_map(greatest)
        .reduce(|sum, term| sum + term)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn agrees_with_a_full_parser(documents in documents(), pretty: bool) {
        let terms = overlapping_terms();
        let expected = parsed_total(&terms, &documents);
        let texts = documents.iter().map(|d| if pretty { format!("{d:#}") } else { d.to_string() });
        let plain = texts.clone().collect::<Vec<_>>().join("\n");
        prop_assert_eq!(scan(&terms, Json, plain.as_bytes()), expected);
        let events = texts.map(|text| format!("data: {}\n\n", text.replace('\n', "\r\ndata:")));
        let events = events.collect::<Vec<_>>().concat();
        prop_assert_eq!(scan(&terms, EventStream, events.as_bytes()), expected);
    }

    #[test]
    fn rubbish_reads_the_same_wherever_it_is_cut(
        pieces in proptest::collection::vec(proptest::sample::select(vec![
            &b"{\"a\":"[..], b"\"b\":", b"data:", b"{", b"}", b"[", b"]", b"\"", b"\\", b",", b"1",
            b"e", b".", b"\n", b"\r", b"\xef", b"\xff", b"\\u00",
        ]), 0..40),
    ) {
        for framing in [Json, EventStream] {
            scan(&overlapping_terms(), framing, &pieces.concat());
        }
    }
}
