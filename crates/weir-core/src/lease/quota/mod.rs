//! A lease on a bucket or a window: quota that is spent here and reported later.

mod renewal;
mod spending;
mod state;

pub(crate) use self::state::QuotaLease;
