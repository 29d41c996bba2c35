//! The committed schema and the reference keep up with the types.

use std::{env, fs};

use serde_json::Value;

#[test]
fn the_committed_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/policy.schema.json");
    if env::var_os("WEIR_BLESS").is_some() {
        fs::write(path, format!("{:#}\n", weir_policy::schema())).unwrap();
    }
    let committed: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    assert!(
        committed == weir_policy::schema(),
        "run again with WEIR_BLESS=1"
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
