//! Turns a judged request into its admission or refusal.

use weir_policy::{Kind, Price, Span};

use super::{Arrival, Limiter};
use crate::deadline::Timeouts;
use crate::kind::Wait;
use crate::meter::Meters;
use crate::queue::Waiter;
use crate::spread::{Crowd, Telling};
use crate::time::Now;
use crate::verdict::{Admission, Claim, Outcome, Reason, Refusal, Retry};

impl Limiter {
    pub(super) fn admit(&mut self, now: Now, Waiter { claims, arrival }: Waiter) -> Admission {
        let rules = &self.rules;
        let mut meters = Meters::default();
        let mut follows_response = false;
        for claim in &claims {
            if let Price::Named(cost) = rules.rule(claim).price
                && let Some(gauge) = &rules.gauges[cost.0]
            {
                meters.add(cost, gauge);
            }
            let limit = rules.limit(claim);
            follows_response |= limit.count.is_some()
                || matches!(
                    limit.kind,
                    Kind::Adaptive(_) | Kind::Breaker(_) | Kind::UpstreamBackoff { .. }
                );
        }
        let waited = now.monotonic - arrival.at;
        self.open += 1;
        if let Some(observer) = &mut self.observer {
            observer.admit(now.monotonic, &claims, waited);
        }
        let shadow = claims
            .iter()
            .position(|claim| claim.standing.outcome == Outcome::WouldRefuse);
        let log = shadow.and_then(|index| {
            let (reason, retry) = match claims[index].wait {
                Wait::Never => (Reason::NeverFits, Retry::Never),
                wait => (Reason::OverLimit, Retry::After(wait.span())),
            };
            self.log_line("would_refuse", &claims, index, &arrival, reason, retry)
        });
        Admission {
            claims,
            at: now.monotonic,
            waited,
            timeouts: if waited > Span::ZERO {
                arrival.timeouts
            } else {
                Timeouts::default()
            },
            follows_response: follows_response || !meters.is_empty(),
            meters,
            is_grpc: arrival.is_grpc,
            replied: None,
            log,
        }
    }

    pub(super) fn refuse(&mut self, now: Now, waiter: Waiter, reason: Reason) -> Refusal {
        let Waiter {
            mut claims,
            arrival,
        } = waiter;
        let rules = self.rules.clone();
        let at = now.monotonic;
        // Whether it never fits, its wait, and the claim.
        let mut longest = (false, Span::ZERO, 0);
        for (index, claim) in claims.iter_mut().enumerate() {
            if claim.standing.outcome != Outcome::Refuses {
                continue;
            }
            let never = claim.wait == Wait::Never;
            let (exact, cost) = (at + claim.wait.span(), claim.standing.cost);
            let spread = if never {
                Span::ZERO
            } else {
                rules.limit(claim).spread
            };
            let (fingerprint, random) = (arrival.fingerprint as u32, self.random.u64(..));
            let told = self.state.update(
                claim.location,
                claim.cell,
                &rules.rule(claim).terms,
                now,
                |cell| {
                    let gap = cell.usage.gap(cost);
                    Crowd::tell(
                        &mut cell.crowd,
                        &Telling {
                            now: at,
                            exact,
                            gap,
                            spread,
                            fingerprint,
                            random,
                        },
                    )
                },
            );
            claim.refill = claim.refill.min(claim.wait.span());
            if rules.limit(claim).queue.is_some() {
                // What the budget has left is spoken for.
                claim.standing.remaining =
                    claim.standing.remaining.min(cost - weir_policy::Amount(1));
            }
            longest = longest.max((never, (told - at).max(Span(1)), index));
        }
        let (never, wait, index) = longest;
        let retry = if never {
            Retry::Never
        } else {
            Retry::After(wait)
        };
        if let Some(observer) = &mut self.observer {
            observer.refuse(
                &mut self.state.shared,
                at,
                &claims,
                &arrival,
                reason,
                at + wait,
            );
        }
        Refusal {
            status: rules.limit(&claims[index]).status,
            retry,
            reason,
            limit: Some(claims[index].standing.limit),
            log: self.log_line("refused", &claims, index, &arrival, reason, retry),
            claims,
            is_grpc: arrival.is_grpc,
        }
    }

    fn log_line(
        &self,
        verdict: &str,
        claims: &[Claim],
        index: usize,
        arrival: &Arrival,
        reason: Reason,
        retry: Retry,
    ) -> Option<String> {
        let caller = arrival.callers.get(index)?;
        let caller = if caller.is_empty() { "all" } else { caller };
        let limit = &self.rules.limit(&claims[index]).name;
        let mut number = itoa::Buffer::new();
        let retry = match retry {
            Retry::After(wait) => number.format(wait.ceil_millis()),
            Retry::Never => "never",
        };
        let fields = [
            "verdict=",
            verdict,
            " limit=",
            limit,
            " caller=",
            caller,
            " retry_ms=",
            retry,
        ];
        Some(
            [&fields[..], &[" reason=", reason.name()]]
                .concat()
                .concat(),
        )
    }
}
