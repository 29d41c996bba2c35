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
    let log = read(&mapping(flags), &[&suggester.probe()?], &[log.as_bytes()])?;
    Ok(suggester.suggest(&log, &mut |_| {})?.policy)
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
