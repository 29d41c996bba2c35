//! Lets Envoy read a client's address that a balancer wrote with a port or in brackets.
//!
//! Envoy takes only a bare address from `X-Forwarded-For`. Given anything else it uses the balancer's,
//! so all clients would be one caller. The entry is therefore rewritten before Envoy reads it, which
//! also puts the right address in the access log.

use serde_json::{Value, json};

use crate::proto::typed;

pub(crate) const HEADER: &str = "x-forwarded-for";

/// Each hop lengthens a regular expression, whose size Envoy bounds.
pub const MAX_TRUSTED_HOPS: u32 = 10;

/// The ways to write an address that Envoy does not take. Each captures the bare address.
const DECORATED: [&str; 3] = [
    r"([[:xdigit:]:]*\.[0-9.]+):\d+",
    r"\[([[:xdigit:]:.]+)\](?::\d+)?",
    // With no brackets, only five digits tell a port from the last group of an IPv6 address.
    r"([[:xdigit:]:]+):\d{5}",
];

/// An Envoy format string for the header with the client's entry made bare, which is the
/// `trusted_hops`th from the end. It gives nothing if that is bare already, and Envoy then leaves the
/// header alone.
pub(crate) fn bare_client(trusted_hops: u32) -> String {
    let (decorated, later) = (DECORATED.join("|"), trusted_hops.saturating_sub(1));
    // The caller writes the earlier entries. `\C` takes any byte, also one that is not UTF-8.
    let regex = format!(r"^(\C*,)?\s*(?:{decorated})\s*((?:,[\t -+\--~]*){{{later}}})$");
    let header = format!("request.headers['{HEADER}']");
    format!(
        r"%CEL('{HEADER}' in request.headers && {header}.matches(r'{regex}') ? re.extract({header}, r'{regex}', r'\1\2\3\4\5') : '')%"
    )
}

/// The `early_header_mutation_extensions` of an HTTP connection manager.
pub(crate) fn mutations(trusted_hops: u32) -> Value {
    let append = json!({
        "header": { "key": HEADER, "value": bare_client(trusted_hops) },
        "append_action": "OVERWRITE_IF_EXISTS_OR_ADD",
    });
    let config = typed(
        "envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation",
        json!({ "mutations": [{ "append": append }] }),
    );
    json!([{ "name": "envoy.http.early_header_mutation.header_mutation", "typed_config": config }])
}
