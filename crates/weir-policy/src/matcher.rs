//! Conditions on a request.

use ipnet::IpNet;

use crate::{KeyId, PathPattern, TextPattern};

/// Every list that is not empty must hold; within a list, any entry will do, except that every
/// key in `keys`, `present` and `absent` counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Match {
    /// Upper case. `HEAD` has been added where `GET` stands for it.
    pub methods: Vec<String>,
    /// Lower case, without a port; may start with `*.`.
    pub hosts: Vec<String>,
    pub paths: Vec<PathPattern>,
    /// Without a trailing empty segment, so `/` has no segments.
    pub prefixes: Vec<PathPattern>,
    pub routes: Vec<TextPattern>,
    pub ips: Vec<IpNet>,
    /// Each key must have one of its values.
    pub keys: Vec<(KeyId, Vec<TextPattern>)>,
    pub present: Vec<KeyId>,
    pub absent: Vec<KeyId>,
}

impl Match {
    /// The keys that it names in `keys`, `present` and `absent`.
    pub(crate) fn key_ids(&self) -> impl Iterator<Item = KeyId> {
        let valued = self.keys.iter().map(|(id, _)| id);
        valued.chain(&self.present).chain(&self.absent).copied()
    }
}
