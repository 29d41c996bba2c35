//! Envoy's default text, and the two formats that extend it: Istio's and that of `weir run`.
//! Fields have the names that Istio gives them in JSON.

use std::borrow::Cow;

use memchr::memchr;
use percent_encoding::percent_decode;

use super::words::{Words, request_line};
use super::{Parsed, Row};

pub const FIELDS: [&str; 19] = [
    "start_time",
    "method",
    "path",
    "response_code",
    "response_flags",
    "bytes_received",
    "bytes_sent",
    "duration",
    "upstream_service_time",
    "x_forwarded_for",
    "user_agent",
    "request_id",
    "authority",
    "upstream_host",
    "downstream_remote_address",
    "upstream_cluster",
    "requested_server_name",
    "route_name",
    "verdict",
];
pub const KEY_PREFIX: &str = "key.";
pub const DIGEST_PREFIX: &str = "digest.";
const CLIENT: usize = 14;
const CLUSTER: usize = 15;
const SERVER_NAME: usize = 16;
const ROUTE: usize = 17;
const VERDICT: usize = 18;

/// Istio puts details of the outcome after the flags; their number depends on its version.
const MAX_DETAILS: usize = 6;

pub fn parse(line: &[u8], row: &mut Row) -> Option<Parsed> {
    let line = line.strip_prefix(b"[")?;
    let close = memchr(b']', line)?;
    let mut words = Words::new(&line[close + 1..], false);
    let (request, status, flags) = (words.quoted()?, words.number()?, words.next()?);
    let Some((method, path)) = request_line(request) else {
        return Some(Parsed::NotHttp);
    };
    let sizes_on = (0..=MAX_DETAILS).find_map(|_| {
        let mut ahead = words.clone();
        words.next();
        Some((common_fields(&mut ahead)?, ahead))
    });
    let (common, mut words) = sizes_on?;
    let fields = [&line[..close], method, path, status, flags.text]
        .into_iter()
        .chain(common);
    for (column, value) in fields.enumerate() {
        row.set(column, value);
    }

    let mut ahead = words.clone();
    match [ahead.next(), ahead.next()] {
        [Some(client), Some(verdict)] if !client.quoted && verdict.quoted => {
            row.set(CLIENT, client.text);
            row.set(VERDICT, verdict.text);
            words = ahead.clone();
            if let Some(keys) = ahead
                .next()
                .and_then(|word| word.text.strip_prefix(b"keys=\"")?.strip_suffix(b"\""))
            {
                weir_keys(keys, row);
                words = ahead;
            }
            let mut ahead = words.clone();
            if let Some(costs) = ahead
                .next()
                .and_then(|word| word.text.strip_prefix(b"costs=\"")?.strip_suffix(b"\""))
            {
                weir_costs(costs, row);
                words = ahead;
            }
        }
        [Some(cluster), Some(_)]
            if ahead
                .nth(1)
                .is_some_and(|client| client.text.contains(&b':')) =>
        {
            row.set(CLUSTER, cluster.text);
            words.nth(2);
            for (column, word) in [CLIENT, SERVER_NAME, ROUTE].into_iter().zip(&mut words) {
                row.set(column, word.text);
            }
        }
        _ => {}
    }
    Some(words.extras(row, FIELDS.len()))
}

/// `tenant:acme,user:#5d41402abc4b` gives the fields `key.tenant` and `digest.user`.
fn weir_keys(keys: &[u8], row: &mut Row) {
    for key in keys.split(|byte| *byte == b',') {
        let Some(colon) = memchr(b':', key) else {
            continue;
        };
        let (prefix, value) = match &key[colon + 1..] {
            [b'#', digest @ ..] => (DIGEST_PREFIX, digest.into()),
            value => (KEY_PREFIX, Cow::from(percent_decode(value))),
        };
        row.set_named(&[prefix.as_bytes(), &key[..colon]].concat(), &value);
    }
}

/// `tokens:150,usd:0.00009` gives a field for each cost.
fn weir_costs(costs: &[u8], row: &mut Row) {
    for cost in costs.split(|byte| *byte == b',') {
        if let Some(colon) = memchr(b':', cost) {
            row.set_named(&cost[..colon], &cost[colon + 1..]);
        }
    }
}

fn common_fields<'a>(words: &mut Words<'a>) -> Option<[&'a [u8]; 9]> {
    Some([
        words.number()?,
        words.number()?,
        words.number()?,
        words.number()?,
        words.quoted()?,
        words.quoted()?,
        words.quoted()?,
        words.quoted()?,
        words.quoted()?,
    ])
}
