//! The configuration as data. Tests in `weir-e2e` run it in Envoy.

use serde_json::Value;
use weir_deploy::{Deployment, Endpoint, FiltersBefore, Jwt, Mesh, Need, Options};

const POLICY: &str = "
name: My_Shop
exempt: { keys: { peer: [no, 007, 1.10, 1e3, 12:30, 2, 3.0, -0] } }
limits: [{ name: api, shadow: true, token_bucket: { rate: 5/s, burst: 7.5 } }]";

const FLEET: &str = "{ name: shop, fleet: { cluster: books }, limits: [] }";

fn with_key(source: &str, options: Options) -> Deployment {
    let text = format!(
        "{{ keys: {{ k: {{ {source} }} }}, limits: [{{ name: a, match: {{ path: '/{{id}}' }}, per: k, adaptive: {{}} }}] }}"
    );
    Deployment::new(&text, options).unwrap()
}

fn log_line(source: &str) -> String {
    let bootstrap = with_key(source, Options::default()).bootstrap();
    let manager = &bootstrap["static_resources"]["listeners"][0]["filter_chains"][0]["filters"][0]
        ["typed_config"];
    let format = &manager["access_log"][0]["typed_config"]["log_format"]["text_format_source"];
    format["inline_string"].as_str().unwrap().to_owned()
}

#[test]
fn the_access_log_leaves_out_whatever_holds_a_secret_key() {
    for (source, operator) in [
        ("query: key", "%REQ(:PATH)%"),
        ("path_param: id", "PATH"),
        ("header: User-Agent", "USER-AGENT"),
        ("header: ':authority'", "AUTHORITY"),
        ("attribute: request.headers.x-request-id", "X-REQUEST-ID"),
        ("attribute: source.address", "REMOTE_ADDRESS"),
    ] {
        assert!(!log_line(source).contains(operator), "{source}");
        assert!(
            log_line(&format!("{source}, show: true")).contains(operator),
            "{source}"
        );
    }
}

#[test]
fn no_policy_changes_a_listener_that_watches_its_files() {
    let listeners = |text: &str| {
        let watched_dir = Some("/etc/weir".to_owned());
        let deployment = Deployment::new(
            text,
            Options {
                watched_dir,
                ..Options::default()
            },
        );
        deployment.unwrap().bootstrap()["static_resources"]["listeners"].take()
    };
    let secrets = "
keys: { a: { query: a }, b: { header: user-agent }, c: { attribute: source.address }, d: { json: d } }
costs: { e: { response_header: x-e } }
max_body: 1000
limits: [{ name: a, per: [a, b, c, d], cost: e, concurrency: { limit: 1 }, queue: {} }]";
    assert_eq!(listeners(secrets), listeners(POLICY));
}

#[test]
fn filters_before_are_read_in_each_form_and_may_not_skip_weir() {
    let filter = |name| {
        format!(
            "{{ name: x, typed_config: {{ '@type': a/envoy.extensions.filters.http.{name}.v3.X }} }}"
        )
    };
    let jwt = filter("jwt_authn");
    for text in [
        format!("\u{feff}---\r\n{jwt}\r\n"),
        format!("- {jwt}"),
        format!("http_filters: [{jwt}]\nclusters: [{{ name: keys }}]"),
    ] {
        let mut options = Options::default();
        options.filters_before.add(&text).unwrap();
        assert_eq!(with_key("jwt: sub", options).needs(), []);
    }
    for text in [
        &filter("cache"),
        &filter("router"),
        "",
        "a: [",
        "limits: []",
        "- 1",
    ] {
        assert!(FiltersBefore::default().add(text).is_err(), "{text}");
    }
}

#[test]
fn a_key_that_nothing_supplies_is_named() {
    let needs = |source, options| with_key(source, options).needs();
    let key = || "k".to_owned();
    assert_eq!(
        needs("jwt: sub", Options::default()),
        [Need::Jwt { key: key() }]
    );
    assert_eq!(
        needs(
            "attribute: metadata.filter_metadata.a.b",
            Options::default()
        ),
        [Need::Metadata { key: key() }]
    );
    assert_eq!(needs("attribute: xds.node.id", Options::default()), []);
    let jwt = Jwt {
        jwks: "keys.json".into(),
        issuer: None,
        audiences: Vec::new(),
    };
    assert_eq!(
        needs(
            "jwt: sub",
            Options {
                jwt: Some(jwt),
                ..Options::default()
            }
        ),
        []
    );
    assert!(
        with_key("jwt: sub", Options::default())
            .envoy_yaml()
            .contains("# TO DO: the key `k`")
    );
}

