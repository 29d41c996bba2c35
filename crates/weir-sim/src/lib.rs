//! A seeded discrete-event simulator that drives the real limiter. It reads no clock and does no
//! IO, and one seed gives one outcome on every platform.
//!
//! ```
//! use weir_sim::{Detail, Scenario};
//!
//! let policy = weir_policy::parse("limits: [{ name: api, fixed_window: { limit: 5, window: 1s } }]");
//! let scenario = Scenario::parse("{ duration: 10s, callers: [{ name: a, arrivals: { steady: 8/s } }] }");
//! let outcome = weir_sim::run(&policy.unwrap(), &scenario.unwrap(), Detail::default()).unwrap();
//! assert_eq!(outcome.summary.limiter.refused, 30);
//! ```

pub mod callers;
mod clock;
mod distribution;
pub mod envoy;
#[cfg(feature = "golden")]
pub mod golden;
mod message;
mod network;
pub mod outcome;
mod preset;
mod proxies;
mod quantity;
mod record;
pub mod retry;
mod rng;
mod rolling_sum;
pub mod scenario;
mod simulation;
mod statistics;
pub mod sweep;
mod template;
mod upstream;

pub use distribution::Distribution;
pub use message::Message;
pub use preset::{Focus, Preset, Role, Slider, Variant, presets};
pub use quantity::{File, Quantity};
pub use rng::Rng;
pub use scenario::{Scenario, Side, UnknownRetry};
pub use simulation::{Detail, Overrun, Progress, Simulation, run};
