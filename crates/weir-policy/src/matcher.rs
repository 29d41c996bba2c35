//! Conditions on a request.

use ipnet::IpNet;

use crate::{Key, KeyId, KeySource, PathPattern, TextPattern};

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
    /// Whether it has a condition on what is asked for, and not only on who asks.
    pub fn is_about_request(&self, keys: &[Key]) -> bool {
        self.keys_read(keys)
            .any(|id| keys[id.0].source.is_about_request())
    }

    /// Only its conditions on who asks.
    pub fn about_caller(&self, keys: &[Key]) -> Self {
        let is_kept = |id: &KeyId| !keys[id.0].source.is_about_request();
        Self {
            ips: self.ips.clone(),
            keys: self
                .keys
                .iter()
                .filter(|it| is_kept(&it.0))
                .cloned()
                .collect(),
            present: self.present.iter().copied().filter(is_kept).collect(),
            absent: self.absent.iter().copied().filter(is_kept).collect(),
            hosts: self.hosts.clone(),
            ..Self::default()
        }
    }

    /// A field such as `method` counts as its built-in key.
    pub(crate) fn keys_read(&self, keys: &[Key]) -> impl Iterator<Item = KeyId> {
        let fields = [
            (KeySource::Ip, self.ips.len()),
            (KeySource::Method, self.methods.len()),
            (KeySource::Host, self.hosts.len()),
            (KeySource::Path, self.paths.len() + self.prefixes.len()),
            (KeySource::Route, self.routes.len()),
        ];
        let built_in = (fields.into_iter().filter(|field| field.1 > 0))
            .filter_map(|field| keys.iter().position(|key| key.source == field.0).map(KeyId));
        let valued = self.keys.iter().map(|(id, _)| id);
        valued
            .chain(&self.present)
            .chain(&self.absent)
            .copied()
            .chain(built_in)
    }
}
