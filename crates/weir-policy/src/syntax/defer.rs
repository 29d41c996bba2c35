//! A limit's `defer`, and the policy's `jobs_path`.

use weir_yaml::{Errors, FromYaml, Node, Shape, Whole, choice, record};

use super::request::{fault, read_text};
use super::values::Period;
use crate::DeferWhen;

record! {
    /// Takes a request as a job: the caller gets 202, and polls for the upstream's response.
    pub struct Defer {
        /// Which requests become jobs. Default `asked`.
        optional when: DeferWhen,
        /// The longest that a job waits to start. Default `1h`.
        optional wait: Period,
        /// How long the response is kept. Default `1h`.
        optional keep: Period,
        /// The most jobs that wait for each budget, or for each value of `fair`. Default 100.
        optional size: Whole<1, 1_000_000>,
        /// A key that tells callers apart within a budget: its values take turns, and each reads
        /// only its own jobs. Default: the `fair` of the limit's `queue`.
        optional fair: String,
    }
}

choice!(DeferWhen, "value of `when`", {
    "asked" => DeferWhen::Asked, "Those over the limit that send `Prefer: respond-async`.";
    "over_limit" => DeferWhen::OverLimit, "All those over the limit.";
    "always" => DeferWhen::Always, "All, even under the limit.";
});

/// It goes into `Location` as it is written. Without a trailing slash.
pub struct JobsPath(pub String);

impl FromYaml for JobsPath {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let is_plain = |segment: &str| {
            !matches!(segment, "" | "." | "..")
                && (segment.bytes()).all(|it| it.is_ascii_alphanumeric() || b"-._~".contains(&it))
        };
        read_text(node, errors, |text| {
            let path = text.strip_suffix('/').unwrap_or(text);
            match path.strip_prefix('/') {
                Some(rest) if rest.split('/').all(is_plain) => Ok(Self(path.into())),
                _ => fault(
                    "is not a plain path",
                    "write one of letters, digits and `-._~`, such as `/v1/jobs`",
                ),
            }
        })
    }

    fn shape() -> Shape {
        Shape::Text
    }
}
