//! What a policy reads that the generated Envoy configuration does not supply. Left alone, such a
//! key would be absent from every request, and all callers would share one budget.

use std::fmt;

use weir_policy::KeySource;

use crate::{Deployment, upstream};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    Jwt { key: String },
    Peer { key: String },
    Metadata { key: String },
    Routes,
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Jwt { key } => write!(
                f,
                "the key `{key}` needs Envoy's jwt_authn filter ahead of Weir"
            ),
            Self::Peer { key } => write!(f, "the key `{key}` needs a listener with mutual TLS"),
            Self::Metadata { key } => write!(
                f,
                "the key `{key}` needs a filter ahead of Weir that sets it"
            ),
            Self::Routes => {
                let [grpc, default] = upstream::ROUTES;
                write!(
                    f,
                    "`route` needs routes of your own; the only ones here are `{grpc}` and `{default}`"
                )
            }
        }
    }
}

impl Deployment {
    pub fn needs(&self) -> Vec<Need> {
        let used = self
            .policy
            .keys_used()
            .into_iter()
            .map(|id| &self.policy.keys[id.0]);
        let before = &self.options.filters_before;
        let has_jwt = self.options.jwt.is_some() || before.has("jwt_authn");
        let has_peer = (self.options.tls.as_ref()).is_some_and(|tls| tls.client_ca.is_some());
        let needs = used.filter_map(|used| {
            let key = used.name.clone();
            match &used.source {
                KeySource::Jwt(_) if !has_jwt => Some(Need::Jwt { key }),
                KeySource::Peer if !has_peer => Some(Need::Peer { key }),
                KeySource::Route => Some(Need::Routes),
                KeySource::Attribute(path) => {
                    match &path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                        ["metadata", _, "envoy.filters.http.jwt_authn", ..] => {
                            (!has_jwt).then_some(Need::Jwt { key })
                        }
                        ["metadata" | "filter_state", ..] => {
                            before.filters.is_empty().then_some(Need::Metadata { key })
                        }
                        ["connection", name] if name.ends_with("certificate") => {
                            (!has_peer).then_some(Need::Peer { key })
                        }
                        _ => None,
                    }
                }
                _ => None,
            }
        });
        needs.collect()
    }
}
