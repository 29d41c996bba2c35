//! Parts of a request, as a policy names them. What could never match is an error.

use std::net::IpAddr;

use ipnet::IpNet;

use weir_yaml::{Errors, FromYaml, Node, Shape, Value, quote};

/// What is wrong with a value, and what to do about it.
pub(super) type Fault = (&'static str, String);

pub(super) fn fault<T>(what: &'static str, help: impl Into<String>) -> Result<T, Fault> {
    Err((what, help.into()))
}

pub(super) fn read_text<T>(
    node: &Node,
    errors: &mut Errors,
    parse: impl Fn(&str) -> Result<T, Fault>,
) -> Option<T> {
    let text = String::read(node, errors)?;
    let report = |(what, help)| {
        errors
            .at(node.place, format!("{} {what}", quote(&text)))
            .help(help)
    };
    parse(&text).map_err::<(), _>(report).ok()
}

/// Declares a value that a function reads from text.
macro_rules! text_values {
    ($($name:ident($type:ty) = $parse:ident;)+) => {$(
        #[derive(Clone)]
        pub struct $name(pub $type);

        impl FromYaml for $name {
            fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
                read_text(node, errors, $parse).map(Self)
            }

            fn shape() -> Shape {
                Shape::Text
            }
        }
    )+};
}

text_values! {
    Method(String) = method;
    Host(String) = host;
    Network(IpNet) = network;
    HeaderName(String) = header_name;
    CookieName(String) = cookie_name;
    JsonPath(Vec<String>) = json_path;
}

/// RFC 9110's `token`.
pub(super) fn is_token(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(allowed)
}

fn method(text: &str) -> Result<String, Fault> {
    const COMMON: [&str; 8] = [
        "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT",
    ];
    let method = text.to_ascii_uppercase();
    if matches!(method.as_str(), "*" | "ANY" | "ALL") {
        return fault(
            "is not a method",
            "leave `method` out to match every method",
        );
    }
    if !method
        .bytes()
        .all(|byte| byte.is_ascii_uppercase() || b"-_".contains(&byte))
    {
        return fault(
            "is not a method",
            "write one method, or a list such as `[GET, POST]`",
        );
    }
    match COMMON
        .iter()
        .find(|known| strsim::osa_distance(known, &method) == 1)
    {
        Some(known) => fault("is not a method", format!("did you mean `{known}`?")),
        None => Ok(method),
    }
}

fn host(text: &str) -> Result<String, Fault> {
    let host = text.to_ascii_lowercase();
    let name = host.strip_prefix("*.").unwrap_or(&host);
    let bracketed = host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    let is_label = |label: &str| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        !label.is_empty() && label.bytes().all(allowed)
    };
    if name.split('.').all(is_label) || bracketed.is_some_and(|ip| ip.parse::<IpAddr>().is_ok()) {
        return Ok(host);
    }
    let help = if name.contains(['/', ':']) {
        "leave out the scheme, port and path"
    } else if name.contains('*') {
        "a wildcard goes only at the start, as in `*.example.com`"
    } else {
        "write ASCII labels joined by dots; an international name in its `xn--` form"
    };
    fault("is not a host name", help)
}

fn network(text: &str) -> Result<IpNet, Fault> {
    let Ok(network) = text
        .parse::<IpAddr>()
        .map(IpNet::from)
        .or_else(|_| text.parse())
    else {
        return fault(
            "is not an address or a CIDR range",
            "write it as 192.0.2.7 or 10.0.0.0/8",
        );
    };
    if network.addr() != network.addr().to_canonical() {
        return fault(
            "would never match",
            "IPv4 callers are matched as IPv4; leave out `::ffff:`",
        );
    }
    if network != network.trunc() {
        let help = format!(
            "write {} for the range, or {} alone",
            network.trunc(),
            network.addr()
        );
        return fault("has bits set beyond its prefix", help);
    }
    Ok(network)
}

fn header_name(text: &str) -> Result<String, Fault> {
    let name = text.to_ascii_lowercase();
    match name.as_str() {
        "host" => fault("never reaches a filter", "Envoy renames it to `:authority`"),
        ":authority" | ":method" | ":path" | ":scheme" => Ok(name),
        _ if is_token(&name) => Ok(name),
        _ => fault(
            "is not a header's name",
            "write the name alone, such as `x-api-key`",
        ),
    }
}

fn cookie_name(text: &str) -> Result<String, Fault> {
    if text.contains([';', '=']) || text.contains(char::is_whitespace) {
        return fault(
            "is not a cookie's name",
            "write the name alone, such as `session`",
        );
    }
    Ok(text.to_owned())
}

fn json_path(text: &str) -> Result<Vec<String>, Fault> {
    let is_member = |name: &str| !matches!(name, "" | "$") && !name.contains(['[', ']']);
    if text.starts_with(['/', '*']) || !text.split('.').all(is_member) {
        let help = "join member names with dots, as in `usage.total_tokens`; `*` stands for the \
                    elements of an array";
        return fault("is not a path into JSON", help);
    }
    Ok(text.split('.').map(str::to_owned).collect())
}

pub struct AttributePath(pub Vec<String>);

impl FromYaml for AttributePath {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        match &node.value {
            Value::List(segments) if !segments.is_empty() => Vec::read(node, errors),
            _ => read_text(node, errors, attribute_path),
        }
        .map(Self)
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![Shape::Text, Vec::<String>::shape()])
    }
}

pub fn attribute_path(text: &str) -> Result<Vec<String>, Fault> {
    let dotted = format!(".{text}");
    let mut rest = dotted.as_str();
    let mut segments = Vec::new();
    while !rest.is_empty() {
        let next = match rest.split_at_checked(2) {
            Some(("[\"", inner)) => inner.split_once("\"]"),
            Some(("['", inner)) => inner.split_once("']"),
            _ => (rest.strip_prefix('.'))
                .map(|name| name.split_at(name.find(['.', '[', ']']).unwrap_or(name.len()))),
        };
        let Some((segment, after)) = next.filter(|(segment, _)| !segment.is_empty()) else {
            let help = r#"write it as `xds.node.id` or `metadata.filter_metadata["a.b"].c`"#;
            return fault("is not an attribute's path", help);
        };
        segments.push(segment.to_owned());
        rest = after;
    }
    Ok(segments)
}
