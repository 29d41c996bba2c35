//! Keys and costs from a request's body, and the bounds on bodies that are held.

use std::borrow::Cow;
use std::net::IpAddr;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use weir_core::{
    Action, Attribute, Body, BodyFault, BodyNeed, Decision, Headers, Instant, Limiter, MemoryCells,
    Now, PlainRequest, Request, Setup,
};
use weir_policy::{Amount, Span};

use crate::rig::{get, with};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const PARTS: &str = "multipart/form-data; boundary=X";

fn limiter(policy: &str) -> Limiter {
    let policy = weir_policy::parse(policy).unwrap();
    Limiter::new(policy, Setup::default(), MemoryCells::default())
}

fn keyed(key: &str) -> Limiter {
    limiter(&format!(
        "keys: {{ user: {{ {key}, show: true }} }}
limits: [{{ name: a, per: [user], token_bucket: {{ rate: 1000/s }} }}]"
    ))
}

fn at(millis: u64) -> Now {
    Now {
        monotonic: Instant(0) + Span::millis(millis),
        wall: Span::millis(millis),
    }
}

fn post(content_type: &str, body: &str) -> PlainRequest {
    let request = PlainRequest {
        method: "POST".into(),
        body: body.into(),
        ..get("/login")
    };
    with(request, "content-type", content_type)
}

/// The key, or the status of the refusal.
fn read(limiter: &mut Limiter, request: &PlainRequest) -> Result<String, u16> {
    match limiter.handle_request(at(0), 0, request) {
        Decision::Refuse(refusal) => Err(refusal.status),
        _ => Ok(limiter.caller(0, request).replace("user:", "")),
    }
}

fn parts(parts: &[(&str, &str)]) -> String {
    let part = |(head, value): &(&str, &str)| {
        format!("--X\r\nContent-Disposition: form-data; {head}\r\n\r\n{value}\r\n")
    };
    parts.iter().map(part).collect::<String>() + "--X--\r\n"
}

