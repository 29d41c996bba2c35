//! HTTP filters of the user's own, which run ahead of Weir.

use serde_json::Value;

use crate::yaml;

#[derive(Clone, Debug, Default)]
pub struct FiltersBefore {
    pub(crate) filters: Vec<Value>,
    /// Those that the filters call.
    pub(crate) clusters: Vec<Value>,
}

impl FiltersBefore {
    /// Adds what a file holds: an entry of `http_filters`, a list of them, or `http_filters` beside
    /// `clusters`.
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        let before = self.filters.len();
        for document in yaml::read(text)? {
            let Some(fields) = document.as_object().filter(|it| !it.contains_key("name")) else {
                self.filters.extend(items(&document));
                continue;
            };
            for (name, value) in fields {
                match name.as_str() {
                    "http_filters" => self.filters.extend(items(value)),
                    "clusters" => self.clusters.extend(items(value)),
                    _ => return Err(EXPECTED.to_owned()),
                }
            }
        }
        let added = &self.filters[before..];
        if added.is_empty() || !added.iter().all(|filter| filter["name"].is_string()) {
            return Err(EXPECTED.to_owned());
        }
        let mut bypasses = ["router", "cache", "cache_v2"].into_iter();
        match bypasses.find(|name| self.has(name)) {
            Some(name) => Err(format!(
                "the {name} filter sends requests straight upstream, so Weir would limit nothing; \
                 give it a listener of its own, in front of Weir's"
            )),
            None => Ok(()),
        }
    }

    /// Whether one of them is this filter of Envoy's, such as `jwt_authn`.
    pub(crate) fn has(&self, name: &str) -> bool {
        let package = format!(".filters.http.{name}.");
        self.filters.iter().any(|filter| {
            let message = filter["typed_config"]["@type"].as_str();
            message.is_some_and(|message| message.contains(&package))
        })
    }
}

const EXPECTED: &str = "expected an entry of `http_filters`, with `name` and `typed_config`; a list \
    of them; or `http_filters` and `clusters`";

fn items(value: &Value) -> Vec<Value> {
    value
        .as_array()
        .cloned()
        .unwrap_or_else(|| vec![value.clone()])
}
