//! `weir simulate`.

use serde_json::Value;

use crate::{Folder, PER_IP};

#[test]
fn simulate_prints_tables_or_json_and_says_what_is_wrong() {
    let scenario = "duration: 10s\ncallers: [{ name: shop, count: 3, arrivals: { steady: 5/s } }]";
    let typo = scenario.replace("steady", "stedy");
    let folder = Folder::with(&[
        ("ip", PER_IP.as_bytes()),
        ("shop", scenario.as_bytes()),
        ("typo", typo.as_bytes()),
    ]);
    let text = folder.succeeds("simulate ip shop");
    let refused = text
        .lines()
        .find(|line| line.starts_with("Refused"))
        .unwrap();
    assert_eq!(refused.split_whitespace().nth(1), Some("44"), "{text}");

    let json = folder.succeeds("simulate ip shop --json --retry botocore --seed 2 --journeys 4");
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["summary"]["callers"]["served"], 6);
    assert!(
        json["summary"]["callers"]["amplification"]
            .as_f64()
            .unwrap()
            > 1.2
    );
    assert_eq!(json["journeys"].as_array().unwrap().len(), 4);

    let sweep = folder.succeeds("simulate ip shop --sweep steady=1..4 --points 4");
    assert!(
        sweep.contains("callers.shop.arrivals.steady") && sweep.contains("3/s"),
        "{sweep}"
    );
    folder.fails("simulate ip shop --sweep rtae", "callers.shop.count");
    folder.fails("simulate ip typo", "did you mean `steady`?");
    folder.fails("simulate shop ip", "unknown field `duration`");
    folder.fails("simulate ip shop --retry boto", "did you mean `botocore`?");
    folder.fails("simulate - -", "only one of the two");
}
