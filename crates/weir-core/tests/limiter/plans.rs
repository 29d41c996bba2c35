//! Terms that differ from caller to caller: numbers from keys, and overrides that combine.

use weir_core::{PlainRequest, PlainResponse, Retry};
use weir_policy::{Amount, Span};

use crate::fleet_rig::*;
use crate::rig::*;

pub const KEYS: &str = "keys:
  user: { header: x-user, show: true }
  quota: { header: x-quota }
  since: { header: x-since }
  model: { header: x-model }
  token: { header: x-token }
costs:
  tokens: { estimate: 10, learn: false, response_header: x-cost }
";
const QUOTA: &str = "{ key: quota, default: 3, max: 20 }";

pub fn local(fields: &str) -> String {
    format!("{KEYS}limits: [{{ name: only, per: [user], {fields} }}]")
}

pub fn in_fleet(fields: &str) -> String {
    format!(
        "name: test\nfleet: {{ cluster: ledger }}\n{}",
        local(fields)
    )
}

pub fn with_quota(name: &str, quota: &str) -> PlainRequest {
    with(user(name), "x-quota", quota)
}

fn field(proxy: &mut Proxy, request: &PlainRequest, wanted: &str) -> String {
    let (open, mut found) = (proxy.open(request).unwrap(), String::new());
    let limiter = proxy.worker(open.worker);
    limiter.response_headers(
        &open.admission,
        &PlainResponse::default(),
        |name, value, _| found.extend((name == wanted).then_some(value)),
    );
    proxy.finish(open, &PlainResponse::default());
    found
}

#[test]
fn every_kind_takes_its_amount_from_a_key() {
    for kind in [
        format!("fixed_window: {{ limit: {QUOTA}, window: 1m }}"),
        format!("sliding_window: {{ limit: {QUOTA}, window: 1m }}"),
        format!("concurrency: {{ limit: {QUOTA} }}"),
        format!("token_bucket: {{ rate: 1/h, burst: {QUOTA} }}"),
        "token_bucket: { rate: { key: quota, default: 3/s, max: 20/s } }".into(),
    ] {
        let mut proxy = Proxy::new(&local(&kind));
        for (value, expected) in [
            ("7", 7),
            (" 7.0 ", 7),
            ("1e1", 10),
            ("0", 0),
            ("21", 20),
            ("1e300", 20),
            ("", 3),
            ("-1", 3),
            ("many", 3),
            ("NaN", 3),
            ("inf", 3),
            ("5,6", 3),
        ] {
            let request = with_quota(&format!("<{value}>"), value);
            let open = Vec::from_iter((0..30).filter_map(|_| proxy.open(&request).ok()));
            assert_eq!(open.len(), expected, "{kind} with {value:?}");
        }
        assert_eq!(
            proxy.open(&with_quota("none", "0")).unwrap_err().retry,
            Retry::Never
        );
    }
}

#[test]
fn a_rate_from_a_key_is_an_amount_or_a_whole_rate() {
    let rate = "{ key: quota, default: 60/m, max: 600/m }";
    for (value, gap) in [("120", 500), ("4/s", 250), ("50/s", 100), ("1/x", 1000)] {
        let mut proxy = Proxy::new(&local(&format!(
            "token_bucket: {{ rate: {rate}, burst: 1 }}, spread: 0s"
        )));
        let request = with_quota("a", value);
        proxy.send(&request).unwrap();
        assert_eq!(
            wait_of(&proxy.send(&request).unwrap_err()),
            Span::millis(gap),
            "{value}"
        );

        let mut proxy = Proxy::new(&local(&format!(
            "leaky_bucket: {{ rate: {rate} }}, queue: {{ wait: 5s }}"
        )));
        proxy.send(&request).unwrap();
        assert!(proxy.offer(&request).is_none());
        proxy.sleep(Span::millis(gap - 10));
        assert!(proxy.late.is_empty(), "{value}");
        proxy.sleep(Span::millis(20));
        assert!(proxy.late.pop_front().unwrap().1.is_ok(), "{value}");
    }
}

#[test]
fn a_new_quota_keeps_what_was_spent() {
    let mut proxy = Proxy::new(&local(&format!(
        "fixed_window: {{ limit: {QUOTA}, window: 1h }}"
    )));
    assert_eq!(proxy.burst(&with_quota("a", "5"), 9), 5);
    assert_eq!(proxy.burst(&user("a"), 9), 0);
    assert_eq!(proxy.burst(&with_quota("a", "8"), 9), 3);
}

