//! Apache's and nginx's formats: common, combined, and combined with the host in front.

use memchr::{memchr, memrchr};

use super::template::Template;
use super::words::{Words, request_line};
use super::{Parsed, Row};

pub const FIELDS: [&str; 10] = [
    "host",
    "remote_addr",
    "remote_user",
    "time_local",
    "method",
    "path",
    "status",
    "bytes_sent",
    "referer",
    "user_agent",
];
const USUAL_TIME: &str = "[01/Mar/2024:10:00:00 +0000] ";
const USER: usize = 2;
const PATH: usize = 5;
const REFERER: usize = 8;
const AGENT: usize = 9;

#[inline]
pub fn parse(line: &[u8], tail: &Template, row: &mut Row) -> Option<Parsed> {
    // A user's name may have spaces and brackets, but its quotes are escaped.
    let mut quote = memchr(b'"', line)?;
    while !line[..quote].ends_with(b"] ") {
        quote += 1 + memchr(b'"', &line[quote + 1..])?;
    }
    let usual = quote
        .checked_sub(USUAL_TIME.len())
        .filter(|at| line[*at] == b'[');
    let open = usual.or_else(|| memrchr(b'[', &line[..quote]))?;
    let (host, address, user) = who(line[..open].trim_ascii_end())?;
    let mut words = Words::new(&line[quote..], true);
    let (request, status, bytes) = (words.quoted()?, words.number()?, words.number()?);
    let Some((method, path)) = request_line(request) else {
        return Some(Parsed::NotHttp);
    };
    row.set(0, host);
    row.set(1, address);
    set_escaped(row, USER, user);
    row.set(3, &line[open + 1..quote - 2]);
    row.set(4, method);
    set_escaped(row, PATH, path);
    row.set(6, status);
    row.set(7, if bytes == b"-" { b"0" } else { bytes });
    if row.is_done_at(REFERER) {
        return Some(Parsed::Fields);
    }
    for column in [REFERER, AGENT] {
        set_escaped(row, column, words.next().unwrap_or_default().text);
    }
    if !words.rest().is_empty() {
        tail.parse(words.rest(), row);
    }
    Some(words.extras(row, FIELDS.len()))
}

/// The host if there is one, the address or a list of them, and the user.
#[inline]
fn who(head: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let space_after = |text: &[u8]| {
        let mut pairs = text.windows(2);
        Some(pairs.position(|pair| pair[1] == b' ' && pair[0] != b',')? + 1)
    };
    // Most lines have no user, and only an address before it.
    if let Some(address) = head
        .strip_suffix(b" - -")
        .filter(|it| memchr(b' ', it).is_none())
    {
        return Some((b"", address, b""));
    }
    let (first, rest) = head.split_at(space_after(head)?);
    if let Some(user) = rest.strip_prefix(b" - ") {
        return Some((b"", first, user));
    }
    let (second, rest) = rest[1..].split_at(space_after(&rest[1..])?);
    Some(match rest.strip_prefix(b" - ") {
        Some(user) => (first, second, user),
        None if second.iter().all(u8::is_ascii_alphanumeric) => (b"", first, rest),
        None => return None,
    })
}

/// Both servers write quotes, backslashes and bytes outside ASCII as escapes.
#[inline(always)]
fn set_escaped(row: &mut Row, column: usize, text: &[u8]) {
    if row.is_read(column) {
        match memchr(b'\\', text) {
            Some(_) => row.set(column, &unescape(text)),
            // Apache's way to write an empty name.
            None if text == b"\"\"" => {}
            None => row.set(column, text),
        }
    }
}

fn unescape(mut text: &[u8]) -> Vec<u8> {
    let hex = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let mut bytes = Vec::new();
    loop {
        let byte;
        (byte, text) = match text {
            [b'\\', b'x', high, low, rest @ ..] if let Some(byte) = hex(&[*high, *low]) => {
                (byte, rest)
            }
            [b'\\', byte @ (b'"' | b'\\'), rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
    }
}
