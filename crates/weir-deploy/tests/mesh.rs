//! The exports for meshes, as data. Tests in `weir-e2e` run them in Envoy.

use std::{env, fs};

use serde_json::{Value, json};
use weir_deploy::{Gateway, Istio, IstioTarget, Mesh, Proxies, Route};

const IMAGE: &str = "registry.example.com/weir-filter:0.1.0";
const POLICY: &str = "
name: My_Shop
fleet: { cluster: books }
exempt: { keys: { peer: [no, 007, 1.10, 1e3, 12:30, 2, 3.0, -0] } }
limits: [{ name: api, shadow: true, token_bucket: { rate: 5/s, burst: 7.5 } }]";
const PLAIN: &str = "{ name: shop, limits: [] }";
const LEDGER: &str = "weir-ledger.shop.svc.cluster.local:9903";

const DEPLOYMENT: &str = "
kind: List
items:
  - kind: Deployment
    metadata: { name: shop, resourceVersion: '7' }
    spec: { template: { metadata: { labels: { app: shop } }, spec: { containers: [{ name: shop }] } } }
    status: { replicas: 1 }";
const GATEWAY: &str =
    "{ kind: Gateway, metadata: { name: edge }, spec: { gatewayClassName: istio } }";
const ENVOY_PROXY: &str = "
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata: { name: edge }
spec: { provider: { type: Kubernetes, kubernetes: { envoyDeployment: { replicas: 3 } } } }";

fn mesh(policy: &str) -> Mesh {
    Mesh::new(policy).unwrap()
}

fn prepare(resources: &str) -> Result<String, String> {
    Proxies::read(resources)?.yaml(mesh(POLICY).variables(), "weir")
}

fn prepared(resources: &str) -> Option<Proxies> {
    Some(Proxies::read(&prepare(resources).unwrap()).unwrap())
}

fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

fn label() -> (String, String) {
    ("app".to_owned(), "shop".to_owned())
}

fn istio(target: IstioTarget) -> Istio {
    let is_gateway = matches!(target, IstioTarget::Gateway(_) | IstioTarget::Waypoint(_));
    Istio {
        image: IMAGE.to_owned(),
        target,
        trusted_hops: None,
        ledger: LEDGER.parse().ok(),
        proxies: prepared(if is_gateway { GATEWAY } else { DEPLOYMENT }),
    }
}

fn sidecars() -> Istio {
    istio(IstioTarget::Sidecars(Some(label())))
}

fn gateway() -> Gateway {
    Gateway {
        image: IMAGE.to_owned(),
        gateway: Some("edge".into()),
        ledgers: vec![LEDGER.parse().unwrap()],
        proxies: prepared(ENVOY_PROXY),
        ..Gateway::default()
    }
}

#[track_caller]
fn assert_refused(export: Result<String, String>, remedy: &str) {
    let message = export.unwrap_err();
    assert!(message.contains(remedy), "{message}");
}

#[test]
fn the_resources_that_are_checked_against_published_schemas_are_current() {
    let mut mesh = mesh(POLICY);
    mesh.namespace = Some("shop".into());
    let trusted_hops = Some(2);
    let exports = [
        sidecars().yaml(&mesh),
        Istio {
            trusted_hops,
            ..istio(IstioTarget::Ingress(label()))
        }
        .yaml(&mesh),
        Istio {
            trusted_hops,
            ..istio(IstioTarget::Gateway("edge".into()))
        }
        .yaml(&mesh),
        istio(IstioTarget::Waypoint("edge".into())).yaml(&mesh),
        Gateway {
            trusted_hops,
            ..gateway()
        }
        .yaml(&mesh),
        Gateway {
            route: Some(Route::Http("shop".into())),
            ..gateway()
        }
        .yaml(&mesh),
        prepare(ENVOY_PROXY),
    ];
    let exports = exports.map(Result::unwrap).join("---\n");
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/schemas/exports.yaml");
    if env::var_os("WEIR_BLESS").is_some() {
        fs::write(path, &exports).unwrap();
    }
    assert_eq!(
        fs::read_to_string(path).unwrap(),
        exports,
        "run again with WEIR_BLESS=1"
    );
}

#[test]
fn a_fleet_never_limits_its_own_ledger() {
    let proxies = prepared(&DEPLOYMENT.replace(
        "[{ name: shop",
        "[{ image: weir, args: [ledger], name: shop",
    ));
    assert_refused(
        Istio {
            proxies,
            ..sidecars()
        }
        .yaml(&mesh(POLICY)),
        "--workload",
    );
    let ledger = ("app.kubernetes.io/name".into(), "weir-ledger".into());
    for selector in [None, Some(ledger)] {
        assert_refused(
            istio(IstioTarget::Sidecars(selector)).yaml(&mesh(POLICY)),
            "--workload",
        );
    }
}

#[test]
fn a_caller_inside_the_mesh_never_chooses_its_address() {
    let proxies = Proxies::read(&GATEWAY.replace("istio", "istio-waypoint")).ok();
    let inside = [
        sidecars(),
        istio(IstioTarget::Waypoint("edge".into())),
        Istio {
            proxies,
            ..istio(IstioTarget::Gateway("edge".into()))
        },
        Istio {
            proxies: None,
            ..istio(IstioTarget::Gateway("waypoint".into()))
        },
    ];
    for reads in [
        "limits: [{ name: a, per: ip, adaptive: {} }]",
        "exempt: { ip: 10.0.0.0/8 }\nlimits: []",
        "keys: { k: { attribute: source.address } }\nlimits: [{ name: a, per: k, adaptive: {} }]",
    ] {
        let mesh = mesh(&format!("name: shop\n{reads}"));
        inside
            .iter()
            .for_each(|export| assert_refused(export.yaml(&mesh), "`peer`"));
        istio(IstioTarget::Gateway("edge".into()))
            .yaml(&mesh)
            .unwrap();
    }
}

