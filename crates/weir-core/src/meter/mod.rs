//! Reads what a request really cost from its response.

pub(crate) mod json;

use std::sync::Arc;

use weir_policy::{Amount, CostId, CostSource, Span};

use self::json::{Framing, JsonPaths, JsonScanner};
use crate::request::{Headers, parse};

/// A cost's source, ready for use.
#[derive(Clone, Debug)]
pub(crate) enum MeterSource {
    Field(Arc<str>),
    Json(Arc<JsonPaths>),
    Bytes,
    Duration,
}

impl MeterSource {
    pub fn new(source: &CostSource) -> Self {
        match source {
            CostSource::ResponseHeader(name) => Self::Field(name.as_str().into()),
            CostSource::ResponseJson(terms) => Self::Json(Arc::new(JsonPaths::new(terms))),
            CostSource::ResponseBytes => Self::Bytes,
            CostSource::Duration => Self::Duration,
        }
    }
}

/// The cost that a field states; the greatest, if it is repeated.
pub(crate) fn stated_cost(fields: &impl Headers, name: &str) -> Option<Amount> {
    let is_numeral = |value: &&[u8]| value.iter().any(u8::is_ascii_digit);
    let values = fields
        .all(name)
        .flat_map(|line| line.split(|&byte| byte == b','));
    values
        .filter(is_numeral)
        .filter_map(parse)
        .filter_map(Amount::from_f64)
        .max()
}

#[derive(Debug)]
struct Meter {
    cost: CostId,
    source: MeterSource,
    stated: Option<Amount>,
    scanner: Option<Box<JsonScanner>>,
}

/// One meter for each cost of a request, however many limits charge it.
#[derive(Debug, Default)]
pub(crate) struct Meters {
    meters: Vec<Meter>,
    body_length: Option<u64>,
}

impl Meters {
    pub fn add(&mut self, cost: CostId, source: &MeterSource) {
        if self.meter(cost).is_none() {
            self.meters.push(Meter {
                cost,
                source: source.clone(),
                stated: None,
                scanner: None,
            });
        }
    }

    fn meter(&self, cost: CostId) -> Option<&Meter> {
        self.meters.iter().find(|meter| meter.cost == cost)
    }

    pub fn reads_body(&self) -> bool {
        self.meters
            .iter()
            .any(|meter| matches!(meter.source, MeterSource::Json(_)))
    }

    pub fn start(&mut self, response: &impl Headers) {
        self.body_length = Some(0);
        self.read_fields(response);
        for meter in &mut self.meters {
            if let MeterSource::Json(paths) = &meter.source {
                meter.scanner =
                    framing(response).map(|it| Box::new(JsonScanner::new(paths.clone(), it)));
            }
        }
    }

    pub fn read_fields(&mut self, fields: &impl Headers) {
        for meter in &mut self.meters {
            if let MeterSource::Field(name) = &meter.source {
                meter.stated = stated_cost(fields, name).or(meter.stated);
            }
        }
    }

    pub fn scan(&mut self, bytes: &[u8]) {
        self.meters
            .iter_mut()
            .flat_map(|meter| &mut meter.scanner)
            .for_each(|it| it.feed(bytes));
    }

    /// Whether the body that this cost is read from has announced its own end.
    pub fn saw_end(&self, cost: CostId) -> bool {
        let scanner = self.meter(cost).and_then(|meter| meter.scanner.as_ref());
        scanner.is_some_and(|scanner| scanner.is_done())
    }

    pub fn count(&mut self, length: u64) {
        self.body_length = self.body_length.map(|sum| sum.saturating_add(length));
    }

    /// The cost, if a header has given it already.
    pub fn stated(&self, cost: CostId) -> Option<Amount> {
        self.meter(cost)?.stated
    }

    pub fn total(&self, cost: CostId, elapsed: Span) -> Option<Amount> {
        let meter = self.meter(cost)?;
        match meter.source {
            MeterSource::Field(_) => meter.stated,
            MeterSource::Json(_) => meter.scanner.as_ref()?.total(),
            MeterSource::Bytes => self
                .body_length
                .map(|length| Amount::units(length).min(Amount::MAX)),
            MeterSource::Duration => Amount::from_f64(elapsed.as_secs_f64()),
        }
    }
}

/// `None` for a compressed body, in which any match would be chance.
fn framing(response: &impl Headers) -> Option<Framing> {
    if response
        .all("content-encoding")
        .any(|coding| !coding.eq_ignore_ascii_case(b"identity"))
    {
        return None;
    }
    const EVENTS: &[u8] = b"text/event-stream";
    let media_type = response
        .first("content-type")
        .and_then(|value| value.get(..EVENTS.len()));
    let is_events = media_type.is_some_and(|media_type| media_type.eq_ignore_ascii_case(EVENTS));
    Some(if is_events {
        Framing::EventStream
    } else {
        Framing::Json
    })
}
