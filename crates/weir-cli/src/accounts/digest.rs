//! `weir digest`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use weir_deploy::DIGEST_KEY;

use super::caller::CallerArgs;
use crate::output;

pub fn run(args: CallerArgs) -> Result<()> {
    ensure!(
        !args.caller.is_empty(),
        "give a caller as KEY=VALUE, such as account=k-123"
    );
    let policy = args.policy()?;
    let call = args.call(&policy)?;
    let mut digests: BTreeMap<String, String> = match call.digest_check {
        Some(_) => call.digests,
        None => {
            let asked = args
                .client(&policy)
                .and_then(|it| it.post("digests", &call, None));
            serde_json::from_str(&asked.with_context(|| {
                format!("{DIGEST_KEY} is not set, so the ledger must be asked")
            })?)?
        }
    };
    if args.json {
        return output::print_json(&digests);
    }
    digests.retain(|name, _| !name.contains(','));
    let line = |(name, digest)| match digests.len() {
        1 => format!("{digest}\n"),
        _ => format!("{name}: {digest}\n"),
    };
    output::print(digests.iter().map(line).collect::<String>())
}
