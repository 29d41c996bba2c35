//! The values that tell callers apart.

/// An index into a policy's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyId(pub usize);

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub name: String,
    pub source: KeySource,
    /// Whether logs and reports may hold its values. True for built-in keys.
    pub show: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum KeySource {
    Ip,
    Method,
    Host,
    Path,
    Route,
    Peer,
    /// Lower case.
    Header(String),
    Query(String),
    Cookie(String),
    PathParam(String),
    Jwt(String),
    /// The segments of an Envoy attribute's path.
    Attribute(Vec<String>),
}
