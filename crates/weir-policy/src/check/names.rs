//! The keys and costs that limits can refer to.

use std::collections::BTreeMap;

use crate::{Cost, CostId, Key, KeyId};

pub struct Names {
    pub keys: Vec<Key>,
    pub costs: Vec<Cost>,
    pub key_ids: BTreeMap<String, KeyId>,
    pub cost_ids: BTreeMap<String, CostId>,
}

impl Names {
    pub fn new(keys: Vec<Key>, costs: Vec<Cost>) -> Self {
        let key_names = keys.iter().map(|key| key.name.clone());
        let cost_names = costs.iter().map(|cost| cost.name.clone());
        // Collecting would bring a sort for each map into the Wasm modules.
        let (mut key_ids, mut cost_ids) = (BTreeMap::new(), BTreeMap::new());
        key_ids.extend(key_names.zip((0..).map(KeyId)));
        cost_ids.extend(cost_names.zip((0..).map(CostId)));
        Self {
            key_ids,
            cost_ids,
            keys,
            costs,
        }
    }
}
