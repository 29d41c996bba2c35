//! TLS from callers, and to the upstream and the ledgers.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::proto::typed;
use crate::{Options, Tls};

const CERTIFICATE: &str = "certificate";
const PACKAGE: &str = "envoy.extensions.transport_sockets.tls.v3";

/// A transport socket that accepts only a certificate for `host`, signed by one of `authorities`.
pub(crate) fn to_server(host: &str, authorities: &Value, http2: bool) -> Value {
    let is_address = host.parse::<IpAddr>().is_ok();
    let host = host.trim_end_matches('.');
    // Without this, Envoy takes any certificate of those authorities, whoever it is for.
    let name = json!({
        "san_type": if is_address { "IP_ADDRESS" } else { "DNS" },
        "matcher": { "exact": host },
    });
    let mut context = json!({
        "common_tls_context": {
            "alpn_protocols": [if http2 { "h2" } else { "http/1.1" }],
            // As a client, Envoy stops at 1.2 by default.
            "tls_params": { "tls_maximum_protocol_version": "TLSv1_3" },
            "validation_context": { "trusted_ca": authorities, "match_typed_subject_alt_names": [name] },
        },
    });
    if !is_address {
        context["sni"] = host.into();
    }
    socket("UpstreamTlsContext", context)
}

/// The traffic listener's transport socket, if it has TLS.
pub(crate) fn from_callers(options: &Options) -> Option<Value> {
    let tls = options.tls.as_ref()?;
    let mut common = json!({ "alpn_protocols": ["h2", "http/1.1"] });
    match certificate_file(options) {
        Some((path, _)) => {
            let source = json!({ "path_config_source": { "path": path } });
            common["tls_certificate_sds_secret_configs"] =
                json!([{ "name": CERTIFICATE, "sds_config": source }]);
        }
        None => common["tls_certificates"] = json!([certificate(tls)]),
    }
    if let Some(file) = &tls.client_ca {
        common["validation_context"] = json!({ "trusted_ca": { "filename": file } });
    }
    let context = json!({
        "common_tls_context": common,
        "require_client_certificate": tls.client_ca.is_some(),
    });
    Some(socket("DownstreamTlsContext", context))
}

/// Envoy watches a certificate for renewals only if a file of its own names it.
pub(crate) fn certificate_file(options: &Options) -> Option<(String, Value)> {
    let (tls, dir) = (options.tls.as_ref()?, options.watched_dir.as_ref()?);
    let secret = json!({ "name": CERTIFICATE, "tls_certificate": certificate(tls) });
    let content = json!({ "resources": [typed(&format!("{PACKAGE}.Secret"), secret)] });
    Some((format!("{dir}/{CERTIFICATE}.json"), content))
}

fn certificate(tls: &Tls) -> Value {
    json!({ "certificate_chain": { "filename": tls.certificate }, "private_key": { "filename": tls.key } })
}

fn socket(message: &str, context: Value) -> Value {
    let config = typed(&format!("{PACKAGE}.{message}"), context);
    json!({ "name": "envoy.transport_sockets.tls", "typed_config": config })
}
