//! What a replay concludes.

use crate::*;

fn per_ip(terms: &str) -> String {
    format!("limits: [{{ name: a, per: ip, {terms} }}]")
}

/// `.1` sends every second for two minutes, and `.2` every twenty.
fn two_callers() -> Vec<(f64, String)> {
    let sends = |host, gap| {
        (0..120)
            .step_by(gap)
            .map(move |at| (f64::from(at), format!("192.0.2.{host}")))
    };
    sends(1, 1).chain(sends(2, 20)).collect()
}

#[test]
fn the_report_says_who_is_refused_how_often_and_when() {
    let report = replay(
        &per_ip("fixed_window: { limit: 10, window: 1m }"),
        "{}",
        table("ip", two_callers()),
    )
    .unwrap();
    assert_eq!(
        (report.requests, report.admitted, report.refused),
        (126, 26, 100)
    );
    let limit = &report.limits[0];
    assert_eq!(
        (
            limit.refused,
            limit.callers,
            limit.refused_callers,
            limit.cost
        ),
        (100, 2, 1, 26.0)
    );
    let [caller] = &limit.most_refused[..] else {
        panic!()
    };
    assert_eq!(
        (&*caller.caller, caller.requests, caller.refused),
        ("ip:192.0.2.1", 120, 100)
    );
    assert_eq!(
        caller.first_refused.as_deref(),
        Some("2023-11-14T23:00:10Z")
    );
    assert_eq!(caller.last_refused.as_deref(), Some("2023-11-14T23:01:59Z"));
    let peak = limit.peak.as_ref().unwrap();
    assert_eq!(
        (peak.used, peak.limit, &*peak.at),
        (10.0, 10.0, "2023-11-14T23:00:09Z")
    );
    assert_eq!(
        (report.timeline.step_ms, report.timeline.refused.len()),
        (1000, 120)
    );
    assert_eq!(limit.timeline[9..=10], [0, 1]);
}

#[test]
fn the_order_of_lines_and_files_changes_nothing() {
    let text = per_ip("token_bucket: { rate: 1/2s, burst: 3 }");
    // Within a whole second, the order of lines is all that a log says of time.
    let mut rows = Vec::from_iter(two_callers().into_iter().map(|(at, ip)| (at + 0.5, ip)));
    let expected = replay(&text, "{}", table("ip", rows.clone())).unwrap();
    assert_eq!(expected.refused, 58);
    rows.reverse();
    let (early, late) = rows.split_at(70);
    let files = [early, late].map(|rows| table("ip", rows.to_vec()));
    let policy = policy(&text);
    let log = read(
        &Mapping::default(),
        &[&policy],
        &[files[0].as_bytes(), files[1].as_bytes()],
    )
    .unwrap();
    assert_eq!(play(&log, &policy, Options::default()), expected);
}

#[test]
fn a_limit_that_needs_what_the_log_lacks_is_named_and_left_out() {
    let policy = "
keys: { user: { jwt: sub } }
exempt: { path: /healthz }
limits:
  - { name: users, per: user, fixed_window: { limit: 1, window: 1h } }
  - { name: bulkhead, concurrency: { limit: 1 } }
  - { name: ips, per: ip, fixed_window: { limit: 100, window: 1h } }";
    let report = replay(policy, "{}", table("ip", two_callers())).unwrap();
    assert_eq!(
        report.limits[0].lacks,
        ["the log has no `user`; if a field holds it, pass --key user=FIELD"]
    );
    assert!(report.limits[1].lacks[0].contains("--duration"));
    assert_eq!((report.limits[2].refused, report.refused), (20, 20));
    assert!(
        report
            .notes
            .iter()
            .any(|it| it.starts_with("An exemption was left out: the log has no `path`"))
    );
}

#[test]
fn a_limit_that_is_left_out_changes_nothing_for_the_others() {
    let policy = "
costs: { n: { response_header: n } }
limits:
  - { name: a, cost: n, fixed_window: { limit: 99, window: 1h } }
  - { name: b, count: { status: 401 }, fixed_window: { limit: 1, window: 1h } }";
    assert_eq!(
        replay(policy, "{}", table("n", [(0.0, "7".to_owned())]))
            .unwrap()
            .limits[0]
            .cost,
        7.0
    );
}

