//! The playground's side of Weir. This crate translates between JavaScript and the crates that
//! decide, and draws what they found; it decides nothing itself.

mod export;
mod flow;
mod js;
mod live;
mod problems;
mod rehearsal;
mod replay;

pub use export::{envoy_configuration, policy_schema, scenario_schema};
pub use flow::Flow;
pub use live::{Budget, Call, Exchange, LiveProxy, Phase, Updates, check_call};
pub use problems::{check_policy, check_scenario};
pub use rehearsal::{Rehearsal, presets, read_slider, write_slider};
pub use replay::{Log, LogReader, Replay, replay_clients};

#[global_allocator]
static ALLOCATOR: weir_alloc::Recycling = weir_alloc::Recycling;
