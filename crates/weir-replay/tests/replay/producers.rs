//! Each producer's fields mean what its documentation says. Real nginx, Caddy, Traefik and HAProxy
//! write logs for the end-to-end tests.

use crate::*;

/// Needs a request's address, method, path, query, status, size and duration.
const POLICY: &str = "
keys: { page: { query: page, show: true } }
costs: { bytes: { response_bytes: true }, seconds: { duration: true } }
limits:
  - name: bytes
    match: { method: POST, path: /pay }
    per: [ip, page]
    cost: bytes
    count: { status: 201 }
    fixed_window: { limit: 1000, window: 1m }
  - { name: time, cost: seconds, fixed_window: { limit: 1000000, window: 1m } }";

const COMBINED: &str =
    r#"192.0.2.7 - - [01/Mar/2024:10:00:00 +0000] "POST /pay?page=2 HTTP/1.1" 201 77 "-" "curl""#;
const CADDY: &str = r#"{"level":"info","ts":1709287203.0,"logger":"http.log.access","msg":"handled request","request":{"remote_ip":"10.0.0.9","client_ip":"192.0.2.7","method":"POST","host":"shop","uri":"/pay?page=2","headers":{"Authorization":["REDACTED"]}},"bytes_read":0,"duration":3,"size":77,"status":201}"#;
const HAPROXY: &str = r#"::ffff:192.0.2.7:5000 [01/Mar/2024:10:00:00.000] web~ shop/one 0/0/1/2990/+3000 201 77 - - ---- 1/1/0/0/0 0/0 {a b|c} "POST https://shop/pay?page=2 HTTP/2.0""#;

