//! Access logs, read and replayed in slices.
//!
//! This is a Wasm module of its own, so that the playground's first result does not wait for it.

mod export;

use std::io::Cursor;

use serde::{Deserialize, Serialize};
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use weir_policy::Policy;
use weir_replay::{Mapping, Options, Report, Step, SuggestOptions, Suggester, Suggestion, Task};

#[global_allocator]
static ALLOCATOR: weir_alloc::Recycling = weir_alloc::Recycling;

/// The page has shown any errors in their places, so the first will do here.
fn parse_policy(text: &str) -> Result<weir_policy::Policy, JsError> {
    weir_policy::parse_to_rehearse(text).map_err(|errors| JsError::new(&errors[0].to_string()))
}

/// What a log is read for. Only the fields that this needs are kept.
#[derive(Deserialize, Tsify)]
pub struct Purpose {
    pub mapping: Mapping,
    /// The policies to replay. Without any, the log is read for a suggestion.
    pub policies: Vec<String>,
}

impl Purpose {
    fn policies(&self) -> Result<Vec<Policy>, JsError> {
        self.policies
            .iter()
            .map(|text| parse_policy(text))
            .collect()
    }
}

fn suggester(mapping: &Mapping) -> Result<Suggester, JsError> {
    Ok(Suggester::new(SuggestOptions::default(), mapping)?)
}

#[wasm_bindgen]
pub struct LogReader(weir_replay::LogReader);

#[wasm_bindgen]
impl LogReader {
    #[wasm_bindgen(constructor)]
    pub fn new(purpose: Ts<Purpose>) -> Result<Self, JsError> {
        let purpose = purpose.to_rust()?;
        let spill = Box::new(Cursor::new(Vec::new()));
        Ok(Self(match &Vec::from_iter(&purpose.policies()?)[..] {
            [] => suggester(&purpose.mapping)?.reader(spill)?,
            policies => weir_replay::LogReader::new(&purpose.mapping, policies, spill)?,
        }))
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
        let purpose = purpose.to_rust()?;
        Ok(match &Vec::from_iter(&purpose.policies()?)[..] {
            [] => suggester(&purpose.mapping)?.can_use(&self.0),
            policies => self.0.serves(policies),
        })
    }

    pub fn suggest_policy(
        &self,
        mapping: Ts<Mapping>,
        digest_key: &[u8],
    ) -> Result<Suggesting, JsError> {
        Ok(Suggesting::new(
            suggester(&mapping.to_rust()?)?.policy(&self.0, digest_key)?,
        ))
    }

    pub fn fit_scenario(&self, mapping: Ts<Mapping>) -> Result<Suggesting, JsError> {
        Ok(Suggesting::new(
            suggester(&mapping.to_rust()?)?.scenario(&self.0)?,
        ))
    }
}

#[wasm_bindgen]
pub struct Suggesting {
    task: Task<Suggestion>,
    text: Option<String>,
}

impl Suggesting {
    fn new(task: Task<Suggestion>) -> Self {
        Self { task, text: None }
    }
}

#[wasm_bindgen]
impl Suggesting {
    /// Gives the share of the work that is done.
    pub fn advance(&mut self) -> Result<f64, JsError> {
        match self.task.advance()? {
            Step::Working(done) => return Ok(done),
            Step::Done(suggestion) => self.text = Some(suggestion.text),
        }
        Ok(1.0)
    }

    /// The commented policy or scenario, once it is done.
    pub fn text(&self) -> Option<String> {
        self.text.clone()
    }
}

#[wasm_bindgen]
pub struct Replay(weir_replay::Replay);

#[wasm_bindgen]
impl Replay {
    #[wasm_bindgen(constructor)]
    pub fn new(
        log: &Log,
        policy: &str,
        against: Option<String>,
        retry: Option<String>,
        digest_key: &[u8],
    ) -> Result<Self, JsError> {
        let against = against.as_deref().map(parse_policy).transpose()?;
        let options = Options {
            against: against.as_ref(),
            retry: retry.as_deref(),
            digest_key: None,
            random_key: digest_key,
        };
        Ok(Self(weir_replay::Replay::new(
            &log.0,
            &parse_policy(policy)?,
            options,
        )?))
    }

    /// Gives the share of the log that has been played.
    pub fn advance(&mut self, requests: u32) -> Result<f64, JsError> {
        Ok(self.0.advance(requests)?)
    }

    pub fn finish(&mut self) -> Result<Ts<Findings>, JsError> {
        let report = self.0.finish();
        Ok(Findings {
            csv: report.csv(),
            report,
        }
        .into_ts()?)
    }
}

#[derive(Serialize, Tsify)]
pub struct Findings {
    pub report: Report,
    /// As `weir replay --csv` prints it.
    pub csv: String,
}
