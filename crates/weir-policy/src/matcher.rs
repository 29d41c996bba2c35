//! Conditions on a request.

use ipnet::IpNet;

use crate::KeyId;

/// Every list that is not empty must hold; within a list, any entry will do.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Match {
    /// Upper case.
    pub methods: Vec<String>,
    /// Lower case, without a port; may start with `*.`.
    pub hosts: Vec<String>,
    pub paths: Vec<PathPattern>,
    /// Without a trailing empty segment, so `/` has no segments.
    pub prefixes: Vec<PathPattern>,
    pub routes: Vec<String>,
    pub ips: Vec<IpNet>,
    /// Each key must have one of its values.
    pub keys: Vec<(KeyId, Vec<String>)>,
    pub present: Vec<KeyId>,
    pub absent: Vec<KeyId>,
}

/// What follows the leading `/`, split at each `/`: `/a/` is `a` and an empty segment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathPattern {
    pub segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    /// As written: neither decoded nor folded.
    Literal(String),
    /// `{name}`: any one segment that is not empty.
    Param(String),
}

impl Match {
    /// The keys that it names in `keys`, `present` and `absent`.
    pub(crate) fn key_ids(&self) -> impl Iterator<Item = KeyId> {
        let valued = self.keys.iter().map(|(id, _)| id);
        valued.chain(&self.present).chain(&self.absent).copied()
    }
}
