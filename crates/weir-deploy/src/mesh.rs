//! Kubernetes resources that load the filter into Istio's or Envoy Gateway's proxies.

use serde_json::{Value, json};
use weir_policy::{Diagnostic, KeySource};

use crate::plugin::ENVIRONMENT;
use crate::proto::{MANAGER, MANAGER_CONFIG, typed};
use crate::{Endpoint, forwarded, json, ledger, yaml};

const GATEWAY_API: &str = "gateway.networking.k8s.io";
const PLACEHOLDER_IMAGE: &str = concat!(
    "registry.example.com/weir-filter:",
    env!("CARGO_PKG_VERSION")
);

pub struct Mesh {
    /// The filter's OCI image, without a scheme.
    pub image: String,
    pub namespace: Option<String>,
    name: String,
    /// As the mesh hands it to the filter.
    pub policy: Value,
    /// The cluster that the policy's `fleet` names.
    pub ledger_cluster: Option<String>,
    /// Whether the policy relies on the client's address.
    pub reads_ip: bool,
}

pub enum IstioTarget {
    /// Requests into the sidecars with a label, or into all of the namespace's.
    Sidecars(Option<(String, String)>),
    /// An ingress gateway, by its label.
    Ingress((String, String)),
    /// A gateway or waypoint of the Gateway API, by its name.
    Gateway(String),
}

pub enum GatewayTarget {
    Gateway(String),
    HttpRoute(String),
    GrpcRoute(String),
}

impl Mesh {
    pub fn new(text: &str) -> Result<Self, Vec<Diagnostic>> {
        let checked = weir_policy::parse(text)?;
        let reads_ip =
            (checked.keys_used().iter()).any(|id| checked.keys[id.0].source == KeySource::Ip);
        let name = checked.name.unwrap_or_default();
        let mut policy = json::from_yaml(&weir_yaml::tree(text, "policy")?, "");
        let resource = format!("weir-{}", name.to_ascii_lowercase().replace('_', "-"));
        // Otherwise stats would be named after the plugin, whose name the mesh makes up.
        if name.is_empty() {
            policy["name"] = crate::FILTER.into();
        }
        let name = resource.trim_end_matches('-').to_owned();
        Ok(Self {
            image: PLACEHOLDER_IMAGE.to_owned(),
            namespace: None,
            name,
            policy,
            ledger_cluster: checked.fleet.map(|fleet| fleet.cluster),
            reads_ip,
        })
    }

    pub fn istio_yaml(&self, target: &IstioTarget) -> String {
        let environment = ENVIRONMENT.map(|name| json!({ "name": name, "valueFrom": "HOST" }));
        let mut spec = json!({
            "url": format!("oci://{}", self.image),
            // After authentication and authorisation, so that keys have been verified.
            "phase": "STATS",
            "failStrategy": "FAIL_RELOAD",
            "pluginConfig": self.policy,
            "vmConfig": { "env": environment },
        });
        if let IstioTarget::Sidecars(Some((label, value))) | IstioTarget::Ingress((label, value)) =
            target
        {
            spec["selector"] = json!({ "matchLabels": { label: value } });
        }
        match target {
            // Without this, a workload's own calls would be limited too.
            IstioTarget::Sidecars(_) => spec["match"] = json!([{ "mode": "SERVER" }]),
            IstioTarget::Gateway(name) => spec["targetRefs"] = target_refs("Gateway", name),
            IstioTarget::Ingress(_) => {}
        }
        self.resource("extensions.istio.io/v1alpha1", "WasmPlugin", spec)
    }

    /// Makes an Istio gateway take the client's address from behind `trusted_hops` proxies. `None`
    /// for sidecars, which cannot tell whether a proxy or the caller wrote it.
    pub fn istio_address_yaml(&self, target: &IstioTarget, trusted_hops: u32) -> Option<String> {
        let manager = json!({
            "xff_num_trusted_hops": trusted_hops,
            "early_header_mutation_extensions": forwarded::mutations(trusted_hops),
        });
        let mut spec = json!({
            "configPatches": [{
                "applyTo": "NETWORK_FILTER",
                "match": {
                    "context": "GATEWAY",
                    "listener": { "filterChain": { "filter": { "name": MANAGER } } },
                },
                "patch": { "operation": "MERGE", "value": { "typed_config": typed(MANAGER_CONFIG, manager) } },
            }],
        });
        match target {
            IstioTarget::Sidecars(_) => return None,
            IstioTarget::Ingress((label, value)) => {
                spec["workloadSelector"] = json!({ "labels": { label: value } });
            }
            IstioTarget::Gateway(name) => spec["targetRefs"] = target_refs("Gateway", name),
        }
        Some(self.resource("networking.istio.io/v1alpha3", "EnvoyFilter", spec))
    }

    /// Makes a gateway of Envoy Gateway take the client's address from behind `trusted_hops` proxies.
    pub fn gateway_address_yaml(&self, gateway: &str, trusted_hops: u32) -> String {
        let header =
            json!({ "name": forwarded::HEADER, "value": forwarded::bare_client(trusted_hops) });
        let spec = json!({
            "targetRefs": target_refs("Gateway", gateway),
            "clientIPDetection": { "xForwardedFor": { "numTrustedHops": trusted_hops } },
            "headers": { "earlyRequestHeaders": { "set": [header] } },
        });
        self.resource(
            "gateway.envoyproxy.io/v1alpha1",
            "ClientTrafficPolicy",
            spec,
        )
    }

    pub fn gateway_yaml(&self, target: &GatewayTarget) -> String {
        let targets = match target {
            GatewayTarget::Gateway(name) => target_refs("Gateway", name),
            GatewayTarget::HttpRoute(name) => target_refs("HTTPRoute", name),
            GatewayTarget::GrpcRoute(name) => target_refs("GRPCRoute", name),
        };
        let wasm = json!({
            "name": self.name,
            "code": { "type": "Image", "image": { "url": self.image } },
            "config": self.policy,
            "failOpen": false,
            "env": { "hostKeys": ENVIRONMENT },
        });
        let spec = json!({ "targetRefs": targets, "wasm": [wasm] });
        self.resource(
            "gateway.envoyproxy.io/v1alpha1",
            "EnvoyExtensionPolicy",
            spec,
        )
    }

    /// Adds the ledgers' cluster to a gateway, since Envoy Gateway makes none for a filter's calls.
    /// `None` if the policy has no fleet.
    pub fn gateway_ledger_yaml(&self, gateway: &str, ledgers: &[Endpoint]) -> Option<String> {
        let name = self.ledger_cluster.as_ref()?;
        let spec = json!({
            "targetRef": target_refs("Gateway", gateway)[0],
            "type": "JSONPatch",
            "jsonPatches": [{
                "type": "type.googleapis.com/envoy.config.cluster.v3.Cluster",
                "name": name,
                "operation": { "op": "add", "path": "", "value": ledger::cluster(name, ledgers) },
            }],
        });
        Some(self.resource("gateway.envoyproxy.io/v1alpha1", "EnvoyPatchPolicy", spec))
    }

    fn resource(&self, version: &str, kind: &str, spec: Value) -> String {
        let mut metadata = json!({ "name": self.name });
        if let Some(namespace) = &self.namespace {
            metadata["namespace"] = namespace.as_str().into();
        }
        yaml::document(
            &[],
            &json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec }),
        )
    }
}

fn target_refs(kind: &str, name: &str) -> Value {
    json!([{ "group": GATEWAY_API, "kind": kind, "name": name }])
}