#[test]
fn every_spelling_of_a_name_is_one_caller() {
    let mut limiter = keyed("json: username, form: username, lowercase: true");
    let multipart = parts(&[
        (r#"name="f"; filename="a;b.txt""#, "username"),
        (r#"name="username""#, "Sam"),
    ]);
    for (content_type, body) in [
        (JSON, r#"{"username":"sam"}"#),
        (JSON, "\u{feff} {\r\n \"username\" : \" SAM\\t\" }"),
        (JSON, r#"{"\u0075sername":"\u0073am"}"#),
        (JSON, r#"{"username":"\u017fam"}"#),
        (JSON, r#"{"username":"sam","username":"sam","n":NaN}"#),
        (
            JSON,
            r#"{"a":{"username":"x"},"b":"\",\"username\":\"y","username":"sam"}"#,
        ),
        (
            "application/vnd.api+json; charset=UTF-8",
            r#"[{"username":"sam"}]"#,
        ),
        ("text/plain", r#"{"username":"sam"}"#),
        (FORM, r#"{"username":"sam"}"#),
        (FORM, "a=1&user%6eame=+%53am&usernames=x&note=a;b{"),
        ("", "username=sam"),
        (PARTS, &multipart),
        (
            "Multipart/Form-Data;boundary=\"X\"",
            &parts(&[("name=username", "sam")]),
        ),
    ] {
        assert_eq!(
            read(&mut limiter, &post(content_type, body)),
            Ok("sam".into()),
            "{body}"
        );
    }
    for body in ["120", "120.0", "1.2e2", "\"120\""] {
        let request = post(JSON, &format!(r#"{{"username":{body}}}"#));
        assert_eq!(read(&mut limiter, &request), Ok("120".into()), "{body}");
    }
    for body in ["", "{}", "[]", r#"{"username":null}"#] {
        assert_eq!(
            read(&mut limiter, &post(JSON, body)),
            Ok("-".into()),
            "{body}"
        );
    }
}

#[test]
fn what_servers_would_read_differently_is_refused() {
    let mut limiter = keyed("json: username, form: username");
    let utf16: String = r#"{"username":"a"}"#.chars().flat_map(|it| ['\0', it]).collect();
    let whole = parts(&[("name=username", "a")]);
    for (content_type, body) in [
        (JSON, r#"{"username":"a","username":"b"}"#),
        (JSON, r#"{"username":"a","user\u006eame":null}"#),
        (JSON, r#"{"username":"a","Username":"b"}"#),
        (JSON, r#"{"USERNAME":"b"}"#),
        (JSON, "{\"u\u{17f}ername\":\"b\"}"),
        (JSON, r#"{"username":"a"}{"username":"b"}"#),
        (JSON, r#"{"username":["a"]}"#),
        (JSON, r#"{"username":{"$ne":1}}"#),
        (JSON, r#"{"username":"\ud800"}"#),
        (JSON, r#"{"username":"a""#),
        (JSON, r#"{username:"a"}"#),
        (JSON, "{'username':'a'}"),
        (JSON, r#"{"x":[/*"*/],"username":"b"/*"]*/}"#),
        (JSON, r#"/**/{"username":"a"}"#),
        (JSON, "username=a"),
        (JSON, &utf16),
        (FORM, &utf16),
        (FORM, r#"/**/{"username":"a"}"#),
        ("application/json; charset=utf-7", r#"{"username":"+AGE-"}"#),
        ("application/json; charset=utf-8; charset=utf-16", "{}"),
        (
            "text/plain, application/x-www-form-urlencoded",
            "username=a",
        ),
        ("text/plain", "username=a"),
        ("application/xml", "<username>a</username>"),
        (FORM, r#"{"username":"a","x":"&username=b&"}"#),
        (FORM, "username=a&username=b"),
        (FORM, "username=a&UserName=b"),
        (FORM, "username[]=a"),
        (FORM, &"a&".repeat(100_000)),
        (FORM, &format!("username={}", "a".repeat(70_000))),
        (FORM, "%5Busername%5D=a"),
        (FORM, "+username=a"),
        (FORM, "username%00x=a"),
        (FORM, "x=1;username=a"),
        (
            PARTS,
            &parts(&[("name=username", "a"), ("name=\"username\"", "b")]),
        ),
        (PARTS, &parts(&[("name=x; name=username", "a")])),
        (PARTS, &parts(&[("name=x; name*=utf-8''username", "a")])),
        (PARTS, &parts(&[(r#"name="user\name""#, "a")])),
        (PARTS, &parts(&[("name='username'", "a")])),
        (PARTS, &parts(&[("name=user%6eame", "a")])),
        (
            PARTS,
            &parts(&[(r#"filename="; name=username;"; name=x"#, "a")]),
        ),
        (PARTS, &parts(&[("name=username; filename=\"\"", "a")])),
        (
            PARTS,
            &parts(&[("name=username\r\nContent-Transfer-Encoding: base64", "YQ==")]),
        ),
        (
            PARTS,
            &parts(&[(
                "name=x\r\nContent-Disposition: form-data; name=username",
                "a",
            )]),
        ),
        (
            PARTS,
            &parts(&[("name=x", &format!("\n{}", whole.replace('\r', "")))]),
        ),
        (PARTS, &(parts(&[("name=x", "")]) + &whole)),
        (PARTS, whole.trim_end_matches("--X--\r\n")),
        ("multipart/form-data; boundary=Y; boundary=X", &whole),
        ("multipart/form-data; xboundary=Y; boundary=X", &whole),
        ("multipart/form-data", &whole),
    ] {
        let request = post(content_type, body);
        assert_eq!(
            read(&mut limiter, &request),
            Err(400),
            "{content_type} {body}"
        );
    }
    let plain = post(JSON, r#"{"username":"a"}"#);
    let in_query = |path: &str| PlainRequest {
        path: path.into(),
        ..plain.clone()
    };
    assert_eq!(
        read(&mut limiter, &in_query("/?username=a")),
        Ok("a".into())
    );
    for request in [
        in_query("/?username=b"),
        with(plain.clone(), "content-encoding", "gzip"),
        with(plain.clone(), "content-type", FORM),
    ] {
        assert_eq!(read(&mut limiter, &request), Err(400), "{request:?}");
    }
}

#[test]
fn a_key_has_a_place_in_either_format() {
    for key in ["json: user.email", "form: 'user[email]'"] {
        for request in [
            post(JSON, r#"{"user":{"email":"a"}}"#),
            post(FORM, "user%5Bemail%5D=a"),
        ] {
            assert_eq!(read(&mut keyed(key), &request), Ok("a".into()), "{key}");
        }
    }
}

#[test]
fn any_key_can_ignore_case_and_its_matches_do_too() {
    let mut limiter = limiter(
        "keys: { user: { header: x-user, lowercase: true, show: true } }
limits: [{ name: a, match: { keys: { user: { glob: 'É*X' } } }, token_bucket: { rate: 0/s } }]",
    );
    for (name, expected) in [
        ("éAx", Err(429)),
        ("ÉaX", Err(429)),
        ("Ea", Ok(String::new())),
    ] {
        assert_eq!(
            read(&mut limiter, &with(get("/"), "x-user", name)),
            expected
        );
    }
}

#[test]
fn a_body_can_state_a_cost() {
    let mut limiter = limiter(
        "costs: { rows: { request_json: [limit, { any: 'queries.*.limit', times: 2 }] } }
limits: [{ name: a, cost: rows, token_bucket: { rate: 1000/s } }]",
    );
    for (body, cost) in [
        (
            r#"{"limit":7,"queries":[{"limit":10},{},{"limit":"5"}]}"#,
            37,
        ),
        (r#"{"limit":2,"limit":9}"#, 9),
        (r#"{"limit":0}"#, 1),
        ("{}", 1),
    ] {
        assert_eq!(
            limiter.peek(at(0), &post(JSON, body))[0].cost,
            Amount::units(cost),
            "{body}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn valid_json_gives_what_a_parser_gives(user in "[a-z]\\PC{0,9}[a-z]", other in ".{0,20}", pretty: bool) {
        let body = json!({ "a": [other, { "username": other }, -1.5e9, null], format!("x{other}"): true, "username": user });
        let body = if pretty { format!("{body:#}") } else { body.to_string() };
        let expected = keyed("header: u").caller(0, &with(get("/"), "u", &user));
        prop_assert_eq!(read(&mut keyed("json: username"), &post(JSON, &body)), Ok(expected.replace("user:", "")));
    }
}

/// A request whose body has yet to come.
struct Arriving(PlainRequest);

impl Headers for Arriving {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.headers()
    }
}

impl Request for Arriving {
    fn address(&self) -> Option<IpAddr> {
        None
    }

    fn body(&self) -> Body<'_> {
        Body::Pending
    }

    fn attribute(&self, _: Attribute<'_>) -> Option<Cow<'_, [u8]>> {
        None
    }
}

const BOUNDED: &str = "
max_body: 1MiB
body_memory: 2MiB
exempt: { path: /login/help }
keys: { user: { json: username } }
costs: { tokens: { llm: true } }
limits:
  - { name: a, match: { prefix: /login }, per: [user], token_bucket: { rate: 9/s } }
  - { name: b, match: { path: /watch }, per: [user], shadow: true, token_bucket: { rate: 9/s } }
  - { name: c, match: { prefix: /v1 }, cost: tokens, token_bucket: { rate: 9/s } }";

#[test]
fn only_a_request_whose_body_is_read_waits_for_it() {
    for (path, need) in [
        ("/login", Some(BodyNeed::Required)),
        ("/login/help", None),
        ("/watch", Some(BodyNeed::Optional)),
        ("/v1/chat/completions", Some(BodyNeed::Required)),
        ("/v1/files", None),
        ("/other", None),
    ] {
        let request = Arriving(PlainRequest {
            path: path.into(),
            ..post(JSON, "")
        });
        assert_eq!(limiter(BOUNDED).body_need(&request), need, "{path}");
    }
}

fn refused(limiter: &mut Limiter, now: Now) -> Vec<(u64, u16)> {
    limiter.handle_tick(now);
    let actions = std::iter::from_fn(|| limiter.poll_action());
    let refusals = actions.filter_map(|action| match action {
        Action::Refuse { id, refusal } => Some((id, refusal.status)),
        _ => None,
    });
    refusals.collect()
}

#[test]
fn the_largest_body_gives_way_and_a_slow_one_times_out() {
    let mut limiter = limiter(BOUNDED);
    let mut push = |id, length| {
        limiter
            .start_body(at(0), id, &get("/"), BodyNeed::Required)
            .unwrap();
        limiter.push_body(at(0), id, &vec![7; length])
    };
    assert_eq!(push(0, 1 << 20), Ok(()));
    assert_eq!([push(1, 512 << 10), push(2, 512 << 10)], [Ok(()), Ok(())]);
    assert_eq!(push(3, 1 << 20), Err(BodyFault::NoRoom));
    assert_eq!(push(4, (1 << 20) + 1), Err(BodyFault::TooLarge));
    assert_eq!(push(5, 100), Ok(()));
    (3..=4).for_each(|id| limiter.end_body(id));
    assert_eq!(limiter.next_tick(), Some(at(0).monotonic));
    assert_eq!(refused(&mut limiter, at(1)), [(0, 503)]);
    assert_eq!(limiter.take_body(5), [7; 100]);
    assert_eq!(refused(&mut limiter, at(29_999)), []);
    assert_eq!(refused(&mut limiter, at(30_000)), [(1, 408), (2, 408)]);
}

#[test]
fn a_thousand_uploads_stay_within_the_bound_and_keep_their_bytes() {
    let (mut limiter, mut random) = (limiter(BOUNDED), fastrand::Rng::with_seed(3));
    let mut sent = std::collections::BTreeMap::<u64, Vec<u8>>::new();
    for id in 0..1000 {
        limiter
            .start_body(at(0), id, &get("/"), BodyNeed::Required)
            .unwrap();
        sent.insert(id, Vec::new());
    }
    for _ in 0..5000 {
        let (id, piece) = (
            random.u64(..1000),
            vec![random.u8(..); random.usize(..3000)],
        );
        let Some(body) = sent.get_mut(&id) else {
            continue;
        };
        body.extend(&piece);
        if limiter.push_body(at(0), id, &piece).is_err() {
            limiter.end_body(id);
            sent.remove(&id);
        }
        refused(&mut limiter, at(0))
            .iter()
            .for_each(|(id, _)| drop(sent.remove(id)));
        assert!(sent.values().map(Vec::len).sum::<usize>() <= 2 << 20);
    }
    assert!(sent.len() > 200, "{}", sent.len());
    assert!(
        sent.iter()
            .all(|(id, body)| limiter.take_body(*id) == *body)
    );
}
