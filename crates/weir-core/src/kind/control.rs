//! What the limits that steer themselves are doing, and why.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    Adaptive(Move),
    Breaker(Circuit),
}

impl std::fmt::Display for Control {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Adaptive(last_move) => last_move.fmt(f),
            Self::Breaker(circuit) => circuit.fmt(f),
        }
    }
}

/// Why an adaptive limit last moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Move {
    #[default]
    Starting,
    Healthy,
    RoomToGrow,
    LatencyRose,
    Failures,
    Recovering,
    CheckingBaseline,
    NewBaseline,
}

impl std::fmt::Display for Move {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Starting => "learning the upstream's latency",
            Self::Healthy => "the upstream is healthy",
            Self::RoomToGrow => "raised: latency is under its target",
            Self::LatencyRose => "lowered: latency is over its target",
            Self::Failures => "lowered: requests are failing",
            Self::Recovering => "doubled: requests succeed again",
            Self::CheckingBaseline => "lowered briefly to measure unloaded latency",
            Self::NewBaseline => "restored: the upstream is slower at any load",
        })
    }
}

/// A breaker's state, and what put it there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Circuit {
    #[default]
    Closed,
    Tripped {
        failures: u32,
        requests: u32,
    },
    Probing,
    ProbeFailed,
}

impl Circuit {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Tripped { .. } | Self::ProbeFailed)
    }
}

impl std::fmt::Display for Circuit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Closed => f.write_str("closed"),
            Self::Tripped { failures, requests } => {
                write!(f, "open: {failures} of {requests} requests failed")
            }
            Self::Probing => f.write_str("probing the upstream"),
            Self::ProbeFailed => f.write_str("open: a probe failed"),
        }
    }
}
