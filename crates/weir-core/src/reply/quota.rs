//! The fields that tell a caller its quota. Their syntax is here and nowhere else.

use std::cell::RefCell;

use weir_policy::{Amount, HeaderStyle, Limit, Span};

use super::cors;
use crate::budget::BudgetUsage;
use crate::claim::{Claim, Verdict};
use crate::kind::{Algorithm, Quota};
use crate::request::{Headers, parse};
use crate::rules::{Metering, Rule, Rules};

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
    /// How its member of `RateLimit-Policy` begins, its unit, and its quota unless a key gives another.
    policy_lead: String,
    unit: &'static str,
    quota: Quota,
    /// How its member of `RateLimit` begins.
    lead: String,
    refills: bool,
}

impl Published {
    fn of(limit: &Limit, rule: &Rule) -> Option<Self> {
        let quota = rule.traits.quota.filter(|_| rule.publishes)?;
        let refills = !rule.holds_permit();
        Some(Self {
            style: limit.headers,
            policy_lead: format!(r#""{}";q="#, limit.name),
            unit: match rule.metering {
                _ if !refills => r#";qu="concurrent-requests""#,
                Metering::Bytes => r#";qu="content-bytes""#,
                Metering::None | Metering::Other => "",
            },
            quota,
            lead: format!(r#""{}";r="#, limit.name),
            refills,
        })
    }

    fn write_policy(&self, claim: &Claim, field: &mut String) {
        let own = claim
            .own_terms()
            .and_then(|own| BudgetUsage::traits(&own.terms).quota);
        let (quota, mut number) = (own.unwrap_or(self.quota), itoa::Buffer::new());
        field.extend([
            &self.policy_lead,
            number.format(quota.amount.whole_units()),
            self.unit,
        ]);
        if quota.is_regular {
            field.extend([
                ";w=",
                number.format(quota.period.max(Span::SECOND).ceil_secs()),
            ]);
        }
    }
}

/// The last reply's `RateLimit-Policy` and `RateLimit`. The first is nearly always the next one's too.
#[derive(Default)]
struct QuotaFields {
    /// The limit and rule of each member.
    rules: Vec<(u16, u32)>,
    /// Whether a member has one caller's own quota.
    is_personal: bool,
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
        let (mut count, mut is_same) = (0, !self.is_personal);
        self.limits.clear();
        for (claim, quota) in members.clone() {
            is_same &= self.rules.get(count) == Some(&(claim.limit, claim.rule))
                && claim.own_terms().is_none();
            if count > 0 {
                self.limits.push_str(", ");
            }
            count += 1;
            self.limits.push_str(&quota.lead);
            self.limits.push_str(number.format(available(claim)));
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
        self.is_personal = false;
        for (claim, quota) in members {
            if !self.rules.is_empty() {
                self.policies.push_str(", ");
            }
            self.rules.push((claim.limit, claim.rule));
            self.is_personal |= claim.own_terms().is_some();
            quota.write_policy(claim, &mut self.policies);
        }
    }
}

pub(crate) struct Replies {
    /// For each rule of each limit.
    published: Vec<Vec<Option<Published>>>,
    fields: RefCell<QuotaFields>,
    has_cors: bool,
}

impl Replies {
    pub fn new(rules: &Rules) -> Self {
        let limits = rules.policy.limits.iter().zip(&rules.limits);
        let published = limits.map(|(limit, own)| {
            own.rules
                .iter()
                .map(|rule| Published::of(limit, rule))
                .collect()
        });
        Self {
            published: published.collect(),
            fields: RefCell::default(),
            has_cors: rules.policy.cors.is_some(),
        }
    }

    pub fn add_to_response(
        &self,
        claims: &[Claim],
        response: &impl Headers,
        mut emit: impl FnMut(&'static str, &str, HeaderEdit),
    ) {
        // The upstream still decides which origins may read its reply.
        if self.has_cors && claims.iter().any(|claim| self.published(claim).is_some()) {
            emit(cors::EXPOSE, cors::QUOTA_HEADERS, HeaderEdit::Add);
        }
        self.quota_headers(claims, || response.first(REMAINING).and_then(parse), emit);
    }

    #[inline]
    fn published(&self, claim: &Claim) -> Option<&Published> {
        self.published[usize::from(claim.limit)][claim.rule as usize].as_ref()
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
                let rule = self.published(claim)?;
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

/// The whole units that the caller could have. A fleet may have more left that this proxy cannot spend.
#[inline]
fn available(claim: &Claim) -> u64 {
    match claim.verdict {
        Verdict::Refuses => claim.remaining.min(claim.cost - Amount(1)),
        _ => claim.remaining,
    }
    .whole_units()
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
    let (remaining, mut number) = (available(claim), itoa::Buffer::new());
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
