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
