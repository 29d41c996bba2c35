//! What a value or a path is compared with.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TextPattern {
    Exact(String),
    Glob(Glob),
    /// Only for a key's value.
    Digest(Digest),
}

/// The keyed hash of a secret value, or as much of it as logs show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Digest {
    Whole(u64),
    /// Its first 48 bits.
    Logged(u64),
}

impl Digest {
    /// Both ways to name the value that has this hash.
    pub fn of(hash: u64) -> [Self; 2] {
        [Self::Whole(hash), Self::Whole(hash).logged()]
    }

    pub fn logged(self) -> Self {
        Self::Logged(self.logged_bits())
    }

    pub fn logged_bits(self) -> u64 {
        match self {
            Self::Whole(hash) => hash >> 16,
            Self::Logged(bits) => bits,
        }
    }

    /// Without `fmt`, since the access log takes a digest from every request.
    pub fn write_hex(self, text: &mut String) {
        let (bits, count) = match self {
            Self::Whole(hash) => (hash, 16),
            Self::Logged(bits) => (bits, 12),
        };
        let digit = |place| b"0123456789abcdef"[(bits >> (4 * place)) as usize & 15] & 0x7f;
        text.extend((0..count).rev().map(|place: u32| char::from(digit(place))));
    }

    /// Reads 16 or 12 digits, which may follow a `#`.
    pub fn read_hex(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('#').unwrap_or(text);
        match (digits.len(), u64::from_str_radix(digits, 16).ok()?) {
            _ if digits.starts_with('+') => None,
            (16, hash) => Some(Self::Whole(hash)),
            (12, hash) => Some(Self::Logged(hash)),
            _ => None,
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.write_hex(&mut text);
        f.write_str(&text)
    }
}

/// Text with at least one `*`, which stands for any run of characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Glob {
    /// What comes before the first `*`.
    pub start: String,
    /// What stands between each `*` and the next. None is empty.
    pub middle: Vec<String>,
    /// What comes after the last `*`.
    pub end: String,
}

impl Glob {
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        let parts = [&self.start]
            .into_iter()
            .chain(&self.middle)
            .chain([&self.end]);
        parts.map(String::as_str)
    }
}

/// What follows the leading `/`, split at each `/`: `/a/` is `a` and an empty segment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathPattern {
    pub segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    /// As written: neither decoded nor folded.
    Literal(String),
    /// `{name}`: any one segment that is not empty.
    Param(String),
    /// One segment that is not empty. Its text is as written.
    Glob(Glob),
    /// `**`: any number of segments, or none. A pattern has at most one.
    AnyDepth,
}
