//! `weir suggest`.

use std::fs;

use serde_json::Value;

use crate::{Folder, PER_IP, log};

#[test]
fn a_suggested_scenario_can_be_simulated() {
    let folder = Folder::with(&[
        ("ip", PER_IP.as_bytes()),
        ("log", (log(1, 5) + &log(2, 1)).as_bytes()),
    ]);
    fs::write(
        folder.0.path().join("scenario"),
        folder.succeeds("suggest log --scenario"),
    )
    .unwrap();
    let outcome: Value =
        serde_json::from_str(&folder.succeeds("simulate ip scenario --json")).unwrap();
    assert_eq!(outcome["summary"]["limiter"]["refused"], 3);
}

#[test]
fn a_suggestion_passes_check_and_keeps_its_promise() {
    let log: String = (1..=10).map(|host| log(host, host.into())).collect();
    let folder = Folder::with(&[("log", log.as_bytes())]);
    fs::write(
        folder.0.path().join("policy"),
        folder.succeeds("suggest log --untouched 80%"),
    )
    .unwrap();
    folder.succeeds("check policy");
    let report: Value = serde_json::from_str(&folder.succeeds("replay policy log --json")).unwrap();
    assert_eq!(
        ["callers", "refused_callers"].map(|count| &report["limits"][0][count]),
        [10, 2]
    );
}
