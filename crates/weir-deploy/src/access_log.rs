//! The access log: Envoy's default line, then the client's address, Weir's verdict, and for a
//! replay the keys and the costs. A field that holds a secret key is left out.

use serde_json::{Value, json};
use weir_policy::{KeySource, Policy};

use crate::Options;
use crate::proto::typed;

/// The name of the HTTP filter that copies what may be logged of a request.
pub const LOG_FILTER: &str = "weir-log";

pub(crate) fn config(policy: &Policy, options: &Options) -> Value {
    let mut fields = json!({ "log_format": { "text_format_source": { "inline_string": line(policy, options) } } });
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
        // A key of the body may also be sent in the query.
        KeySource::Query(_) | KeySource::Body(_) => "?",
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

/// The parts of a request that a line shows, each with the Envoy format that reads it, or with `-`.
fn request_fields(policy: &Policy) -> [(&'static str, String); 7] {
    let secrets = secrets(policy);
    let is_secret = |part: &str| secrets.iter().any(|secret| secret == part);
    let path = match (is_secret(":path"), is_secret("?")) {
        (true, _) => "-",
        (false, true) => "%PATH(NQ:PATH)%",
        (false, false) => "%REQ(:PATH)%",
    };
    let client = match is_secret("x-forwarded-for") {
        true => "-",
        false => "%DOWNSTREAM_REMOTE_ADDRESS%",
    };
    [
        ("method", header(&secrets, ":method")),
        ("path", path.to_owned()),
        ("forwarded", header(&secrets, "x-forwarded-for")),
        ("agent", header(&secrets, "user-agent")),
        ("id", header(&secrets, "x-request-id")),
        ("authority", header(&secrets, ":authority")),
        ("client", client.to_owned()),
    ]
}

fn secrets(policy: &Policy) -> Vec<String> {
    let secret_keys = policy.keys.iter().filter(|key| !key.show);
    secret_keys.filter_map(|key| origin(&key.source)).collect()
}

fn header(secrets: &[String], name: &str) -> String {
    match secrets.iter().any(|secret| secret == name) {
        true => "-".to_owned(),
        false => format!("%REQ({})%", name.to_ascii_uppercase()),
    }
}

/// Whether the line takes the request's fields from [`filter`]. A format is part of the listener, and
/// replacing that cuts long streams, so one that must follow the policy cannot name them itself.
/// Nor can it show the caller's `Host` once that is rewritten.
pub(crate) fn has_filter(options: &Options) -> bool {
    options.watched_dir.is_some() || options.upstream.is_tls
}

/// The `typed_config` of [`LOG_FILTER`].
pub(crate) fn filter(policy: &Policy) -> Value {
    let copy = |(name, format)| {
        json!({
            "object_key": format!("weir.{name}"),
            "factory_key": "envoy.string",
            "format_string": { "text_format_source": { "inline_string": format } },
        })
    };
    typed(
        "envoy.extensions.filters.http.set_filter_state.v3.Config",
        json!({ "on_request_headers": request_fields(policy).map(copy) }),
    )
}

fn line(policy: &Policy, options: &Options) -> String {
    let [method, path, forwarded, agent, id, authority, client] =
        request_fields(policy).map(|(name, format)| match has_filter(options) {
            true => format!("%FILTER_STATE(weir.{name}:PLAIN)%"),
            false => format,
        });
    let mut line = format!(
        "[%START_TIME%] \"{method} {path} %PROTOCOL%\" %RESPONSE_CODE% %RESPONSE_FLAGS% \
         %BYTES_RECEIVED% %BYTES_SENT% %DURATION% %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% \
         \"{forwarded}\" \"{agent}\" \"{id}\" \"{authority}\" \"%UPSTREAM_HOST%\" \
         {client} \"%FILTER_STATE(wasm.weir:PLAIN)%\""
    );
    if options.log_keys {
        line += " keys=\"%FILTER_STATE(wasm.weir_keys:PLAIN)%\"";
    }
    line + " costs=\"%FILTER_STATE(wasm.weir_costs:PLAIN)%\"\n"
}
