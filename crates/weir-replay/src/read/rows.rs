//! From the lines of a file whose format is known to requests.

use std::collections::VecDeque;

use weir_policy::Span;

use super::binding::{Binding, stated_unit};
use super::captions::is_caption;
use super::encoder::Encoder;
use super::fault::{Conventions, Fault, Question};
use super::output::{Output, list};
use super::sniff::{MESSAGES, Recognised, marks_request};
use super::{numbers, values};
use crate::error::quote;
use crate::format::{Parsed, Parser, Row, Unreadable, same_name};
use crate::producers::Producer;
use crate::slots::Slot;
use crate::sort::{Origin, Stamp};
use crate::{Decimal, Error, Format, Result, entry};

/// How much of a file waits for a later row to show how an earlier one is to be read.
const MAX_HELD_BYTES: usize = 32 << 20;

/// A line's number, and the values of its columns.
type HeldRow = (u64, Vec<(usize, Box<[u8]>)>);

pub struct Rows {
    pub producer: &'static Producer,
    pub format: Format,
    parser: Parser,
    row: Row,
    /// In step with the slots.
    bindings: Vec<Binding>,
    /// How long before a logged end a request started.
    lead: (Slot, Binding),
    /// The columns of which a request has one, and those that a mere message has.
    marks: Vec<usize>,
    messages: Vec<usize>,
    /// How many of the row's names the bindings have seen.
    bound_names: usize,
    encoder: Encoder,
    entry: Vec<u8>,
    held: VecDeque<HeldRow>,
    held_bytes: usize,
    /// About the first held row.
    question: Option<Question>,
    /// The line on which the current row started.
    row_start: u64,
    pub first_fault: Option<String>,
}

/// What became of a line.
pub enum Taken {
    Done,
    /// It is not one of this producer's requests.
    Foreign,
    NotHttp,
}

impl Rows {
    pub fn new(found: Recognised, output: &mut Output) -> Result<Self> {
        let Recognised {
            producer,
            format,
            parser,
            row,
        } = found;
        let mapping = &output.mapping;
        let conventions = Conventions {
            decimal: mapping
                .decimal
                .or((format != Format::Csv).then_some(Decimal::Point)),
            is_day_first: None,
        };
        let mut rows = Self {
            producer: producer.timed_in(mapping.duration.as_deref().and_then(stated_unit)),
            format,
            parser,
            row,
            bindings: output.slots.iter().map(|_| Binding::default()).collect(),
            lead: (mapping.duration_slot(), Binding::default()),
            marks: Vec::new(),
            messages: Vec::new(),
            bound_names: 0,
            encoder: Encoder::new(output.clock.clone(), conventions),
            entry: Vec::new(),
            held: VecDeque::new(),
            held_bytes: 0,
            question: None,
            row_start: 0,
            first_fault: None,
        };
        rows.bind(output)?;
        output.summary.add_format(format, rows.producer);
        output.sorter.start_file(if producer.is_known() {
            Origin::Server
        } else {
            Origin::Export
        })?;
        Ok(rows)
    }

    fn bind(&mut self, output: &mut Output) -> Result<()> {
        let (producer, row) = (self.producer, &self.row);
        let names = row.names();
        let first_new = std::mem::replace(&mut self.bound_names, names.len());
        let slots = output.slots.iter().zip(&mut self.bindings);
        for (slot, binding) in slots.chain([(&self.lead.0, &mut self.lead.1)]) {
            // JSON may bring a new name on every line.
            if first_new == 0
                || names[first_new..]
                    .iter()
                    .any(|name| Binding::may_read(slot, producer, name))
            {
                *binding = Binding::new(slot, producer, row);
            }
            if let Some(name) = binding.ambiguous(names).filter(|_| !slot.is_optional) {
                return Err(Error(format!(
                    "{} has two columns named {}",
                    output.file,
                    quote(name.as_bytes())
                )));
            }
        }
        for (seen, binding) in output.summary.slots.iter_mut().zip(&self.bindings) {
            seen.bound |= binding.is_bound();
        }
        for (column, name) in names
            .iter()
            .enumerate()
            .skip(first_new)
            .filter(|_| self.format == Format::Json)
        {
            let is_mark = match producer.request_marks {
                "" => marks_request(name, &output.slots),
                marks => marks.split(' ').any(|mark| same_name(mark, name)),
            };
            self.marks.extend(is_mark.then_some(column));
            self.messages
                .extend(MESSAGES.contains(&&**name).then_some(column));
        }
        if self.format != Format::Csv {
            let bound = self
                .bindings
                .iter()
                .chain([&self.lead.1])
                .flat_map(Binding::indices);
            let mut slots = output.slots.iter().zip(&self.bindings);
            let wants_more = slots.any(|(slot, binding)| !slot.is_optional && !binding.is_bound());
            self.row.read_only(
                bound.chain(self.marks.iter().chain(&self.messages).copied()),
                wants_more,
            );
        }
        Ok(())
    }

