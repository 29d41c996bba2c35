//! An adaptive limit in front of an upstream that only sleeps, so that any refusal is wrong.

use std::collections::BTreeMap;

use weir_policy::Span;

use crate::rig::*;
use crate::workloads::{Shape, Workload};

/// Returns how many calls are refused. One in `failing` fails at once.
fn refused_with(proxy: &mut Proxy, workload: &Workload, failing: usize) -> usize {
    let span = |seconds: f64| Span((seconds * 1e6) as u64);
    let (request, mut running, mut refused) = (get("/"), BTreeMap::new(), 0);
    let mut random = fastrand::Rng::with_seed(1);
    for (index, &(arrives, takes)) in workload.calls.iter().enumerate() {
        while let Some(first) = running.first_entry()
            && let &(ends, _) = first.key()
            && ends <= span(arrives)
        {
            let (open, status) = first.remove();
            proxy.sleep_until(ends);
            proxy.finish(open, &response(status, &[]));
        }
        proxy.sleep_until(span(arrives));
        let (takes, status) = match random.usize(..failing) {
            0 => (0.001, 500),
            _ => (takes, 200),
        };
        match proxy.open(&request) {
            Ok(open) => drop(running.insert((span(arrives + takes), index), (open, status))),
            Err(_) => refused += 1,
        }
    }
    refused
}

fn adaptive() -> Proxy {
    Proxy::with_workers(&only("adaptive: {}"), 2)
}

fn refused(workload: &Workload) -> usize {
    refused_with(&mut adaptive(), workload, usize::MAX)
}

/// `WEIR_WORKLOADS` sets how many there are.
#[test]
fn seeded_healthy_workloads_are_hardly_ever_refused() {
    let count = std::env::var("WEIR_WORKLOADS").map_or(20, |it| it.parse().expect("a number"));
    let (mut calls, mut refusals, mut worst) = (0, 0, 0.0_f64);
    for seed in 0..count {
        let (family, workload) = Workload::seeded(seed);
        let (offered, refused) = (workload.calls.len(), refused(&workload));
        if refused > 0 {
            println!("seed {seed}, {family:?}: {refused} of {offered} refused");
        }
        (calls, refusals) = (calls + offered, refusals + refused);
        worst = worst.max(100.0 * refused as f64 / offered as f64);
    }
    println!("{count} workloads: {refusals} of {calls} refused, and {worst:.2}% in the worst");
    assert!(refusals * 1000 < calls && worst < 1.0);
}

#[test]
fn slow_calls_after_quick_probes_are_admitted() {
    for (seed, seconds) in (0..8).zip([1.0, 5.0].into_iter().cycle()) {
        let mut workload = Workload::new(seed);
        workload.phase(2.5, 10.0, 0.002, Shape::Jittered(0.5));
        workload.phase(28.0, 10.0, seconds, Shape::Fixed);
        assert_eq!(refused(&workload), 0, "seed {seed}");
    }
}

#[test]
fn a_mix_of_quick_and_slow_calls_is_admitted() {
    for seed in 0..33 {
        let mut workload = Workload::new(seed);
        workload.phase(15.0, 40.0, 0.01, Shape::Bimodal(0.2, 50.0));
        assert_eq!(refused(&workload), 0, "seed {seed}");
    }
}

#[test]
fn a_step_in_latency_is_admitted() {
    for seed in 0..8 {
        let mut workload = Workload::new(seed);
        workload.phase(10.0, 60.0, 0.4, Shape::Fixed);
        workload.phase(10.0, 60.0, 0.8, Shape::Fixed);
        assert_eq!(refused(&workload), 0, "seed {seed}");
    }
}

#[test]
fn a_few_failures_that_come_before_the_successes_cut_nothing() {
    let mut workload = Workload::new(1);
    for _ in 0..5 {
        workload.phase(0.01, 20_000.0, 2.0, Shape::Fixed);
        workload.phase(5.0, 2.0, 2.0, Shape::Fixed);
    }
    assert_eq!(refused_with(&mut adaptive(), &workload, 5), 0);
}

#[test]
fn only_max_holds_back_a_healthy_upstream() {
    let mut workload = Workload::new(1);
    workload.phase(60.0, 75.0, 20.0, Shape::Jittered(0.5));
    // 1,500 would be in flight, and the default leaves room for two thirds of them.
    let share = refused(&workload) as f64 / workload.calls.len() as f64;
    assert!((0.2..0.34).contains(&share), "{share}");
    let mut roomy = Proxy::new(&only("adaptive: { max: 2000 }"));
    assert_eq!(refused_with(&mut roomy, &workload, usize::MAX), 0);
}
