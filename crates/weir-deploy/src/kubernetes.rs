//! The resources that run a ledger in Kubernetes.

use serde_json::{Value, json};

use crate::{ADMIN_TOKEN, DIGEST_KEY, LEDGER_TOKEN, yaml};

/// The Secret that the proxies and the ledger share.
pub const SECRET: &str = "weir";
/// The Secret that only the ledger reads.
const OWN_SECRET: &str = "weir-ledger";
const NAME: &str = "weir-ledger";
pub(crate) const LEDGER_LABEL: (&str, &str) = ("app.kubernetes.io/name", NAME);
const PORT: u16 = 9903;
/// The image's user.
const USER: u32 = 65_532;

pub struct KubernetesLedger {
    /// The image of `weir`.
    pub image: String,
    pub namespace: Option<String>,
    /// A URL. If `None`, the store is a file on a volume.
    pub store: Option<String>,
    /// A Secret of the type `kubernetes.io/tls`.
    pub tls_secret: Option<String>,
    /// Further flags of `weir ledger`.
    pub flags: Vec<String>,
}

impl KubernetesLedger {
    pub fn yaml(&self) -> String {
        let namespace = self.namespace.as_ref().map(|name| format!(" -n {name}"));
        let create = |secret, variables: &[&str]| {
            let random = |name| format!(" --from-literal={name}=$(openssl rand -hex 16)");
            let values = String::from_iter(variables.iter().map(random));
            let namespace = namespace.as_deref().unwrap_or_default();
            format!("  kubectl{namespace} create secret generic {secret}{values}")
        };
        let notes = [
            "Weir's ledger. Its pods start once these Secrets exist. Make them once, and keep a copy:".to_owned(),
            create(SECRET, &[DIGEST_KEY, LEDGER_TOKEN]),
            create(OWN_SECRET, &[ADMIN_TOKEN]),
            format!("Each key of the Secret `{OWN_SECRET}`, such as WEIR_STORE_PASSWORD, becomes a variable."),
        ];
        let mut resources = vec![self.service()];
        match self.store {
            None => resources.push(self.stateful_set()),
            Some(_) => resources.extend([self.deployment(), self.disruption_budget()]),
        }
        yaml::documents(&notes, &resources)
    }

    fn service(&self) -> Value {
        // Istio reads the protocol from the name of the port.
        let protocol = if self.tls_secret.is_some() {
            "https"
        } else {
            "http"
        };
        let spec = json!({
            "selector": labels(),
            "ports": [{ "name": protocol, "port": PORT, "targetPort": "ledger" }],
        });
        let mut service = self.resource("v1", "Service", spec);
        // A waypoint that runs Weir would otherwise limit the calls for leases.
        service["metadata"]["labels"]["istio.io/use-waypoint"] = "none".into();
        service
    }

    /// A file has one ledger. The claim outlasts the StatefulSet.
    fn stateful_set(&self) -> Value {
        let claim = json!({
            "metadata": { "name": "store" },
            "spec": { "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "10Gi" } } },
        });
        let spec = json!({
            "serviceName": NAME,
            "replicas": 1,
            "selector": { "matchLabels": labels() },
            "template": self.pod(),
            "volumeClaimTemplates": [claim],
        });
        self.resource("apps/v1", "StatefulSet", spec)
    }

    fn deployment(&self) -> Value {
        let selector = json!({ "matchLabels": labels() });
        let mut pod = self.pod();
        pod["spec"]["topologySpreadConstraints"] = json!([{
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": selector,
        }]);
        let spec = json!({ "replicas": 2, "selector": selector, "template": pod });
        self.resource("apps/v1", "Deployment", spec)
    }

    fn disruption_budget(&self) -> Value {
        let spec = json!({ "maxUnavailable": 1, "selector": { "matchLabels": labels() } });
        self.resource("policy/v1", "PodDisruptionBudget", spec)
    }

    fn pod(&self) -> Value {
        let store = self.store.as_deref().unwrap_or("/var/lib/weir/ledger.redb");
        let mut args = vec![
            "ledger".to_owned(),
            format!("--listen=0.0.0.0:{PORT}"),
            format!("--store={store}"),
        ];
        let (mut mounts, mut volumes, mut scheme) = (Vec::new(), Vec::new(), "HTTP");
        if self.store.is_none() {
            mounts.push(json!({ "name": "store", "mountPath": "/var/lib/weir" }));
        }
        if let Some(secret) = &self.tls_secret {
            args.extend(
                [
                    "--tls-cert=/etc/weir/tls/tls.crt",
                    "--tls-key=/etc/weir/tls/tls.key",
                ]
                .map(String::from),
            );
            mounts.push(json!({ "name": "tls", "mountPath": "/etc/weir/tls", "readOnly": true }));
            volumes.push(json!({ "name": "tls", "secret": { "secretName": secret } }));
            scheme = "HTTPS";
        }
        // Kubernetes would read `$(NAME)` as a variable.
        args.extend(self.flags.iter().map(|flag| flag.replace('$', "$$")));
        let health = json!({ "path": "/healthz", "port": "ledger", "scheme": scheme });
        let container = json!({
            "name": "ledger",
            "image": self.image,
            "args": args,
            "env": ([DIGEST_KEY, LEDGER_TOKEN].map(|name| secret_variable(name, SECRET))),
            "envFrom": [{ "secretRef": { "name": OWN_SECRET } }],
            "ports": [{ "name": "ledger", "containerPort": PORT }],
            // After a crash, the whole file is checked first.
            "startupProbe": { "httpGet": health, "periodSeconds": 1, "failureThreshold": 900 },
            "readinessProbe": { "httpGet": health, "periodSeconds": 2, "failureThreshold": 2 },
            // Not /healthz: a restart does not cure a store that is down.
            "livenessProbe": {
                "httpGet": { "path": "/metrics", "port": "ledger", "scheme": scheme },
                "timeoutSeconds": 5,
            },
            "resources": { "requests": { "cpu": "250m", "memory": "384Mi" }, "limits": { "memory": "1Gi" } },
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": { "drop": ["ALL"] },
            },
            "volumeMounts": mounts,
        });
        json!({
            "metadata": { "labels": labels() },
            "spec": {
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": USER,
                    "runAsGroup": USER,
                    "fsGroup": USER,
                    "seccompProfile": { "type": "RuntimeDefault" },
                },
                "containers": [container],
                "volumes": volumes,
            },
        })
    }

    fn resource(&self, version: &str, kind: &str, spec: Value) -> Value {
        let mut metadata = json!({ "name": NAME, "labels": labels() });
        if let Some(namespace) = &self.namespace {
            metadata["namespace"] = namespace.as_str().into();
        }
        json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec })
    }
}

fn labels() -> Value {
    json!({ LEDGER_LABEL.0: LEDGER_LABEL.1 })
}

/// An entry of a container's `env`. Its pod does not start while the Secret lacks it.
pub(crate) fn secret_variable(name: &str, secret: &str) -> Value {
    json!({ "name": name, "valueFrom": { "secretKeyRef": { "name": secret, "key": name } } })
}