    #[inline]
    pub fn take(&mut self, number: u64, line: &[u8], output: &mut Output) -> Result<Taken> {
        if !self.parser.csv().is_some_and(|csv| csv.is_inside_row()) {
            self.row_start = number;
        }
        let mut parsed = self.parser.parse(line, &mut self.row);
        if self.row.names().len() != self.bound_names {
            self.bind(output)?;
            // A new name may have made an old one worth reading.
            parsed = self.parser.parse(line, &mut self.row);
        }
        match parsed {
            Parsed::Nothing => {}
            Parsed::NotHttp => return Ok(Taken::NotHttp),
            Parsed::Mismatch => return Ok(Taken::Foreign),
            Parsed::Fields if self.format == Format::Json && self.is_message() => {
                return Ok(Taken::Foreign);
            }
            Parsed::Fields | Parsed::Broken(_)
                if self.format == Format::Csv && self.is_caption() => {}
            Parsed::Fields => self.take_row(output)?,
            Parsed::Broken(reason) => self.skip(self.row_start, reason, output),
        }
        Ok(Taken::Done)
    }

    /// Whether a JSON line is about something other than a request.
    fn is_message(&self) -> bool {
        let has_any = |columns: &[usize]| columns.iter().any(|it| self.row.get(*it).is_some());
        let is_marked = !self.producer.request_marks.is_empty() && !self.marks.is_empty();
        !has_any(&self.marks) && (is_marked || has_any(&self.messages))
    }

    fn is_caption(&self) -> bool {
        let time = self.bindings[0].first(&self.row);
        is_caption(&self.row, time.map_or(b"", |(_, time)| time))
    }

    #[inline]
    fn take_row(&mut self, output: &mut Output) -> Result<()> {
        let before = self.encoder.conventions;
        // Any column shows the decimal mark of a spreadsheet that does not part cells with commas.
        if before.decimal.is_none()
            && self.parser.csv().is_some_and(|csv| csv.delimiter == b';')
            && self
                .row
                .values()
                .any(|(_, text)| numbers::has_decimal_comma(text))
        {
            self.encoder.conventions.decimal = Some(Decimal::Comma);
        }
        if self.held.is_empty() {
            self.question = self.keep(self.row_start, output)?;
            if self.question.is_none() {
                return Ok(());
            }
        } else {
            _ = self.encode(&output.slots);
        }
        let values = Vec::from_iter(
            self.row
                .values()
                .map(|(column, text)| (column, Box::from(text))),
        );
        self.held_bytes += values
            .iter()
            .map(|(_, text): &(_, Box<[u8]>)| text.len() + 48)
            .sum::<usize>();
        self.held.push_back((self.row_start, values));
        if self.encoder.conventions != before {
            self.release(output)?;
        }
        if self.held_bytes > MAX_HELD_BYTES {
            self.decide(output)?;
        }
        Ok(())
    }

    /// Keeps the held rows, up to the first that is still in doubt.
    fn release(&mut self, output: &mut Output) -> Result<()> {
        while let Some((line, values)) = self.held.pop_front() {
            self.row.clear();
            values
                .iter()
                .for_each(|(column, text)| self.row.set(*column, text));
            self.question = self.keep(line, output)?;
            if self.question.is_some() {
                self.held.push_front((line, values));
                return Ok(());
            }
        }
        self.held_bytes = 0;
        Ok(())
    }

    /// With no more evidence to come. Spreadsheets that have a decimal comma part cells with `;`.
    fn decide(&mut self, output: &mut Output) -> Result<()> {
        while let (Some(question), Some((line, _))) = (self.question.take(), self.held.front()) {
            match (
                self.parser.csv().map(|csv| csv.delimiter),
                question.separator,
            ) {
                (Some(b','), Some(_)) | (Some(b'\t' | b'|'), Some(b'.')) => {
                    self.encoder.conventions.decimal = Some(Decimal::Point)
                }
                _ => {
                    return Err(Error(format!(
                        "{}, line {line}: {}",
                        output.file, question.text
                    )));
                }
            }
            self.release(output)?;
        }
        Ok(())
    }

