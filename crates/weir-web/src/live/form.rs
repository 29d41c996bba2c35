//! A request and the service's reply, read from what was typed into the page.

use serde::{Deserialize, Serialize};
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use weir_core::{PlainRequest, PlainResponse};
use weir_policy::Span;

const LONGEST_REPLY_MS: u64 = 600_000;

/// Headers, claims and attributes have a `name: value` on each line.
#[derive(Clone, Default, Serialize, Deserialize, Tsify)]
pub struct CallForm {
    pub method: String,
    pub path: String,
    pub ip: String,
    pub host: String,
    pub route: String,
    pub peer: String,
    pub headers: String,
    pub claims: String,
    pub attributes: String,
    pub request_body: String,
    pub status: String,
    pub milliseconds: String,
    pub reply_headers: String,
    pub body: String,
}

/// A request as its caller sends it, and how the service answers if it gets there.
#[derive(Clone)]
pub struct Call {
    pub request: PlainRequest,
    pub response: PlainResponse,
    pub body: String,
    pub takes: Span,
}

/// Throws if a field cannot be read.
#[wasm_bindgen]
pub fn check_call(form: Ts<CallForm>) -> Result<(), JsError> {
    Call::read(form).map(drop)
}

impl Call {
    pub fn read(form: Ts<CallForm>) -> Result<Self, JsError> {
        Self::parse(form.to_rust()?).map_err(|problem| JsError::new(&problem))
    }

    fn parse(form: CallForm) -> Result<Self, String> {
        let mut sent = headers(&form.headers)?;
        // As with curl's -H, these take the place of what the other fields say.
        let mut take = |names: &[&str], field: &str| {
            let typed = sent.extract_if(.., |(name, _)| names.contains(&name.as_str()));
            let values: Vec<_> = typed.map(|(_, value)| value).collect();
            match values.is_empty() {
                true => field.trim().to_owned(),
                false => values.join(","),
            }
        };
        let host = take(&["host", ":authority"], &form.host);
        let method = take(&[":method"], &form.method);
        let path = take(&[":path"], &form.path);
        if !path.starts_with('/') {
            return Err("The path must start with /.".into());
        }
        let ip = form.ip.trim();
        let not_an_address = |_| format!("The caller's address, “{ip}”, is not an IP address.");
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let milliseconds = whole(&form.milliseconds, "reply time", 0, LONGEST_REPLY_MS)?;
        Ok(Self {
            request: PlainRequest {
                method,
                host,
                path,
                ip: Some(ip.parse().map_err(not_an_address)?),
                route: given(&form.route),
                peer: given(&form.peer),
                headers: sent,
                claims: pairs(&form.claims, "claim", claim_end)?,
                attributes: attributes(&form.attributes)?,
                body: form.request_body,
            },
            response: PlainResponse {
                status: whole(&form.status, "status", 200, 599)? as u16,
                headers: headers(&form.reply_headers)?,
            },
            body: form.body,
            takes: Span::millis(milliseconds),
        })
    }
}

type Pairs = Vec<(String, String)>;

/// `name_end` finds the colon that follows a line's name.
fn pairs(text: &str, what: &str, name_end: fn(&str) -> Option<usize>) -> Result<Pairs, String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let pair = |line: &str| match name_end(line) {
        Some(end @ 1..) => Ok((line[..end].trim().into(), line[end + 1..].trim().into())),
        _ => Err(format!("Write each {what} as “name: value”, not “{line}”.")),
    };
    lines.map(pair).collect()
}

fn headers(text: &str) -> Result<Pairs, String> {
    // A pseudo-header's name starts with a colon.
    let name_end = |line: &str| line.match_indices(':').map(|it| it.0).find(|at| *at > 0);
    let mut headers = pairs(text, "header", name_end)?;
    (headers.iter_mut()).for_each(|(name, _)| name.make_ascii_lowercase());
    Ok(headers)
}

/// A claim's name may be a URL.
fn claim_end(line: &str) -> Option<usize> {
    line.find(": ").or_else(|| line.find(':'))
}

fn attributes(text: &str) -> Result<Pairs, String> {
    let name_end = |line: &str| {
        let is_outside_brackets = |at: &usize| line[..*at].rfind('[') <= line[..*at].rfind(']');
        let mut colons = line.match_indices(':').map(|it| it.0);
        colons.find(is_outside_brackets)
    };
    let dotted = |(name, value): (String, String)| match weir_policy::attribute_path(&name) {
        Some(segments) => Ok((segments.join("."), value)),
        None => Err(format!("“{name}” is not an attribute's path.")),
    };
    let typed = pairs(text, "attribute", name_end)?;
    typed.into_iter().map(dotted).collect()
}

fn whole(text: &str, what: &str, min: u64, max: u64) -> Result<u64, String> {
    let value = text.trim().parse().ok();
    (value.filter(|value| (min..=max).contains(value)))
        .ok_or_else(|| format!("The {what} must be a whole number from {min} to {max}."))
}
