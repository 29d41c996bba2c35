//! The user's own resources that define a mesh's proxies, and what Weir needs added to them.
//!
//! These must be applied, and their pods replaced, before a policy is. So they are an export of their
//! own, and the policy's export only checks them.

use serde_json::{Value, json};

use crate::kubernetes::{SECRET, secret_variable};
use crate::native::MODULE;
use crate::yaml;

const WORKLOADS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];
const ISTIO_CONTAINER: &str = "istio-proxy";
const WASM: &str = "envoy.filters.http.wasm";
const DYNAMIC_MODULES: &str = "envoy.filters.http.dynamic_modules";
const RBAC: &str = "envoy.filters.http.rbac";
pub(super) const SELECTS_LEDGER: &str = "the ledger's own sidecar would be limited too, and refuse \
    the calls for leases; pass --workload with a label that the ledger's pods lack";

/// Where the proxies' pods have the native module, unless the user says otherwise.
pub const MODULE_PATH: &str = "/usr/local/lib/libweir.so";

/// The resources, and the native module's path if they are to load that.
#[derive(Clone)]
pub struct Proxies(Vec<Value>, Option<String>);

impl Proxies {
    /// From manifests, or from what `kubectl get -o yaml` prints.
    pub fn read(text: &str) -> Result<Self, String> {
        let listed = |document: Value| {
            document["items"]
                .as_array()
                .cloned()
                .unwrap_or(vec![document])
        };
        let resources = yaml::read(text)?.into_iter().flat_map(listed);
        let proxies = Self(
            resources.filter(|it| it["kind"].is_string()).collect(),
            None,
        );
        let kinds = [&WORKLOADS[..], &["Gateway", "EnvoyProxy"]].concat();
        match proxies.of_kind(&kinds).count() {
            0 => Err(format!("it holds none of {}", kinds.join(", "))),
            _ => Ok(proxies),
        }
    }

    /// Prepares them for the native module at this path. Only Envoy Gateway can load one.
    pub fn for_module(self, path: &str) -> Result<Self, String> {
        if self.of_kind(&["EnvoyProxy"]).count() == 0 {
            return Err("--native needs an EnvoyProxy: Istio cannot load a native module".into());
        }
        Ok(Self(self.0, Some(path.to_owned())))
    }

    /// All that was read, with `variables` taken from the Secret of this name.
    pub fn yaml(mut self, variables: &[&str], secret: &str) -> Result<String, String> {
        self.prepare(&mut Additions::new(variables, secret))?;
        self.0.iter_mut().for_each(forget_server_fields);
        let note = format!(
            "The Secret `{secret}` must hold {}, in the namespace where the proxies' pods run.",
            variables.join(" and ")
        );
        let notes = Vec::from_iter((!variables.is_empty()).then_some(note));
        Ok(yaml::documents(&notes, &self.0))
    }

    /// Fails unless [`Self::yaml`] would add nothing.
    pub(super) fn check(&self, variables: &[&str]) -> Result<(), String> {
        let mut additions = Additions::new(variables, SECRET);
        self.clone().prepare(&mut additions)?;
        additions.made.sort_unstable();
        additions.made.dedup();
        match &additions.made[..] {
            [] => Ok(()),
            missing => Err(format!(
                "the proxies lack {}. Apply what `weir export proxies POLICY FILE{}` prints, wait \
                 until it has reached every pod, and pass that as --proxies",
                missing.join(" and "),
                if self.1.is_some() { " --native" } else { "" }
            )),
        }
    }

    pub(super) fn envoy_proxy(&self) -> Result<&Value, String> {
        match Vec::from_iter(self.of_kind(&["EnvoyProxy"]))[..] {
            [only] => Ok(only),
            _ => Err(
                "--proxies must hold one EnvoyProxy: that of the Gateway, or else of its class"
                    .into(),
            ),
        }
    }

    pub(super) fn expect_gateway(&self, name: &str) -> Result<(), String> {
        let found = self
            .of_kind(&["Gateway"])
            .find(|it| it["metadata"]["name"] == name);
        found
            .map(drop)
            .ok_or(format!("--proxies holds no Gateway `{name}`"))
    }

