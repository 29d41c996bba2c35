//! The meters of one request.

use std::fmt::Write;
use std::sync::Arc;

use weir_policy::{Amount, Cost, CostId, CostSource, Span, TokenPrices};

use super::llm::{LlmReply, Tokens};
use super::scanner::{Framing, JsonPaths, JsonScanner};
use crate::fine::FineAmount;
use crate::llm::Quote;
use crate::request::{Headers, parse};

/// A cost's source, ready for use.
#[derive(Debug)]
pub(crate) struct MeterSource {
    name: String,
    missing: Option<Amount>,
    part: Part,
}

#[derive(Debug)]
enum Part {
    Field(String),
    Json(Arc<JsonPaths>),
    Bytes,
    Duration,
    Llm,
}

impl MeterSource {
    pub fn new(cost: &Cost) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            name: cost.name.clone(),
            missing: cost.missing,
            part: match cost.source.as_ref()? {
                CostSource::ResponseHeader(name) => Part::Field(name.clone()),
                CostSource::ResponseJson(terms) => Part::Json(Arc::new(JsonPaths::new(terms))),
                CostSource::ResponseBytes => Part::Bytes,
                CostSource::Duration => Part::Duration,
                CostSource::Llm(_) => Part::Llm,
            },
        }))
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

/// Adds to a list such as `tokens:150,usd:0.00009`.
pub(crate) fn log_cost(line: &mut String, name: &str, cost: FineAmount) {
    let comma = if line.is_empty() { "" } else { "," };
    let _ = write!(line, "{comma}{name}:{cost}");
}

/// What a limit made of a cost on entry.
pub(crate) struct Reservation<'a> {
    pub expected: Amount,
    pub quote: Option<&'a Quote>,
}

#[derive(Debug)]
struct Meter {
    cost: CostId,
    source: Arc<MeterSource>,
    stated: Option<Amount>,
    scanner: Option<Box<JsonScanner>>,
    prices: Option<TokenPrices>,
    /// What the first limit to charge it expects, and what the access log was last told.
    expected: Amount,
    logged: Option<FineAmount>,
}

pub(crate) struct Measured {
    pub cost: FineAmount,
    pub was_read: bool,
    /// Whether the caller had the whole reply.
    pub is_whole: bool,
}

/// One meter for each cost of a request, however many limits charge it.
#[derive(Debug, Default)]
pub(crate) struct Meters {
    meters: Vec<Meter>,
    llm: Option<Box<LlmReply>>,
    body_length: Option<u64>,
}

impl Meters {
    pub fn add(&mut self, cost: CostId, source: &Arc<MeterSource>, reservation: Reservation<'_>) {
        if self.meter(cost).is_some() {
            return;
        }
        if let Some(quote) = reservation.quote {
            let reply = (self.llm).get_or_insert_with(|| Box::new(LlmReply::new(*quote)));
            if quote.hides_usage {
                reply.hide_usage();
            }
        }
        self.meters.push(Meter {
            cost,
            source: source.clone(),
            stated: None,
            scanner: None,
            prices: reservation.quote.map(|quote| quote.prices),
            expected: reservation.expected,
            logged: None,
        });
    }

    fn meter(&self, cost: CostId) -> Option<&Meter> {
        self.meters.iter().find(|meter| meter.cost == cost)
    }

    pub fn reads_body(&self) -> bool {
        (self.meters.iter()).any(|meter| matches!(meter.source.part, Part::Json(_)))
            || self.llm.as_ref().is_some_and(|llm| llm.is_read())
    }

    pub fn start(&mut self, response: &impl Headers) {
        self.body_length = Some(0);
        self.read_fields(response);
        for meter in &mut self.meters {
            if let Part::Json(paths) = &meter.source.part {
                let scanner = |framing| Box::new(JsonScanner::new(paths.clone(), framing));
                meter.scanner = Framing::of(response).map(scanner);
            }
        }
        self.llm.iter_mut().for_each(|llm| llm.start(response));
    }

