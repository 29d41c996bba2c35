//! Grants, resets and blocks.

use futures_util::future::try_join_all;
use serde_json::json;
use weir_core::Instant;
use weir_core::wire::{Label, RecordId};
use weir_ledger_core::{Block, Change, IdempotencyKey, Outcome, RecordError};
use weir_policy::{Amount, Kind, Span};

use super::api::{BlockRow, Call, Problem, number, time};
use super::audit::AuditLog;
use super::callers::Caller;
use super::policy::StoredPolicy;
use super::problem::Result;
use super::usage::records;

/// One call that changes something.
pub struct Changer<'a> {
    pub policy: &'a StoredPolicy,
    pub caller: &'a Caller<'a>,
    pub call: &'a Call,
    pub idempotency_key: Option<&'a str>,
    pub audit: &'a AuditLog,
}

impl Changer<'_> {
    pub async fn grant(&self) -> Result<()> {
        let amount = self.call.amount.and_then(Amount::from_f64);
        let amount = amount
            .filter(|amount| *amount > Amount::ZERO)
            .ok_or_else(|| {
                Problem::invalid("a grant needs an `amount` above 0, and at most 1000000000000")
            })?;
        let lifetime = self.lifetime()?;
        self.change_budgets("grant", Change::Grant { amount, lifetime })
            .await
    }

    pub async fn reset(&self) -> Result<()> {
        self.change_budgets("reset", Change::Reset).await
    }

    async fn change_budgets(&self, action: &str, change: Change) -> Result<()> {
        let (Some(_), [limit]) = (&self.call.limit, &self.caller.limits()?[..]) else {
            return Err(Problem::invalid(format!("a {action} needs a `limit`")));
        };
        let kind = limit.kind;
        let is_grant = matches!(change, Change::Grant { .. });
        if matches!(kind, Kind::Concurrency { .. } | Kind::LeakyBucket { .. })
            || (is_grant && !kind.traits().takes_cost)
        {
            return Err(Problem::invalid(format!(
                "{:?} is a {} limit, which has no quota to {action}",
                limit.name,
                kind.name()
            )));
        }
        let mut records = records(self.caller, limit)?;
        if is_grant {
            records.truncate(1);
        }
        let (label, key) = (self.caller.label(&limit.per), self.key(action));
        let edits = records.into_iter().map(async |(record, own_budget)| {
            let label = (!limit.per.is_empty()).then(|| Label {
                own_budget,
                ..label.clone()
            });
            let edit = self.policy.queue.edit(record, move |draft| {
                let used = draft.figures(kind)?.used;
                Ok::<_, RecordError>((draft.change((kind, label.as_ref()), change, key)?, used))
            });
            Result::Ok(edit.await??)
        });
        let (outcome, used) = try_join_all(edits).await?[0];
        self.conclude(action, &label.caller, outcome, Some(used))
    }

    pub async fn set_block(&self, is_blocked: bool) -> Result<BlockRow> {
        let action = if is_blocked { "block" } else { "unblock" };
        let keys = self.caller.keys_to_block()?;
        let (id, caller) = (self.caller.block_id(keys), self.caller.label(keys).caller);
        let (page, key) = (Block::page(id), self.key(&format!("{action} {id}")));
        let ends = self
            .lifetime()?
            .map(|lifetime| Instant((self.policy.now + lifetime).0));
        let block = is_blocked.then(|| Block {
            id,
            caller: caller.clone(),
            ends,
        });
        let StoredPolicy {
            queue, id: policy, ..
        } = self.policy;
        let record = RecordId::block_page(*policy, page);
        let outcome = queue
            .edit(record, move |draft| draft.set_block(id, block.clone(), key))
            .await??;
        self.conclude(action, &caller, outcome, None)?;
        // Also for a repeat, since the first try may have failed before this.
        let versions = RecordId::block_versions(*policy);
        queue
            .edit(versions, move |draft| draft.announce_blocks(page))
            .await??;
        let unblocked = BlockRow {
            caller,
            blocked: false,
            until: None,
        };
        Ok(self.policy.block(id).await?.map_or(unblocked, block_row))
    }

    fn lifetime(&self) -> Result<Option<Span>> {
        let read = |text: &String| match text.parse() {
            Ok(Span::ZERO) => Err(Problem::invalid("`for` must be longer than 0")),
            read => read.map_err(|error| Problem::invalid(format!("`for`: {error}"))),
        };
        self.call.lifetime.as_ref().map(read).transpose()
    }

    fn key(&self, action: &str) -> Option<IdempotencyKey> {
        let request = json!([action, self.call.amount, self.call.lifetime]).to_string();
        Some(IdempotencyKey::new(
            self.idempotency_key?.as_bytes(),
            &request,
        ))
    }

    fn conclude(
        &self,
        action: &str,
        caller: &str,
        outcome: Outcome,
        used: Option<Amount>,
    ) -> Result<()> {
        match outcome {
            Outcome::KeyReused => Err(Problem::new(
                422,
                "this idempotency key was used for another change",
            )),
            Outcome::Full => Err(Problem::new(
                409,
                format!("there is no room for another {action}"),
            )),
            Outcome::Applied | Outcome::Repeated => {
                self.audit.write(&json!({
                    "time": time(self.policy.now),
                    "audit": action,
                    "policy": self.policy.catalog.current.policy,
                    "limit": self.call.limit,
                    "caller": caller,
                    "amount": self.call.amount.and_then(Amount::from_f64).map(number),
                    "for": self.call.lifetime,
                    "used_before": used.map(number),
                    "idempotency_key": self.idempotency_key,
                    "repeated": outcome == Outcome::Repeated,
                }));
                Ok(())
            }
        }
    }
}

pub fn block_row(block: Block) -> BlockRow {
    BlockRow {
        caller: block.caller,
        blocked: true,
        until: block.ends.and_then(|ends| time(Span(ends.0))),
    }
}
