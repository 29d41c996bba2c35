//! A caller's usage, as the caller and the upstream are told it.

use serde_json::{Value, json};
use weir_core::{PlainRequest, Refusal};
use weir_policy::Span;

use crate::fleet_rig::*;
use crate::plans::{KEYS, in_fleet, local, with_quota};
use crate::rig::*;

const MONTHLY: &str = "fixed_window: { limit: { key: quota, default: 3, max: 9999 }, window: 1mo, starts: 2026-01-15 }";

fn query(request: PlainRequest) -> PlainRequest {
    PlainRequest {
        path: "/usage?fresh=1".into(),
        ..request
    }
}

fn rows(proxy: &mut Proxy, answer: &Refusal) -> Value {
    let reply = proxy.newest().reply(answer);
    assert_eq!(reply.status, 200, "{}", reply.body);
    assert!(
        reply
            .headers
            .contains(&("cache-control".into(), "no-store".into()))
    );
    serde_json::from_str(&reply.body).unwrap()
}

fn usage(proxy: &mut Proxy, request: PlainRequest) -> Value {
    let answer = proxy.open(&query(request)).unwrap_err();
    rows(proxy, &answer)
}

fn fleet_usage(fleet: &mut Fleet, proxy: usize, request: PlainRequest) -> Value {
    assert_eq!(fleet.burst(proxy, &query(request), 1), 0);
    rows(&mut fleet.proxies[proxy], fleet.refused.last().unwrap())
}

#[test]
fn a_caller_reads_its_own_usage_and_spends_nothing() {
    let mut proxy = Proxy::new(&format!(
        "usage_path: /usage\n{}",
        local(&format!("scope: proxy, {MONTHLY}"))
    ));
    let request = with_quota("a", "7.5");
    assert_eq!(proxy.burst(&request, 4), 4);
    for _ in 0..10 {
        assert_eq!(
            usage(&mut proxy, request.clone()),
            json!([{ "limit": "only", "quota": 7.5, "used": 4, "remaining": 3.5, "resets": "2027-01-15T00:00:00Z" }])
        );
    }
    assert_eq!(proxy.burst(&request, 9), 3);
    assert_eq!(usage(&mut proxy, request.clone())[0]["used"], 7);
    assert_eq!(usage(&mut proxy, user("b"))[0]["remaining"], 3);
    assert_eq!(proxy.report().limits[0].traffic.requests, 13);

    let twice = query(with(user("b"), "x-user", "a"));
    assert_eq!(proxy.send(&twice).unwrap_err().status, 400);
    let post = PlainRequest {
        method: "POST".into(),
        ..query(request)
    };
    assert_eq!(proxy.send(&post).unwrap_err().status, 429);
}

#[test]
fn it_lists_the_budgets_that_could_apply_to_the_caller() {
    let five = "sliding_window: { limit: 5, window: 1m }";
    let mut proxy = Proxy::new(&format!(
        "{KEYS}usage_path: /usage
exempt: [{{ path: /usage }}, {{ keys: {{ user: robot }} }}]
limits:
  - {{ name: search, match: {{ method: POST, path: /search }}, per: user, {five} }}
  - {{ name: trial, match: {{ keys: {{ user: b }}, prefix: /a }}, per: user, {five} }}
  - {{ name: others, except: {{ keys: {{ user: a }} }}, per: user, {five} }}
  - {{ name: login, headers: none, per: user, {five} }}
  - {{ name: shadow, shadow: true, per: user, {five} }}
  - {{ name: paths, per: [user, path], {five} }}
  - {{ name: service, concurrency: {{ limit: 9 }} }}
  - {{ name: breaker, per: user, breaker: {{}} }}
  - name: plans
    per: user
    {five}
    overrides:
      - {{ match: {{ keys: {{ user: b }} }}, unlimited: true }}
      - {{ match: {{ path: /export, present: quota }}, sliding_window: {{ limit: 2, window: 1m }} }}
      - {{ match: {{ path: /export }}, sliding_window: {{ limit: 1, window: 1m }} }}
      - {{ match: {{ present: quota }}, sliding_window: {{ limit: 50, window: 1m }} }}"
    ));
    proxy
        .send(&PlainRequest {
            path: "/export".into(),
            ..with_quota("a", "1")
        })
        .unwrap();
    let mut summary = |request| {
        let rows = usage(&mut proxy, request);
        let row = |it: &Value| {
            format!(
                "{} {} {}/{}",
                it["limit"], it["only"], it["used"], it["quota"]
            )
        };
        Vec::from_iter(rows.as_array().unwrap().iter().map(row))
            .join(", ")
            .replace('"', "")
    };
    assert_eq!(
        summary(with_quota("a", "1")),
        "search null 0/5, plans null 0/50, plans path=/export 1/2"
    );
    assert_eq!(
        summary(user("b")),
        "search null 0/5, trial null 0/5, others null 0/5, plans null null/null"
    );
    assert_eq!(summary(user("robot")), "");
}

