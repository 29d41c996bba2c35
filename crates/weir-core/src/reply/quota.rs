//! The fields that tell a caller its quota. Their syntax is here and nowhere else.

use std::cell::RefCell;

use weir_policy::{CostSource, HeaderStyle, Limit, Policy, Span};

use crate::claim::{Claim, Verdict};
use crate::request::{Headers, parse};
use crate::rules::{Rule, Rules};

const REMAINING: &str = "x-ratelimit-remaining";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderEdit {
    /// Leave any field of the same name in place.
    Add,
    Replace,
}

/// What a rule publishes of itself.
struct Published {
    style: HeaderStyle,
    /// Its member of `RateLimit-Policy`.
    policy: String,
    /// How its member of `RateLimit` begins.
    lead: String,
    refills: bool,
}

impl Published {
    fn of(policy: &Policy, limit: &Limit, rule: &Rule) -> Option<Self> {
        let quota = rule.traits.quota.filter(|_| rule.publishes)?;
        let source = rule
            .measured
            .and_then(|cost| policy.costs[cost.0].source.as_ref());
        let refills = !rule.holds_permit();
        let unit = match source {
            _ if !refills => r#";qu="concurrent-requests""#,
            Some(CostSource::ResponseBytes) => r#";qu="content-bytes""#,
            _ => "",
        };
        let window = match quota.is_regular {
            true => format!(";w={}", quota.period.max(Span::SECOND).ceil_secs()),
            false => String::new(),
        };
        let policy = format!(
            r#""{}";q={}{unit}{window}"#,
            limit.name,
            quota.amount.whole_units()
        );
        Some(Self {
            style: limit.headers,
            policy,
            lead: format!(r#""{}";r="#, limit.name),
            refills,
        })
    }
}

/// The last reply's `RateLimit-Policy` and `RateLimit`. The first is nearly always the next one's too.
#[derive(Default)]
struct QuotaFields {
    /// The limit and rule of each member.
    rules: Vec<(u16, u32)>,
    policies: String,
    limits: String,
}

impl QuotaFields {
    fn write<'a>(
        &mut self,
        members: impl Iterator<Item = (&'a Claim, &'a Published)> + Clone,
        is_refusal: bool,
    ) {
        let mut number = itoa::Buffer::new();
        let (mut count, mut is_same) = (0, true);
        self.limits.clear();
        for (claim, quota) in members.clone() {
            is_same &= self.rules.get(count) == Some(&(claim.limit, claim.rule));
            if count > 0 {
                self.limits.push_str(", ");
            }
            count += 1;
            self.limits.push_str(&quota.lead);
            self.limits
                .push_str(number.format(claim.remaining.whole_units()));
            // `Retry-After` must not be earlier than any `t`, so a refusal gives only its own limits'.
            let is_relevant = !is_refusal || claim.verdict == Verdict::Refuses;
            if quota.refills && is_relevant && claim.refill_seconds > 0 {
                self.limits.push_str(";t=");
                self.limits.push_str(number.format(claim.refill_seconds));
            }
        }
        if !is_same || count != self.rules.len() {
            self.write_policies(members);
        }
    }

    #[cold]
    fn write_policies<'a>(&mut self, members: impl Iterator<Item = (&'a Claim, &'a Published)>) {
        self.rules.clear();
        self.policies.clear();
        for (claim, quota) in members {
            if !self.rules.is_empty() {
                self.policies.push_str(", ");
            }
            self.rules.push((claim.limit, claim.rule));
            self.policies.push_str(&quota.policy);
        }
    }
}

pub(crate) struct Replies {
    /// For each rule of each limit.
    published: Vec<Vec<Option<Published>>>,
    fields: RefCell<QuotaFields>,
}

impl Replies {
    pub fn new(rules: &Rules) -> Self {
        let limits = rules.policy.limits.iter().zip(&rules.limits);
        let published = limits.map(|(limit, own)| {
            own.rules
                .iter()
                .map(|rule| Published::of(&rules.policy, limit, rule))
                .collect()
        });
        Self {
            published: published.collect(),
            fields: RefCell::default(),
        }
    }

    pub fn add_to_response(
        &self,
        claims: &[Claim],
        response: &impl Headers,
        emit: impl FnMut(&'static str, &str, HeaderEdit),
    ) {
        self.quota_headers(claims, || response.first(REMAINING).and_then(parse), emit);
    }

    /// `upstream_remaining` is a function, so that the response is read only if it matters.
    pub(super) fn quota_headers(
        &self,
        claims: &[Claim],
        upstream_remaining: impl FnOnce() -> Option<u64>,
        mut emit: impl FnMut(&'static str, &str, HeaderEdit),
    ) {
        let published = |style| {
            claims.iter().filter_map(move |claim| {
                let rule =
                    self.published[usize::from(claim.limit)][claim.rule as usize].as_ref()?;
                (rule.style == style).then_some((claim, rule))
            })
        };
        let mut fields = self.fields.borrow_mut();
        let is_refusal = claims.iter().any(|claim| claim.verdict == Verdict::Refuses);
        fields.write(published(HeaderStyle::Draft10), is_refusal);
        if !fields.rules.is_empty() {
            emit("ratelimit-policy", &fields.policies, HeaderEdit::Add);
            emit("ratelimit", &fields.limits, HeaderEdit::Add);
        }
        if fields.rules.len() < claims.len() {
            older_headers(
                published(HeaderStyle::XRateLimit).map(|it| it.0),
                upstream_remaining,
                emit,
            );
        }
    }
}

/// These hold one limit: the tightest, the upstream's own included.
fn older_headers<'a>(
    claims: impl Iterator<Item = &'a Claim>,
    upstream_remaining: impl FnOnce() -> Option<u64>,
    mut emit: impl FnMut(&'static str, &str, HeaderEdit),
) {
    let tightness = |claim: &&Claim| (claim.verdict != Verdict::Refuses, claim.remaining);
    let Some(claim) = claims.min_by_key(tightness) else {
        return;
    };
    let (remaining, mut number) = (claim.remaining.whole_units(), itoa::Buffer::new());
    if upstream_remaining().is_none_or(|upstream| remaining < upstream) {
        let limit = claim.capacity.whole_units();
        emit(
            "x-ratelimit-limit",
            number.format(limit),
            HeaderEdit::Replace,
        );
        emit(REMAINING, number.format(remaining), HeaderEdit::Replace);
        emit(
            "x-ratelimit-reset",
            number.format(claim.refill_seconds),
            HeaderEdit::Replace,
        );
    }
}
