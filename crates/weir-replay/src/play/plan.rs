//! Fits a policy to a log: keys and costs are pointed at the log's values, and a limit that needs
//! what the log lacks is set aside.

use weir_policy::{CostSource, Key, KeyId, KeySource, Limit, Match, Policy, Price, TextPattern};

use crate::entry::header;
use crate::log::Contents;
use crate::report::ReplayedLimit;
use crate::slots::{Role, Slot, is_shared};

pub struct Plan {
    /// What the limiter runs.
    pub policy: Policy,
    /// Every limit of the original. Those that lack nothing are those of `policy`, in order.
    pub limits: Vec<ReplayedLimit>,
    /// For each limit of `policy` whose budgets callers share, the keys that tell them apart.
    pub sharers: Vec<Option<Vec<KeyId>>>,
    pub notes: Vec<String>,
}

impl Plan {
    pub fn new(log: &Contents, original: &Policy, has_digest_key: bool) -> Self {
        let Contents { mapping, slots, .. } = log;
        let position = |slot: &Slot| log.position(slot);
        let lack = |slot: Slot, splits_budgets: bool| {
            let seen = log.seen(&slot);
            // A key that is only matched on may rightly be absent from every request.
            let is_there = seen.is_some_and(|seen| match slot.role {
                Role::Key(_) | Role::RetryAfter if !splits_budgets => seen.bound,
                _ => seen.filled > 0,
            });
            (!is_there).then(|| slot.lack())
        };
        // Where Weir's own log states a key, and whether only as digests.
        let logged = |key: &Key| {
            let [values, digests] = mapping.logged_slots(key)?;
            let has_digests = log.seen(&digests)?.filled > 0;
            let has_values = log.seen(&values)?.bound;
            (has_digests || has_values)
                .then_some((if has_digests { digests } else { values }, has_digests))
        };
        let by_digest = original.keys_matched_by_digest();
        let has_digests = |id: KeyId| logged(&original.keys[id.0]).is_some_and(|it| it.1);
        let key_lack = |id: KeyId, per: &[KeyId], compared: &[KeyId]| {
            let key = &original.keys[id.0];
            let slots = match logged(key) {
                Some((_, true)) if compared.contains(&id) => {
                    let name = &key.name;
                    return Some(format!(
                        "the log has only digests of `{name}`, and the policy needs its values; match on `{{ digest: … }}`, or log a key that is no secret in the clear"
                    ));
                }
                _ if by_digest.contains(&id) && !has_digests(id) && !has_digest_key => {
                    let name = &key.name;
                    return Some(format!(
                        "the policy names digests of `{name}`, and the log has its values; set WEIR_DIGEST_KEY as for the proxies"
                    ));
                }
                Some((slot, _)) => vec![slot],
                None => mapping.key_slots(key),
            };
            slots
                .into_iter()
                .find_map(|slot| lack(slot, per.contains(&id)))
        };

        let mut policy = original.clone();
        policy.exempt_usage_path();
        let mut notes = Vec::new();
        policy.exempt.retain(|exempt| {
            let lacks = original
                .keys_matched([exempt].into_iter())
                .into_iter()
                .find_map(|id| key_lack(id, &[], &compared([exempt].into_iter())));
            notes.extend(
                lacks
                    .iter()
                    .map(|lack| format!("An exemption was left out: {lack}.")),
            );
            lacks.is_none()
        });
        let limits: Vec<_> = (original.limits.iter())
            .map(|limit| {
                let mut compared = compared(limit.conditions());
                let weighted = limit.queue.iter().filter(|queue| !queue.weights.is_empty());
                compared.extend(weighted.filter_map(|queue| queue.fair));
                compared.extend(limit.keys_of_terms());
                let of_keys = original
                    .keys_used_by(limit)
                    .into_iter()
                    .filter_map(|id| key_lack(id, &limit.per, &compared));
                let of_reply = mapping
                    .reply_slots(original, limit)
                    .into_iter()
                    .filter_map(|slot| lack(slot, false));
                ReplayedLimit {
                    name: limit.name.clone(),
                    terms: terms(original, limit),
                    shadow: limit.shadow,
                    lacks: distinct(of_keys.chain(of_reply)),
                    ..ReplayedLimit::default()
                }
            })
            .collect();
        let mut planned = limits.iter();
        policy
            .limits
            .retain(|_| planned.next().is_some_and(|limit| limit.lacks.is_empty()));

        policy.match_digests_as_logged(has_digests);
        for key in &mut policy.keys {
            let (slot, are_digests) = logged(key).unwrap_or_else(|| (mapping.key_slot(key), false));
            key.show |= are_digests;
            if let (Role::Key(_), Some(name)) =
                (&slot.role, position(&slot).and_then(|at| header(slots, at)))
            {
                key.source = KeySource::Header(name);
            }
        }
        for cost in &mut policy.costs {
            let Some(name) = mapping
                .cost_slot(cost)
                .and_then(|slot| header(slots, position(&slot)?))
            else {
                continue;
            };
            let is_stated = cost.is_stated();
            cost.request_json.clear();
            if let Some(slot) = Slot::reservation(cost) {
                cost.logged_reservation = position(&slot).and_then(|at| header(slots, at));
                // In any other log, only the learned cost is there to reserve.
                cost.estimate = cost.estimate.max(weir_policy::Amount(1));
            }
            if cost.source.is_some() {
                cost.source = Some(CostSource::ResponseHeader(name));
            } else {
                cost.trusted |= !is_stated;
                cost.request_header = Some(name);
            }
        }
        let is_logged = |id: &KeyId| log.has(&mapping.key_slot(&original.keys[id.0]));
        let naming = mapping.naming_keys(original).into_iter().find(is_logged);
        let sharers = policy.limits.iter().map(|limit| {
            let naming = naming.filter(|_| is_shared(original, limit))?;
            Some([&limit.per[..], &[naming]].concat())
        });
        Self {
            sharers: sharers.collect(),
            policy,
            limits,
            notes,
        }
    }

