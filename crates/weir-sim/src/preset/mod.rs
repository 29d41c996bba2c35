//! The problems that the playground opens with. Each is a folder of ordinary files in `presets/`.

mod syntax;

use serde::Serialize;
use weir_policy::Policy;

use crate::quantity::File;
use crate::scenario::Scenario;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Preset {
    pub slug: String,
    pub title: String,
    pub blurb: String,
    /// The text of the scenario, which all the variants share.
    pub scenario: String,
    /// The trap, then its cure, then any others.
    pub variants: Vec<Variant>,
    pub sliders: Vec<Slider>,
    pub focus: Focus,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Variant {
    pub slug: String,
    pub label: String,
    pub role: Role,
    /// The text of the policy.
    pub policy: String,
    /// The name of a retry behaviour that replaces every group's.
    pub retry: Option<String>,
}

/// A number that is worth playing with, and a range for it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Slider {
    pub label: String,
    pub file: File,
    pub path: String,
    pub min: f64,
    pub max: f64,
    pub step: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Trap,
    Cure,
    Other,
}

/// The chart that tells a preset's story.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum Focus {
    Load,
    Cost,
    InFlight,
    Groups,
    Latency,
}

impl Preset {
    /// A variant as it runs. Panics if its text has been edited into something that is not valid.
    pub fn load(&self, variant: &Variant) -> (Policy, Scenario) {
        let policy =
            weir_policy::parse_to_rehearse(&variant.policy).expect("a preset's policy is valid");
        let scenario = Scenario::parse(&self.scenario).expect("a preset's scenario is valid");
        match &variant.retry {
            Some(name) => (
                policy,
                scenario
                    .with_retry(name)
                    .expect("a preset's retry is known"),
            ),
            None => (policy, scenario),
        }
    }
}

struct Folder {
    slug: &'static str,
    preset: &'static str,
    scenario: &'static str,
    policies: &'static [(&'static str, &'static str)],
}

macro_rules! folders {
    (@file $slug:literal $name:literal) => {
        include_str!(concat!("../../../../presets/", $slug, "/", $name, ".yaml"))
    };
    ($($slug:literal: $($policy:literal),+;)+) => {
        &[$(Folder {
            slug: $slug,
            preset: folders!(@file $slug "preset"),
            scenario: folders!(@file $slug "scenario"),
            policies: &[$(($policy, folders!(@file $slug $policy))),+],
        }),+]
    };
}

const FOLDERS: &[Folder] = folders! {
    "retry-storm": "limit";
    "wrong-unit": "requests", "shards";
    "littles-law": "rate", "bulkhead";
    "limit-per-replica": "per-proxy", "share", "open", "closed";
    "window-edge": "fixed", "sliding", "token", "leaky";
    "flash-crowd": "same-time", "spread";
    "answer-later": "refuse", "defer", "hold";
    "noisy-neighbour": "shared", "fair", "per-tenant";
    "capacity-moved": "static", "adaptive", "breaker";
    "limit-behind": "forward", "pace", "back-off";
    "what-callers-can-do": "limit";
};

/// In the order in which they are best read.
pub fn presets() -> Vec<Preset> {
    let read = |folder: &Folder| {
        syntax::read(folder).unwrap_or_else(|errors| panic!("{}: {}", folder.slug, errors[0]))
    };
    FOLDERS.iter().map(read).collect()
}
