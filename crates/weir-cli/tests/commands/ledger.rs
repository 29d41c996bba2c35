//! `weir ledger`.

use std::fs;

use crate::Folder;

#[test]
fn a_ledger_says_why_it_cannot_start() {
    let folder = Folder::with(&[("notes.txt", &[b'x'; 5000]), ("short.txt", b"x")]);
    for (flags, says) in [
        ("--store notes.txt", "notes.txt is not a file of"),
        ("--store short.txt", "short.txt is not a file of"),
        ("--store no/such/folder", "cannot open no/such/folder"),
        ("--store localhost:6379", "put redis:// before it"),
        (
            "--store-ca ca.pem",
            "certificates are for a rediss:// store",
        ),
    ] {
        folder.fails(&format!("ledger --listen 0 {flags}"), says);
    }
    assert_eq!(
        fs::read(folder.0.path().join("notes.txt")).unwrap(),
        [b'x'; 5000]
    );
    let mut exposed = folder.command("ledger --listen 0.0.0.0:0");
    let complaint = exposed
        .env_remove("WEIR_LEDGER_TOKEN")
        .output()
        .unwrap()
        .stderr;
    assert!(String::from_utf8_lossy(&complaint).contains("set WEIR_LEDGER_TOKEN"));
}
