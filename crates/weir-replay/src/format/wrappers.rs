//! What collectors put around a server's line: `docker compose logs`, `kubectl logs`, the files of
//! Docker and Kubernetes, and syslog.

use std::borrow::Cow;

use memchr::memchr;
use serde::Deserialize;

/// Docker stores a longer line in pieces.
const DOCKER_PIECE: usize = 16 << 10;
/// No wrapper's words are longer, so a line is not searched past this.
const LONGEST_WORD: usize = 300;
const MAX_REPEATS: u32 = 10_000;

pub struct Unwrapped<'a> {
    pub text: Cow<'a, [u8]>,
    /// The service, container or program that wrote it, if the wrapper says.
    pub source: String,
    /// Whether the next line continues it.
    pub is_partial: bool,
    /// How many equal lines syslog has folded into it.
    pub times: u32,
}

pub fn unwrap(line: &[u8]) -> Unwrapped<'_> {
    let mut found = Unwrapped {
        text: line.into(),
        source: String::new(),
        is_partial: false,
        times: 1,
    };
    if let Some(text) = docker_file(line) {
        found.is_partial = text.len() >= DOCKER_PIECE && !text.ends_with('\n');
        found.text = text.into_bytes().into();
    }
    if memchr(0x1b, &found.text).is_some() {
        found.text = without_colours(&found.text).into();
    }
    let whole = std::mem::take(&mut found.text);
    let mut text = &whole[..];
    if let Some((source, rest)) = compose(text).or_else(|| kubectl(text)) {
        (found.source, text) = (String::from_utf8_lossy(source).into_owned(), rest);
    }
    if let Some(rest) = after_time(text) {
        text = rest;
        if let Some(rest) = text
            .strip_prefix(b"stdout ")
            .or_else(|| text.strip_prefix(b"stderr "))
        {
            found.is_partial = rest.starts_with(b"P ");
            text = rest.get(2..).unwrap_or_default();
        }
    }
    let is_syslog = text.len() < whole.len() && found.source.is_empty();
    if let Some((program, rest)) = rfc_5424(text).or_else(|| is_syslog.then(|| tagged(text))?) {
        found.source = String::from_utf8_lossy(program).into_owned();
        (found.times, text) = repeated(rest).unwrap_or((1, rest));
    }
    let end = match text.ends_with(b"]") && found.times > 1 {
        true => text.len() - 1,
        false => text.len(),
    };
    let range = whole.len() - text.len()..whole.len() - text.len() + end;
    found.text = match whole {
        Cow::Borrowed(whole) => whole[range].into(),
        Cow::Owned(whole) => whole[range].to_vec().into(),
    };
    found
}

fn docker_file(line: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Record {
        log: String,
    }
    let record = line
        .starts_with(b"{\"log\":")
        .then(|| serde_json::from_slice::<Record>(line));
    Some(record?.ok()?.log)
}

fn without_colours(text: &[u8]) -> Vec<u8> {
    let mut pieces = text.split(|byte| *byte == 0x1b);
    let mut plain = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let code = piece.iter().position(u8::is_ascii_alphabetic);
        plain.extend(&piece[code.map_or(0, |last| last + 1)..]);
    }
    plain
}

fn word(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let space = memchr(b' ', &text[..text.len().min(LONGEST_WORD)])?;
    Some((&text[..space], &text[space + 1..]))
}

/// `web-1  | `. Replicas of a service are one source.
fn compose(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, rest) = word(text)?;
    let rest = rest.trim_ascii_start().strip_prefix(b"|")?;
    let service = match name.iter().rposition(|byte| !byte.is_ascii_digit()) {
        Some(last) if b"-_".contains(&name[last]) => &name[..last],
        _ => name,
    };
    let is_name = name
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(byte));
    is_name.then(|| (service, rest.strip_prefix(b" ").unwrap_or(rest)))
}

/// `[pod/web-5d4f/nginx] `. The source is the container.
fn kubectl(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, rest) = word(text.strip_prefix(b"[pod/")?)?;
    Some((
        name.strip_suffix(b"]")?
            .rsplit(|byte| *byte == b'/')
            .next()?,
        rest,
    ))
}

fn fits(text: &[u8], shape: &[u8]) -> bool {
    let fits = |(byte, wanted): (&u8, &u8)| match wanted {
        b'9' => byte.is_ascii_digit(),
        b'?' => true,
        _ => byte == wanted,
    };
    text.len() >= shape.len() && text.iter().zip(shape).all(fits)
}

fn after_priority(text: &[u8]) -> Option<&[u8]> {
    let text = text.strip_prefix(b"<")?;
    Some(&text[memchr(b'>', text).filter(|at| *at <= 3)? + 1..])
}

/// After `2024-03-01T10:00:00.123Z ` or `Mar  1 10:00:00 `, and any priority before it.
fn after_time(text: &[u8]) -> Option<&[u8]> {
    let text = after_priority(text).unwrap_or(text);
    if fits(text, b"9999-99-99T99:99:99") {
        let (time, rest) = word(text)?;
        time.iter()
            .all(|byte| b"0123456789-:.+TZ".contains(byte))
            .then_some(rest)
    } else if fits(text, b"??? ?9 99:99:99") {
        Some(word(&text[7..])?.1)
    } else {
        None
    }
}

/// `host nginx[12]: `, where the host and the process are optional.
fn tagged(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let tag = |text| {
        let (tag, rest) = word(text)?;
        let program = tag.strip_suffix(b":")?.split(|byte| *byte == b'[').next()?;
        (program.first()?.is_ascii_alphanumeric() && !program.contains(&b':'))
            .then_some((program, rest))
    };
    tag(text).or_else(|| tag(word(text)?.1))
}

/// `<134>1 TIME HOST PROGRAM PROCESS KIND DATA `.
fn rfc_5424(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let after_host = word(word(after_priority(text)?.strip_prefix(b"1 ")?)?.1)?.1;
    let (program, rest) = word(after_host)?;
    let data = word(word(rest)?.1)?.1;
    let end = match data.starts_with(b"[") {
        true => memchr::memmem::find(data, b"] ")? + 2,
        false => 2,
    };
    Some((program, data.get(end..)?))
}

/// rsyslog's `message repeated 5 times: [ LINE]`.
fn repeated(text: &[u8]) -> Option<(u32, &[u8])> {
    let (times, rest) = word(text.strip_prefix(b"message repeated ")?)?;
    let times = str::from_utf8(times).ok()?.parse().ok();
    Some((
        times.filter(|times| (2..=MAX_REPEATS).contains(times))?,
        rest.strip_prefix(b"times: [")?,
    ))
}
