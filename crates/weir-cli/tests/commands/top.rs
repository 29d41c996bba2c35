//! `weir top`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::Folder;

#[test]
fn top_reads_a_report_as_large_as_a_thousand_limits_make() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines();
        lines
            .take_while(|line| !line.as_ref().unwrap().is_empty())
            .count();
        let report = r#"{ "version": 1, "policy": "large", "clock_ms": 1, "limits": [] }"#;
        let reply = format!("HTTP/1.0 200 OK\r\n\r\n{report}{}", " ".repeat(12 << 20));
        stream.write_all(reply.as_bytes()).unwrap();
    });
    let shown = Folder::with(&[]).succeeds(&format!("top --report {address}"));
    assert!(shown.starts_with("Policy large"), "{shown}");
}
