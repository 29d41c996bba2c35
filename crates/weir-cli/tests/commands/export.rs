//! `weir export`.

use std::fs;

use crate::{Folder, PER_IP};

const FLEET: &[u8] = b"{ name: shop, fleet: { cluster: books }, limits: [] }";
const ENVOY_PROXY: &[u8] = b"{ kind: EnvoyProxy, metadata: { name: edge } }";

/// With an EnvoyProxy that is ready for any of its policies.
fn folder() -> Folder {
    let named = format!("name: shop\n{PER_IP}");
    let folder = Folder::with(&[
        ("ip", named.as_bytes()),
        ("fleet", FLEET),
        ("plain", ENVOY_PROXY),
    ]);
    let prepared = folder.succeeds("export proxies fleet plain");
    fs::write(folder.0.path().join("prepared"), prepared).unwrap();
    folder
}

#[test]
fn exports_follow_their_flags() {
    let folder = folder();
    for (line, holds) in [
        (
            "export envoy ip --upstream api.internal:81 --trusted-hops 2",
            ["api.internal", "xff_num_trusted_hops: 2"],
        ),
        (
            "export istio ip --image a.example/w:1 --ingress app=shop",
            ["url: oci://a.example/w:1", "app: shop"],
        ),
        (
            "export gateway ip --image oci://a.example/w:1 --http-route shop --proxies prepared",
            ["url: a.example/w:1", "kind: HTTPRoute"],
        ),
        (
            "export istio ip --image w --gateway edge --trusted-hops 2",
            ["kind: EnvoyFilter", "xff_num_trusted_hops: 2"],
        ),
        (
            "export gateway ip --image w --gateway edge --trusted-hops 2 --proxies prepared",
            ["kind: ClientTrafficPolicy", "numTrustedHops: 2"],
        ),
        (
            "export ledger --kubernetes --image w --store redis://me@valkey -- --keep=2mo",
            ["kind: Deployment", "--keep=2mo"],
        ),
        (
            "export ledger --systemd --program /bin/weir -- --webhook=http://a/%20$b",
            [
                "ExecStart=/bin/weir ledger",
                "\"--webhook=http://a/%%20$$b\"",
            ],
        ),
    ] {
        let exported = folder.succeeds(line);
        assert!(
            holds.iter().all(|text| exported.contains(text)),
            "{exported}"
        );
    }
    assert!(
        folder
            .command("export filter")
            .output()
            .unwrap()
            .stdout
            .starts_with(b"\0asm")
    );
    assert!(
        folder
            .succeeds("completions bash")
            .contains("--trusted-hops")
    );
}

#[test]
fn nothing_is_exported_with_a_placeholder_a_secret_or_a_name_that_could_never_be_found() {
    let folder = folder();
    for line in [
        "istio ip --image w --workload app=shop,tier=web",
        "istio ip --image w --ingress =edge",
        "istio ip --image w --workload app",
        "istio ip --image w --gateway Edge",
        "istio ip --image docker://a.example/w:1 --gateway edge",
        "istio ip --image w",
        "istio ip --gateway edge",
        "gateway ip --image w --proxies prepared",
        "gateway ip --gateway edge --proxies prepared",
        "ledger --kubernetes",
        "ledger --kubernetes --image w --store redis://:hunter2@valkey",
        "ledger --kubernetes --image w -- --kept=2mo",
        "ledger --kubernetes --image w -- --store=elsewhere",
    ] {
        let output = folder.command(&format!("export {line}")).output().unwrap();
        assert_eq!(
            (output.status.code(), output.stdout.len()),
            (Some(2), 0),
            "{line}"
        );
    }
    folder.succeeds("export istio ip --image w --ingress app.kubernetes.io/name=shop");
    folder.fails(
        "export envoy ip --upstream-ca ca.pem",
        "nothing is encrypted",
    );
    folder.fails(
        "export ledger --systemd --program /home/me/weir",
        "/usr/local/bin",
    );
}

#[test]
fn a_directory_keeps_the_edits_to_its_bootstrap() {
    let folder = folder();
    let bootstrap = folder.0.path().join("out/envoy.yaml");
    let read = || fs::read_to_string(&bootstrap).unwrap();
    folder.succeeds("export envoy ip --dir out");
    folder.succeeds("export envoy ip --dir out --listen 81");
    let edited = read().replace("port_value: 81\n", "port_value: 82\n");
    assert_ne!(edited, read());
    fs::write(&bootstrap, &edited).unwrap();
    folder.succeeds("export envoy ip --dir out --listen 81");
    folder.fails(
        "export envoy fleet --dir out --listen 81",
        "edits of your own",
    );
    assert_eq!(read(), edited);
}

#[test]
fn a_fleet_and_its_ledgers_must_come_together() {
    let folder = folder();
    for command in [
        "run --upstream a:1",
        "export envoy",
        "export gateway --gateway edge --image w",
    ] {
        folder.fails(
            &format!("{command} ip --ledger a:2"),
            "--ledger needs a policy with",
        );
    }
    let mut run = folder.command("run fleet --upstream a:1");
    let complaint = run.env("WEIR_DIGEST_KEY", "").output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&complaint).contains("needs WEIR_DIGEST_KEY"));

    for target in [
        "envoy",
        "gateway --gateway edge --image w --proxies prepared",
    ] {
        let mut export = folder.command(&format!(
            "export {target} fleet --ledger first:1 --ledger second:2"
        ));
        export.envs([
            ("WEIR_DIGEST_KEY", "hunter2"),
            ("WEIR_LEDGER_TOKEN", "hunter2"),
        ]);
        let yaml = String::from_utf8(export.output().unwrap().stdout).unwrap();
        for part in ["first", "second", "/healthz", "WEIR_LEDGER_TOKEN"] {
            assert!(yaml.contains(part), "{part}: {yaml}");
        }
        assert!(!yaml.contains("hunter2"));
    }
}
