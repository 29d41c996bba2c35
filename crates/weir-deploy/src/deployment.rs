//! What a configuration is made from.

use weir_policy::{Diagnostic, Policy};

use crate::Options;

/// A checked policy with its text, which is what the filter is given.
#[derive(Clone, Debug)]
pub struct Deployment {
    pub policy: Policy,
    pub options: Options,
    pub(crate) text: String,
}

impl Deployment {
    pub fn new(text: &str, options: Options) -> Result<Self, Vec<Diagnostic>> {
        let policy = match options.own_ledger {
            true => weir_policy::parse_in_fleet(text, crate::OWN_LEDGER_CLUSTER)?,
            false => weir_policy::parse(text)?,
        };
        // Either would force the exported text into one long quoted line.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Ok(Self {
            policy,
            options,
            text,
        })
    }
}
