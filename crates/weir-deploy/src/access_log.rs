//! The access log: Envoy's default line, then the client's address, Weir's verdict, and for a
//! replay the keys and the headers that hold costs. A field that holds a secret key is left out.

use serde_json::{Value, json};
use weir_policy::{CostSource, KeySource, Policy};

use crate::Options;
use crate::proto::typed;

pub(crate) fn config(policy: &Policy, options: &Options) -> Value {
    let mut fields = json!({ "log_format": { "text_format_source": { "inline_string": line(policy, options.log_keys) } } });
    let (name, message) = match &options.access_log {
        Some(path) => {
            fields["path"] = path.as_str().into();
            (
                "envoy.access_loggers.file",
                "envoy.extensions.access_loggers.file.v3.FileAccessLog",
            )
        }
        None => (
            "envoy.access_loggers.stdout",
            "envoy.extensions.access_loggers.stream.v3.StdoutAccessLog",
        ),
    };
    json!({ "name": name, "typed_config": typed(message, fields) })
}

/// The part of a request that a key's value is taken from, named as a header where it is one.
fn origin(source: &KeySource) -> Option<String> {
    let part = match source {
        KeySource::Header(name) => name,
        KeySource::Query(_) => "?",
        KeySource::PathParam(_) => ":path",
        KeySource::Attribute(path) => {
            match &path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["request", "headers", name] => name,
                ["request", "query"] => "?",
                ["request", "path" | "url_path"] => ":path",
                ["request", "host"] => ":authority",
                ["request", "method"] => ":method",
                ["request", "useragent"] => "user-agent",
                ["request", "id"] => "x-request-id",
                ["source", "address"] => "x-forwarded-for",
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(part.to_ascii_lowercase())
}

fn line(policy: &Policy, log_keys: bool) -> String {
    let secret_keys = policy.keys.iter().filter(|key| !key.show);
    let secrets: Vec<_> = secret_keys.filter_map(|key| origin(&key.source)).collect();
    let is_secret = |part: &str| secrets.iter().any(|secret| secret == part);
    let header = |name: &str| match is_secret(name) {
        true => "-".to_owned(),
        false => format!("%REQ({})%", name.to_ascii_uppercase()),
    };
    let path = match (is_secret(":path"), is_secret("?")) {
        (true, _) => "-",
        (false, true) => "%PATH(NQ:PATH)%",
        (false, false) => "%REQ(:PATH)%",
    };
    let client = if is_secret("x-forwarded-for") {
        "-"
    } else {
        "%DOWNSTREAM_REMOTE_ADDRESS%"
    };
    let [method, forwarded, agent, id, authority] = [
        ":method",
        "x-forwarded-for",
        "user-agent",
        "x-request-id",
        ":authority",
    ]
    .map(header);
    let mut line = format!(
        "[%START_TIME%] \"{method} {path} %PROTOCOL%\" %RESPONSE_CODE% %RESPONSE_FLAGS% \
         %BYTES_RECEIVED% %BYTES_SENT% %DURATION% %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% \
         \"{forwarded}\" \"{agent}\" \"{id}\" \"{authority}\" \"%UPSTREAM_HOST%\" \
         {client} \"%FILTER_STATE(wasm.weir:PLAIN)%\""
    );
    if log_keys {
        line += " keys=\"%FILTER_STATE(wasm.weir_keys:PLAIN)%\"";
    }
    // Other characters of a header's name mean something to Envoy's formatter.
    let is_plain = |name: &str| {
        name.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let costs = policy
        .costs
        .iter()
        .filter_map(|cost| match (&cost.source, &cost.request_header) {
            (Some(CostSource::ResponseHeader(name)), _) if is_plain(name) => {
                Some((&cost.name, format!("%RESP({})%", name.to_ascii_uppercase())))
            }
            (None, Some(name)) if is_plain(name) => Some((&cost.name, header(name))),
            _ => None,
        });
    line.extend(costs.map(|(name, value)| format!(" {name}=\"{value}\"")));
    line + "\n"
}
