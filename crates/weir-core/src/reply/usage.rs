//! A caller's usage, as the caller and the upstream are told it.

use serde::Serialize;
use serde_json::Number;
use weir_policy::{Amount, Span};

use crate::claim::Claim;
use crate::rules::Rules;

pub(crate) const FORWARDED: &str = "x-weir-usage";

/// One budget of a caller's.
#[derive(Default)]
pub(crate) struct UsageRow<'a> {
    pub limit: &'a str,
    /// The requests that it is for, if an override keeps it apart.
    pub only: Option<&'a str>,
    /// `None` if the caller is unlimited.
    pub quota: Option<Amount>,
    /// `None` if the caller is not counted.
    pub used: Option<Amount>,
    /// When more is free, since the Unix epoch.
    pub resets: Option<Span>,
}

#[derive(Serialize)]
struct Member<'a> {
    limit: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    only: Option<&'a str>,
    quota: Option<Number>,
    used: Option<Number>,
    remaining: Option<Number>,
    resets: Option<String>,
}

pub(crate) fn usage_body(rows: &[UsageRow<'_>]) -> String {
    let number = |amount: Amount| match amount.0 % Amount::ONE.0 {
        0 => Some(amount.whole_units().into()),
        _ => Number::from_f64(amount.as_f64()),
    };
    let time = |time: Span| jiff::Timestamp::from_second(time.ceil_secs().try_into().ok()?).ok();
    let members = rows.iter().map(|row| Member {
        limit: row.limit,
        only: row.only,
        quota: row.quota.and_then(number),
        used: row.used.and_then(number),
        remaining: row
            .quota
            .zip(row.used)
            .and_then(|(quota, used)| number(quota - used)),
        resets: row.resets.and_then(time).map(|time| time.to_string()),
    });
    serde_json::to_string(&Vec::from_iter(members)).unwrap_or_default() + "\n"
}

/// The value of [`FORWARDED`], unless no claim is forwarded.
pub(crate) fn forwarded(rules: &Rules, claims: &[Claim]) -> Option<String> {
    let member = |claim: &Claim| {
        let (quota, remaining) = (claim.capacity.whole_units(), claim.remaining.whole_units());
        let member = format!(r#""{}";q={quota};r={remaining}"#, claim.limit(rules).name);
        match claim.refill_seconds {
            0 => member,
            _ if claim.rule(rules).holds_permit() => member,
            seconds => format!("{member};t={seconds}"),
        }
    };
    let members = Vec::from_iter(
        claims
            .iter()
            .filter(|it| it.rule(rules).forwards)
            .map(member),
    );
    (!members.is_empty()).then(|| members.join(", "))
}

/// Servers that follow CGI read `_` in a header's name as `-`, and some do so with `.` too.
pub(crate) fn passes_for_forwarded(name: &[u8]) -> bool {
    let plain = |byte: &u8| {
        if byte.is_ascii_alphanumeric() {
            *byte
        } else {
            b'-'
        }
    };
    name.len() == FORWARDED.len() && name.iter().map(plain).eq(FORWARDED.bytes())
}
