//! One worker's limiter: it takes the host's events, and passes them between the parts that decide,
//! queue, lease and count.

mod bodies;
mod catalog;
mod events;
mod explain;
mod held;
mod job_answers;
mod job_requests;
mod parts;
mod requests;
mod usage;

pub use self::events::Limiter;
pub use self::explain::{Explanation, OverrideExplanation};
pub use self::parts::{Action, Decision, Setup};