#[test]
fn the_report_says_when_its_totals_leave_out_limits() {
    let caveat = |limits: &str| {
        replay(
            &format!("limits: [{limits}]"),
            "{}",
            table("ip", two_callers()),
        )
        .unwrap()
        .caveat
    };
    let (pool, rate) = (
        "{ name: pool, concurrency: { limit: 1 } }",
        "{ name: rate, token_bucket: { rate: 1/s } }",
    );
    assert_eq!(caveat(rate), None);
    assert!(
        caveat(pool)
            .unwrap()
            .starts_with("No limit could be replayed")
    );
    assert!(
        caveat(&format!("{pool}, {rate}"))
            .unwrap()
            .starts_with("Only 1 of 2 limits")
    );
}

#[test]
fn a_shared_budget_names_every_caller_that_it_refuses() {
    let log = table(
        "ip,path",
        (1..=50).map(|host| (f64::from(host), format!("192.0.2.{host},/a"))),
    );
    for (per, first) in [
        ("", "ip:192.0.2.10"),
        ("per: path,", "path:/a,ip:192.0.2.10"),
    ] {
        let policy =
            format!("limits: [{{ name: a, {per} fixed_window: {{ limit: 6, window: 1h }} }}]");
        let report = replay(&policy, "{}", &log).unwrap();
        let limit = &report.limits[0];
        assert_eq!(
            (
                limit.callers,
                limit.refused_callers,
                limit.most_refused.len()
            ),
            (50, 44, 44)
        );
        assert_eq!(limit.most_refused[0].caller, first);
        assert_eq!(report.csv().lines().count(), 45);
    }
}

#[test]
fn names_are_readable_and_stay_text() {
    let policy = "{ keys: { u: { header: u, show: true } }, limits: [{ name: a, per: u, fixed_window: { limit: 0, window: 1h } }] }";
    let names = ["José Núñez", "\"a\u{1b}[2J\nb\"", "\"x;=1+1,\"\"\""];
    let report = replay(
        policy,
        "{}",
        table("u", names.map(|name| (0.0, name.to_owned()))),
    )
    .unwrap();
    let callers = Vec::from_iter(report.limits[0].most_refused.iter().map(|it| &*it.caller));
    assert_eq!(callers, ["u:José Núñez", "u:a%1B[2J%0Ab", "u:x;=1+1,\""]);
    assert!(
        report
            .csv()
            .contains("\n1,a,false,\"u:x;=1+1,\"\"\",1,1,2023-")
    );
}

#[test]
fn a_key_that_no_request_has_is_not_taken_for_one_caller() {
    let policy = "{ keys: { k: { query: k } }, limits: [{ name: a, per: k, fixed_window: { limit: 1, window: 1h } }] }";
    let log = |paths: [&str; 3]| table("path", paths.map(|path| (0.0, path.to_owned())));
    let report = replay(policy, "{}", log(["/a", "/b", "/c?kk=1"])).unwrap();
    assert!(report.refused == 0 && report.limits[0].lacks[0].contains("no `k`"));
    let report = replay(policy, "{}", log(["/a", "/b", "/c?k=1"])).unwrap();
    assert_eq!(report.refused, 1);
    assert!(report.notes[0].contains("2 of its requests had no `k`"));
}

#[test]
fn an_empty_column_can_be_matched_on_but_cannot_tell_callers_apart() {
    let policy = "
keys: { user: { header: user } }
limits:
  - { name: a, per: user, fixed_window: { limit: 1, window: 1h } }
  - { name: b, match: { absent: user }, fixed_window: { limit: 2, window: 1h } }";
    let report = replay(policy, "{}", table("user", vec![(0.0, "-".to_owned()); 3])).unwrap();
    assert_eq!(
        (
            report.limits[0].lacks.len(),
            report.limits[1].refused,
            report.refused
        ),
        (1, 1, 1)
    );
}

