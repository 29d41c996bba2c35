//! The fields of `multipart/form-data`, exactly as RFC 7578 frames them.

use memchr::memmem;

use super::media_type::Parameterised;

const LONGEST_HEAD: usize = 4096;

pub(super) struct Part<'a> {
    pub name: &'a [u8],
    /// `None` for a file, or if a server might decode it further.
    pub value: Option<&'a [u8]>,
}

/// Shows `found` each part. `None` if the body is malformed.
pub(super) fn read_parts<'a>(
    body: &'a [u8],
    media_type: &Parameterised<'_>,
    mut found: impl FnMut(Part<'a>),
) -> Option<()> {
    let boundary = media_type.get(b"boundary")?;
    let is_plain =
        !boundary.is_empty() && boundary.trim_ascii() == boundary && !boundary.contains(&b'\\');
    (is_plain && media_type.is_only_mention("boundary")).then_some(())?;
    // Some servers take a delimiter wherever it stands, so it may stand only where all would.
    let delimiter = [b"--", boundary].concat();
    let finder = memmem::Finder::new(&delimiter);
    let mut rest = body.trim_ascii_start().strip_prefix(&delimiter[..])?;
    while let Some(parts) = rest.strip_prefix(b"\r\n") {
        let (part, others) = parts.split_at(finder.find(parts)?);
        rest = others.get(delimiter.len()..)?;
        found(read_part(part)?);
    }
    (rest.trim_ascii_end() == b"--").then_some(())
}

fn read_part(part: &[u8]) -> Option<Part<'_>> {
    let (mut disposition, mut is_text) = (None, true);
    let mut rest = part;
    loop {
        let line;
        (line, rest) = rest.split_at(memchr::memchr2(b'\r', b'\n', rest)?);
        rest = rest
            .strip_prefix(b"\r\n")
            .filter(|_| part.len() - rest.len() < LONGEST_HEAD)?;
        if line.is_empty() {
            break;
        }
        let (name, value) = line.split_at(memchr::memchr(b':', line)?);
        let value = Parameterised::parse(value.get(1..)?);
        let is = |wanted: &str| name.eq_ignore_ascii_case(wanted.as_bytes());
        if !name
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-')
        {
            return None;
        } else if is("content-disposition") {
            disposition.replace(value?).is_none().then_some(())?;
        } else if is("content-type") {
            is_text &= value.is_some_and(|it| it.has_plain_charset());
        } else if is("content-transfer-encoding") {
            is_text &= value.is_some_and(|it| it.is("binary") || it.is("8bit") || it.is("7bit"));
        }
    }
    let disposition = disposition.filter(|it| it.is("form-data") && it.is_only_mention("name"))?;
    let is_file = disposition
        .get(b"filename")
        .or(disposition.get(b"filename*"))
        .is_some();
    let value = rest
        .strip_suffix(b"\r\n")
        .or(rest.is_empty().then_some(rest))?;
    Some(Part {
        name: disposition
            .get(b"name")
            .filter(|name| !name.contains(&b'\\'))?,
        value: (is_text && !is_file).then_some(value),
    })
}
