//! `weir export`.

use crate::{Folder, PER_IP};

#[test]
fn exports_follow_their_flags() {
    let folder = Folder::with(&[("ip", PER_IP.as_bytes())]);
    for (line, holds) in [
        (
            "export envoy ip --upstream api.internal:81 --trusted-hops 2",
            ["api.internal", "xff_num_trusted_hops: 2"],
        ),
        (
            "export istio ip --image a.example/w:1 --workload app=shop",
            ["url: oci://a.example/w:1", "app: shop"],
        ),
        (
            "export gateway ip --image oci://a.example/w:1 --http-route shop",
            ["url: a.example/w:1", "kind: HTTPRoute"],
        ),
        (
            "export istio ip --gateway edge --trusted-hops 2",
            ["kind: EnvoyFilter", "xff_num_trusted_hops: 2"],
        ),
        (
            "export gateway ip --gateway edge --trusted-hops 2",
            ["kind: ClientTrafficPolicy", "numTrustedHops: 2"],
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
fn a_mesh_export_refuses_a_label_or_an_image_that_could_never_be_found() {
    let folder = Folder::with(&[("ip", PER_IP.as_bytes())]);
    for flag in [
        "--workload app=shop,tier=web",
        "--ingress =edge",
        "--workload app",
        "--image docker://a.example/w:1",
    ] {
        let output = folder
            .command(&format!("export istio ip {flag}"))
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(2), "{flag}");
    }
    folder.succeeds("export istio ip --workload app.kubernetes.io/name=shop");
}

#[test]
fn only_a_sidecar_that_reads_the_address_is_warned_that_a_caller_can_choose_it() {
    let per_peer = PER_IP.replace("per: ip", "per: peer");
    let folder = Folder::with(&[("ip", PER_IP.as_bytes()), ("peer", per_peer.as_bytes())]);
    let is_warned = |line: &str| {
        let output = folder.command(&format!("export istio {line}")).output();
        String::from_utf8_lossy(&output.unwrap().stderr).contains("X-Forwarded-For")
    };
    assert_eq!(
        ["ip", "ip --gateway edge", "peer"].map(is_warned),
        [true, false, false]
    );
}

#[test]
fn a_fleet_and_its_ledgers_must_come_together() {
    let fleet = b"{ name: shop, fleet: { cluster: books }, limits: [] }";
    let folder = Folder::with(&[("alone.yaml", PER_IP.as_bytes()), ("fleet.yaml", fleet)]);
    for command in [
        "run --upstream a:1",
        "export envoy",
        "export gateway --gateway edge",
    ] {
        folder.fails(
            &format!("{command} alone.yaml --ledger a:2"),
            "--ledger needs a policy with",
        );
    }
    let mut run = folder.command("run fleet.yaml --upstream a:1");
    let complaint = run.env("WEIR_DIGEST_KEY", "").output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&complaint).contains("needs WEIR_DIGEST_KEY"));

    for target in ["envoy", "gateway --gateway edge"] {
        let mut export = folder.command(&format!(
            "export {target} fleet.yaml --ledger first:1 --ledger second:2"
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
