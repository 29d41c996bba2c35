//! The queues' rules, in virtual time.

use std::collections::BTreeMap;

use weir_core::jobs::wire::{Answer, NewJob, QueueName, State};
use weir_jobs_core::{Key, LEASE, MemoryStore, Offer, Outcome, Queues, Result, Submitted};
use weir_policy::Span;

const MINUTE: Span = Span::secs(60);

struct Ledger {
    store: MemoryStore,
    now: Span,
    capacity: u64,
    nonces: u128,
}

impl Ledger {
    fn new() -> Self {
        Self {
            store: MemoryStore::default(),
            now: Span::SECOND,
            capacity: 1 << 20,
            nonces: 0,
        }
    }

    fn step<R>(&mut self, step: impl FnOnce(&mut Queues<'_>) -> Result<R>) -> R {
        self.store.transact(self.now, self.capacity, step).unwrap()
    }

    fn submit(&mut self, queue: u128, key: u128) -> Submitted {
        self.step(|it| it.submit(job(queue, key), vec![7; 100]))
    }

    fn offer(&mut self) -> Option<Offer> {
        self.nonces += 1;
        let nonce = self.nonces;
        self.step(|it| it.offer(0, nonce))
    }

    fn start_next(&mut self) -> Offer {
        let offer = self.offer().unwrap();
        assert!(self.step(|it| it.start(offer.job, offer.nonce)));
        self.now += Span(1);
        offer
    }

    fn finish(&mut self, offer: &Offer, outcome: Outcome) {
        self.step(|it| it.finish(offer.job, offer.nonce, outcome));
    }

    fn wait(&mut self, span: Span) {
        self.now += span;
        self.step(|it| it.sweep());
    }

    fn state(&mut self, key: u128) -> Option<State> {
        self.step(|it| it.status(key)).map(|it| it.state)
    }
}

/// Those from 1000 are idempotent.
fn job(queue: u128, key: u128) -> NewJob {
    NewJob {
        key,
        queue: QueueName {
            id: queue << 20,
            ..QueueName::default()
        },
        wait: MINUTE,
        keep: MINUTE,
        size: 3,
        fingerprint: 0,
        is_idempotent: key >= 1000,
    }
}

fn response() -> Outcome {
    Outcome::Response {
        stored: vec![1; 10],
        is_transient: false,
    }
}

#[test]
fn jobs_start_in_order_and_queues_take_turns() {
    let mut ledger = Ledger::new();
    for (queue, key) in [(1, 13), (1, 12), (1, 11), (2, 21), (2, 22)] {
        assert!(matches!(ledger.submit(queue, key), Submitted::New(_)));
        ledger.now += Span(1);
    }
    assert_eq!(ledger.submit(1, 14), Submitted::Full);
    assert_eq!(ledger.step(|it| it.status(11)).unwrap().place, Some(3));
    assert_eq!(
        [(); 5].map(|()| ledger.start_next().job),
        [13, 21, 12, 22, 11]
    );
}

#[test]
fn a_ticket_works_once_and_not_after_it_is_replaced_or_cancelled() {
    let mut ledger = Ledger::new();
    ledger.submit(1, 1);
    let lost = ledger.offer().unwrap();
    assert!(ledger.offer().is_none());
    ledger.wait(LEASE);
    let used = ledger.start_next();
    for offer in [lost, used] {
        assert!(!ledger.step(|it| it.start(1, offer.nonce)));
    }
    assert!(matches!(ledger.step(|it| it.cancel(1)), Answer::Status(_)));

    ledger.submit(1, 2);
    let offer = ledger.offer().unwrap();
    ledger.step(|it| it.cancel(2));
    assert!(!ledger.step(|it| it.start(2, offer.nonce)));
    assert_eq!(ledger.state(2), Some(State::Cancelled));
}

#[test]
fn only_an_idempotent_job_is_sent_again_after_an_unknown_outcome() {
    let mut ledger = Ledger::new();
    ledger.submit(1, 1);
    let offer = ledger.start_next();
    ledger.wait(LEASE);
    assert_eq!(ledger.state(1), Some(State::Interrupted));
    assert!(ledger.offer().is_none());
    ledger.finish(&offer, response());
    assert_eq!(ledger.state(1), Some(State::Done));

    ledger.submit(1, 1000);
    for state in [State::Waiting, State::Waiting, State::Interrupted] {
        let offer = ledger.start_next();
        ledger.finish(&offer, Outcome::Broken);
        assert_eq!(ledger.state(1000), Some(state));
    }
}

#[test]
fn a_full_store_takes_no_job_and_runs_none_until_responses_are_gone() {
    let mut ledger = Ledger::new();
    ledger.capacity = 1000;
    let full = [1, 2, 3].map(|key| ledger.submit(key, key) == Submitted::Full);
    assert_eq!(full, [false, false, true]);
    let (offer, stored) = (ledger.start_next(), vec![0; 1000]);
    let is_transient = false;
    ledger.finish(
        &offer,
        Outcome::Response {
            stored,
            is_transient,
        },
    );
    assert!(ledger.offer().is_none());
    ledger.step(|it| it.cancel(offer.job));
    assert!(ledger.offer().is_some());
}

#[test]
fn a_backup_brings_back_the_order_and_the_responses() {
    let (mut old, mut new) = (Ledger::new(), Ledger::new());
    for key in [3, 2, 1] {
        old.submit(1, key);
    }
    let offer = old.start_next();
    old.finish(&offer, response());
    let (saved, next) = old.step(|it| it.save(0));
    assert_eq!((saved.len(), next), (3, None));
    assert!(new.step(|it| it.restore(&saved[0], &[9])).is_err());
    for is_new in [true, false] {
        for entry in &saved {
            assert_eq!(new.step(|it| it.restore(entry, &[0])).unwrap(), is_new);
        }
    }
    assert_eq!(new.step(|it| it.response(3)), Some(vec![1; 10]));
    assert_eq!([(); 2].map(|()| new.start_next().job), [2, 1]);
}

/// Senders come back late, twice or never, and several steps may share a transaction.
#[test]
fn whatever_happens_no_post_runs_twice_and_nothing_is_left_behind() {
    for seed in 0..100 {
        let (mut rng, mut ledger) = (fastrand::Rng::with_seed(seed), Ledger::new());
        let (mut offers, mut has_run) = (Vec::<Offer>::new(), BTreeMap::new());
        let (mut keys, mut nonces) = (0, 0);
        for _ in 0..100 {
            ledger.now += Span::millis(rng.u64(..3000));
            ledger.step(|queues| {
                for _ in 0..rng.usize(1..6) {
                    let sent = rng.choice(offers.iter().rev().take(4).collect::<Vec<_>>());
                    match (rng.u8(..12), sent.map(|it| (it.job, it.nonce))) {
                        (0..2, _) => {
                            keys += 1;
                            queues.submit(job(rng.u128(..3), keys), vec![7])?;
                        }
                        (2..4, _) => {
                            nonces += 1;
                            offers.extend(queues.offer(0, nonces)?);
                        }
                        (4..6, Some((job, nonce))) if queues.start(job, nonce)? => {
                            assert_eq!(has_run.insert(job, nonce), None, "seed {seed}");
                        }
                        (6, Some((job, nonce))) => queues.finish(job, nonce, response())?,
                        (7, Some((job, nonce))) => queues.finish(job, nonce, Outcome::Broken)?,
                        (8, Some((job, nonce))) if has_run.get(&job) != Some(&nonce) => {
                            queues.finish(job, nonce, Outcome::NotRun(Span::SECOND))?;
                        }
                        (9, Some((job, nonce))) => drop(queues.renew(job, nonce, rng.bool())?),
                        (10, _) => drop(queues.cancel(rng.u128(..=keys))?),
                        _ => queues.sweep()?,
                    }
                }
                Ok(())
            });
            let (pages, _) = ledger.step(|it| it.page(0, 10));
            let open: u64 = pages
                .iter()
                .map(|it| it.counts.waiting + it.counts.running)
                .sum();
            let requests = ledger
                .store
                .keys()
                .filter(|key| matches!(key, Key::Request(_)));
            assert_eq!(requests.count() as u64, open, "seed {seed}");
        }
        assert!(!has_run.is_empty());
        (0..3).for_each(|_| ledger.wait(MINUTE));
        assert_eq!(
            Vec::from_iter(ledger.store.keys()),
            [Key::Totals],
            "seed {seed}"
        );
        assert_eq!(ledger.store.next_due(), None, "seed {seed}");
        assert_eq!(
            ledger.step(|it| Ok(it.totals().clone())),
            Default::default()
        );
    }
}