#[test]
fn digests_in_weirs_own_log_tell_callers_apart_but_cannot_be_matched_by_value() {
    let policy = "
keys: { user: { query: u }, plan: { jwt: plan, show: true } }
limits:
  - { name: a, per: user, match: { keys: { plan: a b } }, fixed_window: { limit: 1, window: 1h } }
  - { name: b, match: { keys: { user: ann } }, fixed_window: { limit: 0, window: 1h } }";
    let line = |keys| {
        let head = r#"[2024-03-01T10:00:00.000Z] "GET / HTTP/2" 200 - 0 0 1 1 "-" "-" "-" "-" "-""#;
        format!("{head} 192.0.2.1:1 \"-\" keys=\"{keys}\"\n")
    };
    let keys = [
        "user:#aa,plan:a%20b",
        "user:#bb,plan:a%20b",
        "user:#aa,plan:a%20b",
        "user:#aa,plan:-",
    ];
    let report = replay(policy, "{}", keys.map(line).concat()).unwrap();
    assert_eq!(
        (report.refused, &*report.limits[0].most_refused[0].caller),
        (1, "user:aa")
    );
    assert!(report.limits[1].lacks[0].contains("only digests of `user`"));
}

#[test]
fn mapped_keys_and_summed_costs_give_the_cost_of_each_callers_requests() {
    let policy = "
keys: { tenant: { jwt: org, show: true }, key: { header: authorization } }
costs: { tokens: { estimate: 500, response_json: usage.total } }
limits: [{ name: a, per: [tenant, key], cost: tokens, fixed_window: { limit: 99999, window: 1h } }]";
    let rows = [
        (0.0, "acme,s3cret,60,2"),
        (1.0, "acme,s3cret,60,6"),
        (2.0, "tiny,s3cret,0.5,"),
    ];
    let log = table(
        "Account,Authorization,in,out",
        rows.map(|(at, rest)| (at, rest.to_owned())),
    );
    let report = replay(
        policy,
        r#"{ "keys": ["tenant=account"], "costs": ["in+out"] }"#,
        log,
    )
    .unwrap();
    let [acme, tiny] = &report.limits[0].heaviest[..] else {
        panic!()
    };
    assert!(acme.caller.starts_with("tenant:acme,key:#"));
    assert_eq!(
        (
            acme.cost,
            acme.cost_per_request,
            acme.cost_deviation,
            acme.peak >= 128.0
        ),
        (128.0, 64.0, 2.0, true)
    );
    assert_eq!((tiny.cost, report.limits[0].cost), (0.5, 128.5));
    assert!(!serde_json::to_string(&report).unwrap().contains("s3cret"));
}

