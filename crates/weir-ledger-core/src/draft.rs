//! One record between its reading and its writing, however many items are applied to it.

use serde::Serialize;
use weir_core::Instant;
use weir_core::wire::{Answer, Item};
use weir_policy::Span;

use crate::members::Members;
use crate::record::{Figures, Record};
use crate::terms::RecordTerms;
use crate::version_1;

/// The first byte of every record.
const VERSION: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordError {
    UnknownVersion(u8),
    Malformed,
}

impl std::fmt::Display for RecordError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::UnknownVersion(version) => write!(
                f,
                "its format is version {version}, and this release reads up to version {VERSION}"
            ),
            Self::Malformed => f.write_str("it is not in the ledger's format"),
        }
    }
}

impl std::error::Error for RecordError {}

impl From<postcard::Error> for RecordError {
    fn from(_: postcard::Error) -> Self {
        Self::Malformed
    }
}

pub struct Draft<'a> {
    stored: Option<&'a [u8]>,
    now: Instant,
    /// The first item says what kind of record it is.
    contents: Option<Contents>,
    has_changed: bool,
}

enum Contents {
    Budget(Box<Record>),
    Fleet(Members),
}

pub struct Write {
    pub record: Vec<u8>,
    /// After this long, the record says no more than its absence would.
    pub keep_for: Span,
}

impl<'a> Draft<'a> {
    /// `now` is the store's time since the Unix epoch.
    pub fn new(stored: Option<&'a [u8]>, now: Span) -> Self {
        Self {
            stored,
            now: Instant(now.0),
            contents: None,
            has_changed: false,
        }
    }

    /// Fails if the stored record cannot be read.
    pub fn apply(&mut self, item: &Item) -> Result<Answer, RecordError> {
        if self.contents.is_none() {
            self.contents = Some(self.open(item)?);
        }
        Ok(match (&mut self.contents, item) {
            (Some(Contents::Budget(record)), Item::Ask(ask)) => {
                let (grant, has_changed) = record.answer(ask, self.now);
                self.has_changed |= has_changed;
                Answer::Grant(grant)
            }
            (Some(Contents::Fleet(members)), Item::Hello(hello)) => {
                self.has_changed = true;
                Answer::Fleet(members.greet(hello, self.now))
            }
            _ => return Err(RecordError::Malformed),
        })
    }

    fn open(&self, item: &Item) -> Result<Contents, RecordError> {
        let stored = match self.stored {
            None => None,
            Some([version @ 1..=VERSION, body @ ..]) => Some((*version, body)),
            Some([version, ..]) => return Err(RecordError::UnknownVersion(*version)),
            Some([]) => return Err(RecordError::Malformed),
        };
        Ok(match item {
            Item::Ask(ask) => {
                let terms = RecordTerms::new(ask.kind, ask.unit);
                let mut record = match stored {
                    None => Record::new(&terms, None),
                    Some((1, body)) => version_1::migrate(body, &terms, self.now)?,
                    Some((_, body)) => postcard::from_bytes(body)?,
                };
                record.advance(self.now);
                Contents::Budget(Box::new(record))
            }
            Item::Hello(_) => {
                let rows =
                    stored.map_or(Ok(Vec::new()), |stored| postcard::from_bytes(stored.1))?;
                Contents::Fleet(Members::alive_at(self.now, rows))
            }
        })
    }

    /// `None` if the record is to be left as it is.
    pub fn finish(self) -> Option<Write> {
        let (record, expires) = match &self.contents.filter(|_| self.has_changed)? {
            Contents::Budget(record) => (write(record), record.expires()),
            Contents::Fleet(members) => (write(&members.rows()), self.now + Members::LIFETIME),
        };
        Some(Write {
            record,
            keep_for: (expires - self.now).max(Span::SECOND),
        })
    }
}

/// How the budget in a stored record stands.
pub fn figures(stored: &[u8], now: Span) -> Result<Figures, RecordError> {
    let mut record: Record = match stored {
        [VERSION, body @ ..] => postcard::from_bytes(body)?,
        [version, ..] => return Err(RecordError::UnknownVersion(*version)),
        [] => return Err(RecordError::Malformed),
    };
    record.advance(Instant(now.0));
    Ok(record.figures(Instant(now.0)))
}

fn write(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    bytes.push(VERSION);
    postcard::to_extend(value, bytes).unwrap_or_default()
}
