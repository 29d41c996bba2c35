//! Methods, globs, and which override a request gets when its path can be read in several ways.

use weir_core::PlainRequest;

use crate::rig::*;

const NEVER: &str = "fixed_window: { limit: 0, window: 1s }";

fn quota(limit: u32) -> String {
    format!("sliding_window: {{ limit: {limit}, window: 1h }}")
}

/// How many of 100 such requests pass a new limit.
fn passed(fields: &str, request: &PlainRequest) -> usize {
    let costs = "costs:
  measured: { estimate: 5, learn: false, response_header: x-cost }
  free: { estimate: 0 }
  stated: { estimate: 5, request_header: x-cost }";
    Proxy::new(&format!("{costs}\n{}", only(fields))).burst(request, 100)
}

fn fits(conditions: &str, request: &PlainRequest) -> bool {
    passed(&format!("match: {{ {conditions} }}, {NEVER}"), request) == 0
}

fn is_excepted(conditions: &str, request: &PlainRequest) -> bool {
    passed(&format!("except: {{ {conditions} }}, {NEVER}"), request) > 0
}

fn head() -> PlainRequest {
    PlainRequest {
        method: "HEAD".into(),
        ..get("/")
    }
}

#[test]
fn get_stands_for_head() {
    assert!(fits("method: GET", &head()) && is_excepted("method: GET", &head()));
    assert!(!fits("method: HEAD", &get("/")) && !fits("method: POST", &head()));
    let exempt = format!("exempt: {{ method: GET }}\n{}", only(NEVER));
    Proxy::new(&exempt).send(&head()).unwrap();

    let mut proxy = Proxy::new(&only(&format!("per: [method], {}", quota(1))));
    assert_eq!([get("/"), head()].map(|it| proxy.burst(&it, 2)), [1, 0]);
}

#[test]
fn an_override_for_head_is_reached_after_one_for_get() {
    let for_get = format!("{{ match: {{ method: GET }}, {} }}", quota(2));
    let for_head = format!("{{ match: {{ method: HEAD }}, {} }}", quota(3));
    let with =
        |overrides: &str| passed(&format!("{}, overrides: [{overrides}]", quota(1)), &head());
    assert_eq!(
        [with(&for_get), with(&format!("{for_get}, {for_head}"))],
        [2, 3]
    );
}

#[test]
fn a_glob_fits_a_value() {
    for (pattern, yes, no) in [
        (
            "glob: trial-*",
            &["trial-", "trial-a/b"][..],
            &["Trial-a", "a-trial-b"][..],
        ),
        ("glob: 'a*b*a'", &["aba", "abbaba"], &["aa", "ab", "a"]),
        ("glob: 'ab*ba'", &["abba"], &["aba"]),
        ("glob: '*'", &["x"], &[""]),
        (r"glob: '\**\?'", &["*x?"], &["xx?", "*xy"]),
        ("exact: trial-*", &["trial-*"], &["trial-a"]),
    ] {
        let conditions = format!("keys: {{ user: {{ {pattern} }} }}");
        assert!(
            yes.iter().all(|name| fits(&conditions, &user(name))),
            "{pattern}"
        );
        assert!(
            !no.iter().any(|name| fits(&conditions, &user(name))),
            "{pattern}"
        );
    }
    let route = Some("api-v2".into());
    assert!(fits(
        "route: { glob: api-* }",
        &PlainRequest { route, ..get("/") }
    ));
}

/// A matcher that backtracks would never finish.
#[test]
fn a_glob_with_many_stars_fails_quickly() {
    let (glob, text) = ("a*".repeat(40) + "b*", "a".repeat(60_000));
    assert!(!fits(
        &format!("keys: {{ user: {{ glob: {glob} }} }}"),
        &user(&text)
    ));
    assert!(!fits(
        &format!("path: {{ glob: /**/{glob} }}"),
        &get(&format!("/{text}"))
    ));
}

#[test]
fn a_glob_fits_every_spelling_of_a_path() {
    for (pattern, yes, no) in [
        (
            "glob: /login.*",
            &[
                "/login.json",
                "/LOGIN.xml/",
                "/%6cogin%2ejson",
                "/a/../login.x;v",
            ][..],
            &["/login", "/login.a/b", "/a/login.b"][..],
        ),
        (
            "glob: /api/*/Export",
            &["/api/v1/export"],
            &["/api/export", "/api/a/b/export"],
        ),
        (
            "glob: /api/**",
            &["/api", "/api/", "/API/a/b"],
            &["/apix", "/"],
        ),
        (
            "glob: /a/**/a/*.csv",
            &["/a/a/x.csv", "/a/b/c/a/x.CSV/"],
            &["/a/x.csv", "/a/a/x.csv/y"],
        ),
        ("glob: /café-*", &["/caf%C3%A9-1"], &["/cafe-1"]),
        (
            "exact: '/a*/{b}/:c'",
            &["/a*/{b}/:c", "/a%2A/%7Bb%7D/:c"],
            &["/ab/{b}/:c", "/a*/b/:c"],
        ),
    ] {
        let conditions = format!("path: {{ {pattern} }}");
        for path in yes.iter().chain(no) {
            assert_eq!(
                fits(&conditions, &get(path)),
                yes.contains(path),
                "{pattern} {path}"
            );
        }
    }
}