#[test]
fn an_endpoint_is_a_host_and_a_port() {
    for text in [
        "127.0.0.1:80",
        "[::1]:8080",
        "api.internal:443",
        "https://api.example",
        "https://[::1]",
        "https://a:8443",
    ] {
        assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), text);
    }
    for text in [
        "api",
        ":80",
        "api:0",
        "api:http",
        "::1:80",
        "ftp://api:80",
        "https://api/v1",
        "https://me@api",
        "https://",
        "a b:80",
    ] {
        assert!(text.parse::<Endpoint>().is_err(), "{text}");
    }
}

/// The first value under this name, at any depth.
fn find(node: &weir_yaml::Node, name: &str) -> Option<weir_yaml::Node> {
    match &node.value {
        weir_yaml::Value::List(items) => items.iter().find_map(|item| find(item, name)),
        weir_yaml::Value::Map(entries) => (entries.iter()).find_map(|(key, value)| {
            if key.text() == Some(name) {
                Some(value.clone())
            } else {
                find(value, name)
            }
        }),
        _ => None,
    }
}

/// The hash follows the spelling, which a mesh's export changes.
fn meaning(text: &str) -> weir_policy::Policy {
    weir_policy::Policy {
        hash: String::new(),
        ..weir_policy::parse(text).unwrap()
    }
}

#[test]
fn exported_configuration_holds_the_same_policy() {
    let expected = weir_policy::parse(POLICY);
    for text in [
        POLICY,
        &format!("\u{feff}  # indented: \"x\"\r\n{POLICY}\t \n\n"),
    ] {
        let exported = Deployment::new(text, Options::default())
            .unwrap()
            .envoy_yaml();
        let embedded = find(&weir_yaml::tree(&exported, "export").unwrap(), "value").unwrap();
        assert_eq!(weir_policy::parse(embedded.text().unwrap()), expected);
    }
    let json: Value = Mesh::new(POLICY).unwrap().policy;
    assert_eq!(meaning(&json.to_string()), meaning(POLICY));
}

#[test]
fn a_mesh_gets_every_spelling_of_a_key_value_wherever_it_is_matched() {
    let text = "
name: shop
keys: { keys: { header: x-version } }
costs: { keys: { estimate: 2.0 } }
limits:
  - name: a
    match: { keys: { keys: 1.0 } }
    except:
      - keys: { keys: [2.0, '3.0', { exact: 6.0 }, { glob: 7.0 }, { glob: 'v*' }] }
      - { route: [8.0, { exact: 'a/*' }], path: { glob: '/login.*' } }
    cost: keys
    leaky_bucket: { rate: 1/s }
    overrides: [{ match: { keys: { keys: 4.0 } }, unlimited: true }]
    queue: { priority: [{ keys: { keys: 5.0 } }] }";
    let json = Mesh::new(text).unwrap().policy.to_string();
    assert_eq!(meaning(&json), meaning(text));
}

#[test]
fn only_a_fleet_gets_a_cluster_of_its_ledgers() {
    let clusters = |text| {
        let ledgers = ["10.0.0.1:1", "ledger:2"].map(|text| text.parse().unwrap());
        let options = Options {
            ledgers: ledgers.into(),
            ..Options::default()
        };
        Deployment::new(text, options).unwrap().bootstrap()["static_resources"]["clusters"].take()
    };
    assert_eq!(clusters(POLICY)[2], Value::Null);
    let cluster = &clusters(FLEET)[2];
    assert_eq!(
        [&cluster["name"], &cluster["type"]],
        ["books", "STRICT_DNS"]
    );
    let members = &cluster["load_assignment"]["endpoints"][0]["lb_endpoints"];
    assert_eq!(members.as_array().unwrap().len(), 2);
}
