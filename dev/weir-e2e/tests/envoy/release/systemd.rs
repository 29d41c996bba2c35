//! The ledger's unit.

use std::fs;

use tempfile::TempDir;
use tokio::process::Command;
use weir_e2e::tools;

use crate::support::output;

#[tokio::test]
#[ignore = "needs systemd; run `cargo xtask verify systemd`"]
async fn systemd_finds_no_fault_in_the_unit() {
    let dir = TempDir::new().unwrap();
    let unit = dir.path().join("weir-ledger.service");
    let all = "--listen=[::]:9903 --store=rediss://valkey --tls-cert=a%b --tls-key=k -- --webhook=https://a/%20$b;\"";
    for flags in ["--listen=9903", all] {
        // systemd wants a program that exists, and never runs it.
        let mut weir = Command::new(tools::weir());
        weir.args(["export", "ledger", "--systemd", "--program=/bin/true"]);
        fs::write(&unit, output(weir.args(flags.split(' '))).await).unwrap();
        let verdict = Command::new("systemd-analyze")
            .arg("verify")
            .arg(&unit)
            .output()
            .await
            .unwrap();
        let complaints = String::from_utf8_lossy(&verdict.stderr);
        assert!(
            verdict.status.success() && !complaints.contains("weir"),
            "{complaints}"
        );
    }
}
