//! The committed schema and the reference keep up with the types.

use serde_json::Value;

#[test]
fn the_committed_schema_is_current() {
    let committed: Value = serde_json::from_str(include_str!("../policy.schema.json")).unwrap();
    assert!(
        committed == weir_policy::schema(),
        "run: cargo run -p weir-cli -- schema > crates/weir-policy/policy.schema.json"
    );
}

#[test]
fn the_reference_names_every_field() {
    let reference = include_str!("../../../docs/policy.md");
    let schema = weir_policy::schema();
    let records = schema["definitions"]
        .as_object()
        .unwrap()
        .values()
        .chain([&schema]);
    for field in records.flat_map(|record| record["properties"].as_object().unwrap().keys()) {
        assert!(
            reference.contains(&format!("`{field}`")),
            "docs/policy.md lacks `{field}`"
        );
    }
}

#[test]
fn every_policy_in_the_reference_is_sound() {
    let blocks = include_str!("../../../docs/policy.md")
        .split("```yaml\n")
        .skip(1);
    let policies: Vec<_> = blocks
        .map(|block| block.split("```").next().unwrap())
        .collect();
    assert!(!policies.is_empty());
    for policy in policies {
        weir_policy::parse(policy).expect(policy);
    }
}
