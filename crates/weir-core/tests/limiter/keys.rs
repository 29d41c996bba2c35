use weir_core::{PlainRequest, Reason};

use crate::rig::*;

const ONCE: &str = "sliding_window: { limit: 1, window: 1h }";
const NEVER: &str = "fixed_window: { limit: 0, window: 1s }";

/// Which of the requests pass a limit of one for each key.
fn passing<const N: usize>(source: &str, scope: &str, requests: [PlainRequest; N]) -> [bool; N] {
    let (keys, per) = match source.contains(':') {
        true => (format!("keys: {{ k: {{ {source} }} }}"), "k"),
        false => (String::new(), source),
    };
    let mut proxy = Proxy::new(&format!(
        "{keys}\nlimits: [{{ name: l, per: [{per}], {scope} {ONCE} }}]"
    ));
    requests.map(|request| proxy.send(&request).is_ok())
}

fn from(ip: &str) -> PlainRequest {
    PlainRequest {
        ip: Some(ip.parse().unwrap()),
        ..get("/")
    }
}

fn is_limited(policy: &str, request: &PlainRequest) -> bool {
    Proxy::new(policy).send(request).is_err()
}

#[test]
fn one_client_has_one_address_key() {
    let addresses = [
        "2001:db8::1",
        "2001:db8::ffff:2",
        "2001:db8:0:1::1",
        "192.0.2.1",
        "::ffff:192.0.2.1",
        "192.0.2.2",
    ];
    assert_eq!(
        passing("ip", "", addresses.map(from)),
        [true, false, true, true, false, true]
    );
}

#[test]
fn spellings_of_a_value_are_one_key() {
    let hosts = ["Shop.example:443", "shop.example.", "[::1]:80", "[::1]"];
    assert_eq!(
        passing(
            "host",
            "",
            hosts.map(|host| PlainRequest {
                host: host.into(),
                ..get("/")
            })
        ),
        [true, false, true, false]
    );
    assert_eq!(
        passing(
            "path",
            "",
            ["/a/b", "/A//b/?x", "/a/%62;v=1", "/a/c"].map(get)
        ),
        [true, false, false, true]
    );
    let queries = [
        "/?key=a+b",
        "/x?z=1&%6bey=a%20b",
        "/?key=ab",
        "/?monkey=c",
        "/?key",
    ];
    assert_eq!(
        passing("query: key", "", queries.map(get)),
        [true, false, true, true, false]
    );
    let cookies = ["id=7", "a=1; id=\"%37\"", "id=8", "grid=9", "id="]
        .map(|line| with(get("/"), "cookie", line));
    assert_eq!(
        passing("cookie: id", "", cookies),
        [true, false, true, true, false]
    );
    let paths = [
        "/u/ab", "/U/%61b/", "/u/ab;x", "/u/a%2Fb", "/u/a%2fb", "/u/AB",
    ];
    let scope = "match: { path: '/u/{id}' },";
    assert_eq!(
        passing("path_param: id", scope, paths.map(get)),
        [true, false, false, true, false, true]
    );
}

#[test]
fn each_limit_takes_a_path_parameter_from_its_own_match() {
    let mut proxy = Proxy::new(&format!(
        "keys: {{ id: {{ path_param: id }} }}
limits:
  - {{ name: first, per: [id], match: {{ prefix: '/{{id}}' }}, {ONCE} }}
  - {{ name: second, per: [id], match: {{ path: '/{{other}}/{{id}}' }}, {ONCE} }}"
    ));
    proxy.send(&get("/a/same")).unwrap();
    assert_eq!(proxy.send(&get("/b/same")).unwrap_err().limit, Some(1));
}

#[test]
fn a_missing_or_empty_key_is_one_more_caller() {
    let requests = [
        get("/"),
        user(""),
        user(&"x".repeat(8192)),
        user(&"x".repeat(8192)),
    ];
    assert_eq!(
        passing("header: x-user", "", requests),
        [true, false, true, false]
    );
}

#[test]
fn key_parts_never_run_together() {
    let mut proxy = Proxy::new(&format!(
        "keys: {{ a: {{ header: a }}, b: {{ header: b }} }}\nlimits: [{{ name: l, per: [a, b], {ONCE} }}]"
    ));
    for (a, b) in [
        ("xy", "z"),
        ("x", "yz"),
        ("z", "xy"),
        ("", "xyz"),
        ("xyz", ""),
    ] {
        assert_eq!(proxy.burst(&with(with(get("/"), "a", a), "b", b), 2), 1);
    }
}

#[test]
fn a_key_sent_with_two_values_is_a_bad_request() {
    let mut proxy = Proxy::new(&only(&format!(
        "match: {{ prefix: /api }}, per: [user], {ONCE}"
    )));
    let twice = |path, second| with(with(get(path), "x-user", "a"), "x-user", second);
    let refusal = proxy.send(&twice("/api", "b")).unwrap_err();
    assert!(matches!(
        (refusal.status, refusal.reason),
        (400, Reason::AmbiguousKey(_))
    ));
    proxy.send(&twice("/api", "a")).unwrap();
    proxy.send(&twice("/elsewhere", "b")).unwrap();
    assert_eq!(
        passing("query: k", "", [get("/?k=1&k=2"), get("/?k=1&k=1")]),
        [false, true]
    );
}

