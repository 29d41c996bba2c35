//! Addresses, paths and durations, from the ways in which logs write them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use memchr::memchr;

use super::fault::Fault;
use super::numbers;
use crate::Decimal;
use crate::format::request_line;
use crate::producers::Unit;

/// Which entry of a forwarded list is the client.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Hop {
    /// The last that is not a private address, since those are the service's own proxies.
    #[default]
    LastPublic,
    First,
    Last,
}

/// What exports write where there is no value.
pub fn is_placeholder(text: &[u8]) -> bool {
    let words = [
        "null", "nan", "n/a", "na", "none", "#n/a", "\\n", "unix:", "unix",
    ];
    words
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

/// With or without a port, alone or in a list.
#[inline]
pub fn address(text: &[u8], hop: Hop) -> Option<IpAddr> {
    plain_ipv4(text)
        .map(IpAddr::V4)
        .or_else(|| listed_address(text, hop))
}

/// Nearly every line has one, so it is read straight from the bytes.
#[inline]
fn plain_ipv4(text: &[u8]) -> Option<Ipv4Addr> {
    let (mut bits, mut octet, mut digits, mut dots) = (0, 0, 0, 0);
    for byte in text {
        match byte {
            b'0'..=b'9' if digits < 3 => {
                (octet, digits) = (octet * 10 + u32::from(byte - b'0'), digits + 1)
            }
            b'.' if digits > 0 && octet < 256 => {
                (bits, octet, digits, dots) = (bits << 8 | octet, 0, 0, dots + 1)
            }
            _ => return None,
        }
    }
    (dots == 3 && digits > 0 && octet < 256).then(|| Ipv4Addr::from_bits(bits << 8 | octet))
}

fn listed_address(text: &[u8], hop: Hop) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?;
    let one = |entry: &str| {
        let entry = entry.trim_matches([' ', '"']);
        let with_port = || Some(entry.parse::<SocketAddr>().ok()?.ip());
        entry
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .ok()
            .or_else(with_port)
    };
    let is_public = |address: &IpAddr| match address.to_canonical() {
        IpAddr::V4(it) => !(it.is_private() || it.is_loopback() || it.is_link_local()),
        IpAddr::V6(it) => !(it.is_unique_local() || it.is_loopback() || it.is_unicast_link_local()),
    };
    let mut entries = text.split(',').map(one);
    match hop {
        Hop::First => entries.next()?,
        Hop::Last => entries.next_back()?,
        Hop::LastPublic => {
            (entries.clone().flatten().rfind(is_public)).or_else(|| entries.flatten().next())
        }
    }
}

/// The host and the path of a path, a URL or a whole request line.
#[inline]
pub fn target(text: &[u8]) -> Option<(&[u8], &[u8])> {
    if text.starts_with(b"/") || text == b"*" {
        return Some((b"", text));
    }
    let text = request_line(text).map_or(text, |(_, target)| target);
    let schemes = ["http://", "https://", "ws://", "wss://"];
    match schemes
        .iter()
        .find_map(|scheme| text.strip_prefix(scheme.as_bytes()))
    {
        Some(rest) => Some(memchr(b'/', rest).map_or((rest, b"/"), |slash| rest.split_at(slash))),
        None => (text.starts_with(b"/") || text == b"*").then_some((b"", text)),
    }
}

/// The unit that ends a name, as in `took_ms`, `tookMs` and `Took (ms)`, and the name without it.
pub fn split_unit(name: &str) -> (&str, Option<Unit>) {
    let words = name.trim_end_matches([')', ']']);
    let after_punctuation = words.trim_end_matches(char::is_alphabetic).len();
    let at_capital = words
        .trim_end_matches(char::is_lowercase)
        .trim_end_matches(char::is_uppercase)
        .len();
    let split = [after_punctuation, at_capital]
        .into_iter()
        .filter(|at| *at > 0);
    let mut units = split.filter_map(|at| Some((&words[..at], Some(Unit::named(&words[at..])?))));
    units.next().unwrap_or((name, None))
}

/// In microseconds, from `250`, `250 ms` or `0:00:03`. `None` if nothing states its unit.
pub fn duration(
    text: &[u8],
    unit: Option<Unit>,
    decimal: &mut Option<Decimal>,
) -> Result<Option<f64>, Fault> {
    let whole = str::from_utf8(text).unwrap_or_default();
    let mut parts = whole.splitn(3, ':');
    if let [Some(hours), Some(minutes), Some(seconds)] = [(); 3].map(|()| parts.next())
        && let (Ok(hours), Ok(minutes)) = (hours.parse::<u32>(), minutes.parse::<u32>())
        && let Ok(seconds @ 0.0..60.0) = seconds.replace(',', ".").parse::<f64>()
    {
        return Ok(Some(
            (f64::from(hours) * 3_600.0 + f64::from(minutes) * 60.0 + seconds) * 1e6,
        ));
    }
    let digits = whole.trim_end_matches(char::is_alphabetic);
    let (text, unit) = match Unit::named(&whole[digits.len()..]) {
        Some(own) => (digits.trim_end().as_bytes(), Some(own)),
        None => (text, unit),
    };
    // HAProxy puts a plus before a time that was still running.
    let text = text.strip_prefix(b"+").unwrap_or(text);
    match (unit, numbers::read(text, decimal)) {
        (None, Ok(_) | Err(Fault::Ambiguous(_))) => Ok(None),
        (unit, number) => number.map(|number| unit.map(|unit| number * unit.micros())),
    }
}
