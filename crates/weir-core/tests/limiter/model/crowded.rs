//! A bucket with hundreds of reservations open, which is more than it can keep apart.

use fastrand::Rng;
use weir_policy::{Amount, Span};

use super::policy::{Kind, Terms};
use super::usage::{Bound, Charge, used};
use crate::rig::{Open, Proxy, get, response, with};

const ESTIMATE: u64 = 500;
const LONGEST_REQUEST: Span = Span::secs(20);

fn terms(per_second: u64) -> Terms {
    Terms {
        kind: Kind::TokenBucket,
        capacity: Amount::units(1_000_000),
        rate: Amount::units(per_second),
        period: Span::SECOND,
    }
}

#[test]
fn refunds_err_only_towards_refusing_and_within_the_slack() {
    let plans = [("free", terms(2000)), ("pro", terms(3000))];
    let policy = format!(
        "
keys: {{ plan: {{ header: x-plan }} }}
costs: {{ work: {{ estimate: {ESTIMATE}, learn: false, response_header: x-cost }} }}
limits:
  - {{ name: only, cost: work, {}, overrides: [{{ match: {{ keys: {{ plan: pro }} }}, {} }}] }}",
        plans[0].1, plans[1].1
    );
    for seed in 0..6 {
        let (mut rng, mut proxy) = (Rng::with_seed(seed), Proxy::new(&policy));
        let plans = &plans[..1 + seed as usize % 2];
        let (mut charges, mut open) = (Vec::new(), Vec::<(Span, usize, Open)>::new());
        for step in 0..1200 {
            proxy.sleep(Span(rng.u64(..100_000)));
            let (now, (plan, terms)) = (proxy.elapsed, plans[rng.usize(..plans.len())]);
            let request = with(get("/"), "x-plan", plan);
            let ends = now + Span(rng.u64(..LONGEST_REQUEST.0));
            for (_, index, ended) in open.extract_if(.., |it| it.0 <= now) {
                let cost = rng.u64(..200);
                proxy.finish(ended, &response(200, &[("x-cost", &cost.to_string())]));
                let charge: &mut Charge = &mut charges[index];
                charge.amount = Some(Amount::units(cost));
                let touch = Charge {
                    at: now,
                    amount: None,
                    ..*charge
                };
                charges.push(touch);
            }
            open.push((ends, charges.len(), proxy.open(&request).unwrap()));
            let amount = Some(Amount::units(ESTIMATE));
            charges.push(Charge {
                terms,
                admitted: now,
                at: now,
                amount,
            });
            if step % 50 == 49 {
                let own = charges.iter().copied().filter(|it| it.terms == terms);
                let least = used(own, terms, now, Bound::Least).as_f64();
                let most = used(charges.iter().copied(), terms, now, Bound::Most).as_f64();
                let slack =
                    terms.rate.as_f64() * LONGEST_REQUEST.as_secs_f64() / 16.0 * plans.len() as f64;
                let level = terms.capacity.as_f64() - proxy.remaining(&request);
                assert!(
                    least - 1e-5 <= level && level <= most + slack,
                    "seed {seed} at {now}: {level} is not from {least} to {most} + {slack}"
                );
            }
        }
    }
}
