//! What a value or a path is compared with.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TextPattern {
    Exact(String),
    Glob(Glob),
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
