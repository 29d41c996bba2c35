//! Header values with parameters, such as `multipart/form-data; boundary="x"`. What servers read in
//! different ways is not read at all.

use smallvec::SmallVec;

pub(super) struct Parameterised<'a> {
    pub value: &'a [u8],
    parameters: SmallVec<[(&'a [u8], &'a [u8]); 2]>,
}

impl<'a> Parameterised<'a> {
    /// `None` if it has a parameter twice, a list of values, or a quote out of place.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let until =
            |text: &'a [u8], end| text.split_at(memchr::memchr(end, text).unwrap_or(text.len()));
        let is_bare = |text: &[u8]| !text.iter().any(|byte| b",\"'\\() \t;".contains(byte));
        let (value, mut rest) = until(text, b';');
        let mut parsed = Self {
            value: Some(value.trim_ascii()).filter(|value| is_bare(value))?,
            parameters: SmallVec::new(),
        };
        while !matches!(rest.trim_ascii(), b"" | b";") {
            let (name, tail) = until(rest.trim_ascii_start().strip_prefix(b";")?, b'=');
            let (name, tail) = (name.trim_ascii_start(), tail.strip_prefix(b"=")?);
            let value;
            if let Some(quoted) = tail.strip_prefix(b"\"") {
                (value, rest) = until(quoted, b'"');
                rest = rest
                    .strip_prefix(b"\"")
                    .filter(|_| !value.ends_with(b"\\"))?;
            } else {
                let bare;
                (bare, rest) = until(tail, b';');
                value = bare.trim_ascii_end();
                // RFC 8187's form, which some clients add for a file, has apostrophes.
                (is_bare(value) || name.eq_ignore_ascii_case(b"filename*")).then_some(())?;
            }
            let is_new = parsed.parameters.len() < 8 && parsed.get(name).is_none();
            (is_new && is_bare(name)).then(|| parsed.parameters.push((name, value)))?;
        }
        Some(parsed)
    }

    pub fn is(&self, value: &str) -> bool {
        self.value.eq_ignore_ascii_case(value.as_bytes())
    }

    pub fn get(&self, name: &[u8]) -> Option<&'a [u8]> {
        let mut parameters = self.parameters.iter();
        Some(parameters.find(|it| it.0.eq_ignore_ascii_case(name))?.1)
    }

    /// Whether a server that only searches the text for `name=` finds this parameter, and no other.
    pub fn is_only_mention(&self, name: &str) -> bool {
        let holds = |text: &[u8], name: &str| {
            (text.windows(name.len())).any(|it| it.eq_ignore_ascii_case(name.as_bytes()))
        };
        let assigned = format!("{name}=");
        self.parameters.iter().all(|&(other, value)| {
            let is_known =
                [name, "filename", "filename*"].map(|it| other.eq_ignore_ascii_case(it.as_bytes()));
            !holds(value, &assigned) && (is_known.contains(&true) || !holds(other, name))
        })
    }

    /// Whether ASCII is spelt as it is in UTF-8.
    pub fn has_plain_charset(&self) -> bool {
        const PLAIN: [&str; 5] = ["utf-8", "utf8", "us-ascii", "iso-8859-1", "windows-1252"];
        let is_plain = |it: &[u8]| {
            PLAIN
                .iter()
                .any(|plain| it.eq_ignore_ascii_case(plain.as_bytes()))
        };
        self.get(b"charset").is_none_or(is_plain) && self.is_only_mention("charset")
    }
}
