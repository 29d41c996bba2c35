//! The fields that tell a caller its quota. Their syntax is here and nowhere else.

use weir_policy::{HeaderStyle, Kind, Limit, Span, Window};

use crate::kind::Terms;
use crate::rules::Rules;
use crate::verdict::{Claim, Outcome};

const REMAINING: &str = "x-ratelimit-remaining";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderEdit {
    /// Leave any field of the same name in place.
    Add,
    Replace,
}

/// What a rule publishes of itself.
pub(crate) struct Quota {
    style: HeaderStyle,
    /// Its member of `RateLimit-Policy`.
    policy: String,
    /// How its member of `RateLimit` begins.
    lead: String,
    refills: bool,
}

impl Quota {
    pub fn of(limit: &Limit, terms: &Terms, counts_bytes: bool) -> Option<Self> {
        if limit.shadow || limit.status != 429 || limit.headers == HeaderStyle::None {
            return None;
        }
        let (kind, quota) = (terms.kind, terms.capacity());
        let window = match kind {
            Kind::Adaptive(_) | Kind::Breaker(_) | Kind::UpstreamBackoff { .. } => return None,
            // Months have no one length, and permits no window.
            Kind::FixedWindow {
                window: Window::Months(_),
                ..
            }
            | Kind::Concurrency { .. } => None,
            _ => Some(terms.period()),
        };
        let refills = !matches!(kind, Kind::Concurrency { .. });
        let unit = match (refills, counts_bytes) {
            (false, _) => r#";qu="concurrent-requests""#,
            (true, true) => r#";qu="content-bytes""#,
            (true, false) => "",
        };
        let window = window
            .map(|window| format!(";w={}", window.ceil_secs().max(1)))
            .unwrap_or_default();
        let policy = format!(
            r#""{}";q={}{unit}{window}"#,
            limit.name,
            quota.whole_units()
        );
        Some(Self {
            style: limit.headers,
            policy,
            lead: format!(r#""{}";r="#, limit.name),
            refills,
        })
    }
}

/// `upstream_remaining` is a function, so that the response is read only if it matters.
pub(crate) fn quota_headers(
    rules: &Rules,
    claims: &[Claim],
    upstream_remaining: impl FnOnce() -> Option<u64>,
    mut emit: impl FnMut(&'static str, &str, HeaderEdit),
) {
    let published = |style| {
        let quotas = claims
            .iter()
            .filter_map(|claim| Some((claim, rules.rule(claim).quota.as_ref()?)));
        quotas.filter(move |(_, quota)| quota.style == style)
    };
    let refused = claims
        .iter()
        .any(|claim| claim.standing.outcome == Outcome::Refuses);
    let mut number = itoa::Buffer::new();

    let (mut policies, mut limits) = rules.field_buffers.take();
    policies.clear();
    limits.clear();
    for (claim, quota) in published(HeaderStyle::Draft10) {
        if !policies.is_empty() {
            policies.push_str(", ");
            limits.push_str(", ");
        }

        policies.push_str(&quota.policy);

        limits.push_str(&quota.lead);
        limits.push_str(number.format(claim.standing.remaining.whole_units()));
        // `Retry-After` must not be earlier than any `t`, so a refusal gives only its own limits'.
        let is_relevant = !refused || claim.standing.outcome == Outcome::Refuses;
        if quota.refills && is_relevant && claim.refill > Span::ZERO {
            limits.push_str(";t=");
            limits.push_str(number.format(claim.refill.ceil_secs()));
        }
    }
    if !policies.is_empty() {
        emit("ratelimit-policy", &policies, HeaderEdit::Add);
        emit("ratelimit", &limits, HeaderEdit::Add);
    }

    rules.field_buffers.set((policies, limits));

    // The older fields hold one limit: the tightest, the upstream's own included.
    let tightness = |claim: &&Claim| {
        (
            claim.standing.outcome != Outcome::Refuses,
            claim.standing.remaining,
        )
    };
    let Some(claim) = published(HeaderStyle::XRateLimit)
        .map(|it| it.0)
        .min_by_key(tightness)
    else {
        return;
    };
    let remaining = claim.standing.remaining.whole_units();
    if upstream_remaining().is_none_or(|upstream| remaining < upstream) {
        let limit = claim.standing.capacity.whole_units();
        emit(
            "x-ratelimit-limit",
            number.format(limit),
            HeaderEdit::Replace,
        );
        emit(REMAINING, number.format(remaining), HeaderEdit::Replace);
        emit(
            "x-ratelimit-reset",
            number.format(claim.refill.ceil_secs()),
            HeaderEdit::Replace,
        );
    }
}

impl crate::Limiter {
    /// The fields to put on the response to an admitted request.
    pub fn response_headers(
        &self,
        admission: &crate::Admission,
        response: &impl crate::Headers,
        emit: impl FnMut(&'static str, &str, HeaderEdit),
    ) {
        let upstream_remaining = || response.first(REMAINING).and_then(crate::request::parse);
        quota_headers(&self.rules, &admission.claims, upstream_remaining, emit);
    }
}