    pub(super) fn expect_workloads(&self, label: Option<&(String, String)>) -> Result<(), String> {
        let is_selected = |workload: &&Value| {
            let labels = &workload["spec"]["template"]["metadata"]["labels"];
            label.is_none_or(|(name, value)| labels[name] == *value)
        };
        let selected = Vec::from_iter(self.of_kind(&WORKLOADS).filter(is_selected));
        let problem = match selected[..] {
            [] => "--proxies holds no workload whose pods this export selects",
            _ if selected.iter().copied().any(runs_ledger) => SELECTS_LEDGER,
            _ => return Ok(()),
        };
        Err(problem.to_owned())
    }

    pub(super) fn is_waypoint(&self) -> bool {
        self.of_kind(&["Gateway"])
            .any(|it| class(it).contains("waypoint"))
    }

    fn of_kind(&self, kinds: &[&str]) -> impl Iterator<Item = &Value> {
        (self.0.iter()).filter(move |it| kinds.iter().any(|kind| it["kind"] == *kind))
    }

    fn prepare(&mut self, additions: &mut Additions<'_>) -> Result<(), String> {
        let has_envoy_proxy = self.of_kind(&["EnvoyProxy"]).count() > 0;
        let needs_variables = !additions.variables.is_empty();
        for index in 0..self.0.len() {
            let resource = &mut self.0[index];
            match resource["kind"].as_str().unwrap_or_default() {
                "EnvoyProxy" => additions.add_to_envoy_proxy(resource, self.1.as_deref())?,
                _ if has_envoy_proxy || !needs_variables => {}
                "Gateway" => self.prepare_gateway(index, additions)?,
                kind if WORKLOADS.contains(&kind) => {
                    // Istio's injector fills in a container that has this image.
                    let sidecar = json!({ "name": ISTIO_CONTAINER, "image": "auto" });
                    additions.add_to_pods(resource, sidecar)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Istio makes a Gateway's Deployment, and patches it from a ConfigMap that the Gateway names.
    fn prepare_gateway(
        &mut self,
        index: usize,
        additions: &mut Additions<'_>,
    ) -> Result<(), String> {
        let gateway = &mut self.0[index];
        let metadata = gateway["metadata"].clone();
        let name = metadata["name"].as_str().unwrap_or_default();
        let reference = at(gateway, &["spec", "infrastructure", "parametersRef"])?;
        if reference.is_null() {
            let name = format!("{name}-weir");
            *reference = json!({ "group": "", "kind": "ConfigMap", "name": name });
            let mut options =
                json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name } });
            if let Some(namespace) = metadata.get("namespace") {
                options["metadata"]["namespace"] = namespace.clone();
            }
            self.0.push(options);
        }
        let reference = self.0[index]["spec"]["infrastructure"]["parametersRef"].clone();
        let is_named = |it: &&mut Value| {
            it["kind"] == reference["kind"] && it["metadata"]["name"] == reference["name"]
        };
        let options = self.0.iter_mut().find(is_named).ok_or_else(|| {
            let [kind, options] = ["kind", "name"].map(|it| reference[it].as_str().unwrap_or_default());
            format!("the Gateway `{name}` has its settings in the {kind} `{options}`; add that to the file")
        })?;
        let text = at(options, &["data", "deployment"])?;
        let mut patch = yaml::read(text.as_str().unwrap_or_default())?
            .pop()
            .unwrap_or_default();
        additions.add_to_pods(&mut patch, json!({ "name": ISTIO_CONTAINER }))?;
        *text = yaml::document(&[], &patch).into();
        Ok(())
    }
}

struct Additions<'a> {
    variables: &'a [&'a str],
    secret: &'a str,
    /// What was missing, in words.
    made: Vec<String>,
}

