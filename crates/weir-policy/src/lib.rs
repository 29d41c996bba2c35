//! The policy language. A [`Policy`] has been checked: names are resolved and defaults filled in,
//! so whatever enforces it has no error left to report.

mod kind;
mod matcher;
mod policy;
mod units;

pub use kind::{Adaptive, Breaker, Kind, Window};
pub use matcher::{Match, PathPattern, Segment};
pub use policy::{
    Cost, CostId, CostSource, Count, HeaderStyle, JsonTerm, Key, KeyId, KeySource, Limit, Override,
    Policy, Price, Queue,
};
pub use units::{Amount, Rate, Span};
