//! Deciding. A request is [planned](plan) into claims on budgets, which are [decided](decision)
//! together. If it is refused it is [told when to retry](retry_time); if it is admitted, what it
//! reserved is [settled](settle) from its response.

mod decision;
mod leases;
mod plan;
mod retry_time;
mod settle;
mod usage;

pub(crate) use self::decision::{Context, Next, decide, inspect};
pub(crate) use self::leases::StoredLeases;
pub(crate) use self::plan::{find_block, origin, plan, stated_in_request};
pub(crate) use self::retry_time::retry_time;
pub(crate) use self::settle::{refund, settle_end, settle_response};
pub(crate) use self::usage::{plan_usage, read_usage};
