use std::collections::BTreeSet;

use weir_policy::Span;

use crate::rig::*;

/// A crowd of 1,000 arrives over 0.2 s and obeys `Retry-After`. Returns how many were served
/// within two attempts, and when the last was.
fn crowd(limit: &str, background_per_second: u64) -> (usize, Span) {
    let mut proxy = Proxy::new(&only(limit));
    let start = Span::secs(3);
    let mut random = fastrand::Rng::with_seed(3);
    let mut arrivals: BTreeSet<_> = (0..1000)
        .map(|caller| (start + Span(caller * 200), caller, 1))
        .collect();
    arrivals
        .extend((0..background_per_second * 40).map(|it| (Span(random.u64(..40_000_000)), it, 0)));
    let (mut served, mut last) = (0, start);
    while let Some((at, caller, attempt)) = arrivals.pop_first() {
        proxy.sleep_until(at);
        match proxy.send(&get("/")) {
            Ok(()) if attempt > 0 => (served, last) = (served + 1, at),
            Err(refusal) if attempt == 1 => {
                arrivals.insert((at + Span::secs(wait_of(&refusal).ceil_secs()), caller, 2));
            }
            _ => {}
        }
    }
    (served, last - start)
}

#[test]
fn a_crowd_is_served_on_its_second_attempt_about_as_fast_as_the_rate_allows() {
    let (served, took) = crowd("token_bucket: { rate: 100/s }", 0);
    assert_eq!(served, 1000);
    assert!(took < Span::millis(10_300), "{took}");
}

#[test]
fn a_crowd_is_served_beside_other_traffic_on_its_key() {
    for (limit, background) in [
        ("token_bucket: { rate: 100/s }", 20),
        ("token_bucket: { rate: 100/s }", 50),
        ("sliding_window: { limit: 100, window: 1s }", 20),
        ("fixed_window: { limit: 100, window: 1s }", 20),
    ] {
        let (served, _) = crowd(limit, background);
        assert!(served >= 990, "{limit} beside {background}/s: {served}");
    }
}

#[test]
fn a_lone_caller_who_polls_is_told_the_exact_time() {
    let mut proxy = Proxy::new(&only("token_bucket: { rate: 5/m, burst: 1 }"));
    proxy.send(&get("/")).unwrap();
    for second in 1..12 {
        proxy.sleep_until(Span::secs(second));
        assert_eq!(
            wait_of(&proxy.send(&get("/")).unwrap_err()),
            Span::secs(12 - second)
        );
    }
}

#[test]
fn under_lasting_overload_waits_stop_growing() {
    let mut proxy = Proxy::new(&only("token_bucket: { rate: 100/s }"));
    let waits = (0..12_000).filter_map(|step| {
        proxy.sleep_until(Span::millis(step * 5));
        proxy
            .send(&get("/"))
            .err()
            .map(|refusal| (proxy.elapsed, wait_of(&refusal)))
    });
    let longest = waits
        .filter(|it| it.0 > Span::secs(15))
        .map(|it| it.1)
        .max()
        .unwrap();
    assert!(longest < Span::secs(3), "{longest}");
}
