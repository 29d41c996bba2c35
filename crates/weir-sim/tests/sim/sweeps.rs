//! Sweeps, and the edits of the text that they and the page's controls make.

use weir_sim::scenario::{read_retries, write_retries};
use weir_sim::sweep::{self, Sweep, SweepFigures, SweepPoint};
use weir_sim::{Quantity, Scenario, Side, presets};

use crate::NO_LIMITS;

const BULKHEAD: &str = "limits: [{ name: api, concurrency: { limit: 30 } }]";
/// It can serve 500 a second.
const SERVICE: &str = "duration: 10s
callers:
  - { name: a, arrivals: { steady: 600/s }, timeout: 1s, retry: { attempts: 1, backoff: 1s, jitter: 0.8 } }
upstream: { pool: 50, service: 100ms }";

fn knee(policy: &str, name: &str, range: &str) -> Option<(f64, &'static str)> {
    let mut sweep = Sweep::new(policy, SERVICE, name).unwrap();
    let range = sweep.read_range(range).unwrap();
    let values = sweep.values(range, 10).unwrap().into_iter();
    let point = |value| {
        let (policy, scenario) = sweep.load(value).unwrap();
        let outcome = weir_sim::run(&policy, &scenario, sweep::DETAIL).unwrap();
        let figures = Some(SweepFigures::from(&outcome));
        SweepPoint { value, figures }
    };
    let points: Vec<_> = values.map(point).collect();
    sweep::knee(&points).map(|knee| (points[knee.point].value, knee.beyond))
}

#[test]
fn the_knee_is_where_the_service_is_full() {
    let (flat, falls) = ("goodput gains nothing", "goodput falls");
    assert_eq!(knee(BULKHEAD, "limit", "10..100"), Some((50.0, flat)));
    assert_eq!(knee(NO_LIMITS, "steady", "100..1000"), Some((500.0, falls)));
    assert_eq!(knee(NO_LIMITS, "service", "20..200"), Some((80.0, falls)));
    assert_eq!(knee(BULKHEAD, "limit", "1..40"), None);
}

#[test]
fn values_are_those_that_the_field_takes() {
    let values = |name, range| {
        let mut sweep = Sweep::new(BULKHEAD, SERVICE, name)?;
        let range = sweep.read_range(range)?;
        sweep.values(range, 5)
    };
    assert_eq!(values("pool", "1..3").unwrap(), [1.0, 2.0, 3.0]);
    assert_eq!(values("jitter", "0..1").unwrap()[2], 0.5);
    assert_eq!(values("service", "1..3s").unwrap()[1], 1.5);
    for (name, range, problem) in [
        ("jitter", "0..2", "cannot be 2"),
        ("pool", "9..3", "must go up"),
        ("pool", "many", "not a range"),
        ("service", "1ms..2s", "one unit"),
        ("rate", "1..2", "limits.api.concurrency.limit, duration"),
    ] {
        let error = values(name, range).unwrap_err();
        assert!(error.contains(problem), "{error}");
    }
    let range = |name| Sweep::new(BULKHEAD, SERVICE, name).unwrap().default_range();
    assert_eq!(
        [range("pool"), range("jitter")],
        [(13.0, 100.0), (0.2, 1.0)]
    );
}

#[test]
fn every_number_of_every_preset_can_be_named_and_rewritten() {
    for preset in presets() {
        let policies = preset.variants.iter().map(|variant| &variant.policy);
        for policy in policies {
            for Quantity { path, value, .. } in [policy, &preset.scenario]
                .map(|it| Quantity::all(it))
                .concat()
            {
                let sweep = Sweep::new(policy, &preset.scenario, &path).unwrap();
                let written = (
                    weir_policy::parse_to_rehearse(policy),
                    Scenario::parse(&preset.scenario),
                );
                assert_eq!(
                    sweep.load(value),
                    Ok((written.0.unwrap(), written.1.unwrap()))
                );
            }
        }
    }
}

#[test]
fn each_sides_retries_are_read_from_the_text_and_written_to_it() {
    let shared = "duration: 1s\ncallers:\n  - name: a\n    arrivals: { steady: 1/s }\n";
    for (text, own) in [(shared, Some("none")), (SERVICE, None)] {
        for wanted in [
            [Some("curl"), Some("openai")],
            [Some("curl"), Some("curl")],
            [own, Some("grpc")],
            [Some("grpc"), own],
        ] {
            let edited = write_retries(text, wanted).unwrap();
            assert_eq!(read_retries(&edited), wanted.map(|it| it.map(String::from)));
            for (side, name) in [Side::A, Side::B].into_iter().zip(wanted) {
                let original = Scenario::parse(text).unwrap();
                let expected = name.map_or(original.clone(), |it| original.with_retry(it).unwrap());
                let runs = Scenario::parse(&edited).unwrap().on_side(side);
                assert_eq!(runs.groups, expected.groups, "{edited}");
            }
        }
    }
}
