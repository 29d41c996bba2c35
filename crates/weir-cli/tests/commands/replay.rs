//! `weir replay`.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::Value;

use crate::{Folder, PER_IP, log};

#[test]
fn replay_joins_plain_gzipped_and_piped_logs() {
    let gzip = |text: String| {
        let mut encoder = GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let members = [gzip(log(1, 2)), gzip(log(2, 1) + "GET / HTTP/1.1\n")].concat();
    let folder = Folder::with(&[
        ("ip", PER_IP.as_bytes()),
        ("plain", log(1, 3).as_bytes()),
        ("packed", &members),
        ("cut", &members[..members.len() - 9]),
    ]);
    let piped = fs::File::open(folder.0.path().join("packed")).unwrap();
    let output = folder
        .command("replay ip plain plain plain plain plain packed - --json")
        .stdin(piped)
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        ["requests", "admitted", "refused", "skipped"].map(|total| &report[total]),
        [21, 4, 17, 2]
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("standard input, line 4"));
    assert!(
        folder
            .succeeds("replay ip plain")
            .contains("2 admitted, 1 refused (33.3%)")
    );
    folder.fails("replay ip cut", "cannot read cut");
}

#[test]
fn replay_fails_if_the_log_serves_no_limit() {
    let folder = Folder::with(&[
        ("ip", PER_IP.as_bytes()),
        ("log", b"time,who\n1709287200,::1"),
    ]);
    folder.fails(
        "replay ip log --json",
        "`ip` was not replayed: the log has no `ip`",
    );
    assert!(
        folder
            .succeeds("replay ip log --key ip=who")
            .contains("1 admitted")
    );
}

#[test]
fn replay_lists_every_refused_caller_as_csv_and_hides_keys_behind_a_random_digest() {
    let secret = "{ keys: { k: { header: remote_addr } }, limits: [{ name: k, per: k, fixed_window: { limit: 1, window: 1m } }] }";
    let log: String = (1..=40).map(|host| log(host, 3)).collect();
    let folder = Folder::with(&[
        ("ip", PER_IP.as_bytes()),
        ("secret", secret.as_bytes()),
        ("log", log.as_bytes()),
    ]);
    assert!(
        folder
            .succeeds("replay ip log")
            .contains("and 30 more; --csv")
    );
    assert_eq!(
        folder
            .succeeds("replay ip log --csv")
            .matches("\n1,ip,false,ip:192.0.2.")
            .count(),
        40
    );
    for line in [
        "replay secret log --csv",
        "suggest log --key k=remote_addr --untouched 1%",
    ] {
        fs::write(folder.0.path().join("log"), log.clone() + &self::log(1, 9)).unwrap();
        let run = |key: &str| {
            folder
                .command(line)
                .env("WEIR_DIGEST_KEY", key)
                .output()
                .unwrap()
                .stdout
        };
        assert_eq!(run("the proxy's"), run("the proxy's"));
        assert_ne!(run(""), run(""));
    }
}

#[test]
fn replay_locks_out_by_the_logged_statuses() {
    let policy =
        b"limits: [{ name: a, per: ip, lockout: { after: 5, window: 15m, for: [1m, 15m, 1h] } }]";
    let line = |second: u32| format!("{0},401,::1\n{0},200,192.0.2.1\n", 1_709_287_200 + second);
    let log = "time,status,ip\n".to_owned() + &String::from_iter((0..1200).map(line));
    let folder = Folder::with(&[("policy", policy), ("log", log.as_bytes())]);
    let report = folder.succeeds("replay policy log");
    assert!(report.contains("1,215 admitted, 1,185 refused"), "{report}");
}
