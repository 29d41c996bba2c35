//! Reading logs as servers write them and people save them.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::*;

/// Needs a request's address, method, path, status and size.
const POLICY: &str = "
costs: { bytes: { response_bytes: true } }
limits:
  - name: a
    match: { method: POST, path: /pay }
    per: ip
    cost: bytes
    count: { status: 2xx }
    fixed_window: { limit: 1000, window: 1m }";
const PER_IP: &str = "limits: [{ name: a, per: ip, fixed_window: { limit: 1, window: 1m } }]";

const ENVOY: &str = r#"[2024-03-01T10:00:00.000Z] "POST /pay?x=1 HTTP/1.1" 201 - 9 77 12 11 "203.0.113.9, 192.0.2.7" "a "b"c" "id" "shop" "10.0.0.1:80""#;
const COMBINED: &str =
    r#"192.0.2.7 - ann [01/Mar/2024:12:00:00 +0200] "POST /pay HTTP/1.1" 201 77 "-" "a \" b\\""#;
const JSON: &str = r#"{"start_time":"2024-03-01T10:00:00Z","method":"POST","path":"/pay","response_code":201,"bytes_sent":77,"route_name":null,"downstream_remote_address":"192.0.2.7:5000"}"#;
const CSV: &str = "Timestamp,Client IP,Method,Note,URL,Status,Bytes\n2024-03-01 10:00:00 UTC,192.0.2.7,post,\"a,\n\"\"b\",https://shop/pay,201,77";

