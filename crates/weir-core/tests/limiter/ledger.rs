//! The ledger's formats, and its conduct towards bytes that no proxy would send.

use weir_core::wire;
use weir_ledger_core::{Draft, MemoryLedger, RecordError};
use weir_policy::Span;

use crate::fleet_rig::shared;
use crate::rig::*;

const KINDS: [&str; 5] = [
    "token_bucket: { rate: 1/h, burst: 3 }",
    "fixed_window: { limit: 3, window: 1mo }",
    "sliding_window: { limit: 3, window: 1h }",
    "leaky_bucket: { rate: 5/s }",
    "concurrency: { limit: 3 }",
];

/// A proxy with one request held, and the call that it has made for it.
fn asking(kind: &str) -> (Proxy, u64, Vec<u8>) {
    let mut proxy = Proxy::with_workers(&shared(&format!("per: [user], {kind}")), 1);
    assert!(proxy.offer(&user("a")).is_none());
    let (_, id, body) = proxy.calls.pop_front().unwrap();
    (proxy, id, body)
}

fn bytes_of(hex: &str) -> Vec<u8> {
    (0..hex.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
        .collect()
}

/// Records outlive releases. If this fails, raise the version and go on reading the old one.
#[test]
fn records_of_version_1_are_found_and_still_count() {
    // Each has 1 spent of 3.
    let stored = [
        (
            "weir:9291e28b31cc2bf0:006225e9d69b999e",
            "010100c0843d00c0c48d92edfe980301901c000000000001b3be9f077aff00c600c0843dc0843dc0843d00008088a199edfe9803",
        ),
        (
            "weir:8dc05bc4b974f687:006225e9d69b999e",
            "010101c0843d8080a3fae6cc99038080a3fae6cc990301b3be9f077aff00c600c0843dc0843dc0843d00008088a199edfe9803",
        ),
        (
            "weir:8b67ebb170e08ba7:006225e9d69b999e",
            "01010201c0c48d92edfe9803c0843d000001b3be9f077aff00c600c0843dc0843dc0843d00008088a199edfe9803",
        ),
    ];
    for (kind, (name, hex)) in KINDS.into_iter().zip(stored) {
        let (mut proxy, id, body) = asking(kind);
        let mut record = bytes_of(hex);
        (0..4).for_each(|_| drop(proxy.offer(&user("a"))));
        proxy.calls.push_front((0, id, body));
        while let Some((_, id, body)) = proxy.calls.pop_front() {
            let item = wire::decode(&body).unwrap().remove(0);
            assert_eq!(item.record().to_string(), name);
            let mut draft = Draft::new(Some(&record), NEW_YEAR + Span::secs(60));
            let answer = draft.apply(&item).unwrap();
            record = draft.finish().unwrap().record;
            let now = proxy.now();
            proxy
                .worker(0)
                .handle_ledger_reply(now, id, Some(&wire::encode(&[answer])));
            proxy.follow_up(0);
        }
        assert_eq!(
            proxy.late.iter().filter(|late| late.1.is_ok()).count(),
            2,
            "{kind}"
        );
    }
}

#[test]
fn a_call_of_another_version_is_refused() {
    let call = "010100f02bcc318be291929e999bd6e9256278b3be9f077aff00c600c0843d80c8ceb40dc08db701000000000000000000c0843dc0843dc0843d";
    let answer = MemoryLedger::default().handle(&bytes_of(call), NEW_YEAR);
    assert_eq!(answer, Err(wire::Error::UnknownVersion(1)));
}

#[test]
fn a_record_of_another_version_is_refused() {
    let item = wire::decode(&asking(KINDS[0]).2).unwrap().remove(0);
    for (stored, error) in [
        (&[99, 0, 0][..], RecordError::UnknownVersion(99)),
        (&[1, 9], RecordError::Malformed),
    ] {
        let mut draft = Draft::new(Some(stored), NEW_YEAR);
        assert_eq!(draft.apply(&item).unwrap_err(), error);
        assert!(draft.finish().is_none());
    }
}

#[test]
fn items_applied_together_get_the_answers_that_they_would_get_one_by_one() {
    let mut random = fastrand::Rng::with_seed(5);
    for kind in KINDS {
        let policy = shared(&kind.replace(": 3", ": 40"));
        let mut items = Vec::new();
        for seed in 0..30 {
            let mut proxy = Proxy::seeded(&policy, 1, seed);
            (0..=seed % 4).for_each(|_| drop(proxy.offer(&user("a"))));
            proxy.sleep(Span::millis(20));
            items.extend(
                proxy
                    .calls
                    .iter()
                    .flat_map(|call| wire::decode(&call.2).unwrap()),
            );
        }
        let hellos = Vec::from_iter(items.iter().filter(|it| it.policy().is_some()));
        let asks = Vec::from_iter(items.iter().filter(|it| it.record().is_budget()));
        for items in [hellos, asks] {
            let (mut together, mut singly, mut now) = (None, None, NEW_YEAR);
            for _ in 0..40 {
                now += Span::millis(random.u64(..6000));
                let mut draft = Draft::new(together.as_deref(), now);
                for _ in 0..random.u32(1..30) {
                    let item = random.choice(&items).unwrap();
                    let mut alone = Draft::new(singly.as_deref(), now);
                    let answers = [draft.apply(item).unwrap(), alone.apply(item).unwrap()];
                    assert_eq!(wire::encode(&answers[..1]), wire::encode(&answers[1..]));
                    singly = alone.finish().map(|write| write.record).or(singly);
                }
                together = draft.finish().map(|write| write.record).or(together);
                let figures = |record: &Option<Vec<u8>>| {
                    weir_ledger_core::figures(record.as_deref()?, now).ok()
                };
                assert_eq!(figures(&together), figures(&singly), "{kind}");
            }
        }
    }
}

#[test]
fn a_record_that_is_unavailable_affects_its_own_key_alone() {
    let (mut proxy, id, _) = asking(&format!("on_failure: closed, {}", KINDS[0]));
    let now = proxy.now();
    proxy
        .worker(0)
        .handle_ledger_reply(now, id, Some(&wire::encode(&[wire::Answer::Unavailable])));
    proxy.follow_up(0);
    assert_eq!(proxy.late.pop_front().unwrap().1.unwrap_err().status, 503);
    assert!(proxy.send(&user("a")).is_err() && proxy.calls.is_empty());
    assert!(proxy.offer(&user("b")).is_none());
    proxy.sleep(Span::millis(1));
    assert!(!proxy.calls.is_empty());
}

fn damaged(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.u32(1..4) {
        let at = random.usize(..bytes.len());
        match random.u32(..3) {
            0 => bytes[at] = random.u8(..),
            1 => bytes[at] = 0,
            // The greatest number that a varint holds.
            _ => drop(bytes.splice(at..=at, [0xff; 9].into_iter().chain([1]))),
        }
    }
    bytes
}

#[test]
fn damaged_messages_panic_neither_side() {
    let mut random = fastrand::Rng::with_seed(11);
    for kind in KINDS {
        let mut ledger = MemoryLedger::default();
        let body = asking(kind).2;
        let understood = (0..4000).filter(|step| {
            ledger
                .handle(
                    &damaged(&body, &mut random),
                    NEW_YEAR + Span::millis(*step * 7),
                )
                .is_ok()
        });
        assert!((100..3900).contains(&understood.count()));

        let answer = MemoryLedger::default().handle(&body, NEW_YEAR).unwrap();
        for _ in 0..300 {
            let (mut proxy, id, _) = asking(kind);
            let now = proxy.now();
            proxy
                .worker(0)
                .handle_ledger_reply(now, id, Some(&damaged(&answer, &mut random)));
            proxy.follow_up(0);
            proxy.sleep(Span::secs(2));
            assert_eq!(proxy.late.len(), 1);
            drop(proxy.offer(&user("a")));
        }
    }
}
