use std::collections::BTreeMap;

use serde::Deserialize;
use weir_core::{LimitStatus, PlainRequest, PlainResponse, Verdict};

use crate::rig::Proxy;

#[derive(Deserialize)]
struct Step {
    request: PlainRequest,
    response: PlainResponse,
    expect: Seen,
}

#[derive(Debug, Deserialize, PartialEq)]
struct Seen {
    status: u16,
    violated: Vec<String>,
    remaining: BTreeMap<String, u64>,
}

#[test]
fn the_recorded_sequence_gives_its_verdicts() {
    let mut proxy = Proxy::new(include_str!("../recorded/policy.yaml"));
    let steps: Vec<Step> = serde_json::from_str(include_str!("../recorded/sequence.json")).unwrap();
    let limits = proxy.newest().policy().limits.clone();
    for (number, step) in steps.iter().enumerate() {
        let (status, standings): (_, Vec<LimitStatus>) = match proxy.open(&step.request) {
            Ok(mut open) => {
                proxy.respond(&mut open, &step.response);
                let standings = open.admission.limits().collect();
                proxy.finish(open, &step.response);
                (step.response.status, standings)
            }
            Err(refusal) => (refusal.status, refusal.limits().collect()),
        };
        let enforced = || standings.iter().filter(|it| !limits[it.limit].shadow);
        let name = |standing: &LimitStatus| limits[standing.limit].name.clone();
        let seen = Seen {
            status,
            violated: enforced()
                .filter(|it| it.verdict == Verdict::Refuses)
                .map(name)
                .collect(),
            remaining: enforced()
                .map(|it| (name(it), it.remaining.whole_units()))
                .collect(),
        };
        assert_eq!(seen, step.expect, "step {number}");
    }
}
