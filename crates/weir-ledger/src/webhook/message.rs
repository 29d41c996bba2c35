//! One notice as a request, signed as Standard Webhooks says.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::hmac;
use serde_json::json;
use ureq::http::Uri;
use weir_core::read_label;
use weir_core::wire::RecordId;
use weir_ledger_core::{CLAIM, Notice};
use weir_policy::Span;

use crate::admin::api::{number, time};
use crate::tls;

pub struct WebhookOptions {
    pub url: String,
    /// `whsec_` and then base64.
    pub secret: Option<String>,
}

pub struct Endpoint {
    url: Uri,
    key: hmac::Key,
    agent: ureq::Agent,
}

impl Endpoint {
    pub fn new(options: WebhookOptions) -> Result<Self> {
        let url = options.url.parse::<Uri>().ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.context("--webhook must be an http:// or https:// URL")?;
        let secret = options.secret.unwrap_or_default();
        let secret = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(&secret));
        let secret = secret.ok().filter(|secret| !secret.is_empty()).context(
            "--webhook needs WEIR_WEBHOOK_SECRET, in base64, such as whsec_$(openssl rand -base64 32)",
        )?;
        let config = ureq::Agent::config_builder()
            .tls_config(tls::client(None)?)
            .max_redirects(0)
            .timeout_global(Some(Duration::from_micros(CLAIM.0 * 4 / 5)));
        Ok(Self {
            url,
            key: hmac::Key::new(hmac::HMAC_SHA256, &secret),
            agent: config.build().into(),
        })
    }

    pub fn post(&self, record: RecordId, notice: &Notice, caller: &str) -> Result<()> {
        let keys: serde_json::Map<_, _> = read_label(caller)
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let body = json!({
            "type": "quota.threshold_reached",
            "timestamp": time(Span(notice.at.0)),
            "data": {
                "policy": notice.policy,
                "limit": notice.limit,
                "caller": caller,
                "keys": keys,
                "threshold": notice.threshold,
                "used": number(notice.used),
                "quota": number(notice.allowance),
                "resets": time(notice.resets),
            },
        })
        .to_string();
        let (window, threshold) = (notice.window, notice.threshold.to_bits());
        let id = format!(
            "msg_{:x}_{:x}_{window:x}_{threshold:x}",
            record.budget, record.key
        );
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
        let signature = hmac::sign(&self.key, format!("{id}.{now}.{body}").as_bytes());
        let response = self
            .agent
            .post(&self.url)
            .content_type("application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .header(
                "webhook-signature",
                format!("v1,{}", STANDARD.encode(signature)),
            )
            .send(body)?;
        ensure!(
            response.status().is_success(),
            "it answered {}",
            response.status()
        );
        Ok(())
    }
}
