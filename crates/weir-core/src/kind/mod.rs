//! The kinds of limit. Each is one file that implements [`Algorithm`], and a line in `usage`.

mod adaptive;
mod algorithm;
mod backoff;
mod breaker;
mod bucket;
mod calendar;
mod circuit;
mod control;
mod drain;
mod fixed;
mod journal;
mod level;
mod lockout;
mod outliers;
mod permits;
mod sliding;
mod tally;
mod usage;

pub use self::algorithm::{
    Algorithm, Demand, Env, Follows, LedgerStatus, Observation, Origin, Outcome, Quota, Receipt,
    Standing, Traits, Wait, share_of,
};
pub(crate) use self::algorithm::{any_of, never_fits, window_gap};
pub use self::calendar::boundary_after;
pub use self::control::{Circuit, Control, Move};
pub(crate) use self::permits::Permits;
pub use self::usage::{Terms, Usage};
