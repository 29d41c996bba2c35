//! A filter's configuration and environment, checked.

use weir_policy::Policy;

/// The name of a filter that serves the report and limits nothing.
pub const REPORT_FILTER: &str = "weir-report";

#[derive(Clone)]
pub struct Settings {
    pub(crate) policy: Policy,
    /// Names the state of a policy that has no name of its own.
    pub(crate) default_name: String,
    pub(crate) serves_report: bool,
    pub(crate) digest_key: Option<Vec<u8>>,
    pub(crate) ledger_token: Option<Vec<u8>>,
    pub(crate) logs_keys: bool,
    /// Whether Envoy can show a body while it keeps the headers from the upstream. A Wasm plugin needs
    /// `allow_on_headers_stop_iteration` for that.
    pub holds_headers: bool,
}

impl Settings {
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// `variable` reads the environment.
    pub fn read(
        text: &[u8],
        default_name: &str,
        serves_report: bool,
        variable: impl Fn(&str) -> Option<Vec<u8>>,
    ) -> Result<Self, String> {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let text = str::from_utf8(text).map_err(|_| "the policy is not UTF-8 text")?;
        let policy = match variable("WEIR_FLEET_CLUSTER") {
            Some(cluster) => weir_policy::parse_in_fleet(text, &String::from_utf8_lossy(&cluster)),
            None => weir_policy::parse(text),
        };
        let policy = policy.map_err(|errors| {
            let errors: Vec<_> = errors.iter().map(ToString::to_string).collect();
            format!("the policy is invalid: {}", errors.join("; "))
        })?;
        let digest_key = variable("WEIR_DIGEST_KEY");
        if policy.fleet.is_some() && digest_key.is_none() {
            return Err("a policy with `fleet` needs WEIR_DIGEST_KEY in the filter's environment, the same in every proxy".into());
        }
        if !policy.keys_matched_by_digest().is_empty() && digest_key.is_none() {
            return Err("a policy that names digests needs the WEIR_DIGEST_KEY that made them in the filter's environment".into());
        }
        Ok(Self {
            policy,
            default_name: default_name.into(),
            serves_report,
            digest_key,
            ledger_token: variable("WEIR_LEDGER_TOKEN"),
            holds_headers: variable("WEIR_HOLD_HEADERS").as_deref() == Some(b"1"),
            logs_keys: variable("WEIR_LOG_KEYS").as_deref() == Some(b"1"),
        })
    }
}