#[test]
fn headers_and_reports_show_each_callers_own_quota() {
    let policy = local(&format!("fixed_window: {{ limit: {QUOTA}, window: 1m }}"));
    let mut proxy = Proxy::with_workers(&policy, 1);
    for (name, value, quota) in [("a", "", 3), ("b", "7", 7), ("c", "9", 9), ("a", "", 3)] {
        let found = field(&mut proxy, &with_quota(name, value), "ratelimit-policy");
        assert_eq!(found, format!(r#""only";q={quota};w=60"#));
    }
    proxy.report();
    let report = proxy.report();
    let budgets = report.limits[0].callers.iter().map(|it| {
        let budget = it.budget.as_ref().unwrap();
        format!("{} {}/{}", it.caller, budget.used, budget.capacity)
    });
    let mut budgets = Vec::from_iter(budgets);
    budgets.sort();
    assert_eq!(budgets, ["user:a 2/3", "user:b 1/7", "user:c 1/9"]);
}

#[test]
fn a_fleet_holds_each_caller_to_its_own_quota() {
    let quota = "{ key: quota, default: 3, max: 5000 }";
    for kind in [
        format!("fixed_window: {{ limit: {quota}, window: 1mo }}"),
        format!("sliding_window: {{ limit: {quota}, window: 1h }}"),
        format!("token_bucket: {{ rate: 1/d, burst: {quota} }}"),
    ] {
        let mut fleet = Fleet::new(&in_fleet(&kind), 3);
        for (name, quota) in [("a", 300), ("b", 2), ("c", 40)] {
            let (request, mut admitted) = (with_quota(name, &quota.to_string()), 0);
            for _ in 0..3 {
                admitted += (0..300)
                    .map(|turn| fleet.burst(turn % 3, &request, 1))
                    .sum::<usize>();
                fleet.sleep(Span::secs(4));
            }
            assert_eq!(admitted, quota, "{kind}");
        }
    }
}

#[test]
fn permits_are_renewed_under_the_callers_own_limit() {
    let mut fleet = Fleet::new(&in_fleet(&format!("concurrency: {{ limit: {QUOTA} }}")), 2);
    fleet.service = Span::secs(30);
    let request = with_quota("a", "10");
    assert_eq!(fleet.burst(0, &request, 6), 6);
    fleet.sleep(Span::secs(10));
    assert_eq!(fleet.burst(0, &request, 2) + fleet.burst(1, &request, 9), 4);
}

#[test]
fn a_models_cost_and_a_teams_limit_both_apply() {
    let by_model =
        "{ match: { keys: { model: large } }, cost: 5 }, { match: { path: /chat }, cost: tokens }";
    let by_team = "{ match: { keys: { user: team } }, fixed_window: { limit: 100, window: 1m } },
        { match: { keys: { user: staff } }, unlimited: true }";
    for overrides in [
        format!("{by_model}, {by_team}"),
        format!("{by_team}, {by_model}"),
    ] {
        let policy = local(&format!(
            "fixed_window: {{ limit: 10, window: 1m }}, overrides: [{overrides}]"
        ));
        let mut proxy = Proxy::new(&policy);
        for (name, expected) in [("a", 2), ("team", 20), ("staff", 50)] {
            assert_eq!(
                proxy.burst(&with(user(name), "x-model", "large"), 50),
                expected,
                "{name}"
            );
        }
        proxy.sleep(Span::secs(60));
        let chat = with(get("/chat"), "x-user", "team");
        proxy
            .call(&chat, &response(200, &[("x-cost", "33")]))
            .unwrap();
        assert_eq!(proxy.remaining(&user("team")), 67.0);
    }
}

#[test]
fn an_odd_spelling_loses_a_discount_but_keeps_the_callers_plan() {
    let mut proxy = Proxy::new(&local(&format!(
        "fixed_window: {{ limit: 10, window: 1m }}, overrides: [
          {{ match: {{ path: /cheap }}, cost: 0.5 }},
          {{ match: {{ path: /dear }}, cost: 4 }},
          {{ match: {{ path: /export }}, fixed_window: {{ limit: 8, window: 1m }} }},
          {{ match: {{ present: quota }}, fixed_window: {{ limit: {QUOTA}, window: 1m }} }}]"
    )));
    for (path, quota, expected) in [
        ("/cheap", "20", 40),
        ("/x/../cheap", "20", 20),
        ("/x/../dear", "20", 5),
        // Whether 8 is a gain depends on the caller's own quota.
        ("/export", "2", 8),
        ("/x/../export", "2", 2),
        ("/x/../export", "20", 8),
    ] {
        let request = PlainRequest {
            path: path.into(),
            ..with_quota(&format!("{path}{quota}"), quota)
        };
        assert_eq!(proxy.burst(&request, 50), expected, "{path} with {quota}");
    }
}

#[test]
fn a_match_names_a_secret_by_the_digest_that_logs_show() {
    let base = "fixed_window: { limit: 1, window: 1m }";
    let token = |value| with(user(value), "x-token", value);
    let mut proxy = Proxy::new(&local(base).replace("[user]", "[token]"));
    let label = proxy.newest().caller(0, &token("sk-1"));
    let digest = label.strip_prefix("token:").unwrap();
    for conditions in ["", ", method: GET"] {
        proxy.sleep(Span::secs(60));
        proxy.reload(&local(&format!(
            "{base}, overrides: [{{ match: {{ keys: {{ token: {{ digest: '{digest}' }} }}{conditions} }}, unlimited: true }}]"
        )));
        assert_eq!(proxy.burst(&token("sk-1"), 5), 5);
        // Logs are widely read, so the digest itself must open nothing.
        for other in ["sk-2", digest, &digest[1..]] {
            assert_eq!(proxy.burst(&token(other), 5), 1, "{other}");
        }
    }
}

#[test]
fn a_ledger_counts_unlimited_callers_but_not_unlimited_paths() {
    let mut fleet = Fleet::new(
        &in_fleet(
            "fixed_window: { limit: 5, window: 1mo }, on_failure: closed, overrides: [
              { match: { path: /free }, unlimited: true },
              { match: { keys: { user: staff } }, unlimited: true }]",
        ),
        2,
    );
    assert_eq!(fleet.burst(0, &user("staff"), 40), 40);
    fleet.is_ledger_down = true;
    assert_eq!(fleet.burst(1, &user("staff"), 40), 40);
    fleet.is_ledger_down = false;
    let free = fleet.proxies[0]
        .open(&with(get("/free"), "x-user", "staff"))
        .unwrap();
    assert_eq!(free.admission.limits().count(), 0);
    fleet.sleep(Span::secs(5));
    assert_eq!(fleet.figures().used, Amount::units(80));
    fleet.proxies[0].elapsed = fleet.elapsed;
    fleet.burst(0, &user("staff"), 5);
    assert_eq!(
        field(&mut fleet.proxies[0], &user("staff"), "ratelimit"),
        ""
    );
}
