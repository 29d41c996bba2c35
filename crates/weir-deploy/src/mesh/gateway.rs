//! Envoy Gateway's resources.

use serde_json::{Value, json};

use super::proxies::{MODULE_PATH, Proxies};
use super::resources::{Mesh, target_refs};
use crate::native::MODULE;
use crate::options::SYSTEM_CA;
use crate::plugin::ENVIRONMENT;
use crate::{Endpoint, FILTER, forwarded, ledger, yaml};

const VERSION: &str = "gateway.envoyproxy.io/v1alpha1";

#[derive(Default)]
pub struct Gateway {
    /// The filter's OCI image, without a scheme.
    pub image: String,
    /// Whether the native module takes its place.
    pub is_native: bool,
    /// What is limited, or with `route`, the Gateway that serves it.
    pub gateway: Option<String>,
    pub route: Option<Route>,
    /// Needed for the ledger's cluster if the class merges its gateways.
    pub class: Option<String>,
    pub trusted_hops: Option<u32>,
    pub ledgers: Vec<Endpoint>,
    /// The text of a PEM file, trusted in place of the proxies' own authorities.
    pub ledger_ca: Option<String>,
    /// The gateway's `EnvoyProxy`.
    pub proxies: Option<Proxies>,
}

pub enum Route {
    Http(String),
    Grpc(String),
}

impl Gateway {
    pub fn yaml(&self, mesh: &Mesh) -> Result<String, String> {
        let name = mesh.name()?;
        let targets = match &self.route {
            Some(Route::Http(route)) => target_refs("HTTPRoute", route),
            Some(Route::Grpc(route)) => target_refs("GRPCRoute", route),
            None => self.gateway_refs("the export")?,
        };
        let proxies = self.proxies.as_ref().ok_or_else(|| self.missing_proxy())?;
        let merges_gateways = proxies.envoy_proxy()?["spec"]["mergeGateways"] == true;
        if self.is_native {
            mesh.expect_no_claims()?;
            (proxies.clone().for_module(MODULE_PATH)?).check(mesh.variables())?;
        } else {
            proxies.check(mesh.variables())?;
        }

        let cluster = self.ledger_cluster(mesh, &name)?;
        let wasm = json!({
            "name": name,
            "code": { "type": "Image", "image": { "url": self.image } },
            "config": mesh.policy_with_cluster(cluster.as_deref()),
            "failOpen": false,
            "env": { "hostKeys": ENVIRONMENT },
        });
        let module = json!({ "name": MODULE, "filterName": FILTER, "config": wasm["config"] });
        let spec = match self.is_native {
            true => json!({ "targetRefs": targets, "dynamicModule": [module] }),
            false => json!({ "targetRefs": targets, "wasm": [wasm] }),
        };
        let mut resources = vec![mesh.resource(VERSION, "EnvoyExtensionPolicy", spec)?];
        if let Some(hops) = self.trusted_hops {
            resources.push(mesh.resource(VERSION, "ClientTrafficPolicy", self.address(hops)?)?);
        }
        if let Some(cluster) = cluster {
            let spec = self.cluster_patch(&cluster, merges_gateways)?;
            resources.push(mesh.resource(VERSION, "EnvoyPatchPolicy", spec)?);
        }
        Ok(yaml::documents(&[], &resources))
    }

    fn gateway_refs(&self, user: &str) -> Result<Value, String> {
        let name = self.gateway.as_ref();
        let name = name.ok_or_else(|| format!("{user} needs --gateway NAME"))?;
        Ok(target_refs("Gateway", name))
    }

    fn missing_proxy(&self) -> String {
        let gateway = self.gateway.as_deref().unwrap_or("GATEWAY");
        let reference = r#"{"group":"gateway.envoyproxy.io","kind":"EnvoyProxy","name":"weir"}"#;
        format!(
            "unless its EnvoyProxy says otherwise, Envoy Gateway authorises a request after Weir, so \
             a stranger could spend a limit. Pass the EnvoyProxy in the `parametersRef` of the \
             Gateway, or else of its class, as --proxies FILE, to have that checked:\n  \
             kubectl get envoyproxy NAME -o yaml > proxies.yaml\n\
             If neither has one, make one first:\n  \
             echo '{{\"apiVersion\":\"{VERSION}\",\"kind\":\"EnvoyProxy\",\"metadata\":{{\"name\":\"weir\"}},\"spec\":{{}}}}' | kubectl apply -f -\n  \
             kubectl patch gateway {gateway} --type merge -p '{{\"spec\":{{\"infrastructure\":{{\"parametersRef\":{reference}}}}}}}'"
        )
    }

    /// The cluster to add, since Envoy Gateway makes none for a filter's calls. Each policy has its own.
    fn ledger_cluster(&self, mesh: &Mesh, name: &str) -> Result<Option<String>, String> {
        match mesh.ledger_cluster() {
            Some(cluster) if !self.ledgers.is_empty() => Ok(Some(format!("{name}/{cluster}"))),
            // Such as `httproute/NAMESPACE/NAME/rule/0`, which Envoy Gateway does make.
            Some(cluster) if !cluster.contains('/') => Err(format!(
                "Envoy Gateway has no cluster `{cluster}`; to add one, pass \
                 --ledger weir-ledger.NAMESPACE.svc.cluster.local:9903"
            )),
            _ => Ok(None),
        }
    }

    fn cluster_patch(&self, name: &str, merges_gateways: bool) -> Result<Value, String> {
        let targets = match (merges_gateways, &self.class) {
            (false, _) => self.gateway_refs("the ledger's cluster")?,
            (true, Some(class)) => target_refs("GatewayClass", class),
            (true, None) => {
                return Err(
                    "with `mergeGateways`, only a whole class can be given the ledger's \
                     cluster; pass --gateway-class NAME"
                        .to_owned(),
                );
            }
        };
        let authorities = match &self.ledger_ca {
            Some(pem) => json!({ "inline_string": pem }),
            None => json!({ "filename": SYSTEM_CA }),
        };
        let cluster = ledger::cluster(name, &self.ledgers, &authorities);
        Ok(json!({
            "targetRef": targets[0],
            "type": "JSONPatch",
            "jsonPatches": [{
                "type": "type.googleapis.com/envoy.config.cluster.v3.Cluster",
                "name": name,
                "operation": { "op": "add", "path": "", "value": cluster },
            }],
        }))
    }

    /// Makes the gateway take the client's address from behind `trusted_hops` proxies.
    fn address(&self, trusted_hops: u32) -> Result<Value, String> {
        let header =
            json!({ "name": forwarded::HEADER, "value": forwarded::bare_client(trusted_hops) });
        Ok(json!({
            "targetRefs": self.gateway_refs("--trusted-hops")?,
            "clientIPDetection": { "xForwardedFor": { "numTrustedHops": trusted_hops } },
            "headers": { "earlyRequestHeaders": { "set": [header] } },
        }))
    }
}