/// In every log, the request starts at ten and takes three seconds.
fn logs() -> Vec<(&'static str, String)> {
    let ended = COMBINED.replace("10:00:00", "10:00:03");
    let w3c = "#Version: 1.0\n#Fields: date time c-ip cs-method cs-uri-stem cs-uri-query sc-status sc-bytes time-taken";
    let w3c_values = "2024-03-01 10:00:03 192.0.2.7 POST /pay page=2 201 77";
    vec![
        ("Envoy", r#"[2024-03-01T10:00:00.000Z] "POST /pay?page=2 HTTP/2" 201 - 9 77 3000 2990 "192.0.2.7" "curl" "id" "shop" "-""#.into()),
        ("Envoy", r#"{"start_time":"2024-03-01T10:00:00.000Z","method":"POST","x-envoy-origin-path":"/pay?page=2","response_code":201,"response_flags":"-","bytes_sent":77,"duration":3000,"downstream_remote_address":"192.0.2.7:5000"}"#.into()),
        ("nginx", format!("{ended} rt=3.000 urt=\"2.990\"")),
        ("nginx", r#"{"time":"2024-03-01T10:00:03+00:00","remote_addr":"192.0.2.7","request":"POST /pay?page=2 HTTP/1.1","status":"201","body_bytes_sent":"77","request_time":"3.000",}"#.into()),
        ("ingress-nginx", format!("{ended} 120 3.000 [shop-web-80] [] 10.0.0.1:80, 10.0.0.2:80 0, 77 0.1, 2.9 502, 201 ab12")),
        ("Caddy", CADDY.into()),
        ("Traefik", format!("{COMBINED} 8 \"shop@file\" \"http://10.0.0.1\" 3000ms")),
        ("Traefik", r#"{"ClientHost":"192.0.2.7","DownstreamContentSize":77,"DownstreamStatus":201,"Duration":3000000000,"RequestMethod":"POST","RequestPath":"/pay?page=2","StartUTC":"2024-03-01T10:00:00Z","level":"info","msg":"","time":"2024-03-01T10:00:03Z"}"#.into()),
        ("HAProxy", HAPROXY.into()),
        ("AWS ALB", r#"h2 2024-03-01T10:00:03.000000Z app/shop/1a 192.0.2.7:5000 10.0.0.1:80 0.001 2.990 0.000 201 201 9 77 "POST https://shop:443/pay?page=2 HTTP/2.0" "a b" - - arn:x "Root=1" "shop" "-" 0 2024-03-01T10:00:00.000000Z "forward" "-""#.into()),
        ("CloudFront", format!("{w3c} x-edge-location\n{}", format!("{w3c_values} 3.000 FRA2").replace(' ', "\t"))),
        ("IIS", format!("{w3c} sc-win32-status\n{w3c_values} 3000 0")),
        ("Cloudflare", r#"{"ClientIP":"192.0.2.7","ClientRequestMethod":"POST","ClientRequestURI":"/pay?page=2","EdgeEndTimestamp":1709287203000000000,"EdgeResponseBytes":77,"EdgeResponseStatus":201,"EdgeStartTimestamp":1709287200000000000}"#.into()),
        ("Cloudflare", "ClientIP,ClientRequestMethod,ClientRequestURI,EdgeEndTimestamp,EdgeResponseBytes,EdgeResponseStatus,EdgeStartTimestamp\n192.0.2.7,POST,/pay?page=2,2024-03-01T10:00:03Z,77,201,2024-03-01T10:00:00Z".into()),
    ]
}

#[track_caller]
fn assert_is_the_request(mapping: &str, log: &str, times: u64) -> Report {
    let report = replay(POLICY, mapping, log).expect(log);
    let found = (
        report.requests,
        report.skipped + report.damaged,
        &*report.start,
    );
    assert_eq!(found, (times, 0, "2024-03-01T10:00:00Z"), "{log}");
    let caller = report.limits[0].heaviest.first().expect(log);
    let found = (
        &*caller.caller,
        caller.cost_per_request,
        report.limits[1].cost,
    );
    assert_eq!(
        found,
        ("ip:192.0.2.7,page:2", 77.0, 3.0 * times as f64),
        "{log}"
    );
    report
}

#[test]
fn every_producer_gives_the_same_request_with_no_flags() {
    for (producer, log) in logs() {
        assert_eq!(
            assert_is_the_request("{}", &log, 1).producers,
            [producer],
            "{log}"
        );
    }
}

#[test]
fn every_wrapper_is_taken_off_every_producers_lines() {
    let in_docker_file = |text: &str| {
        format!(
            r#"{{"log":{},"stream":"stdout","time":"2024-03-01T11:00:00Z"}}"#,
            serde_json::json!(text)
        )
    };
    for (_, line) in logs().iter().filter(|(_, log)| !log.contains('\n')) {
        for prefix in [
            "web-1  | ",
            "\u{1b}[36mshop_web_1  |\u{1b}[0m 2024-03-01T11:00:00.123456789Z ",
            "[pod/web-5d4f/proxy] ",
            "[pod/web-5d4f/proxy] 2024-03-01T11:00:00.1Z ",
            "2024-03-01T11:00:00.123456789+01:00 stdout F ",
            "Mar  1 11:00:00 edge-1 proxy[12]: ",
            "<134>Mar 11 11:00:00 proxy: ",
            "2024-03-01T11:00:00.123456+00:00 edge-1 proxy[12]: ",
            "<134>1 2024-03-01T11:00:00Z edge-1 proxy 12 - [meta a=\"b c\"] ",
        ] {
            let report =
                assert_is_the_request("{}", &format!("{prefix}ready to start\n{prefix}{line}"), 1);
            assert_eq!(report.other_lines, 1);
        }
        assert_is_the_request("{}", &in_docker_file(&format!("{line}\n")), 1);
        assert_is_the_request(
            "{}",
            &format!("Mar  1 11:00:00 edge-1 proxy: message repeated 3 times: [ {line}]"),
            3,
        );
    }
    let long = CADDY.replace("handled request", &"x".repeat(20_000)) + "\n";
    let (start, end) = long.split_at(16 << 10);
    assert_is_the_request("{}", &[start, end].map(in_docker_file).join("\n"), 1);
    assert_is_the_request(
        "{}",
        &format!(
            "2024-03-01T11:00:00Z stdout P {start}\n2024-03-01T11:00:00Z stdout F {end}{}",
            format_args!("2024-03-01T11:00:00Z stdout F {CADDY}")
        ),
        2,
    );
}

#[test]
fn lines_that_are_not_requests_are_passed_over() {
    let error = CADDY
        .replace(r#""bytes_read":0,"#, "")
        .replace(r#""size":77"#, r#""err_id":"a""#);
    let chatter = r#"{"level":"info","ts":1709287100.5,"msg":"serving"}"#.to_owned() + "\n";
    let report = assert_is_the_request(
        "{}",
        &format!("{}{error}\n{CADDY}\n{error}", chatter.repeat(1_500)),
        1,
    );
    assert_eq!(report.other_lines, 1_502);

    let others = [
        HAPROXY.replace("POST https://shop/pay?page=2 HTTP/2.0", "<BADREQ>"),
        "192.0.2.7:5000 [01/Mar/2024:10:00:00.000] web/1: SSL handshake failure".into(),
        r#"2024/03/01 10:00:00 [error] 7#7: *1 failed, client: 192.0.2.7, request: "GET / HTTP/1.1""#.into(),
    ];
    let report = assert_is_the_request("{}", &format!("{}\n{HAPROXY}", others.join("\n")), 1);
    assert_eq!(report.other_lines, 3);

    let own = r#"{"time":1709287200,"msg":"done","path":"/a"}"#;
    assert_eq!(
        replay("limits: []", "{}", format!("{chatter}{own}\n{chatter}"))
            .unwrap()
            .requests,
        1
    );
}

#[test]
fn a_request_that_two_services_log_is_not_silently_counted_twice() {
    let app = format!("app-1    | {COMBINED}\n");
    assert_is_the_request(
        "{}",
        &format!("proxy-1  | {CADDY}\n{app}proxy-2  | {CADDY}"),
        2,
    );
    let report = replay("limits: []", "{}", format!("proxy-1  | {COMBINED}\n{app}")).unwrap();
    assert!(
        report
            .notes
            .iter()
            .any(|it| it.contains("from `app` (1), `proxy` (1)"))
    );
    let error = replay(
        "limits: []",
        "{}",
        [CADDY, COMBINED, CADDY, COMBINED, CADDY].join("\n"),
    )
    .unwrap_err();
    assert!(
        error.0.contains("another format, that of Apache or nginx"),
        "{error}"
    );
}

#[test]
fn a_duration_with_no_stated_unit_is_asked_for() {
    let table = |name: &str, value: &str| {
        format!(
            "time,ip,method,url,status,bytes,{name}\n2024-03-01T10:00:00Z,192.0.2.7,POST,/pay?page=2,201,77,{value}"
        )
    };
    for (name, value) in [
        ("duration_ms", "3000"),
        ("Latency (s)", "3"),
        ("elapsedUs", "3e6"),
        ("Duration", "0:00:03"),
        ("duration", "3 s"),
    ] {
        assert_is_the_request("{}", &table(name, value), 1);
    }
    assert_is_the_request(r#"{ "duration": "took:ns" }"#, &table("took", "3e9"), 1);
    let w3c = "#Fields: date time c-ip time-taken\n2024-03-01 10:00:03 192.0.2.7 3";
    for (mapping, log, flag) in [
        ("{}", table("duration", "3"), "--duration duration:UNIT"),
        (
            "{}",
            table("request_time", "3"),
            "--duration request_time:UNIT",
        ),
        (
            r#"{ "duration": "took" }"#,
            table("took", "3"),
            "--duration took:UNIT",
        ),
        ("{}", w3c.to_owned(), "--duration time-taken:UNIT"),
    ] {
        let error = replay(POLICY, mapping, log).unwrap_err();
        assert!(error.0.contains(flag), "{error}");
    }
}

#[test]
fn a_time_is_the_end_where_the_producer_or_a_flag_says_so() {
    let ended = COMBINED.replace("10:00:00", "10:00:03");
    assert_is_the_request(
        r#"{ "duration": "extra1:s" }"#,
        &format!("{ended} 3.000"),
        1,
    );
    assert_is_the_request(
        r#"{ "duration": "extra1:us" }"#,
        &format!("{COMBINED} 3000000"),
        1,
    );
    assert_is_the_request(
        r#"{ "duration": "extra1:us", "time": "time_local:end" }"#,
        &format!("{ended} 3000000"),
        1,
    );
    // Even if no limit reads the duration.
    assert_eq!(
        replay("limits: []", "{}", CADDY).unwrap().start,
        "2024-03-01T10:00:00Z"
    );
}

#[test]
fn a_redacted_credential_is_not_taken_for_one_caller() {
    let policy = "{ keys: { k: { header: authorization } }, limits: [{ name: a, per: k, fixed_window: { limit: 1, window: 1h } }] }";
    let report = replay(policy, "{}", [CADDY; 2].join("\n")).unwrap();
    assert!(report.refused == 0 && report.limits[0].lacks[0].contains("no `k`"));
}

#[test]
fn a_w3c_log_may_change_its_fields() {
    let log = "#Fields: date time c-ip\n2024-03-01 10:00:00 192.0.2.1\n#Date: 2024\n#Fields: c-ip date time\n192.0.2.1 2024-03-01 10:00:01";
    let report = replay(
        "limits: [{ name: a, per: ip, fixed_window: { limit: 1, window: 1m } }]",
        "{}",
        log,
    )
    .unwrap();
    assert_eq!((report.refused, report.notes.len()), (1, 0));
}

#[test]
fn a_combined_line_may_start_with_a_list_and_have_any_user() {
    let policy = "{ keys: { u: { header: remote_user, show: true } }, limits: [{ name: a, per: [ip, u], fixed_window: { limit: 1, window: 1h } }] }";
    for (mapping, head, caller) in [
        ("{}", "192.0.2.7 - Ann Lee", "ip:192.0.2.7,u:Ann Lee"),
        (
            "{}",
            r"192.0.2.7 - Jos\xC3\xA9 [ops] - \x22J\x22",
            "ip:192.0.2.7,u:José [ops] - \"J\"",
        ),
        ("{}", "192.0.2.7 ident ann", "ip:192.0.2.7,u:ann"),
        (
            "{}",
            "203.0.113.9, 192.0.2.7, 10.0.0.1 - ann",
            "ip:192.0.2.7,u:ann",
        ),
        (
            "{}",
            "shop:443 10.1.1.1,10.0.0.1 - a b",
            "ip:10.1.1.1,u:a b",
        ),
        (
            r#"{ "keys": ["ip=remote_addr:first"] }"#,
            "203.0.113.9, 192.0.2.7 - ann",
            "ip:203.0.113.9,u:ann",
        ),
        (
            r#"{ "keys": ["ip=remote_addr:last"] }"#,
            "203.0.113.9, 10.0.0.1 - ann",
            "ip:10.0.0.1,u:ann",
        ),
    ] {
        let report = replay(policy, mapping, COMBINED.replace("192.0.2.7 - -", head)).expect(head);
        assert_eq!(report.limits[0].heaviest[0].caller, caller);
    }
}
