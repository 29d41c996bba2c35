//! Each kind against a naive model that keeps every admission.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use weir_core::{End, PlainRequest, Retry};
use weir_policy::Span;

use crate::rig::*;

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// `amount` in every `period` microseconds.
    Bucket {
        amount: u64,
        period: u64,
        burst: u64,
    },
    Fixed {
        limit: u64,
        window: u64,
    },
    Sliding {
        limit: u64,
        window: u64,
    },
}

/// The time in microseconds, and the cost in quarters.
type Spent = (u64, u64);

impl Kind {
    fn fields(self) -> String {
        match self {
            Self::Bucket {
                amount,
                period,
                burst,
            } => {
                format!(
                    "token_bucket: {{ rate: {amount}/{}ms, burst: {burst} }}",
                    period / 1000
                )
            }
            Self::Fixed { limit, window } => format!(
                "fixed_window: {{ limit: {limit}, window: {}ms }}",
                window / 1000
            ),
            Self::Sliding { limit, window } => {
                format!(
                    "sliding_window: {{ limit: {limit}, window: {}ms }}",
                    window / 1000
                )
            }
        }
    }

    /// Whether the promise allows this too. A sliding window's quota may be freed `late`.
    fn allows(self, history: &[Spent], (now, cost): Spent, late: bool) -> bool {
        let since = |start: u64| {
            cost + history
                .iter()
                .filter(|it| it.0 >= start)
                .map(|it| it.1)
                .sum::<u64>()
        };
        match self {
            Self::Bucket {
                amount,
                period,
                burst,
            } => {
                let mut starts = history.iter().map(|it| it.0).chain([now]);
                starts.all(|start| {
                    since(start) * period <= 4 * (burst * period + amount * (now - start))
                })
            }
            Self::Fixed { limit, window } => {
                since(now.saturating_sub((NEW_YEAR.0 + now) % window)) <= 4 * limit
            }
            Self::Sliding { limit, window } => {
                let span = window + if late { window / 16 } else { 0 };
                since((now + 1).saturating_sub(span)) <= 4 * limit
            }
        }
    }
}

fn kinds() -> impl Strategy<Value = Kind> {
    let span = || (50u64..3000).prop_map(|millis| millis * 1000);
    prop_oneof![
        (1u64..20, span(), 1u64..12).prop_map(|(amount, period, burst)| Kind::Bucket {
            amount,
            period,
            burst
        }),
        (1u64..12, span()).prop_map(|(limit, window)| Kind::Fixed { limit, window }),
        (1u64..12, span()).prop_map(|(limit, window)| Kind::Sliding { limit, window }),
    ]
}

/// Each is a pause, and a cost.
fn arrivals() -> impl Strategy<Value = Vec<Spent>> {
    prop::collection::vec(
        (prop_oneof![Just(0), 0u64..50_000, 0u64..900_000], 1u64..14),
        1..80,
    )
}

fn proxy(limits: &[String]) -> Proxy {
    let limits = limits
        .iter()
        .enumerate()
        .map(|(index, fields)| format!("{{ name: l{index}, cost: stated, {fields} }}"));
    Proxy::new(&format!(
        "costs: {{ stated: {{ request_header: x-cost, trusted: true }} }}\nlimits: [{}]",
        limits.collect::<Vec<_>>().join(", ")
    ))
}