#[test]
fn a_proxy_that_never_saw_the_caller_gives_the_fleets_figure() {
    let quota = "{ key: quota, default: 3, max: 9999 }";
    for (kind, resets) in [
        (MONTHLY.to_owned(), Some("2027-01-15T00:00:00Z")),
        (
            format!("sliding_window: {{ limit: {quota}, window: 1d }}"),
            None,
        ),
        (format!("concurrency: {{ limit: {quota} }}"), None),
    ] {
        let mut fleet = Fleet::new(&format!("usage_path: /usage\n{}", in_fleet(&kind)), 2);
        let request = with_quota("a", "50");
        fleet.service = Span::secs(60);
        assert_eq!(fleet.burst(0, &request, 48), 48);
        fleet.sleep(Span::secs(4));
        fleet.longest_hold = Span::ZERO;
        let found = &fleet_usage(&mut fleet, 1, request.clone())[0];
        assert_eq!(
            [&found["quota"], &found["used"], &found["remaining"]],
            [50, 48, 2],
            "{kind}"
        );
        assert!(resets.is_none_or(|resets| found["resets"] == resets));
        assert!(fleet.longest_hold < ONE_WAY * 3);
        assert_eq!(fleet.burst(0, &request, 5), 2, "{kind}");
        fleet.sleep(Span::secs(4));
        assert_eq!(fleet_usage(&mut fleet, 1, request)[0]["remaining"], 0);
    }
}

#[test]
fn a_flood_of_queries_costs_the_ledger_little() {
    let mut fleet = Fleet::new(&format!("usage_path: /usage\n{}", in_fleet(MONTHLY)), 1);
    let mut flood = |name: fn(usize) -> String| {
        fleet.refused.clear();
        let mut held = 0;
        for number in 0..2000 {
            fleet.offer(0, &query(user(&name(number))));
            held += fleet.waiting();
            fleet.sleep(Span::millis(1));
        }
        let answered = fleet.refused.iter().filter(|it| it.status == 200).count();
        assert_eq!(
            fleet.refused.iter().filter(|it| it.status == 429).count(),
            2000 - answered
        );
        (held, answered)
    };
    assert_eq!(flood(|_| "a".into()), (2, 2000));
    // Two workers, for two seconds after a burst.
    let (held, answered) = flood(|number| number.to_string());
    assert!((550..=610).contains(&held) && answered == held, "{held}");
    assert_eq!(fleet.figures(), Default::default());
}

#[test]
fn without_the_ledger_no_figure_is_made_up() {
    for is_silent in [false, true] {
        let mut fleet = Fleet::new(&format!("usage_path: /usage\n{}", in_fleet(MONTHLY)), 1);
        (fleet.is_ledger_down, fleet.loss) = (true, f64::from(u8::from(is_silent)));
        fleet.burst(0, &query(user("a")), 1);
        assert_eq!(fleet.refused[0].status, 503);
        assert!(fleet.longest_hold <= Span::millis(251));
    }
}

#[test]
fn the_upstream_is_told_the_usage_and_callers_cannot_forge_it() {
    let mut proxy = Proxy::new(&local(&format!(
        "scope: proxy, forward: true, headers: none, {MONTHLY}"
    )));
    let open = proxy.open(&with_quota("a", "7")).unwrap();
    let expected = ("x-weir-usage", r#""only";q=7;r=6;t=1209600"#.to_owned());
    assert_eq!(Vec::from_iter(open.admission.request_headers()), [expected]);

    let names = [
        "x-weir-usage",
        "x_weir_usage",
        "x.weir-usage",
        "x-weir-usages",
    ];
    let request = names
        .iter()
        .fold(get("/"), |request, name| with(request, name, "1"));
    let mut removed = Vec::new();
    proxy
        .newest()
        .forged_headers(&request, |name| removed.push(name.to_owned()));
    assert_eq!(removed, names[..3]);
}
