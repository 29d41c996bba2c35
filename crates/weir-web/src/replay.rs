//! Access logs, read and replayed in slices.

use std::io::Cursor;

use serde::Deserialize;
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use weir_replay::{Mapping, Options, Report, SuggestOptions, Suggester};

use crate::problems;

/// What a log is read for. Only the fields that this needs are kept.
#[derive(Deserialize, Tsify)]
pub struct Purpose {
    pub mapping: Mapping,
    /// The policy to replay. Without one, the log is read for a suggestion.
    pub policy: Option<String>,
}

impl Purpose {
    fn policy(&self) -> Result<weir_policy::Policy, JsError> {
        match &self.policy {
            Some(text) => problems::policy(text),
            None => Ok(self.suggester()?.probe()?),
        }
    }

    fn suggester(&self) -> Result<Suggester, JsError> {
        Ok(Suggester::new(SuggestOptions::default(), &self.mapping)?)
    }
}

#[wasm_bindgen]
pub struct LogReader(weir_replay::LogReader);

#[wasm_bindgen]
impl LogReader {
    #[wasm_bindgen(constructor)]
    pub fn new(purpose: Ts<Purpose>) -> Result<Self, JsError> {
        let purpose = purpose.to_rust()?;
        let spill = Box::new(Cursor::new(Vec::new()));
        Ok(Self(weir_replay::LogReader::new(
            &purpose.mapping,
            &[&purpose.policy()?],
            spill,
        )?))
    }

    pub fn start_file(&mut self, name: &str) -> Result<(), JsError> {
        Ok(self.0.start_file(name)?)
    }

    pub fn feed(&mut self, chunk: &[u8]) -> Result<(), JsError> {
        Ok(self.0.feed(chunk)?)
    }

    pub fn finish(self) -> Result<Log, JsError> {
        Ok(Log(self.0.finish()?))
    }
}

#[wasm_bindgen]
pub struct Log(weir_replay::Log);

#[wasm_bindgen]
impl Log {
    /// The names that a mapping can refer to.
    pub fn fields(&self) -> Vec<String> {
        self.0.fields().to_vec()
    }

    /// If not, the files must be read again.
    pub fn serves(&self, purpose: Ts<Purpose>) -> Result<bool, JsError> {
        Ok(self.0.serves(&[&purpose.to_rust()?.policy()?]))
    }

    /// A commented policy. `on_progress` is given fractions from 0 to 1.
    pub fn suggest(
        &self,
        purpose: Ts<Purpose>,
        #[wasm_bindgen(unchecked_param_type = "(fraction: number) => void")]
        on_progress: &js_sys::Function,
    ) -> Result<String, JsError> {
        let mut report = |fraction: f64| _ = on_progress.call1(&JsValue::NULL, &fraction.into());
        Ok(purpose
            .to_rust()?
            .suggester()?
            .suggest(&self.0, &mut report)?
            .policy)
    }
}

/// The clients that refused callers can retry as.
#[wasm_bindgen]
pub fn replay_clients() -> Vec<String> {
    Options::retry_names().map(String::from).collect()
}

#[wasm_bindgen]
pub struct Replay(weir_replay::Replay);

#[wasm_bindgen]
impl Replay {
    #[wasm_bindgen(constructor)]
    pub fn new(log: &Log, policy: &str, retry: Option<String>) -> Result<Self, JsError> {
        let options = Options {
            retry: retry.as_deref(),
            ..Options::default()
        };
        Ok(Self(weir_replay::Replay::new(
            &log.0,
            &problems::policy(policy)?,
            options,
        )?))
    }

    /// Gives the share of the log that has been played.
    pub fn advance(&mut self, requests: u32) -> Result<f64, JsError> {
        Ok(self.0.advance(requests)?)
    }

    pub fn finish(&mut self) -> Result<Ts<Report>, JsError> {
        Ok(self.0.finish().into_ts()?)
    }
}