fn costing(quarters: u64) -> PlainRequest {
    with(get("/"), "x-cost", &(quarters as f64 / 4.0).to_string())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn limits_admit_exactly_what_their_promises_allow(kinds in prop::collection::vec(kinds(), 1..4), arrivals in arrivals()) {
        let fields = kinds.iter().enumerate().map(|(index, kind)| kind.fields() + ["", ", per: [ip]"][index % 2]);
        let mut proxy = proxy(&fields.collect::<Vec<_>>());
        // The model records admissions alone, so it also shows that a refusal spends nothing.
        let mut history = Vec::new();
        for (pause, cost) in arrivals {
            proxy.sleep(Span(pause));
            let next = (proxy.elapsed.0, cost);
            if proxy.send(&costing(cost)).is_ok() {
                prop_assert!(kinds.iter().all(|kind| kind.allows(&history, next, false)));
                history.push(next);
            } else {
                prop_assert!(!kinds.iter().all(|kind| kind.allows(&history, next, true)));
            }
        }
    }

    #[test]
    fn a_lone_caller_is_refused_before_the_stated_time_and_admitted_at_it(kinds in prop::collection::vec(kinds(), 1..3), arrivals in arrivals()) {
        let mut proxy = proxy(&kinds.iter().map(|kind| kind.fields()).collect::<Vec<_>>());
        for (pause, cost) in arrivals {
            proxy.sleep(Span(pause));
            let Err(refusal) = proxy.send(&costing(cost)) else { continue };
            let Retry::After(wait) = refusal.retry else {
                prop_assert!(kinds.iter().any(|kind| !kind.allows(&[], (0, cost), false)));
                continue;
            };
            proxy.sleep(wait - Span(1));
            let now = proxy.now();
            let early = proxy.newest().peek(now, &costing(cost));
            prop_assert!(early.iter().any(|it| it.verdict == weir_core::Verdict::Refuses));
            proxy.sleep(Span(1));
            prop_assert!(proxy.send(&costing(cost)).is_ok());
        }
    }

    #[test]
    fn a_spread_time_is_never_early_nor_later_than_the_spread(kind in kinds(), arrivals in arrivals()) {
        let mut exact = proxy(&[kind.fields() + ", spread: 0s"]);
        let mut spread = proxy(&[kind.fields() + ", spread: 3s"]);
        for (pause, cost) in arrivals {
            let [exact, spread] = [&mut exact, &mut spread].map(|proxy| {
                proxy.sleep(Span(pause));
                proxy.send(&costing(cost)).err().map(|refusal| refusal.retry)
            });
            match (exact, spread) {
                (Some(Retry::After(exact)), Some(Retry::After(told))) => {
                    prop_assert!((exact..=exact + Span::secs(3)).contains(&told));
                }
                _ => prop_assert_eq!(exact, spread),
            }
        }
    }

    #[test]
    fn waiters_keep_the_promise_and_each_gets_one_verdict_in_time(kinds in prop::collection::vec(kinds(), 1..3), arrivals in arrivals()) {
        let fields = kinds.iter().map(|kind| kind.fields() + ", queue: { wait: 2s, size: 12 }");
        let mut proxy = proxy(&fields.collect::<Vec<_>>());
        let mut held = std::collections::HashMap::new();
        let mut history = Vec::new();
        let mut keeps_promise = |spent: Spent| {
            let kept = kinds.iter().all(|kind| kind.allows(&history, spent, false));
            history.push(spent);
            kept
        };
        for (pause, cost) in arrivals.into_iter().chain([(3_000_000, 1000)]) {
            let until = proxy.elapsed + Span(pause);
            loop {
                while let Some((id, verdict)) = proxy.late.pop_front() {
                    let (since, cost): (Span, u64) = held.remove(&id).unwrap();
                    prop_assert!(proxy.elapsed - since <= Span::secs(2));
                    prop_assert!(verdict.is_err() || keeps_promise((proxy.elapsed.0, cost)));
                }
                let Some((due, _)) = proxy.next_tick().filter(|tick| tick.0 <= until) else { break };
                proxy.sleep_until(due);
            }
            proxy.sleep_until(until);
            match proxy.offer(&costing(cost)) {
                Some(verdict) => prop_assert!(verdict.is_err() || keeps_promise((until.0, cost))),
                None => drop(held.insert(proxy.last_id, (until, cost))),
            }
        }
        prop_assert!(held.is_empty());
    }

    #[test]
    fn a_bulkhead_admits_exactly_while_there_is_room(limit in 1u64..9, steps in prop::collection::vec((any::<bool>(), 1u64..9), 1..120)) {
        let mut proxy = proxy(&[format!("concurrency: {{ limit: {limit} }}")]);
        let mut open: Vec<(Open, u64)> = Vec::new();
        for (ends, number) in steps {
            proxy.sleep(Span::millis(number * 400));
            if ends && !open.is_empty() {
                let end = [End::Complete, End::HungUp, End::Reset][number as usize % 3];
                proxy.end(open.swap_remove(number as usize % open.len()).0, end);
                continue;
            }
            let has_room = open.iter().map(|it| it.1).sum::<u64>() + number <= 4 * limit;
            let verdict = proxy.open(&costing(number));
            prop_assert_eq!(verdict.is_ok(), has_room);
            open.extend(verdict.ok().map(|it| (it, number)));
        }
    }
}