impl<'a> Additions<'a> {
    fn new(variables: &'a [&'a str], secret: &'a str) -> Self {
        let made = Vec::new();
        Self {
            variables,
            secret,
            made,
        }
    }

    fn add_to_envoy_proxy(
        &mut self,
        proxy: &mut Value,
        module: Option<&str>,
    ) -> Result<(), String> {
        if let Some(path) = module {
            let allowed = list(proxy, &["spec", "dynamicModules"])?;
            if allowed.iter().all(|entry| entry["name"] != MODULE) {
                let source = json!({ "type": "Local", "local": { "path": path } });
                allowed.push(json!({ "name": MODULE, "source": source }));
                self.made.push(format!("`{MODULE}` in `dynamicModules`"));
            }
        }
        let weir = module.map_or(WASM, |_| DYNAMIC_MODULES);
        let order = list(proxy, &["spec", "filterOrder"])?;
        let wanted = json!({ "name": weir, "after": RBAC });
        if !order.contains(&wanted) && !order.contains(&json!({ "name": RBAC, "before": weir })) {
            let is_free = |name: &&str| order.iter().all(|position| position["name"] != *name);
            order.push(match [weir, RBAC].into_iter().find(is_free) {
                Some(free) if free == weir => wanted,
                Some(_) => json!({ "name": RBAC, "before": weir }),
                None => return Err(format!("`filterOrder` must have {weir} `after` {RBAC}")),
            });
            self.made
                .push("a `filterOrder` that puts Weir after authorisation".to_owned());
        }
        // Under the Host provider, Envoy inherits the environment of Envoy Gateway.
        if self.variables.is_empty() || proxy["spec"]["provider"]["type"] == "Custom" {
            return Ok(());
        }
        *at(proxy, &["spec", "provider", "type"])? = "Kubernetes".into();
        let pods = match proxy["spec"]["provider"]["kubernetes"].get("envoyDaemonSet") {
            Some(_) => "envoyDaemonSet",
            None => "envoyDeployment",
        };
        self.add_to_container(at(
            proxy,
            &["spec", "provider", "kubernetes", pods, "container"],
        )?)
    }

    /// `container` is added if the pods have none of its name.
    fn add_to_pods(&mut self, workload: &mut Value, container: Value) -> Result<(), String> {
        let pod = at(workload, &["spec", "template", "spec"])?;
        let place = |pod: &Value, field: &str| {
            (pod[field].as_array()?.iter()).position(|it| it["name"] == container["name"])
        };
        if let Some(index) = place(pod, "initContainers") {
            return self.add_to_container(&mut pod["initContainers"][index]);
        }
        let index = place(pod, "containers");
        let containers = list(pod, &["containers"])?;
        let index = index.unwrap_or_else(|| {
            containers.push(container);
            containers.len() - 1
        });
        self.add_to_container(&mut containers[index])
    }

    fn add_to_container(&mut self, container: &mut Value) -> Result<(), String> {
        let environment = list(container, &["env"])?;
        for name in self.variables {
            if environment.iter().all(|variable| variable["name"] != *name) {
                environment.push(secret_variable(name, self.secret));
                self.made.push((*name).to_owned());
            }
        }
        Ok(())
    }
}

fn runs_ledger(workload: &Value) -> bool {
    let containers = workload["spec"]["template"]["spec"]["containers"].as_array();
    containers.into_iter().flatten().any(|container| {
        let mut words = ["command", "args"]
            .into_iter()
            .filter_map(|field| container[field].as_array())
            .flatten();
        let is_weir = container["image"]
            .as_str()
            .is_some_and(|image| image.contains("weir"));
        is_weir && words.any(|word| word == "ledger")
    })
}

fn class(gateway: &Value) -> &str {
    gateway["spec"]["gatewayClassName"]
        .as_str()
        .unwrap_or_default()
}

/// The member at `path`, which is made if it is missing.
fn at<'a>(value: &'a mut Value, path: &[&str]) -> Result<&'a mut Value, String> {
    path.iter().try_fold(value, |parent, name| match parent {
        Value::Null | Value::Object(_) => Ok(&mut parent[name]),
        _ => Err(format!(
            "`{name}` cannot be set, as what holds it is no mapping"
        )),
    })
}

fn list<'a>(value: &'a mut Value, path: &[&str]) -> Result<&'a mut Vec<Value>, String> {
    let member = at(value, path)?;
    if member.is_null() {
        *member = json!([]);
    }
    (member.as_array_mut()).ok_or_else(|| format!("`{}` is no list", path.join(".")))
}

/// What the API server wrote would make the result stale, or be rejected.
fn forget_server_fields(resource: &mut Value) {
    let mut remove = |parent, names: &[&str]| {
        if let Some(Value::Object(fields)) = resource.pointer_mut(parent) {
            fields.retain(|name, _| !names.contains(&name.as_str()));
        }
    };
    remove("", &["status"]);
    remove(
        "/metadata",
        &[
            "creationTimestamp",
            "generation",
            "managedFields",
            "resourceVersion",
            "uid",
        ],
    );
    remove(
        "/metadata/annotations",
        &[
            "deployment.kubernetes.io/revision",
            "kubectl.kubernetes.io/last-applied-configuration",
        ],
    );
}
