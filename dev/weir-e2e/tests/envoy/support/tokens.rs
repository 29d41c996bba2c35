//! Signed bearer tokens, and an Envoy that verifies them.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use weir_deploy::Jwt;
use weir_e2e::{Call, Plan, Proxy};

pub const SECRET: &[u8] = b"thirty-two bytes that sign tests";

pub fn token(secret: &[u8], claims: &Value) -> String {
    let parts = [&json!({ "alg": "HS256", "typ": "JWT" }), claims];
    let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
    let signature = BASE64.encode(hmac::sign(&key, signed.as_bytes()));
    format!("Bearer {signed}.{signature}")
}

pub fn as_bearer(path: &str, claims: Value) -> Call {
    Call::get(path).header("authorization", token(SECRET, &claims))
}

/// The file that verifies tokens signed with [`SECRET`].
pub fn key_set() -> NamedTempFile {
    let keys = json!({ "keys": [{ "kty": "oct", "alg": "HS256", "k": BASE64.encode(SECRET) }] });
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, keys.to_string()).unwrap();
    file
}

pub async fn verifying_proxy(policy: &str) -> Proxy {
    let file = key_set();
    let jwt = Jwt {
        jwks: file.path().display().to_string(),
        issuer: None,
        audiences: Vec::new(),
    };
    let plan = Plan::with(policy, |options| options.jwt = Some(jwt)).await;
    plan.start().await
}