#[test]
fn no_spelling_of_a_path_gets_round_its_limit() {
    let policy = only("match: { path: /login }, fixed_window: { limit: 0, window: 1s }");
    let spellings = [
        "/login?x=1",
        "//login",
        "/a/../login",
        "/%6cogin",
        "/LOGIN/",
        "/./login",
        "/a/%2e%2e/login",
    ];
    for path in spellings.into_iter().chain([
        "/a%2f..%2flogin",
        "/a\\..\\login",
        "/login;v=1",
        "/../login",
        "/login#x",
    ]) {
        assert!(is_limited(&policy, &get(path)), "{path}");
    }
    for path in ["/loginx", "/login/x", "/a/login", "/", "", "*", "/login/.."] {
        assert!(!is_limited(&policy, &get(path)), "{path}");
    }
}

#[test]
fn only_the_plain_spelling_of_a_path_is_exempt() {
    let lifted = "[{ path: /healthz }, { prefix: /static }, { path: /café }]";
    let zero = "fixed_window: { limit: 0, window: 1s }";
    for policy in [
        format!("exempt: {lifted}\n{}", only(zero)),
        only(&format!("except: {lifted}, {zero}")),
    ] {
        for path in [
            "/healthz",
            "/healthz?full",
            "/static",
            "/static/a/b.css",
            "/static/a%20b",
            "/caf%C3%A9",
        ] {
            assert!(!is_limited(&policy, &get(path)), "{path}");
        }
        let tricks = [
            "/static/../admin",
            "/static/%2e%2e/admin",
            "/static/..;/admin",
            "/static/..%2fadmin",
        ];
        for path in
            tricks
                .into_iter()
                .chain(["/admin/../healthz", "/HEALTHZ", "/healthz/", "/statics"])
        {
            assert!(is_limited(&policy, &get(path)), "{path}");
        }
    }
}

#[test]
fn every_field_of_a_match_must_hold() {
    let policy = only(
        "fixed_window: { limit: 0, window: 1s }, match: { method: [PUT, POST], host: '*.shop.example',
         route: api, ip: [10.0.0.0/8, '2001:db8::/32'], present: user, absent: peer }",
    );
    let fitting = PlainRequest {
        method: "POST".into(),
        host: "eu.shop.example:8443".into(),
        route: Some("api".into()),
        ..with(from("::ffff:10.1.2.3"), "x-user", "a")
    };
    assert!(is_limited(&policy, &fitting));
    let changes: [fn(&mut PlainRequest); 7] = [
        |it| it.method = "GET".into(),
        |it| it.host = "shop.example".into(),
        |it| it.host = "eushop.example".into(),
        |it| it.route = None,
        |it| it.ip = from("11.0.0.1").ip,
        |it| it.headers.clear(),
        |it| it.peer = Some("spiffe://mesh/a".into()),
    ];
    for change in changes {
        let mut request = fitting.clone();
        change(&mut request);
        assert!(!is_limited(&policy, &request), "{request:?}");
    }
}

#[test]
fn an_ipv4_client_inside_an_ipv6_address_is_that_client() {
    for (seven, eight) in [
        ("64:ff9b::203.0.113.7", "64:ff9b::203.0.113.8"),
        ("64:ff9b:1::203.0.113.7", "64:ff9b:1::203.0.113.8"),
        ("64:ff9b:1:fffe::203.0.113.7", "64:ff9b:1:fffe::203.0.113.8"),
        ("64:ff9b:1:a:cb:71:700:0", "64:ff9b:1:a:cb:71:800:0"),
        ("64:ff9b:1:acb:0:7107::", "64:ff9b:1:acb:0:7108::"),
        ("64:ff9b:1:cb00:71:700::", "64:ff9b:1:cb00:71:800::"),
        ("::ffff:0:203.0.113.7", "::ffff:0:203.0.113.8"),
        ("2002:cb00:7107:beef::1", "2002:cb00:7108:beef::1"),
        (
            "2001:0:c000:201:0:1234:34ff:8ef8",
            "2001:0:c000:201:0:1234:34ff:8ef7",
        ),
    ] {
        let requests = [seven, eight, "203.0.113.7", "203.0.113.8"].map(from);
        assert_eq!(
            passing("ip", "", requests),
            [true, true, false, false],
            "{seven}"
        );
        let mut proxy = Proxy::new(&only(&format!("per: [ip], {ONCE}")));
        assert_eq!(proxy.newest().caller(0, &from(seven)), "ip:203.0.113.7");
        for range in ["203.0.113.7", seven] {
            let policy = only(&format!("match: {{ ip: '{range}' }}, {NEVER}"));
            assert_eq!(
                [seven, eight].map(|ip| is_limited(&policy, &from(ip))),
                [true, false],
                "{range}"
            );
        }
    }
}

