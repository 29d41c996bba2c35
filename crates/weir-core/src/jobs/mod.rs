//! A proxy's part in deferred responses.
//!
//! A request that a limit would refuse is stored by the ledger as a job. The ledger later sends it
//! back with a ticket, and it waits in the queue of whichever limit holds it back. Once it is
//! admitted, the proxy has the ledger use up the ticket, and only then lets it go upstream.

mod callers;
mod poll_rate;
mod prefer;
mod reply;
mod secret;
mod state;
mod ticket;
pub mod wire;

pub(crate) use self::callers::{Callers, Candidate, covering};
pub use self::reply::{JobReply, STATE};
pub(crate) use self::secret::JobId;
pub use self::state::is_call;
pub(crate) use self::state::{Asked, Jobs, LedgerCounts, Run};
pub(crate) use self::ticket::Voucher;
pub use self::ticket::{LONGEST_HOLD, NOT_RUN, NotRun, TICKET, Ticket};
