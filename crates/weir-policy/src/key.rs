//! The values that tell callers apart.

/// An index into a policy's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyId(pub usize);

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub name: String,
    pub source: KeySource,
    /// Whether logs and reports may hold its values. True for built-in keys.
    pub show: bool,
    pub normalisation: Normalisation,
}

/// Which different values of a key are one caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Normalisation {
    None,
    /// Those that differ only in the case of their scheme, or in the spaces after it.
    Credentials,
    /// IPv6 addresses that have this many leading bits in common.
    Ipv6Prefix(u8),
    /// Those that differ only in case.
    Lowercase,
}

/// One spelling for every case of a text. Going through upper case first joins letters such as
/// `ſ` and `s`, which some servers take for the same.
pub fn lowercase(text: &[u8]) -> Vec<u8> {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let text = String::from_utf8_lossy(text);
    let upper = (text.chars().flat_map(char::to_lowercase)).flat_map(char::to_uppercase);
    String::from_iter(upper.flat_map(char::to_lowercase)).into()
}

/// Where a value stands in a request's body. The caller chooses the body's format, so a key has a
/// place in both, even if its policy names one.
#[derive(Clone, Debug, PartialEq)]
pub struct BodyField {
    /// Member names, from the top of the document.
    pub json: Vec<String>,
    pub form: String,
    /// Whether the policy names `form`. Servers that read forms mix the query's fields with them.
    pub is_form: bool,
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
    Body(BodyField),
}

impl KeySource {
    /// Whether its value differs between one caller's requests to one host.
    pub fn is_about_request(&self) -> bool {
        matches!(
            self,
            Self::Method | Self::Path | Self::Route | Self::PathParam(_)
        )
    }

    /// Whether every policy has this key without declaring it.
    pub fn is_built_in(&self) -> bool {
        matches!(
            self,
            Self::Ip | Self::Method | Self::Host | Self::Path | Self::Route | Self::Peer
        )
    }
}
