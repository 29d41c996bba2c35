//! The caller on a command line, as the body of a call.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use weir_core::{DigestKey, KeyValue, read_label};
use weir_deploy::{DIGEST_KEY, OWN_LEDGER_CLUSTER};
use weir_ledger::admin::PREFIX;
use weir_ledger::admin::api::Call;
use weir_policy::{Digest, Policy};

use crate::input::Source;
use crate::ledger::client::{Client, LedgerArgs};
use crate::ledger::secret;

#[derive(clap::Args)]
#[command(after_help = "Environment:
  WEIR_ADMIN_TOKEN  The ledger's token for operators
  WEIR_DIGEST_KEY   The proxies' own; without it, the ledger is sent the values and must have it")]
pub struct CallerArgs {
    /// The policy that the proxies run
    policy: PathBuf,
    /// A caller, such as account=k-123; account=#HEX names it by its digest
    #[arg(value_name = "KEY=VALUE")]
    pub caller: Vec<String>,
    #[command(flatten)]
    ledger: LedgerArgs,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl CallerArgs {
    pub fn policy(&self) -> Result<Policy> {
        let source = Source::read(&self.policy)?;
        source.parse(|text| weir_policy::parse_in_fleet(text, OWN_LEDGER_CLUSTER))
    }

    pub fn client(&self, policy: &Policy) -> Result<Client> {
        let name = policy.name.as_deref().unwrap_or(Policy::DEFAULT_NAME);
        self.ledger.client(&format!("{PREFIX}{name}/"))
    }

    /// Given the digest key, a secret value never leaves this process.
    pub fn call(&self, policy: &Policy) -> Result<Call> {
        let secret = secret(DIGEST_KEY)?.map(|key| DigestKey::from_text(key.as_bytes()));
        let mut call = Call {
            digest_check: secret.map(|secret| secret.check()),
            ..Call::default()
        };
        let mut digests = BTreeMap::new();
        for (name, text) in self.pairs()? {
            let Some(key) = policy.keys.iter().find(|key| key.name == name) else {
                let known = Vec::from_iter(policy.keys.iter().map(|key| &*key.name));
                bail!(
                    "the policy has no key {name:?}; it has {}",
                    known.join(", ")
                );
            };
            let given = Digest::read_hex(&text).filter(|_| text.starts_with('#'));
            let value = KeyValue::read(&text, key.normalisation);
            ensure!(
                given.is_some() || value.is_some(),
                "the value of {name} must be an IP address"
            );
            let computed = value
                .zip(secret)
                .map(|(value, secret)| Digest::Whole(value.digest(&secret)));
            digests.extend(given.or(computed).map(|digest| (name.clone(), digest)));
            if given.is_none() && (key.show || computed.is_none()) {
                call.keys.insert(name, text);
            }
        }
        for limit in policy.limits.iter().filter(|limit| limit.per.len() > 1) {
            let mut names = Vec::from_iter(limit.per.iter().map(|key| &*policy.keys[key.0].name));
            names.sort_unstable();
            let whole = |name: &&str| match digests.get(*name)? {
                Digest::Whole(hash) => Some(*hash),
                Digest::Logged(_) => None,
            };
            let parts: Option<Vec<_>> = names.iter().map(whole).collect();
            if let (Some(parts), Some(secret)) = (parts, secret) {
                digests.insert(
                    names.join(","),
                    Digest::Whole(secret.caller(parts.into_iter())),
                );
            }
        }
        call.digests = digests
            .into_iter()
            .map(|(name, it)| (name, it.to_string()))
            .collect();
        Ok(call)
    }

    /// A caller may also be written as an export names it.
    fn pairs(&self) -> Result<BTreeMap<String, String>> {
        let mut pairs = BTreeMap::new();
        for argument in &self.caller {
            let written: Vec<_> = match argument.split_once('=') {
                Some((name, value)) => vec![(name, value.into())],
                None => read_label(argument).collect(),
            };
            written
                .first()
                .context("write a caller as KEY=VALUE, such as account=k-123")?;
            for (name, value) in written {
                ensure!(!value.is_empty(), "the value of {name} is empty");
                let earlier = pairs.insert(name.to_owned(), value.into_owned());
                ensure!(earlier.is_none(), "the key {name} is given twice");
            }
        }
        Ok(pairs)
    }
}