#[test]
fn durations_hold_permits_and_queues_wait_for_them() {
    let log = table("took", (0..4).map(|_| (0.0, "0.4".to_owned())));
    let run = |queue: &str| {
        let policy = format!("limits: [{{ name: a, concurrency: {{ limit: 1 }}, {queue} }}]");
        let report = replay(&policy, r#"{ "duration": "took:s" }"#, &log).unwrap();
        (report.admitted, report.limits[0].held)
    };
    assert_eq!(run(""), (1, 0));
    assert_eq!(run("queue: { wait: 1s }"), (3, 2));
}

#[test]
fn statuses_decide_what_counts_and_a_shadow_refuses_nobody() {
    let statuses = [200, 200, 200, 401, 0, 200];
    let log = table(
        "ip,status",
        statuses
            .into_iter()
            .zip(0..)
            .map(|(status, at)| (at.into(), format!("::1,{status}"))),
    );
    let terms = "count: { status: 401 }, sliding_window: { limit: 2, window: 1m }";
    assert_eq!(replay(&per_ip(terms), "{}", &log).unwrap().refused, 1);
    let shadow = replay(&per_ip(&format!("{terms}, shadow: true")), "{}", &log).unwrap();
    assert_eq!((shadow.refused, shadow.limits[0].refused), (0, 1));
}

#[test]
fn a_second_policy_shows_whose_outcome_changes() {
    let old = policy(&per_ip("fixed_window: { limit: 10, window: 1m }"));
    let new = policy(&per_ip(
        "fixed_window: { limit: 2, window: 1m }, overrides: [{ match: { ip: 192.0.2.1 }, unlimited: true }]",
    ));
    let log = read(
        &Mapping::default(),
        &[&old, &new],
        &[table("ip", two_callers()).as_bytes()],
    )
    .unwrap();
    let comparison = play(
        &log,
        &old,
        Options {
            against: Some(&new),
            ..Options::default()
        },
    )
    .comparison
    .unwrap();
    assert_eq!(
        (
            comparison.refused,
            comparison.newly_refused,
            comparison.newly_admitted
        ),
        (2, 2, 100)
    );
    let changes: Vec<_> = comparison
        .callers
        .iter()
        .map(|c| (&*c.caller, c.newly_refused, c.newly_admitted))
        .collect();
    assert_eq!(changes, [("ip:192.0.2.1", 0, 100), ("ip:192.0.2.2", 2, 0)]);
}

#[test]
fn callers_who_retry_as_told_get_through() {
    let policy = policy("limits: [{ name: a, token_bucket: { rate: 10/s } }]");
    let crowd = table("n", (0..30).map(|n| (0.0, n.to_string())));
    let log = read(&Mapping::default(), &[&policy], &[crowd.as_bytes()]).unwrap();
    assert_eq!(play(&log, &policy, Options::default()).refused, 20);
    let report = play(
        &log,
        &policy,
        Options {
            retry: Some("curl"),
            ..Options::default()
        },
    );
    assert_eq!((report.requests, report.refused), (30, 0));
    assert!(report.attempts >= 50 && report.attempts == 30 + report.limits[0].refused);
}

#[test]
fn a_log_serves_another_policy_only_if_it_kept_what_that_needs() {
    let first = policy(&per_ip("token_bucket: { rate: 1/s }"));
    let log = read(
        &Mapping::default(),
        &[&first],
        &[table("ip", two_callers()).as_bytes()],
    )
    .unwrap();
    assert!(log.serves(&[&policy(&per_ip("leaky_bucket: { rate: 9/s }"))]));
    assert!(!log.serves(&[&policy(&per_ip(
        "match: { path: /a }, token_bucket: { rate: 1/s }"
    ))]));
}

#[test]
fn a_policy_that_names_digests_is_replayed_on_a_log_of_digests() {
    let policy = "
keys: { user: { header: x-api-key }, quota: { jwt: quota, show: true } }
usage_path: /usage
limits:
  - name: a
    per: user
    fixed_window: { limit: { key: quota, default: 1, max: 9 }, window: 1h }
    overrides:
      - { match: { keys: { user: { digest: 2e5e54c7c5ee91b0 } } }, unlimited: true }";
    let line = |(path, keys)| {
        let head = format!(r#"[2024-03-01T10:00:00.000Z] "GET {path} HTTP/2" 200 - 0 0 1 1"#);
        format!("{head} \"-\" \"-\" \"-\" \"-\" \"-\" 192.0.2.1:1 \"-\" keys=\"{keys}\"\n")
            .repeat(5)
    };
    let requests = [
        ("/", "user:#2e5e54c7c5ee,quota:-"),
        ("/", "user:#5d41402abc4b,quota:3"),
        ("/", "user:#7d793037a076,quota:-"),
        ("/usage", "user:#7d793037a076,quota:-"),
    ];
    let report = replay(policy, "{}", requests.map(line).concat()).unwrap();
    assert_eq!((report.refused, report.limits[0].lacks.len()), (2 + 4, 0));

    let values = table("user,quota", [(0.0, "sk-1,3".into())]);
    let report = replay(
        policy,
        r#"{ "keys": ["user=user", "quota=quota"] }"#,
        values,
    )
    .unwrap();
    assert!(report.limits[0].lacks[0].contains("WEIR_DIGEST_KEY"));
}