#[test]
fn a_fleet_is_exported_only_with_a_cluster_that_the_mesh_has() {
    let mesh = mesh(POLICY);
    for ledger in [
        "",
        "weir-ledger:9903",
        "weir-ledger.shop.svc:9903",
        "10.0.0.1:1",
        "https://a.b.c",
    ] {
        let ledger = ledger.parse().ok();
        assert_refused(
            Istio {
                ledger,
                ..sidecars()
            }
            .yaml(&mesh),
            "--ledger",
        );
    }
    let ledgers = Vec::new();
    assert_refused(
        Gateway {
            ledgers,
            ..gateway()
        }
        .yaml(&mesh),
        "--ledger",
    );

    let proxies = prepared(&ENVOY_PROXY.replace("spec: {", "spec: { mergeGateways: true,"));
    let mut merged = Gateway {
        proxies,
        ..gateway()
    };
    assert_refused(merged.yaml(&mesh), "--gateway-class");
    merged.class = Some("eg".into());
    let target = &documents(&merged.yaml(&mesh).unwrap())[1]["spec"]["targetRef"];
    assert_eq!([&target["kind"], &target["name"]], ["GatewayClass", "eg"]);
}

#[test]
fn a_policy_is_exported_only_to_proxies_that_are_ready_for_it() {
    let (fleet, plain) = (mesh(POLICY), mesh(PLAIN));
    let digests = mesh(
        "{ name: a, keys: { k: { header: k } }, exempt: { keys: { k: { digest: 2e5e54c7c5ee } } }, limits: [] }",
    );
    for (resources, remedy) in [
        (None, "--proxies"),
        (Some(DEPLOYMENT), "weir export proxies"),
    ] {
        let proxies = resources.map(|text| Proxies::read(text).unwrap());
        let export = Istio {
            proxies,
            ..sidecars()
        };
        assert_refused(export.yaml(&fleet), remedy);
        assert_refused(export.yaml(&digests), remedy);
        export.yaml(&plain).unwrap();
    }
    let proxies = prepared(&DEPLOYMENT.replace("app: shop", "app: other"));
    assert_refused(
        Istio {
            proxies,
            ..sidecars()
        }
        .yaml(&fleet),
        "selects",
    );
    for (resources, remedy) in [
        (None, "--proxies"),
        (Some(ENVOY_PROXY), "`filterOrder`"),
        (Some(GATEWAY), "EnvoyProxy"),
    ] {
        let proxies = resources.map(|text| Proxies::read(text).unwrap());
        assert_refused(
            Gateway {
                proxies,
                ..gateway()
            }
            .yaml(&plain),
            remedy,
        );
    }
}

#[test]
fn preparing_proxies_keeps_their_settings_and_adds_nothing_twice() {
    for resources in [DEPLOYMENT, GATEWAY, ENVOY_PROXY] {
        let once = prepare(resources).unwrap();
        assert_eq!(prepare(&once).unwrap(), once);
        assert!(
            once.contains("key: WEIR_DIGEST_KEY") && !once.contains("resourceVersion"),
            "{once}"
        );
    }
    let pod = &documents(&prepare(DEPLOYMENT).unwrap())[0]["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0], json!({ "name": "shop" }));
    assert_eq!(pod["containers"][1]["image"], "auto");
    assert!(prepare(ENVOY_PROXY).unwrap().contains("replicas: 3"));

    let tuned = GATEWAY.replace(
        "istio",
        "istio, infrastructure: { parametersRef: { kind: ConfigMap, name: own } }",
    );
    assert_refused(prepare(&tuned), "the ConfigMap `own`");
    let own = "{ kind: ConfigMap, metadata: { name: own }, data: { deployment: 'spec: { replicas: 4 }' } }";
    let options = &documents(&prepare(&format!("{tuned}\n---\n{own}")).unwrap())[1];
    let patch = &documents(options["data"]["deployment"].as_str().unwrap())[0]["spec"];
    assert_eq!(patch["replicas"], 4);
    assert_eq!(
        patch["template"]["spec"]["containers"][0]["name"],
        "istio-proxy"
    );

    for damaged in [
        "",
        "a: [",
        "{ kind: EnvoyProxy, spec: 1 }",
        "{ kind: Deployment, spec: { template: { spec: { containers: 1 } } } }",
    ] {
        assert!(prepare(damaged).is_err(), "{damaged}");
    }
}

#[test]
fn a_policy_without_a_name_is_not_exported() {
    let unnamed = mesh("limits: []");
    assert_refused(sidecars().yaml(&unnamed), "`name`");
    assert_refused(gateway().yaml(&unnamed), "`name`");
    // This is what an unnamed policy's resource and budgets were once called.
    let export = sidecars().yaml(&mesh("{ name: weir, limits: [] }"));
    assert_eq!(documents(&export.unwrap())[0]["metadata"]["name"], "weir");
}
