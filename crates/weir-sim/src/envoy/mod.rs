//! What the Envoy of `weir run` does to an HTTP/1.1 request before the filter sees it, and to a
//! reply afterwards. The page's tests compare it with a real one.

mod path;

use weir_core::{Headers, PlainRequest, PlainResponse};

use crate::outcome::Reply;

/// Envoy keeps one value for each of these, and joins repeats with commas.
const JOINED: &str = "accept accept-encoding access-control-request-headers \
    access-control-request-method access-control-request-private-network authentication \
    authorization cache-control cdn-loop content-encoding content-type grpc-accept-encoding \
    grpc-timeout if-match if-modified-since if-none-match if-range if-unmodified-since origin \
    pragma referer user-agent vary via x-client-trace-id x-envoy-attempt-count x-forwarded-for \
    x-forwarded-host x-forwarded-port";
/// These concern one connection only.
const HOP_BY_HOP: &str = "connection keep-alive proxy-connection transfer-encoding";
/// A caller from outside may not set these.
const UNTRUSTED: &str = "x-envoy-downstream-service-cluster x-envoy-downstream-service-node \
    x-envoy-expected-rq-timeout-ms x-envoy-external-address x-envoy-internal x-envoy-max-retries \
    x-envoy-original-path x-envoy-retry-grpc-on x-envoy-retry-on \
    x-envoy-upstream-rq-per-try-timeout-ms x-envoy-upstream-rq-timeout-ms \
    x-forwarded-client-cert x-forwarded-proto x-request-id";
const JWT_PAYLOAD: &str = "metadata.filter_metadata.envoy.filters.http.jwt_authn.payload";

type Pairs = Vec<(String, String)>;

