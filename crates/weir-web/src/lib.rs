//! The playground's side of Weir. This crate translates between JavaScript and the crates that
//! decide, and draws what they found; it decides nothing itself.

mod flow;
mod js;
mod live;
mod problems;
mod rehearsal;
mod sweep;
mod text;

pub use flow::Flow;
pub use live::{Budget, CallForm, Exchange, LiveProxy, Phase, Updates, check_call};
pub use problems::{check_policy, check_scenario};
pub use rehearsal::{Rehearsal, clients, presets};
pub use sweep::{SweepPlan, sweep_knee};
pub use text::{quantities, read_field, read_quantity, read_retries, write_field, write_retries};

#[global_allocator]
static ALLOCATOR: weir_alloc::Recycling = weir_alloc::Recycling;
