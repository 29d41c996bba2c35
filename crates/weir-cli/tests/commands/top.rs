//! `weir top`.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};

use serde_json::{Value, json};
use weir_core::{Decision, End, Limiter, MemoryCells, Now, PlainRequest, Setup};

use crate::Folder;

/// Stands in for a report listener.
fn serve(report: String) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines();
            lines
                .take_while(|line| !line.as_ref().unwrap().is_empty())
                .count();
            write!(stream, "HTTP/1.0 200 OK\r\n\r\n{report}").unwrap();
        }
    });
    address
}

/// The report of a proxy to which one caller has sent so many requests.
fn report_after(policy: &str, requests: u64) -> Value {
    let setup = Setup {
        default_name: "shop",
        reporting: true,
        ..Setup::default()
    };
    let policy = weir_policy::parse(policy).unwrap();
    let (mut limiter, now) = (
        Limiter::new(policy, setup, MemoryCells::default()),
        Now::default(),
    );
    for id in 0..requests {
        if let Decision::Admit(admission) =
            limiter.handle_request(now, id, &PlainRequest::default())
        {
            limiter.handle_end(now, admission, End::Complete);
        }
    }
    serde_json::to_value(limiter.report(now)).unwrap()
}

fn policy(cost: u32) -> String {
    format!(
        "limits: [{{ name: a, per: [path], cost: {cost}, sliding_window: {{ limit: 6, window: 1m }} }}]"
    )
}

#[test]
fn top_reads_a_report_as_large_as_a_thousand_limits_make() {
    let report = r#"{ "version": 1, "policy": "large", "clock_ms": 1, "limits": [] }"#;
    let address = serve(report.to_owned() + &" ".repeat(12 << 20));
    let shown = Folder::with(&[]).succeeds(&format!("top --report {address}"));
    assert!(shown.starts_with("Policy large"), "{shown}");
}

#[test]
fn top_sums_several_proxies_and_shows_which_policy_each_has() {
    let respelled = "# The same.\nlimits:\n  - { cost: 1.0, name: 'a', per: [path], sliding_window: { window: 1m, limit: 6 } }";
    let folder = Folder::with(&[("respelled", respelled.as_bytes())]);
    let checked = folder.succeeds("check --hash respelled");
    let hash = checked.trim().rsplit(' ').next().unwrap();
    let reports = [report_after(&policy(1), 2), report_after(&policy(3), 5)];
    let [old, new] = reports.clone().map(|report| serve(report.to_string()));
    let line = format!("top --report {old} --report {new} --report {old}");
    let shown = folder.succeeds(&line);
    assert!(
        shown.contains(&format!("{old} has policy hash {hash}\n")),
        "{shown}"
    );
    assert!(shown.contains("run different policies"), "{shown}");

    let sum: Value = serde_json::from_str(&folder.succeeds(&format!("{line} --json"))).unwrap();
    assert!(sum["policy_hash"].is_null() && sum["proxies"][1]["policy_hash"] != hash);
    for row in [&sum["limits"][0], &sum["limits"][0]["callers"][0]] {
        let (budget, cost) = (&row["budget"], &row["cost"]);
        assert_eq!(
            json!([
                row["requests"],
                row["refused"],
                budget["used"],
                budget["capacity"],
                cost["mean"],
                cost["stddev"]
            ]),
            json!([7, 3, 8.0, 12.0, 2.0, 1.0])
        );
    }

    let [first, second] = reports.map(|mut report| {
        report["limits"][0]["fleet"] = json!({ "lease_waits": 1, "degraded": 0 });
        serve(report.to_string())
    });
    let shared = folder.succeeds(&format!("top --report {first} --report {second}"));
    assert!(
        shared.contains(" 6/6 ") && shared.contains("2 waited for a lease"),
        "{shared}"
    );
}

#[test]
fn top_shows_the_proxies_that_answer_and_fails_for_one_that_does_not() {
    let [good, bad] = [report_after(&policy(1), 2).to_string(), "Hello".into()].map(serve);
    let line = format!("top --report {bad} --report {good}");
    let output = Folder::with(&[]).command(&line).output().unwrap();
    let shown = String::from_utf8(output.stdout).unwrap();
    assert!(
        shown.contains(&format!("{bad} is left out")) && shown.contains(" 2/6 "),
        "{shown}"
    );
    assert_eq!(output.status.code(), Some(1));
}