    pub fn read_fields(&mut self, fields: &impl Headers) {
        for meter in &mut self.meters {
            if let Part::Field(name) = &meter.source.part {
                meter.stated = stated_cost(fields, name).or(meter.stated);
            }
        }
    }

    pub fn scan(&mut self, bytes: &[u8]) {
        let scanners = self
            .meters
            .iter_mut()
            .flat_map(|it| it.scanner.as_deref_mut());
        let of_llm = self.llm.as_mut().and_then(|llm| llm.scanner.as_mut());
        scanners.chain(of_llm).for_each(|it| it.feed(bytes));
    }

    pub fn edits_body(&self) -> bool {
        self.llm.as_ref().is_some_and(|llm| llm.filter.is_some())
    }

    pub fn edit_body(&mut self, bytes: &[u8], is_last: bool, out: &mut Vec<u8>) {
        match self.llm.as_mut().and_then(|llm| llm.filter.as_mut()) {
            Some(filter) => filter.feed(bytes, is_last, out),
            None => out.extend_from_slice(bytes),
        }
    }

    pub fn count(&mut self, length: u64) {
        self.body_length = self.body_length.map(|sum| sum.saturating_add(length));
    }

    /// The cost, if a header has given it already.
    pub fn stated(&self, cost: CostId) -> Option<Amount> {
        self.meter(cost)?.stated
    }

    /// What to charge if the request ends now. `expected` stands in for the policy's `missing`.
    pub fn measure(
        &self,
        cost: CostId,
        expected: Amount,
        elapsed: Span,
        is_complete: bool,
    ) -> Option<Measured> {
        let meter = self.meter(cost)?;
        let llm = self.llm.as_deref().zip(meter.prices);
        let scanner = (meter.scanner.as_deref()).or_else(|| llm?.0.scanner.as_ref());
        // A caller who leaves after the last event has had the whole reply, and its bill is known.
        let is_whole = is_complete || scanner.is_some_and(JsonScanner::is_done);
        let measured = |cost, was_read| Measured {
            cost,
            was_read,
            is_whole,
        };
        let total = match meter.source.part {
            Part::Field(_) => meter.stated.map(Into::into),
            Part::Json(_) => scanner.and_then(JsonScanner::fine_total),
            Part::Bytes => self.body_length.map(|length| Amount::units(length).into()),
            Part::Duration => Amount::from_f64(elapsed.as_secs_f64()).map(Into::into),
            Part::Llm => match llm.map(|(reply, prices)| (reply.tokens(is_whole), prices))? {
                (Tokens::Reported(it), prices) => return Some(measured(it.cost(&prices), true)),
                (Tokens::Estimated(it), prices) => return Some(measured(it.cost(&prices), false)),
                (Tokens::Unknown, _) => None,
            },
        };
        let missing = FineAmount::from(meter.source.missing.unwrap_or(expected));
        let cost = match total {
            Some(total) if is_whole => total,
            // Hanging up before the bill must not be a discount.
            _ => missing.max(total.unwrap_or_default()),
        };
        Some(measured(cost, total.is_some()))
    }

    /// Adds to `start` what each cost would be if the request ended now, unless none has changed. The
    /// log has the bytes and the duration already.
    pub fn log(&mut self, start: &str, is_complete: bool) -> Option<String> {
        let mut has_changed = false;
        for index in 0..self.meters.len() {
            let meter = &self.meters[index];
            if !matches!(meter.source.part, Part::Bytes | Part::Duration) {
                let measured = self.measure(meter.cost, meter.expected, Span::ZERO, is_complete);
                let cost = measured.map(|it| it.cost);
                has_changed |= std::mem::replace(&mut self.meters[index].logged, cost) != cost;
            }
        }
        let mut line = has_changed.then(|| start.to_owned())?;
        for meter in &self.meters {
            (meter.logged.iter()).for_each(|cost| log_cost(&mut line, &meter.source.name, *cost));
        }
        Some(line)
    }
}
