//! `weir run`.

use std::net::TcpListener;

use crate::{Folder, PER_IP};

#[test]
fn run_says_why_it_cannot_start() {
    let jwt = format!(
        "keys: {{ user: {{ jwt: sub }} }}\n{}",
        PER_IP.replace("per: ip", "per: user")
    );
    let folder = Folder::with(&[("ip", PER_IP.as_bytes()), ("jwt", jwt.as_bytes())]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap();
    let flags = format!("--upstream {taken} --admin 0 --report 0");
    folder.fails(&format!("run jwt {flags}"), "pass --jwks");
    folder.fails(
        &format!("run jwt {flags} --jwks absent"),
        "cannot read absent",
    );
    for (more, says) in [
        (
            "--tls-cert ip --tls-key ip",
            "holds no unencrypted private key",
        ),
        ("--filter-before ip", "expected an entry of `http_filters`"),
    ] {
        folder.fails(&format!("run ip {flags} {more}"), says);
    }
    folder.fails(
        "run ip --upstream https://localhost:1 --upstream-ca ip",
        "holds no certificate",
    );
    folder.fails(&format!("run ip {flags} --listen {taken}"), "(--listen)");
    folder.fails(
        &format!("run ip {flags} --listen 0 --envoy ./absent"),
        "cannot find Envoy",
    );
    folder.fails(
        &format!("run ip {flags} --listen 0 --envoy false"),
        "Envoy stopped",
    );
}

#[test]
fn the_native_module_is_refused_where_it_would_not_work() {
    let keyed = |source| {
        let limits = PER_IP.replace("per: ip", "per: user");
        format!("name: shop\nkeys: {{ user: {{ {source} }} }}\n{limits}")
    };
    let folder = Folder::with(&[
        ("ip", PER_IP.as_bytes()),
        ("node", keyed("attribute: xds.node.id").as_bytes()),
        ("claim", keyed("jwt: sub").as_bytes()),
        ("header", keyed("header: x-user").as_bytes()),
        ("proxy", b"{ kind: EnvoyProxy, metadata: { name: edge } }"),
        ("pods", b"{ kind: Deployment, metadata: { name: shop } }"),
    ]);
    // `sh` writes it, since a file that this process had open for writing could not be run yet.
    let script =
        "printf '#!/bin/sh\\necho envoy version: abc/1.36.4/Clean/RELEASE' > old; chmod +x old";
    let mut shell = std::process::Command::new("sh");
    assert!(
        shell
            .current_dir(&folder.0)
            .args(["-c", script])
            .status()
            .unwrap()
            .success()
    );

    let run = "run ip --native --upstream 127.0.0.1:1 --envoy";
    folder.fails(
        &format!("{run} ./old"),
        "tested with Envoy 1.40, and `./old` is 1.36",
    );
    folder.fails(&format!("{run} true"), "names no release");
    folder.fails("export envoy node --native", "reads `xds.node.id`");
    folder.fails("export proxies header pods --native", "Istio cannot load");
    for (policy, says) in [
        ("node", "reads `xds.node.id`"),
        ("claim", "claimToHeaders"),
        ("header", "`weir` in `dynamicModules`"),
    ] {
        folder.fails(
            &format!("export gateway {policy} --native --gateway edge --proxies proxy"),
            says,
        );
    }
}
