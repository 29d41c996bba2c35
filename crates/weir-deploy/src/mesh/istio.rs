//! Istio's resources.

use serde_json::{Value, json};

use super::proxies::{Proxies, SELECTS_LEDGER};
use super::resources::{Mesh, target_refs};
use crate::kubernetes::LEDGER_LABEL;
use crate::plugin::ENVIRONMENT;
use crate::proto::{MANAGER, MANAGER_CONFIG, typed};
use crate::{Endpoint, forwarded, yaml};

pub struct Istio {
    /// The filter's OCI image, without a scheme.
    pub image: String,
    pub target: IstioTarget,
    pub trusted_hops: Option<u32>,
    /// The ledger's Service.
    pub ledger: Option<Endpoint>,
    /// Needed if the policy needs variables.
    pub proxies: Option<Proxies>,
}

pub enum IstioTarget {
    /// Requests into the sidecars with a label, or into all of the namespace's.
    Sidecars(Option<(String, String)>),
    /// An ingress gateway, by its label.
    Ingress((String, String)),
    /// A gateway of the Gateway API, by its name.
    Gateway(String),
    Waypoint(String),
}

impl Istio {
    pub fn yaml(&self, mesh: &Mesh) -> Result<String, String> {
        mesh.name()?;
        self.check_address(mesh)?;
        self.check_selector(mesh)?;
        let cluster = self.ledger_cluster(mesh)?;
        self.check_environment(mesh)?;
        let mut resources = vec![self.plugin(mesh, cluster.as_deref())?];
        resources.extend(self.envoy_filter(mesh, cluster.as_deref())?);
        Ok(yaml::documents(&[], &resources))
    }

    /// Whether the proxy is inside the mesh, where Istio takes the caller's word for its address.
    fn is_internal(&self) -> bool {
        match &self.target {
            IstioTarget::Sidecars(_) | IstioTarget::Waypoint(_) => true,
            IstioTarget::Ingress(_) => false,
            // A waypoint is a Gateway too, and `waypoint` is the name that istioctl gives one.
            IstioTarget::Gateway(name) => {
                (self.proxies.as_ref()).map_or(name.contains("waypoint"), Proxies::is_waypoint)
            }
        }
    }

    fn check_address(&self, mesh: &Mesh) -> Result<(), String> {
        let problem = match self.is_internal() {
            true if mesh.reads_address() => {
                "the policy reads the caller's address, which a sidecar or waypoint takes from \
                 X-Forwarded-For, so a caller could choose its own; use `peer` in place of `ip`, \
                 or limit at the edge with --ingress or --gateway"
            }
            true if self.trusted_hops.is_some() => {
                "--trusted-hops is for the edge: it needs --ingress or --gateway, and no waypoint"
            }
            _ => return Ok(()),
        };
        Err(problem.to_owned())
    }

    fn check_selector(&self, mesh: &Mesh) -> Result<(), String> {
        let may_select_ledger = match &self.target {
            IstioTarget::Sidecars(None) => mesh.ledger_cluster().is_some(),
            IstioTarget::Sidecars(Some((label, value))) => (&**label, &**value) == LEDGER_LABEL,
            _ => false,
        };
        match may_select_ledger {
            true => Err(SELECTS_LEDGER.to_owned()),
            false => Ok(()),
        }
    }

    /// Istio names a cluster after its Service.
    fn ledger_cluster(&self, mesh: &Mesh) -> Result<Option<String>, String> {
        const REMEDY: &str = "pass --ledger weir-ledger.NAMESPACE.svc.cluster.local:9903";
        match (mesh.ledger_cluster(), &self.ledger) {
            (None, _) => Ok(None),
            (Some(name), None) if name.starts_with("outbound|") => Ok(Some(name.to_owned())),
            (Some(name), None) => Err(format!(
                "Istio has no cluster `{name}`, but one for each Service; {REMEDY}"
            )),
            (_, Some(ledger)) if ledger.is_tls => Err(format!(
                "in Istio, the mesh encrypts the calls to the ledger; {REMEDY}"
            )),
            (_, Some(Endpoint { host, port, .. })) => {
                let host = host.trim_end_matches('.');
                let is_address = host.parse::<std::net::IpAddr>().is_ok();
                if is_address || host.matches('.').count() < 2 || host.ends_with(".svc") {
                    return Err(format!("Istio knows a Service by its whole name; {REMEDY}"));
                }
                Ok(Some(format!("outbound|{port}||{host}")))
            }
        }
    }

