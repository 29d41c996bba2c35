//! Proposes a policy for a log, or a scenario that sends traffic like it.

mod evidence;
mod paths;
mod peaks;
mod policy;
mod scenario;
mod traffic;

use weir_policy::{Policy, Span};
use weir_yaml::quote;

use self::traffic::{Names, Traffic, parse};
use crate::report::UnreadableLine;
use crate::slots::Slot;
use crate::{Error, Log, LogReader, Mapping, Result, Spill, Task};

#[derive(Clone, Debug)]
pub struct SuggestOptions {
    /// The share of callers to leave untouched: above 0, at most 1.
    pub untouched: f64,
    /// The key that tells callers apart. Default: the first that the mapping names, else `ip`.
    pub per: Option<String>,
    pub window: Span,
}

impl Default for SuggestOptions {
    fn default() -> Self {
        Self {
            untouched: 0.99,
            per: None,
            window: Span::secs(60),
        }
    }
}

pub struct Suggestion {
    /// A policy or a scenario, with its evidence in comments.
    pub text: String,
    pub unreadable: Vec<UnreadableLine>,
}

pub struct Suggester {
    options: SuggestOptions,
    mapping: Mapping,
    names: Names,
    /// Reads all that a proposal may.
    probe: Policy,
}

impl Suggester {
    pub fn new(options: SuggestOptions, mapping: &Mapping) -> Result<Self> {
        if !(options.untouched > 0.0 && options.untouched <= 1.0) {
            return Err(Error(
                "the share to leave untouched is above 0 and at most 100%".to_owned(),
            ));
        }
        let mapped = mapping
            .keys
            .iter()
            .find_map(|flag| Some(flag.split_once('=')?.0));
        let per = options.per.as_deref().or(mapped).unwrap_or("ip");
        let cost = match &mapping.costs[..] {
            [] => None,
            [flag] => Some(flag.split_once('=').map_or("cost", |(name, _)| name)),
            _ => return Err(Error("a suggestion takes one --cost".to_owned())),
        };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if let Some(name) = [per]
            .into_iter()
            .chain(cost)
            .find(|name| name.is_empty() || !name.bytes().all(is_plain))
        {
            return Err(Error(format!(
                "{} cannot be a name; use letters, digits, `-` and `_`",
                quote(name)
            )));
        }
        let names = Names {
            per: per.to_owned(),
            is_per_asked_for: options.per.is_some() || per != "ip",
            is_per_built_in: parse("limits: []")?.keys.iter().any(|key| key.name == per),
            cost: cost.map(str::to_owned),
        };
        let probe = names.probe(options.window)?;
        mapping.check(&[&probe])?;
        Ok(Self {
            options,
            mapping: mapping.clone(),
            names,
            probe,
        })
    }

    fn slots(&self) -> Vec<Slot> {
        traffic::slots(&self.mapping, &self.probe)
    }

    /// One that keeps what a suggestion needs.
    pub fn reader(&self, spill: Box<dyn Spill>) -> Result<LogReader> {
        LogReader::keeping(&self.mapping, self.slots(), spill)
    }

    /// Whether the log was read with all that a suggestion needs.
    pub fn can_use(&self, log: &Log) -> bool {
        log.0.mapping == self.mapping && log.0.covers(&self.slots())
    }

    /// `digest_key` hides the values of secret keys, as in a replay.
    pub fn policy(&self, log: &Log, digest_key: &[u8]) -> Result<Task<Suggestion>> {
        let traffic = Traffic::new(log, &self.probe, self.names.clone())?;
        let (options, digest_key) = (self.options.clone(), digest_key.to_vec());
        Ok(Task::new(async move |pace| {
            let text = policy::propose(
                &traffic,
                options.untouched,
                options.window,
                &digest_key,
                pace,
            )
            .await?;
            Ok(Suggestion {
                text,
                unreadable: traffic.log.0.summary.unreadable.clone(),
            })
        }))
    }

    pub fn scenario(&self, log: &Log) -> Result<Task<Suggestion>> {
        let traffic = Traffic::new(log, &self.probe, self.names.clone())?;
        Ok(Task::new(async move |pace| {
            let text = scenario::fit(&traffic, pace).await?;
            Ok(Suggestion {
                text,
                unreadable: traffic.log.0.summary.unreadable.clone(),
            })
        }))
    }
}