#[test]
fn every_format_gives_the_same_request() {
    let head = r#"[2024-03-01T10:00:00.000Z] "POST /pay HTTP/2" 201 -"#;
    let common = r#"9 77 12 - "198.51.100.1" "curl" "id" "shop" "-""#;
    let istio = "inbound|80|| - 10.0.0.1:80 192.0.2.7:5000 - default";
    for log in [
        ENVOY,
        &format!(r#"{head} via_upstream - "-" {common} {istio}"#),
        &format!(r#"{head} "-" "TLS error: 1 2" {common} {istio}"#),
        &format!(r#"{head} {common} 192.0.2.7:5000 "verdict=refused limit=a" plan="a b""#),
        COMBINED,
        r#"192.0.2.7 - - [01/Mar/2024:10:00:00 +0000] "POST /pay HTTP/1.0" 201 77"#,
        &format!("shop:443 {COMBINED} \"-\" id=0.1"),
        JSON,
        r#"{"msec":1709287200.0,"request":"POST /pay HTTP/1.1","status":"201","body_bytes_sent":"77","client":{"ip":["::ffff:192.0.2.7"]}}"#,
        &JSON.replace("null", r#"NaN,"a":-,"b":,"c":-Infinity"#),
        CSV,
        "time;ip;method;path;status;bytes;\n1709287200000;192.0.2.7;POST;/pay;201;77;\n;;;;;;",
        "time\tip\tmethod\tpath\tstatus\tbytes\n2024-03-01T05:00:00-05:00\t192.0.2.7\tPOST\t/pay\t201.0\t77",
    ] {
        let report = replay(POLICY, "{}", log).expect(log);
        assert_eq!(
            (report.requests, report.skipped, &*report.start),
            (1, 0, "2024-03-01T10:00:00Z"),
            "{log}"
        );
        let caller = report.limits[0].heaviest.first().expect(log);
        assert_eq!(
            (&*caller.caller, caller.cost),
            ("ip:192.0.2.7", 77.0),
            "{log}"
        );
    }
}

#[test]
fn line_endings_and_chunk_boundaries_change_nothing() {
    let policy = policy(POLICY);
    for clean in [
        format!("{ENVOY}\n{ENVOY}"),
        format!("{JSON}\n{JSON}"),
        CSV.to_owned(),
    ] {
        let expected = replay(POLICY, "{}", &clean).unwrap();
        for ending in ["\r\n", "\r", "\n\n"] {
            let saved = format!("\u{feff}{}{ending}", clean.replace('\n', ending));
            for size in [1, 2, 50] {
                let spill = Box::new(Cursor::new(Vec::new()));
                let mut reader = LogReader::new(&Mapping::default(), &[&policy], spill).unwrap();
                saved
                    .as_bytes()
                    .chunks(size)
                    .for_each(|chunk| reader.feed(chunk).unwrap());
                assert_eq!(
                    play(&reader.finish().unwrap(), &policy, Options::default()),
                    expected
                );
            }
        }
    }
}

#[test]
fn unreadable_requests_are_counted_and_the_first_are_shown() {
    let tcp = ENVOY.replace("POST /pay?x=1 HTTP/1.1", "- - -");
    let (cut, long) = (&ENVOY[..ENVOY.len() - 3], "x".repeat(2 << 20));
    let unknown = ENVOY.replace("203.0.113.9, 192.0.2.7", "unknown");
    let log = ["starting up", ENVOY, "", &tcp, cut, &long, &unknown].join("\r\n")
        + &format!("\n{ENVOY}").repeat(30);
    let report = replay(PER_IP, "{}", log).unwrap();
    assert_eq!(
        [
            report.requests,
            report.skipped,
            report.damaged,
            report.other_lines
        ],
        [32, 2, 1, 2]
    );
    let shown: Vec<_> = report.unreadable.iter().map(ToString::to_string).collect();
    assert_eq!(
        shown,
        [
            "a.log, line 5: a request that is cut short, or not in the file's format",
            "a.log, line 6: the line is longer than 1 MiB",
            "a.log, line 7: `unknown` is not an IP address, so the request has no `ip`",
        ]
    );
}

#[test]
fn a_row_that_could_be_misread_is_named() {
    let policy = "{ costs: { n: { request_header: n } }, limits: [{ name: a, cost: n, concurrency: { limit: 9999 } }] }";
    for (cells, requests, says) in [
        ("1;4;808", 1, "4 cells and the heading 3"),
        ("1", 1, "2 cells"),
        ("1;\"4", 1, "never closed"),
        ("1;4,8", 2, "another decimal mark"),
        ("1;-4", 2, "not a number"),
        ("1e12;4", 2, "over 30 days"),
    ] {
        let log = format!("time;duration_ms;n\n1709287200;1.5;2\n1709287200;{cells}\n");
        let report = replay(policy, "{}", log).unwrap();
        assert_eq!(
            (report.requests, report.unreadable[0].line),
            (requests, 3),
            "{cells}"
        );
        assert!(
            report.unreadable[0].reason.contains(says),
            "{:?}",
            report.unreadable
        );
    }
}

#[test]
fn joined_gzip_is_read_in_chunks_of_any_size() {
    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        std::io::Write::write_all(&mut encoder, text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let joined = [1, 2_000]
        .map(|times| gzip(&format!("{COMBINED}\n").repeat(times)))
        .concat();
    for size in [1, 7, joined.len()] {
        let mut reader =
            LogReader::new(&Mapping::default(), &[], Box::new(Cursor::new(Vec::new()))).unwrap();
        joined
            .chunks(size)
            .for_each(|chunk| reader.feed(chunk).unwrap());
        assert_eq!(reader.finish().unwrap().requests(), 2_001);
    }
    let error = replay(PER_IP, "{}", &joined[..joined.len() - 3]).unwrap_err();
    assert!(error.0.contains("cut short"), "{error}");
}

#[test]
fn a_garbled_method_is_not_taken_for_another_method() {
    let report = replay(
        POLICY,
        "{}",
        [JSON, &JSON.replace("POST", "POST.")].join("\n"),
    )
    .unwrap();
    assert!(report.unreadable[0].reason.contains("not an HTTP method"));
}

#[test]
fn times_are_read_in_a_stated_form_or_not_at_all() {
    let start = |mapping, time| {
        replay("limits: []", mapping, format!("time\n{time}")).map(|report| report.start)
    };
    for (mapping, time) in [
        ("{}", "1709287200000000000"),
        ("{}", "2024/03/01 10:00:00"),
        ("{}", "2024-03-01 11:00:00 +0100"),
        ("{}", "\"Fri, 01 Mar 2024 10:00:00 +0000\""),
        (r#"{ "zone": "-05:00" }"#, "2024-03-01 05:00:00"),
        (r#"{ "time_format": "%d/%m/%Y %H:%M" }"#, "01/03/2024 10:00"),
    ] {
        assert_eq!(
            start(mapping, time).as_deref(),
            Ok("2024-03-01T10:00:00Z"),
            "{time}"
        );
    }
    assert_eq!(
        start(r#"{ "time_format": "ms" }"#, "1500").unwrap(),
        "1970-01-01T00:00:01.5Z"
    );
    for time in [
        "01/03/2024 10:00:00",
        "45352.41",
        "2024-03-01",
        "20240301100000",
    ] {
        assert!(
            start("{}", time)
                .unwrap_err()
                .0
                .contains("pass --time-format"),
            "{time}"
        );
    }
}

#[test]
fn what_is_no_log_is_refused_with_the_cause() {
    let noise = "hello\n".repeat(100_000) + ENVOY;
    for (mapping, log, says) in [
        ("{}", &b"\n\n"[..], "is empty"),
        ("{}", b"\xff\xfet\0i\0", "not UTF-8"),
        ("{}", b"when,ip\n1,2", "--time FIELD"),
        ("{}", b"time,ip\n", "only a heading"),
        ("{}", b"time,ip,ip\n", "two columns named `ip`"),
        ("{}", b"{\"at\":1}", "Its fields are `at`"),
        ("{}", b"[\n{\n\"time\": 1,\n", "one object a line"),
        ("{}", noise.as_bytes(), "it starts with `hello`"),
        (
            r#"{ "format": "json" }"#,
            ENVOY.as_bytes(),
            "no request can be read",
        ),
        (
            r#"{ "keys": ["ip=client"] }"#,
            JSON.as_bytes(),
            "no field `client`. Its fields are `start_time`",
        ),
        (
            r#"{ "keys": ["user=a"] }"#,
            JSON.as_bytes(),
            "no key `user`",
        ),
        (
            r#"{ "costs": ["a+b"] }"#,
            JSON.as_bytes(),
            "no limit charges a named cost",
        ),
    ] {
        let error = replay(PER_IP, mapping, log).unwrap_err();
        assert!(error.0.contains(says), "{says}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_damaged_line_is_read_or_counted(
        sample in prop::sample::select(&[ENVOY, COMBINED, JSON][..]),
        edits in prop::collection::vec((0..200_usize, 0..6_usize, prop::sample::select(&b"\" \\[]{}=:,-/9e\0\xff"[..])), 1..5),
    ) {
        let mut line = sample.as_bytes().to_vec();
        for (at, length, byte) in edits {
            line.splice(at.min(line.len())..(at + length).min(line.len()), [byte]);
        }
        let report = replay(POLICY, "{}", [sample.as_bytes(), &line, sample.as_bytes()].join(&b'\n')).unwrap();
        prop_assert!(report.requests >= 2);
        prop_assert_eq!(report.requests + report.skipped + report.other_lines, 3);
    }
}

#[test]
fn a_field_that_first_appears_late_is_read_from_then_on() {
    let policy = "
costs: { n: { response_header: n } }
limits: [{ name: a, cost: n, concurrency: { limit: 99 } }]";
    let log = r#"{"time":1709287200,"in":1}
{"time":1709287201,"other":1}
{"time":1709287202,"in":2,"Out":3,"Took":4}"#;
    let mapping = r#"{ "costs": ["in + out"], "duration": "took:s" }"#;
    let report = replay(policy, mapping, log).unwrap();
    assert_eq!(
        report.sources[1..],
        ["n from `in` + `Out`", "duration from `Took` in s"]
    );
}

#[test]
fn words_after_a_formats_own_fields_are_numbered() {
    let policy = "
keys: { k: { header: k, show: true } }
limits: [{ name: a, per: k, fixed_window: { limit: 1, window: 1m } }]";
    for line in [COMBINED, ENVOY] {
        let log = format!("{line} one two");
        let report = replay(policy, r#"{ "keys": ["k=extra2"] }"#, log).unwrap();
        assert_eq!(report.limits[0].heaviest[0].caller, "k:two");
    }
}

#[test]
fn a_pattern_may_count_seconds_since_1970() {
    let mapping = r#"{ "time_format": "@%s", "zone": "+02:00" }"#;
    let report = replay(PER_IP, mapping, "time,ip\n@1709287200,192.0.2.1").unwrap();
    assert_eq!(report.start, "2024-03-01T10:00:00Z");
}