    /// What a reader must know before trusting the totals.
    pub fn caveat(&self) -> Option<String> {
        let left_out = self.limits.iter().filter(|limit| !limit.lacks.is_empty());
        let left_out = Vec::from_iter(left_out.map(|limit| format!("`{}`", limit.name)));
        match (self.policy.limits.len(), self.limits.len()) {
            _ if left_out.is_empty() => None,
            (0, _) => Some(
                "No limit could be replayed, so this log says nothing of whom the policy refuses"
                    .to_owned(),
            ),
            (replayed, all) => Some(format!(
                "Only {replayed} of {all} limits could be replayed; the totals leave out {}",
                left_out.join(", ")
            )),
        }
    }
}

/// The keys whose values these matches name.
fn compared<'a>(matches: impl Iterator<Item = &'a Match>) -> Vec<KeyId> {
    matches
        .flat_map(|one| &one.keys)
        .filter(|(_, values)| {
            values
                .iter()
                .any(|it| !matches!(it, TextPattern::Digest(_)))
        })
        .map(|(id, _)| *id)
        .collect()
}

pub fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut distinct = Vec::new();
    for text in texts {
        if !distinct.contains(&text) {
            distinct.push(text);
        }
    }
    distinct
}

fn terms(policy: &Policy, limit: &Limit) -> String {
    let unit = match limit.price {
        Price::Named(id) => format!(" {}", policy.costs[id.0].name),
        Price::Fixed(_) => String::new(),
    };
    let keys: Vec<_> = limit
        .per
        .iter()
        .map(|id| policy.keys[id.0].name.as_str())
        .collect();
    let per = if keys.is_empty() {
        String::new()
    } else {
        format!(" per {}", keys.join(" and "))
    };
    format!("{}{per}", limit.kind.summary(&unit))
}