#[test]
fn a_glob_lifts_a_limit_only_from_the_plain_spelling() {
    let lifts = |path| is_excepted("path: { glob: /static/**/*.css }", &get(path));
    assert!(lifts("/static/a.css") && lifts("/static/a/b%20c.css"));
    for path in [
        "/static/a.CSS",
        "/static/a.css/",
        "/static/..%2Fadmin.css",
        "/static/admin;.css",
        "/static/admin?.css",
    ] {
        assert!(!lifts(path), "{path}");
    }
}

#[test]
fn a_glob_can_hold_a_path_parameter() {
    let mut proxy = Proxy::new(&format!(
        "keys: {{ id: {{ path_param: id }} }}
limits: [{{ name: l, per: id, match: {{ path: {{ glob: '/**/{{id}}/*.csv' }} }}, {} }}]",
        quota(1)
    ));
    let paths = ["/x/a/1.csv", "/y/z/a/2.csv/", "/x/b/1.csv"];
    assert_eq!(
        paths.map(|path| proxy.send(&get(path)).is_ok()),
        [true, false, true]
    );
}

#[test]
fn overrides_by_glob_and_by_value_keep_their_order() {
    let terms = [
        ("trial-vip", 4),
        ("{ glob: trial-* }", 2),
        ("trial-late", 3),
    ]
    .map(|(value, limit)| {
        format!(
            "{{ match: {{ keys: {{ user: {value} }} }}, {} }}",
            quota(limit)
        )
    });
    let fields = format!("{}, overrides: [{}]", quota(1), terms.join(", "));
    assert_eq!(
        ["trial-vip", "trial-late", "paid"].map(|name| passed(&fields, &user(name))),
        [4, 2, 1]
    );
}

/// The plain spelling, another that can mean nothing else, and one that may reach `/admin`.
const SPELLINGS: [&str; 3] = ["/static/a", "/STATIC/a", "/static/..%2Fadmin"];

#[test]
fn an_override_that_relaxes_is_read_strictly_and_one_that_tightens_generously() {
    for (terms, expected) in [
        ("cost: 0", [100, 20, 20]),
        ("cost: free", [100, 20, 20]),
        ("unlimited: true", [100, 20, 20]),
        ("token_bucket: { rate: 2/h, burst: 30 }", [30, 20, 20]),
        ("cost: 5", [4, 4, 4]),
        ("cost: stated", [4, 4, 4]),
        ("token_bucket: { rate: 1/h, burst: 2 }", [2, 2, 2]),
        // These do both.
        ("cost: measured", [4, 4, 20]),
        ("token_bucket: { rate: 1/h, burst: 30 }", [30, 30, 20]),
        ("token_bucket: { rate: 9/h, burst: 2 }", [2, 2, 20]),
    ] {
        let fields = format!(
            "token_bucket: {{ rate: 2/h, burst: 20 }}, overrides: [{{ match: {{ prefix: /static }}, {terms} }}]"
        );
        assert_eq!(
            SPELLINGS.map(|path| passed(&fields, &get(path))),
            expected,
            "{terms}"
        );
    }
    let cheaper = format!(
        "cost: 10, {}, overrides: [{{ match: {{ prefix: /static }}, cost: measured }}]",
        quota(20)
    );
    assert_eq!(
        SPELLINGS.map(|path| passed(&cheaper, &get(path))),
        [4, 2, 2]
    );
}

#[test]
fn a_doubtful_override_is_weighed_against_the_one_that_would_apply_without_it() {
    let passed = |later: String, request: PlainRequest| {
        let first = format!("{{ match: {{ prefix: /static }}, {} }}", quota(10));
        passed(
            &format!("{}, overrides: [{first}, {{ {later} }}]", quota(20)),
            &request,
        )
    };
    let admin = || format!("match: {{ prefix: /admin }}, {}", quota(2));
    assert_eq!(
        SPELLINGS.map(|path| passed(admin(), get(path))),
        [10, 10, 2]
    );

    let of_user = |terms: &str| {
        let later = format!("match: {{ keys: {{ user: a }} }}, {terms}");
        SPELLINGS.map(|path| passed(later.clone(), with(get(path), "x-user", "a")))
    };
    assert_eq!(of_user(&quota(1)), [10, 1, 1]);
    assert_eq!(of_user("unlimited: true"), [10, 10, 10]);
}