#[test]
fn an_address_is_exempt_through_a_translator_but_not_through_a_tunnel() {
    let policy = format!("exempt: {{ ip: 10.0.0.0/8 }}\n{}", only(NEVER));
    let addresses = [
        "64:ff9b::10.0.0.1",
        "2002:a00:1::1",
        "2001:0:1:1::f5ff:fffe",
    ];
    assert_eq!(
        addresses.map(|ip| is_limited(&policy, &from(ip))),
        [false, true, true]
    );
}

#[test]
fn ipv6_prefix_says_how_much_of_an_address_is_the_caller() {
    let addresses = [
        "2001:db8::1",
        "2001:db8::2",
        "2001:db8:0:ff::1",
        "2001:db8:0:100::1",
    ];
    for (bits, passed, label) in [
        (48, [true, false, false, false], "ip:2001:db8::/48"),
        (56, [true, false, false, true], "ip:2001:db8::/56"),
        (128, [true; 4], "ip:2001:db8::1/128"),
    ] {
        let limit = only(&format!("per: [ip], {ONCE}"));
        let mut proxy = Proxy::new(&format!("ipv6_prefix: {bits}\n{limit}"));
        assert_eq!(addresses.map(|ip| proxy.send(&from(ip)).is_ok()), passed);
        assert_eq!(proxy.newest().caller(0, &from(addresses[0])), label);
        assert!(
            ["192.0.2.1", "192.0.2.2"]
                .iter()
                .all(|ip| proxy.send(&from(ip)).is_ok())
        );
    }
}

#[test]
fn the_case_and_spacing_of_a_scheme_do_not_make_another_caller() {
    for header in ["authorization", "proxy-authorization"] {
        let values = [
            "Bearer k1",
            "bearer k1",
            "BEARER  k1",
            "Bearer\tk1 ",
            "Bearer K1",
            "Basic k1",
            "k1",
            "K1",
        ];
        assert_eq!(
            passing(
                &format!("header: {header}"),
                "",
                values.map(|value| with(get("/"), header, value))
            ),
            [true, false, false, false, true, true, true, true]
        );
    }
    let other = ["Bearer k1", "bearer k1"].map(user);
    assert_eq!(passing("header: x-user", "", other), [true, true]);
}

#[test]
fn the_usual_spelling_of_credentials_keeps_its_digest() {
    let label = |source: &str, request: PlainRequest| {
        let policy =
            format!("keys: {{ k: {{ {source} }} }}\nlimits: [{{ name: l, per: k, {ONCE} }}]");
        Proxy::new(&policy).newest().caller(0, &request)
    };
    for usual in [
        "Bearer k1",
        "Basic a2V5",
        "DPoP k1",
        "ApiKey k1",
        "Token k1",
    ] {
        let verbatim = label("header: x-user", user(usual));
        let (scheme, token) = usual.split_once(' ').unwrap();
        for value in [
            usual.to_owned(),
            format!("{}  {token}", scheme.to_lowercase()),
        ] {
            assert_eq!(
                label(
                    "header: authorization",
                    with(get("/"), "authorization", &value)
                ),
                verbatim
            );
            let attributes = vec![("request.headers.authorization".into(), value)];
            assert_eq!(
                label(
                    "attribute: request.headers.authorization",
                    PlainRequest {
                        attributes,
                        ..get("/")
                    }
                ),
                verbatim
            );
        }
    }
}

#[test]
fn credentials_in_a_policy_fit_every_spelling() {
    for value in [
        "'bearer  k1'",
        "{ glob: 'BEARER k*' }",
        "{ glob: 'bearer *1' }",
    ] {
        let policy = format!(
            "keys: {{ k: {{ header: authorization }} }}
limits: [{{ name: l, match: {{ keys: {{ k: {value} }} }}, {NEVER} }}]"
        );
        let limited = ["Bearer k1", "bearer k1", "Bearer j2"]
            .map(|sent| is_limited(&policy, &with(get("/"), "authorization", sent)));
        assert_eq!(limited, [true, true, false], "{value}");
    }
}

fn preflight() -> PlainRequest {
    let request = PlainRequest {
        method: "OPTIONS".into(),
        ..from("192.0.2.1")
    };
    with(
        with(request, "origin", "https://shop.example"),
        "access-control-request-method",
        "PUT",
    )
}

#[test]
fn a_preflight_skips_a_limit_whose_named_key_it_lacks() {
    let passed = |per: &str, request: &PlainRequest| {
        Proxy::new(&only(&format!("per: [{per}], {ONCE}"))).burst(request, 3)
    };
    assert_eq!(
        ["user", "ip, user", "ip", "peer", ""].map(|per| passed(per, &preflight())),
        [3, 3, 1, 1, 1]
    );

    let changes: [fn(&mut PlainRequest); 3] = [
        |it| it.method = "POST".into(),
        |it| drop(it.headers.remove(0)),
        |it| drop(it.headers.remove(1)),
    ];
    for change in changes {
        let mut request = preflight();
        change(&mut request);
        assert_eq!(passed("user", &request), 1, "{request:?}");
    }
    for header in [
        "x-user",
        "authorization",
        "cookie",
        "content-length",
        "x-http-method-override",
    ] {
        assert_eq!(
            passed("user", &with(preflight(), header, "1")),
            1,
            "{header}"
        );
    }
}
