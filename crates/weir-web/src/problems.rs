//! Diagnostics, with the offsets that the editor uses.

use serde::Serialize;
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use weir_policy::{Diagnostic, Policy};
use weir_sim::Scenario;

use crate::js::list_to_js;

#[derive(Serialize, Tsify)]
pub struct Problem {
    /// In UTF-16 units, with one for each line break.
    pub from: usize,
    pub to: usize,
    /// From 1.
    pub line: usize,
    pub message: String,
    pub help: Option<String>,
}

impl Problem {
    fn all(text: &str, diagnostics: Vec<Diagnostic>) -> Vec<Self> {
        let offset = |byte: usize| {
            let before = text.get(..byte).unwrap_or(text);
            before.encode_utf16().count() - before.matches("\r\n").count()
        };
        let place = |diagnostic: Diagnostic| Self {
            from: offset(diagnostic.start),
            to: offset(diagnostic.end),
            line: diagnostic.line,
            message: match diagnostic.nearest {
                Some(nearest) => format!("{}; did you mean `{nearest}`?", diagnostic.message),
                None => diagnostic.message,
            },
            help: diagnostic.help,
        };
        diagnostics.into_iter().map(place).collect()
    }
}

#[wasm_bindgen]
pub fn check_policy(text: &str) -> Result<Vec<Ts<Problem>>, JsError> {
    let diagnostics = weir_policy::parse_to_rehearse(text)
        .err()
        .unwrap_or_default();
    list_to_js(&Problem::all(text, diagnostics))
}

#[derive(Serialize, Tsify)]
pub struct ScenarioCheck {
    pub problems: Vec<Problem>,
    /// The ways of retrying that a side can choose from.
    pub retries: Vec<String>,
    /// Whether its groups have no one way of retrying in common.
    pub has_mixed_retries: bool,
}

#[wasm_bindgen]
pub fn check_scenario(text: &str) -> Result<Ts<ScenarioCheck>, JsError> {
    let (problems, retries) = match Scenario::parse(text) {
        Ok(scenario) => (Vec::new(), scenario.retry_names()),
        Err(diagnostics) => (Problem::all(text, diagnostics), Vec::new()),
    };
    let check = ScenarioCheck {
        problems,
        retries,
        has_mixed_retries: weir_sim::scenario::has_mixed_retries(text),
    };
    Ok(check.into_ts()?)
}

pub(crate) fn policy(text: &str) -> Result<Policy, JsError> {
    weir_policy::parse_to_rehearse(text).map_err(thrown)
}

pub(crate) fn thrown(diagnostics: Vec<Diagnostic>) -> JsError {
    let lines: Vec<_> = diagnostics.iter().map(Diagnostic::to_string).collect();
    JsError::new(&lines.join("\n"))
}