    /// Writes the row into `self.entry`. Gives its time, and the worst fault of its other values.
    #[inline]
    fn encode(&mut self, slots: &[Slot]) -> (Result<(Stamp, bool), Fault>, Option<Fault>) {
        let Self {
            row,
            encoder,
            entry,
            ..
        } = self;
        let mut worst = None;
        let mut note = |slot: &Slot, binding: &Binding, fault| {
            let fault = match fault {
                _ if slot.is_optional => return,
                Fault::Unreadable(_) if worst.is_some() => return,
                Fault::Unreadable(_)
                    if binding
                        .first(row)
                        .is_some_and(|it| values::is_placeholder(it.1)) =>
                {
                    return;
                }
                Fault::Unreadable(reason) => {
                    format!("{reason}, so the request has no `{}`", slot.name()).into()
                }
                fault => fault,
            };
            worst = Some(fault);
        };
        let stamp = encoder
            .time(&self.bindings[0], row)
            .map(|(reading, is_end)| {
                let (slot, binding) = &self.lead;
                let lead = is_end.then(|| {
                    encoder
                        .duration(binding, row)
                        .map_err(|fault| note(slot, binding, fault))
                        .ok()?
                });
                let stamp = Stamp {
                    time: reading.time,
                    tick: reading.tick,
                    lead: lead.flatten().unwrap_or(Span::ZERO),
                };
                (stamp, reading.states_zone)
            });
        entry.clear();
        for (slot, binding) in slots.iter().zip(&self.bindings).skip(1) {
            if let Err(fault) =
                entry::append(entry, |value| encoder.write(slot, binding, row, value))
            {
                note(slot, binding, fault);
            }
        }
        (stamp, worst)
    }

    /// Keeps or skips the row, unless it raises a question.
    #[inline]
    fn keep(&mut self, line: u64, output: &mut Output) -> Result<Option<Question>> {
        let (stamp, states_zone) = match self.encode(&output.slots) {
            (Ok(time), None) => time,
            (Err(Fault::Unreadable(reason)), _) => {
                self.skip(line, reason, output);
                return Ok(None);
            }
            (Err(Fault::Unanswerable(text)), _) | (_, Some(Fault::Unanswerable(text))) => {
                return Err(Error(format!("{}, line {line}: {text}", output.file)));
            }
            (Err(Fault::Ambiguous(question)), _) | (_, Some(Fault::Ambiguous(question))) => {
                return Ok(Some(question));
            }
            (Ok(time), Some(Fault::Unreadable(reason))) => {
                output.damage(line, reason);
                time
            }
        };
        let summary = &mut output.summary;
        if !states_zone && !summary.assumed_utc && !self.producer.is_utc {
            let column = self.bindings[0]
                .first(&self.row)
                .map(|(column, _)| &self.row.names()[column.index]);
            summary.assumed_utc = !column.is_some_and(|name| name.to_lowercase().contains("utc"));
        }
        summary.requests += 1;
        let lengths = [1]
            .into_iter()
            .chain(entry::values(&self.entry).map(<[u8]>::len));
        for ((index, seen), length) in summary.slots.iter_mut().enumerate().zip(lengths) {
            if length > 0 && seen.filled == 0 {
                seen.source = self.bindings[index].describe(&output.slots[index], &self.row);
            }
            seen.filled += u64::from(length > 0);
        }
        output.sorter.push(stamp, &self.entry)?;
        Ok(None)
    }

    pub fn skip(&mut self, line: u64, reason: Unreadable, output: &mut Output) {
        self.first_fault
            .get_or_insert_with(|| format!("line {line}: {reason}"));
        output.skip(line, reason);
    }

    pub fn finish(&mut self, last_line: u64, output: &mut Output) -> Result<()> {
        if self.parser.csv().is_some_and(|csv| csv.is_inside_row()) {
            self.skip(self.row_start, "a quote is never closed".into(), output);
            output.summary.skipped += last_line - self.row_start;
        }
        output.add_fields(self.row.names());
        self.decide(output)
    }

    /// Whether rows wait for their reading to be settled.
    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Why it has given no request.
    pub fn failure(&self, time: &Slot) -> String {
        match &self.first_fault {
            _ if !self.bindings[0].is_bound() => {
                format!("{}{}", time.lack(), list(self.row.names()))
            }
            Some(fault) => fault.clone(),
            None => "it has only a heading".to_owned(),
        }
    }
}
