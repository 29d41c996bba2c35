//! The docs agree with the commands.

use crate::Folder;

#[test]
fn the_docs_name_every_flag_and_hold_only_sound_policies() {
    let folder = Folder::with(&[]);
    let docs = [
        include_str!("../../../../docs/commands.md"),
        include_str!("../../../../docs/testing.md"),
        include_str!("../../../../docs/replay.md"),
        include_str!("../../../../docs/deploy.md"),
        include_str!("../../../../docs/native.md"),
        include_str!("../../../../docs/migrate.md"),
        include_str!("../../../../docs/ledger.md"),
    ]
    .concat();
    for command in [
        "test",
        "explain",
        "run",
        "play",
        "top",
        "ledger",
        "replay",
        "suggest",
        "export envoy",
        "export istio",
        "export gateway",
        "export proxies",
        "export ledger",
        "ledger backup",
        "ledger restore",
    ] {
        let help = folder.succeeds(&format!("{command} --help"));
        let words =
            help.split(|character: char| character != '-' && !character.is_ascii_alphanumeric());
        for flag in words.filter(|word| word.starts_with("--") && !["--", "--help"].contains(word))
        {
            assert!(
                docs.contains(&format!("`{flag}")),
                "no page describes {command} {flag}"
            );
        }
    }
    let blocks = docs
        .split("```yaml\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap());
    let policies: Vec<_> = blocks
        .filter(|block| block.lines().any(|line| line == "limits:"))
        .collect();
    assert!(!policies.is_empty());
    for policy in policies {
        weir_policy::parse(policy).expect(policy);
    }
}
