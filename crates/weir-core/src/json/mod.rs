//! Finds a few members in JSON, for requests and replies alike.
//!
//! A reply may be far larger than the filter's memory and must not be held back, so this is no
//! parser: it follows the members that lead to something wanted and only counts brackets elsewhere.
//! Its memory depends on the paths alone.

mod number;
mod paths;
mod scanner;
mod search;
mod spans;
mod terms;

pub(crate) use self::paths::Paths;
pub(crate) use self::scanner::{Flaw, Scanner, Visitor};
pub(crate) use self::search::split_at_either;
pub(crate) use self::spans::{find_spans, stated_number};
pub(crate) use self::terms::{TermPath, Terms};
