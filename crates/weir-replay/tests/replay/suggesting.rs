//! A suggested policy keeps its promise.

use weir_replay::{SuggestOptions, Suggester};

use crate::*;

/// Caller `n` of 50 sends `n` requests within a minute, each costing `n`.
fn callers() -> String {
    let sends = |n: u32| (0..n).map(move |at| (f64::from(at), format!("192.0.2.{n},u{n},{n}")));
    table("ip,who,size", (1..=50).flat_map(sends))
}

fn suggest(options: SuggestOptions, flags: &str, log: &str) -> Result<String> {
    let suggester = Suggester::new(options, &mapping(flags))?;
    let task = suggester.policy(&read_for(&suggester, log), b"key")?;
    Ok(task.run(|_| {})?.text)
}

#[test]
fn replaying_a_suggestion_leaves_the_promised_share_untouched() {
    for flags in [
        "{}",
        r#"{ "keys": ["user=who"] }"#,
        r#"{ "costs": ["size"] }"#,
    ] {
        for (untouched, spared) in [(0.5, 25), (0.9, 45), (1.0, 50)] {
            let text = suggest(
                SuggestOptions {
                    untouched,
                    ..SuggestOptions::default()
                },
                flags,
                &callers(),
            )
            .unwrap();
            let limit = &replay(&text, flags, callers()).unwrap().limits[0];
            let left = limit.callers - limit.refused_callers;
            assert!(
                text.contains(&format!("leaves {left} of 50 callers")),
                "{text}"
            );
            assert!((spared..=spared + 1).contains(&left), "{text}");
        }
    }
}

#[test]
fn a_suggestion_names_whom_it_would_stop() {
    let text = suggest(
        SuggestOptions {
            untouched: 0.96,
            ..SuggestOptions::default()
        },
        "{}",
        &callers(),
    )
    .unwrap();
    assert!(
        text.contains("#   ip:192.0.2.50: 2 of 50 requests\n#   ip:192.0.2.49: 1 of 49 requests\n"),
        "{text}"
    );
    assert!(
        text.ends_with("sliding_window: { limit: 48, window: 1m }\n"),
        "{text}"
    );
}

#[test]
fn a_log_without_callers_gets_one_budget_unless_a_key_was_asked_for() {
    let log = callers().replace("time,ip,", "time,other,");
    let text = suggest(SuggestOptions::default(), "{}", &log).unwrap();
    assert!(
        text.contains("names no callers") && text.contains("limit: 1300,"),
        "{text}"
    );
    let error = suggest(
        SuggestOptions {
            per: Some("ip".into()),
            ..SuggestOptions::default()
        },
        "{}",
        &log,
    )
    .unwrap_err();
    assert!(error.0.contains("no `ip`"));
}

fn suggest_for_all(log: &str) -> String {
    suggest(
        SuggestOptions {
            untouched: 1.0,
            ..SuggestOptions::default()
        },
        "{}",
        log,
    )
    .unwrap()
}

#[test]
fn peaks_are_exact_and_the_limit_is_the_lowest_that_the_limiter_passes() {
    let mut rng = weir_sim::Rng::new(1);
    for _ in 0..3 {
        let mut times = Vec::from_iter((0..4_000).map(|_| f64::from(rng.below(8_000_000)) / 1e3));
        times.sort_by(f64::total_cmp);
        let log = table("ip", times.iter().map(|at| (*at, "192.0.2.1".to_owned())));
        let text = suggest_for_all(&log);
        for (name, span) in [("1s", 1.0), ("1m", 60.0), ("1h", 3_600.0)] {
            let in_span = |(index, at): (usize, &f64)| {
                times.partition_point(|it| *it < at + span - 1e-6) - index
            };
            let peak = times.iter().enumerate().map(in_span).max().unwrap();
            assert!(
                text.contains(&format!(" {name} {peak:>10} ")),
                "{peak} in {name}: {text}"
            );
        }
        let limit: u32 = text
            .split("{ limit: ")
            .nth(1)
            .unwrap()
            .split(',')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        let refused = |limit: u32| {
            replay(
                &format!(
                    "limits: [{{ name: a, sliding_window: {{ limit: {limit}, window: 1m }} }}]"
                ),
                "{}",
                &log,
            )
            .unwrap()
            .refused
        };
        assert!(refused(limit) == 0 && refused(limit - 1) > 0, "{text}");
    }
}

#[test]
fn peaks_in_whole_seconds_are_those_of_the_log_and_not_of_the_spreading() {
    let steady = (0..600).map(|n| (f64::from(n / 5), "192.0.2.1".to_owned()));
    let crowd = (0..90).map(|n| (f64::from(n % 2 * 61), format!("192.0.2.{}", 2 + n)));
    let text = suggest_for_all(&table("ip", steady.chain(crowd)));
    assert!(
        text.contains("          5\n") && text.contains("        300\n"),
        "{text}"
    );
}

/// 200 shoppers browse and log in, a tenth of them run a slow report, and one caller guesses passwords.
fn shop() -> String {
    let row = |at: u32, host: u32, rest: String| (f64::from(at), format!("198.18.0.{host},{rest}"));
    let browsing = (1..=200).flat_map(|host| {
        (0..30).map(move |n| row(host + n, host, format!("GET,/products/{n},200,20")))
    });
    let logins =
        (1..=200).map(|host| row(host, host, "POST,/account/login?next=a,302,50".to_owned()));
    let reports = (1..=20).flat_map(|host| {
        (0..2).map(move |n| {
            row(
                host + n,
                host,
                format!("GET,/shops/{host}/reports/{n},200,4000"),
            )
        })
    });
    let guesses = (0..25).map(|n| row(n, 250, "POST,/account/login,401,50".to_owned()));
    table(
        "ip,method,path,status,duration_ms",
        browsing.chain(logins).chain(reports).chain(guesses),
    )
}

#[test]
fn a_login_and_a_costly_path_get_limits_of_their_own_with_the_evidence() {
    let text = suggest(SuggestOptions::default(), "{}", &shop()).unwrap();
    for part in [
        "leaves 200 of 201 callers (99.5%) untouched and refuses 20 requests",
        "POST /account/login looks like a login: 25 of its 225 attempts got 401 or 403",
        "/shops/{id}/reports/{id2} is costly: 0.6% of the requests and 55% of the time, at 4000 ms each against a typical 20",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
    let report = replay(&text, "{}", shop()).unwrap();
    let limits = Vec::from_iter(
        report
            .limits
            .iter()
            .map(|it| (&*it.name, it.requests, it.refused)),
    );
    assert_eq!(
        limits,
        [("per-ip", 6_265, 0), ("login", 225, 20), ("costly", 40, 0)]
    );
    assert_eq!(report.refused, 20);
}

#[test]
fn a_path_limit_that_would_break_the_promise_is_a_shadow() {
    let report = replay(&suggest_for_all(&shop()), "{}", shop()).unwrap();
    assert_eq!(
        (
            report.refused,
            report.limits[1].shadow,
            report.limits[1].refused
        ),
        (0, true, 20)
    );
}
