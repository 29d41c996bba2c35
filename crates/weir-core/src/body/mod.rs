//! Reads keys and costs from a request's body.
//!
//! Weir cannot know which parser the upstream has. So a body is read in every way that a server
//! might read it, and is refused if the readings differ or if none is certain.

mod fault;
mod form;
mod media_type;
mod multipart;
mod reader;

pub use self::fault::BodyFault;
pub(crate) use self::form::{form_decoded, name_and_value};
pub(crate) use self::reader::{BodyReader, Content, Head};
