//! Reading a YAML or JSON file that a person wrote.
//!
//! Serde stops at the first error and forgets positions. Here a bad value is reported and reading
//! goes on, so one run finds every error. [`record!`](crate::record) declares a mapping once, for
//! both its reader and its JSON Schema.
//!
//! ```
//! use weir_yaml::{Ratio, record};
//!
//! record! {
//!     /// Traffic to send.
//!     struct Load {
//!         /// The share that fails.
//!         required failures: Ratio,
//!         /// Whether callers retry. Default false.
//!         optional retry: bool,
//!     }
//! }
//!
//! let read = |text| weir_yaml::read(text, "load", |load: Load, _| load.retry.or(false));
//! assert_eq!(read("failures: 0.5"), Ok(false));
//! assert_eq!(read("{ failures: 5, rerty: true }").unwrap_err().len(), 2);
//! ```

mod collections;
mod diagnostic;
pub mod edit;
mod errors;
mod json;
mod node;
mod parse;
mod read;
mod record;
#[cfg(feature = "render")]
mod render;
mod scalars;
#[cfg(feature = "schema")]
mod schema;
mod shape;

pub use collections::{Named, OneOrMany, Spanned};
pub use diagnostic::Diagnostic;
pub use errors::{Errors, nearest, quote};
pub use json::to_json;
pub use node::{Node, Place, Value};
pub use parse::{Bounds, MAX_BYTES};
pub use read::{FromYaml, read, read_within, tree};
pub use record::{Field, Fields, Record};
#[cfg(feature = "render")]
pub use render::{render, render_warnings};
pub use scalars::{Name, Positive, Ratio, Whole, number};
#[cfg(feature = "schema")]
pub use schema::schema;
pub use shape::{FieldShape, Shape};