    fn check_environment(&self, mesh: &Mesh) -> Result<(), String> {
        let variables = mesh.variables();
        let Some(proxies) = &self.proxies else {
            let resource = match &self.target {
                IstioTarget::Gateway(name) | IstioTarget::Waypoint(name) => {
                    format!("gateways.gateway.networking.k8s.io {name}")
                }
                IstioTarget::Ingress((label, value))
                | IstioTarget::Sidecars(Some((label, value))) => {
                    format!("deployments -l {label}={value}")
                }
                IstioTarget::Sidecars(None) => "deployments".to_owned(),
            };
            return match variables {
                [] => Ok(()),
                _ => Err(format!(
                    "a proxy without {} would answer 500 to everything. Pass what defines the \
                     proxies as --proxies FILE, to have that checked:\n  \
                     kubectl get {resource} -o yaml > proxies.yaml",
                    variables.join(" and ")
                )),
            };
        };
        match &self.target {
            IstioTarget::Gateway(name) | IstioTarget::Waypoint(name) => {
                proxies.expect_gateway(name)?;
            }
            IstioTarget::Ingress(label) => proxies.expect_workloads(Some(label))?,
            IstioTarget::Sidecars(label) => proxies.expect_workloads(label.as_ref())?,
        }
        proxies.check(variables)
    }

    fn plugin(&self, mesh: &Mesh, cluster: Option<&str>) -> Result<Value, String> {
        let environment = ENVIRONMENT.map(|name| json!({ "name": name, "valueFrom": "HOST" }));
        let mut spec = json!({
            "url": format!("oci://{}", self.image),
            // After authentication and authorisation, so that keys have been verified.
            "phase": "STATS",
            "failStrategy": "FAIL_RELOAD",
            "pluginConfig": mesh.policy_with_cluster(cluster),
            "vmConfig": { "env": environment },
        });
        self.aim(&mut spec, "selector", "matchLabels");
        if matches!(self.target, IstioTarget::Sidecars(_)) {
            // Without this, a workload's own calls would be limited too.
            spec["match"] = json!([{ "mode": "SERVER" }]);
        }
        mesh.resource("extensions.istio.io/v1alpha1", "WasmPlugin", spec)
    }

    /// What a gateway or waypoint needs besides the plugin, if anything.
    fn envoy_filter(&self, mesh: &Mesh, cluster: Option<&str>) -> Result<Option<Value>, String> {
        let is_needed = cluster.is_some() || self.trusted_hops.is_some();
        if !is_needed || matches!(self.target, IstioTarget::Sidecars(_)) {
            return Ok(None);
        }
        let mut spec = json!({});
        self.aim(&mut spec, "workloadSelector", "labels");
        if let Some(hops) = self.trusted_hops {
            spec["configPatches"] = json!([address_patch(hops)]);
        }
        let mut resource = mesh.resource("networking.istio.io/v1alpha3", "EnvoyFilter", spec)?;
        // A waypoint, and some gateways, get clusters only for the Services that something refers to.
        if let Some(service) = cluster.and_then(|name| name.rsplit('|').next()) {
            resource["metadata"]["annotations"] =
                json!({ "envoyfilter.istio.io/referenced-services": service });
        }
        Ok(Some(resource))
    }

    /// Each kind of resource has its own words for a selector.
    fn aim(&self, spec: &mut Value, selector: &str, labels: &str) {
        match &self.target {
            IstioTarget::Sidecars(None) => {}
            IstioTarget::Sidecars(Some((label, value))) | IstioTarget::Ingress((label, value)) => {
                spec[selector] = json!({ labels: { label: value } });
            }
            IstioTarget::Gateway(name) | IstioTarget::Waypoint(name) => {
                spec["targetRefs"] = target_refs("Gateway", name);
            }
        }
    }
}

/// Makes a gateway take the client's address from behind `trusted_hops` proxies.
fn address_patch(trusted_hops: u32) -> Value {
    let manager = json!({
        "xff_num_trusted_hops": trusted_hops,
        "early_header_mutation_extensions": forwarded::mutations(trusted_hops),
    });
    json!({
        "applyTo": "NETWORK_FILTER",
        "match": {
            "context": "GATEWAY",
            "listener": { "filterChain": { "filter": { "name": MANAGER } } },
        },
        "patch": { "operation": "MERGE", "value": { "typed_config": typed(MANAGER_CONFIG, manager) } },
    })
}