/// Envoy answers some requests itself, before any filter.
pub struct Rejection {
    pub why: &'static str,
    pub reply: Reply,
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

fn pair(name: &str, value: impl Into<String>) -> (String, String) {
    (name.to_owned(), value.into())
}

fn join_repeats(headers: impl Iterator<Item = (String, String)>) -> Pairs {
    let mut joined = Pairs::new();
    for (name, value) in headers {
        let earlier = joined.iter_mut().find(|(other, _)| *other == name);
        match earlier.filter(|_| is_among(JOINED, &name)) {
            Some((_, earlier)) if earlier.is_empty() => *earlier = value,
            Some((_, earlier)) if !value.is_empty() => *earlier += &format!(",{value}"),
            Some(_) => {}
            None => joined.push((name, value)),
        }
    }
    joined
}

fn is_grpc(request: &PlainRequest) -> bool {
    let content_type = request.first("content-type").unwrap_or_default();
    matches!(
        content_type.strip_prefix(b"application/grpc"),
        Some([] | [b'+', ..])
    )
}

fn malformed(request: &PlainRequest) -> Option<&'static str> {
    let holds_only = |text: &str, marks: &str| {
        (text.chars()).all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let mut names = request.headers.iter().map(|(name, _)| name);
    if !request.path.bytes().all(|byte| byte.is_ascii_graphic()) {
        Some(
            "Envoy rejects it: a space or a letter beyond ASCII in a path must be percent-encoded.",
        )
    } else if !holds_only(&request.host, "!$%&'()*+,-.:;=@[]_~") {
        Some("Envoy rejects it: the host holds a character that no host can.")
    } else if !names.all(|name| holds_only(name, "!#$%&'*+-.^_`|~")) {
        Some("Envoy rejects it: a header's name holds a character that no name can.")
    } else {
        None
    }
}

/// The request as the filter sees it. `id` stands in for the random one that Envoy would give it.
pub fn receive(sent: &PlainRequest, id: u32) -> Result<PlainRequest, Rejection> {
    if let Some(why) = malformed(sent) {
        let headers = vec![pair("content-type", "text/plain")];
        let reply = to_caller(&PlainRequest::default(), 400, headers, "Bad Request");
        return Err(Rejection { why, reply });
    }
    let named = sent.all("connection").map(String::from_utf8_lossy);
    let named = named.collect::<Vec<_>>().join(" ").to_lowercase();
    let dropped = [HOP_BY_HOP, UNTRUSTED, &named.replace(',', " ")].join(" ");
    let ip = sent.ip.map(|ip| ip.to_string()).unwrap_or_default();
    let request_id = format!("00000000-0000-4000-8000-{id:012x}");
    let added = [
        pair("x-forwarded-for", &ip),
        pair("x-forwarded-proto", "http"),
        pair("x-envoy-external-address", &ip),
        pair("x-request-id", request_id),
    ];
    let kept = (sent.headers.iter()).filter(|(name, _)| !is_among(&dropped, name));
    let mut request = sent.clone();
    request.headers = join_repeats(kept.cloned().chain(added));
    request.path = path::normalise(&sent.path).ok_or_else(|| {
        let grpc_status = is_grpc(&request).then(|| pair("grpc-status", "13"));
        Rejection {
            why: "Envoy rejects it: a path cannot hold `#` or `%00`.",
            reply: local_reply(&request, 400, grpc_status.into_iter().collect(), ""),
        }
    })?;
    let route = if is_grpc(&request) { "grpc" } else { "default" };
    request.route.get_or_insert_with(|| route.into());
    // What was typed comes first, and so wins.
    let derived = attributes(&request);
    request.attributes.extend(derived);
    Ok(request)
}

fn attributes(request: &PlainRequest) -> Pairs {
    let (url_path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let mut all = vec![
        pair("request.path", &request.path),
        pair("request.url_path", url_path),
        pair("request.query", query),
        pair("request.host", &request.host),
        pair("request.method", &request.method),
        pair("request.scheme", "http"),
        pair("request.protocol", "HTTP/1.1"),
        pair("connection.mtls", request.peer.is_some().to_string()),
        pair("xds.route_name", request.route.clone().unwrap_or_default()),
        pair("xds.virtual_host_name", "all"),
        pair("xds.node.id", "weir"),
        pair("xds.node.cluster", "weir"),
    ];
    let peer = request.peer.iter();
    all.extend(peer.map(|peer| pair("connection.uri_san_peer_certificate", peer)));
    let claims = request.claims.iter();
    all.extend(claims.map(|(name, value)| pair(&format!("{JWT_PAYLOAD}.{name}"), value)));
    for (name, _) in request.headers() {
        let name = String::from_utf8_lossy(name);
        let values: Vec<_> = request.all(&name).map(String::from_utf8_lossy).collect();
        let own = match &*name {
            "user-agent" => Some("request.useragent"),
            "referer" => Some("request.referer"),
            "x-request-id" => Some("request.id"),
            "content-length" => Some("request.size"),
            _ => None,
        };
        all.extend(own.map(|own| pair(own, values.join(","))));
        all.push(pair(&format!("request.headers.{name}"), values.join(",")));
    }
    all
}

/// A reply that the proxy makes itself. For gRPC, it is a 200 that has only headers.
pub fn local_reply(request: &PlainRequest, status: u16, mut headers: Pairs, body: &str) -> Reply {
    if !is_grpc(request) {
        return to_caller(request, status, headers, body);
    }
    headers.retain(|(name, _)| name != "content-type");
    headers.push(pair("content-type", "application/grpc"));
    if request.method != "HEAD" && !body.is_empty() {
        let escape = |byte: u8| match byte {
            b' '..=b'~' if byte != b'%' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let message: String = body.bytes().map(escape).collect();
        headers.push(pair("grpc-message", message));
    }
    to_caller(request, 200, headers, "")
}

/// The service's reply as the filter sees it: its head, and the body that is really sent.
pub fn from_service<'a>(
    request: &PlainRequest,
    typed: &PlainResponse,
    body: &'a str,
) -> (PlainResponse, &'a str) {
    let is_bodiless = matches!(typed.status, 204 | 304);
    let is_kept = |name: &str| !is_among(HOP_BY_HOP, name) && name != "content-length";
    let kept = typed.headers.iter().filter(|(name, _)| is_kept(name));
    let length = (!is_bodiless).then(|| pair("content-length", body.len().to_string()));
    let head = PlainResponse {
        status: typed.status,
        headers: join_repeats(kept.cloned().chain(length)),
    };
    let has_body = !is_bodiless && request.method != "HEAD";
    (head, if has_body { body } else { "" })
}

/// Leaves out the headers that tell a time or concern the connection.
pub fn to_caller(request: &PlainRequest, status: u16, mut headers: Pairs, body: &str) -> Reply {
    let is_head = request.method == "HEAD";
    let is_empty = matches!(status, 204 | 304) || (is_head && body.is_empty());
    if headers.all("content-length").next().is_none() && !is_empty {
        headers.push(pair("content-length", body.len().to_string()));
    }
    headers.retain(|(name, _)| name != "server");
    headers.push(pair("server", "envoy"));
    Reply {
        status,
        headers,
        body: if is_head { "" } else { body }.to_owned(),
    }
}
