//! What the exports for both meshes share.

use serde_json::{Value, json};
use weir_policy::{Diagnostic, KeySource, Policy};

use crate::{DIGEST_KEY, FILTER, LEDGER_TOKEN, json};

pub struct Mesh {
    pub namespace: Option<String>,
    /// As the mesh hands it to the filter.
    pub policy: Value,
    checked: Policy,
}

impl Mesh {
    pub fn new(text: &str) -> Result<Self, Vec<Diagnostic>> {
        Ok(Self {
            namespace: None,
            checked: weir_policy::parse(text)?,
            policy: json::from_yaml(&weir_yaml::tree(text, "policy")?, ""),
        })
    }

    /// The variables without which the filter rejects this policy, or the ledger its calls.
    pub fn variables(&self) -> &'static [&'static str] {
        let names_digests = !self.checked.keys_matched_by_digest().is_empty();
        match (&self.checked.fleet, names_digests) {
            (Some(_), _) => &[DIGEST_KEY, LEDGER_TOKEN],
            (None, true) => &[DIGEST_KEY],
            (None, false) => &[],
        }
    }

    /// The cluster that the policy's `fleet` names.
    pub fn ledger_cluster(&self) -> Option<&str> {
        Some(&self.checked.fleet.as_ref()?.cluster)
    }

    pub(super) fn policy_with_cluster(&self, cluster: Option<&str>) -> Value {
        let mut policy = self.policy.clone();
        if let Some(cluster) = cluster {
            policy["fleet"]["cluster"] = cluster.into();
        }
        policy
    }

    pub(super) fn reads_address(&self) -> bool {
        let used = self.checked.keys_used();
        used.iter().any(|id| match &self.checked.keys[id.0].source {
            KeySource::Attribute(path) => path == &["source", "address"],
            source => *source == KeySource::Ip,
        })
    }

    pub fn checked(&self) -> &Policy {
        &self.checked
    }

    /// The native module reads claims through a filter that a mesh does not add.
    pub(super) fn expect_no_claims(&self) -> Result<(), String> {
        let reads_claim = |source: &KeySource| match source {
            KeySource::Attribute(path) => {
                path.iter().any(|it| it == "envoy.filters.http.jwt_authn")
            }
            source => matches!(source, KeySource::Jwt(_)),
        };
        let mut used = (self.checked.keys_used().into_iter()).map(|id| &self.checked.keys[id.0]);
        match used.find(|key| reads_claim(&key.source)) {
            None => Ok(()),
            Some(key) => Err(format!(
                "the key `{}` reads a claim, which Envoy Gateway does not show a native module; \
                 key on a header from the SecurityPolicy's `claimToHeaders`, or leave out --native",
                key.name
            )),
        }
    }

    /// Of each resource.
    pub(super) fn name(&self) -> Result<String, String> {
        let name = self.checked.name.as_ref().ok_or(
            "give the policy a `name`, such as `name: shop`: two policies without one would \
             replace each other, or share their budgets",
        )?;
        Ok(match name.as_str() {
            FILTER => FILTER.to_owned(),
            name => format!("weir-{}", name.to_ascii_lowercase().replace('_', "-"))
                .trim_end_matches('-')
                .to_owned(),
        })
    }

    pub(super) fn resource(&self, version: &str, kind: &str, spec: Value) -> Result<Value, String> {
        let mut metadata = json!({ "name": self.name()? });
        if let Some(namespace) = &self.namespace {
            metadata["namespace"] = namespace.as_str().into();
        }
        Ok(json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec }))
    }
}

pub(super) fn target_refs(kind: &str, name: &str) -> Value {
    json!([{ "group": "gateway.networking.k8s.io", "kind": kind, "name": name }])
}
