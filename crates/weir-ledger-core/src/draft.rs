//! One record between its reading and its writing, however many items and changes are applied to it.

use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_core::Instant;
use weir_core::wire::{Annotations, Answer, Ask, BlockPage, Hello, Item, Label};
use weir_policy::{Amount, Kind, Span};

use crate::blocks::{Block, Page, Versions};
use crate::catalog::StoredCatalog;
use crate::idempotency::{IdempotencyKey, Outcome};
use crate::members::Members;
use crate::notices::Notice;
use crate::record::{Change, DEFAULT_HISTORY, Figures, Record};
use crate::terms::RecordTerms;
use crate::version_1;

/// The first byte of every record.
const VERSION: u8 = 2;
/// How long blocks and catalogs are kept.
const INDEFINITELY: Span = Span::secs(100 * 365 * 86_400);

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

/// Each method that takes it fails if the stored record cannot be read.
pub struct Draft<'a> {
    stored: Option<&'a [u8]>,
    now: Instant,
    history: Span,
    /// Its first use says what kind of record it is.
    contents: Option<Contents>,
    has_changed: bool,
}

enum Contents {
    Budget(Box<Record>),
    Fleet(Members),
    /// A record that seldom changes, as it is to be written.
    Encoded(Vec<u8>),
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
            history: DEFAULT_HISTORY,
            contents: None,
            has_changed: false,
        }
    }

    /// Sets how long closed periods are kept.
    pub fn with_history(self, history: Span) -> Self {
        Self { history, ..self }
    }

    pub fn now(&self) -> Span {
        Span(self.now.0)
    }

    pub fn apply(&mut self, item: &Item) -> Result<Answer, RecordError> {
        Ok(match item {
            Item::Ask(ask) => self.answer(ask, &Annotations::default())?,
            Item::AnnotatedAsk(ask, annotations) => self.answer(ask, annotations)?,
            Item::Hello(hello) => self.greet(hello)?,
            Item::Catalog(catalog) => {
                let mut stored: StoredCatalog = self.decode()?;
                if stored.current != **catalog {
                    stored.replace(catalog);
                    self.encode(&stored);
                }
                Answer::Stored
            }
            Item::BlockVersions(_) => Answer::BlockVersions(self.decode::<Versions>()?.0),
            &Item::BlockPage { page, version, .. } => Answer::BlockPage(BlockPage {
                number: page,
                version,
                blocks: self.page()?.time_left(self.now),
            }),
        })
    }

    fn answer(&mut self, ask: &Ask, annotations: &Annotations) -> Result<Answer, RecordError> {
        let now = self.now;
        let record = self.budget(Some(&RecordTerms::new(ask.kind, ask.unit)))?;
        let (grant, has_changed) = record.answer(ask, annotations, now);
        self.has_changed |= has_changed;
        Ok(Answer::Grant(grant))
    }

    fn greet(&mut self, hello: &Hello) -> Result<Answer, RecordError> {
        if self.contents.is_none() {
            self.contents = Some(Contents::Fleet(Members::alive_at(self.now, self.decode()?)));
        }
        let Some(Contents::Fleet(members)) = &mut self.contents else {
            return Err(RecordError::Malformed);
        };
        self.has_changed = true;
        Ok(Answer::Fleet(members.greet(hello, self.now)))
    }

    /// `kind` is the limit's own, for a record that has none.
    pub fn figures(&mut self, kind: Kind) -> Result<Figures, RecordError> {
        let (terms, now) = (RecordTerms::new(kind, Amount::ONE), self.now);
        Ok(self.budget(Some(&terms))?.figures(now))
    }

    /// `label` names a caller that no proxy has.
    pub fn change(
        &mut self,
        (kind, label): (Kind, Option<&Label>),
        change: Change,
        key: Option<IdempotencyKey>,
    ) -> Result<Outcome, RecordError> {
        let (terms, now) = (RecordTerms::new(kind, Amount::ONE), self.now);
        let record = self.budget(Some(&terms))?;
        record.label = record.label.take().or(label.cloned());
        let outcome = record.change(change, key, now);
        self.has_changed |= outcome == Outcome::Applied;
        Ok(outcome)
    }

    /// When the budget's next notice may be posted, if it has one to post.
    pub fn next_notice(&mut self) -> Option<Span> {
        Some(Span(self.budget(None).ok()?.notices.next_due()?.0))
    }

    /// Takes the notice that is due, so that no other ledger posts it meanwhile.
    pub fn claim_notice(&mut self) -> Option<(Notice, Option<Label>)> {
        let now = self.now;
        let record = self.budget(None).ok()?;
        let claimed = (record.notices.claim(now)?, record.label.clone());
        self.has_changed = true;
        Some(claimed)
    }

    pub fn record_attempt(&mut self, notice: &Notice, was_delivered: bool) {
        let now = self.now;
        if let Ok(record) = self.budget(None) {
            record.notices.record_attempt(notice, was_delivered, now);
            self.has_changed = true;
        }
    }

    /// `None` if no proxy has published one.
    pub fn catalog(&self) -> Result<Option<StoredCatalog>, RecordError> {
        let stored: StoredCatalog = self.decode()?;
        Ok((!stored.current.policy.is_empty()).then_some(stored))
    }

    pub fn blocks(&self) -> Result<Vec<Block>, RecordError> {
        Ok(self.page()?.blocks)
    }

    /// Blocks a caller, or with `None` unblocks it. Proxies see it after [`Self::announce_blocks`].
    pub fn set_block(
        &mut self,
        id: u64,
        block: Option<Block>,
        key: Option<IdempotencyKey>,
    ) -> Result<Outcome, RecordError> {
        let mut page = self.page()?;
        let outcome = page.set(id, block, key, self.now);
        if outcome == Outcome::Applied {
            self.encode(&page);
        }
        Ok(outcome)
    }

    pub fn announce_blocks(&mut self, page: u8) -> Result<(), RecordError> {
        let mut versions: Versions = self.decode()?;
        versions.raise(page, self.now);
        self.encode(&versions);
        Ok(())
    }

    fn page(&self) -> Result<Page, RecordError> {
        let mut page: Page = self.decode()?;
        page.advance(self.now);
        Ok(page)
    }

    /// Without terms, only a record of this version can be opened.
    pub(crate) fn budget(
        &mut self,
        terms: Option<&RecordTerms>,
    ) -> Result<&mut Record, RecordError> {
        if self.contents.is_none() {
            let mut record = match (split(self.stored)?, terms) {
                (Some((VERSION, body)), _) => postcard::from_bytes(body)?,
                (Some((_, body)), Some(terms)) => version_1::migrate(body, terms, self.now)?,
                (None, Some(terms)) => Record::new(terms, None),
                (_, None) => return Err(RecordError::Malformed),
            };
            record.advance(self.now, self.history);
            self.contents = Some(Contents::Budget(Box::new(record)));
        }
        match &mut self.contents {
            Some(Contents::Budget(record)) => Ok(record),
            _ => Err(RecordError::Malformed),
        }
    }

    fn decode<T: DeserializeOwned + Default>(&self) -> Result<T, RecordError> {
        let bytes = match &self.contents {
            Some(Contents::Encoded(bytes)) => Some(&bytes[..]),
            _ => self.stored,
        };
        Ok(split(bytes)?.map_or(Ok(T::default()), |(_, body)| postcard::from_bytes(body))?)
    }

    fn encode(&mut self, value: &impl Serialize) {
        (self.contents, self.has_changed) = (Some(Contents::Encoded(write(value))), true);
    }

    /// `None` if the record is to be left as it is.
    pub fn finish(self) -> Option<Write> {
        let (record, expires) = match self.contents.filter(|_| self.has_changed)? {
            Contents::Budget(record) => (write(&record), record.expires(self.history)),
            Contents::Fleet(members) => (write(&members.rows()), self.now + Members::LIFETIME),
            Contents::Encoded(bytes) => (bytes, self.now + INDEFINITELY),
        };
        Some(Write {
            record,
            keep_for: (expires - self.now).clamp(Span::SECOND, INDEFINITELY),
        })
    }
}

/// A record's version and body.
fn split(stored: Option<&[u8]>) -> Result<Option<(u8, &[u8])>, RecordError> {
    match stored {
        None => Ok(None),
        Some([version @ 1..=VERSION, body @ ..]) => Ok(Some((*version, body))),
        Some([version, ..]) => Err(RecordError::UnknownVersion(*version)),
        Some([]) => Err(RecordError::Malformed),
    }
}

/// How the budget in a record of this version stands.
pub fn figures(stored: &[u8], now: Span) -> Result<Figures, RecordError> {
    Ok(Draft::new(Some(stored), now)
        .budget(None)?
        .figures(Instant(now.0)))
}

fn write(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    bytes.push(VERSION);
    postcard::to_extend(value, bytes).unwrap_or_default()
}
