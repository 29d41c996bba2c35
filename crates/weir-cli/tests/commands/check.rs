//! `weir check`.

use std::fs;

use crate::{Folder, PER_IP};

#[test]
fn check_passes_a_sound_policy_and_says_what_is_wrong_with_any_other() {
    let typo = PER_IP.replace("window: 1m", "widow: 1m");
    let folder = Folder::with(&[
        ("good", PER_IP.as_bytes()),
        ("typo", typo.as_bytes()),
        ("empty", b""),
        ("binary", b"\n\x7fELF\xff\xfe"),
    ]);
    fs::File::create(folder.0.path().join("huge"))
        .unwrap()
        .set_len(100 << 20)
        .unwrap();
    assert_eq!(folder.succeeds("check good"), "good: ok, 1 limit\n");
    folder.fails("check typo", "typo:1:57");
    folder.fails("check empty", "the policy is empty");
    folder.fails("check binary", "binary is not UTF-8 text (line 2)");
    folder.fails("check huge", "huge is larger than 4 MiB");
    folder.fails("check absent", "cannot read absent");
    folder.fails("check typo good empty", "2 of 3 policies failed");
}

#[test]
fn check_warns_of_an_unreachable_override_and_knows_a_policy_for_a_store() {
    let policy = "
limits:
  - name: monthly
    fixed_window: { limit: 5, window: 1mo }
    overrides:
      - { match: { prefix: /api }, cost: 2 }
      - { match: { path: /api/export }, cost: 5 }";
    let folder = Folder::with(&[("shop", policy.as_bytes())]);
    folder.fails("check shop", "weir run --store");
    let output = folder.command("check --store shop").output().unwrap();
    assert_eq!(output.stdout, b"shop: ok, 1 limit, 1 warning\n");
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        message.starts_with("warning: this override is never reached\n --> shop:7:9"),
        "{message}"
    );
}
