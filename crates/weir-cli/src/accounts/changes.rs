//! `weir grant`, `reset`, `block` and `unblock`.

use std::io::Read;

use anyhow::Result;
use weir_ledger::admin::api::{BlockRow, Call};
use weir_policy::Amount;

use super::caller::CallerArgs;
use super::{text, usage};
use crate::ledger::client::Unanswered;
use crate::ledger::random_secret;
use crate::output;

#[derive(clap::Args)]
pub struct ChangeArgs {
    #[command(flatten)]
    caller: CallerArgs,
    /// Makes the change safe to repeat: it is made once for each key, such as an order's number
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

#[derive(clap::Args)]
pub struct ResetArgs {
    #[command(flatten)]
    change: ChangeArgs,
    /// The limit to change
    #[arg(long, value_name = "NAME")]
    limit: String,
}

#[derive(clap::Args)]
pub struct GrantArgs {
    #[command(flatten)]
    budget: ResetArgs,
    /// How much to add, in the limit's own unit
    #[arg(long, value_name = "N")]
    amount: Amount,
    /// How long it can be spent [default: until the window ends]
    #[arg(long = "for", value_name = "DURATION")]
    lifetime: Option<String>,
}

#[derive(clap::Args)]
pub struct BlockArgs {
    #[command(flatten)]
    change: ChangeArgs,
    /// How long the block lasts [default: until `weir unblock`]
    #[arg(long = "for", value_name = "DURATION", requires = "caller")]
    lifetime: Option<String>,
}

pub fn grant(
    GrantArgs {
        budget,
        amount,
        lifetime,
    }: GrantArgs,
) -> Result<()> {
    let body = budget.change.send("grants", |call| {
        (call.limit, call.amount, call.lifetime) =
            (Some(budget.limit), Some(amount.as_f64()), lifetime)
    })?;
    usage::print_rows(&body, !budget.change.caller.json)
}

pub fn reset(ResetArgs { change, limit }: ResetArgs) -> Result<()> {
    let body = change.send("resets", |call| call.limit = Some(limit))?;
    usage::print_rows(&body, !change.caller.json)
}

pub fn block(BlockArgs { change, lifetime }: BlockArgs) -> Result<()> {
    let args = &change.caller;
    if !args.caller.is_empty() {
        return change.print_block(&change.send("blocks", |call| call.lifetime = lifetime)?);
    }
    let (response, mut body) = (
        args.client(&args.policy()?)?.get("blocks", &[])?,
        String::new(),
    );
    response
        .into_body()
        .into_reader()
        .read_to_string(&mut body)?;
    let rows: Vec<BlockRow> = serde_json::from_str(&body)?;
    output::print(match &rows[..] {
        _ if args.json => body,
        [] => "Nobody is blocked.\n".into(),
        rows => rows.iter().map(text::block).collect(),
    })
}

pub fn unblock(change: ChangeArgs) -> Result<()> {
    change.print_block(&change.send("unblocks", |_| {})?)
}

impl ChangeArgs {
    fn send(&self, resource: &str, complete: impl FnOnce(&mut Call)) -> Result<String> {
        let policy = self.caller.policy()?;
        let mut call = self.caller.call(&policy)?;
        complete(&mut call);
        let key = self
            .idempotency_key
            .clone()
            .map_or_else(random_secret, Ok)?;
        let sent = self
            .caller
            .client(&policy)?
            .post(resource, &call, Some(&key));
        sent.map_err(|error| match error.is::<Unanswered>() {
            true => anyhow::anyhow!("{error:#}\nTo try again without making the change twice, add --idempotency-key {key}"),
            false => error,
        })
    }

    fn print_block(&self, body: &str) -> Result<()> {
        match self.caller.json {
            true => output::print(body),
            false => output::print(text::block(&serde_json::from_str(body)?)),
        }
    }
}
