//! From the lines of each file to requests, with a count of those that cannot be read.

use weir_policy::Span;

use super::binding::Binding;
use super::time::Clock;
use crate::error::quote;
use crate::format::{LONGEST_LINE, MAX_FIELDS, Parsed, Parser, Row, Unreadable, same_name};
use crate::log::{Contents, Summary};
use crate::report::UnreadableLine;
use crate::slots::Slot;
use crate::sort::Sorter;
use crate::{Error, Format, Mapping, Result, entry};

const UNREADABLE_SHOWN: usize = 5;
/// A file with no request in this many lines is given up on.
const PATIENCE: u64 = 1_000;

pub struct LineReader {
    mapping: Mapping,
    slots: Vec<Slot>,
    clock: Clock,
    sorter: Sorter,
    summary: Summary,
    file: File,
    entry: Vec<u8>,
}

#[derive(Default)]
struct File {
    name: String,
    line: u64,
    /// The line on which the current row started.
    row_start: u64,
    requests: u64,
    first_text: Option<String>,
    first_fault: Option<String>,
    parser: Option<Parser>,
    row: Row,
    bindings: Vec<Binding>,
    /// How many of the row's names the bindings have seen.
    bound_names: usize,
}

impl LineReader {
    pub fn new(mapping: &Mapping, slots: Vec<Slot>, sorter: Sorter) -> Result<Self> {
        let mut reader = Self {
            mapping: mapping.clone(),
            summary: Summary::new(slots.len()),
            slots,
            clock: Clock::new(mapping)?,
            sorter,
            file: File::default(),
            entry: Vec::new(),
        };
        reader.start_file("the log");
        Ok(reader)
    }

    pub fn start_file(&mut self, name: &str) {
        self.file = File {
            name: name.to_owned(),
            ..File::default()
        };
    }

    pub fn end_file(&mut self) -> Result<()> {
        if self.file.parser.as_ref().is_some_and(Parser::is_inside_row) {
            self.skip("a quote is never closed".into());
        }
        for name in self.file.row.names() {
            if self.summary.fields.len() < MAX_FIELDS && !self.summary.fields.contains(name) {
                self.summary.fields.push(name.clone());
            }
        }
        match self.file.first_text {
            Some(_) if self.file.requests == 0 => Err(self.hopeless()),
            _ => Ok(()),
        }
    }

    pub fn finish(mut self) -> Result<Contents> {
        if self.summary.requests == 0 {
            return Err(Error(format!("{} is empty", self.file.name)));
        }
        let mut slots = self.slots.iter().zip(&self.summary.slots);
        if let Some((slot, _)) = slots.find(|(slot, seen)| slot.mapped && !seen.bound) {
            let (field, known) = (quote(slot.fields[0].as_bytes()), list(&self.summary.fields));
            return Err(Error(format!("the log has no field {field}{known}")));
        }
        self.summary.assumed_utc = self.clock.assumed_utc;
        Ok(Contents {
            mapping: self.mapping,
            slots: self.slots,
            summary: self.summary,
            sorted: self.sorter.finish()?,
        })
    }

    pub fn take(&mut self, line: &[u8]) -> Result<()> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        self.file.line += 1;
        if !self.file.parser.as_ref().is_some_and(Parser::is_inside_row) {
            self.file.row_start = self.file.line;
        }
        if self.file.parser.is_none() && !self.recognise(line)? {
            return Ok(());
        }
        let Some(parser) = &mut self.file.parser else {
            return Ok(());
        };
        let parsed = match line.len() {
            ..=LONGEST_LINE => parser.parse(line, &mut self.file.row),
            _ => Err("the line is longer than 1 MiB".into()),
        };
        if self.file.row.names().len() != self.file.bound_names {
            self.bind()?;
        }
        match parsed.and_then(|parsed| {
            matches!(parsed, Parsed::Request)
                .then(|| self.encode())
                .transpose()
        }) {
            Ok(Some(time)) => self.keep(time),
            Ok(None) => Ok(()),
            Err(reason) => {
                self.skip(reason);
                self.check_patience()
            }
        }
    }

    /// Looks for the file's format. Gives whether `line` is then still to be parsed.
    fn recognise(&mut self, line: &[u8]) -> Result<bool> {
        if line.trim_ascii().is_empty() {
            return Ok(false);
        }
        let file = &mut self.file;
        if file.first_text.is_none() && (line.contains(&0) || line.starts_with(b"\x1f\x8b")) {
            return Err(Error(format!(
                "{} is not UTF-8 text; unpack it, or save it as UTF-8",
                file.name
            )));
        }
        file.first_text.get_or_insert_with(|| quote(line));
        let is_time = |name: &str| {
            self.slots[0]
                .fields
                .iter()
                .any(|field| same_name(field, name))
        };
        let formats = self
            .mapping
            .format
            .as_ref()
            .map_or(&Format::ALL[..], std::slice::from_ref);
        // A member of JSON that spans lines can look like a heading.
        let plausible = |format: &&Format| {
            **format != Format::Csv || !line.windows(2).any(|pair| pair == b"\":")
        };
        let found = (formats.iter().filter(plausible))
            .find_map(|format| Some((*format, Parser::recognise(*format, line, &is_time)?)));
        let Some((format, (parser, row))) = found else {
            self.skip("not a request in a known format".into());
            return self.check_patience().map(|()| false);
        };
        (file.parser, file.row, file.first_fault) = (Some(parser), row, None);
        file.bindings
            .resize_with(self.slots.len(), Binding::default);
        if !self.summary.formats.contains(&format) {
            self.summary.formats.push(format);
        }
        self.bind()?;
        Ok(format != Format::Csv)
    }

    fn bind(&mut self) -> Result<()> {
        let names = self.file.row.names();
        let new_names = &names[self.file.bound_names..];
        self.file.bound_names = names.len();
        let bindings = self.slots.iter().zip(&mut self.file.bindings);
        for ((slot, binding), seen) in bindings.zip(&mut self.summary.slots) {
            // JSON may bring a new name on every line.
            if !new_names
                .iter()
                .any(|name| Binding::reads_column(slot, name))
            {
                continue;
            }
            *binding = Binding::new(slot, names);
            seen.bound |= binding.is_bound();
            if let Some(name) = binding.ambiguous(names) {
                return Err(Error(format!(
                    "{} has two columns named {}",
                    self.file.name,
                    quote(name.as_bytes())
                )));
            }
        }
        Ok(())
    }

    /// Writes the row into `self.entry`, and gives its time.
    fn encode(&mut self) -> Result<Span, Unreadable> {
        let File {
            row,
            bindings,
            parser,
            ..
        } = &self.file;
        let (_, time) = bindings[0].first(row).ok_or("it has no time")?;
        let time = self.clock.read(time)?;
        let grouped = parser.as_ref().is_some_and(Parser::may_group_digits);
        self.entry.clear();
        for (slot, binding) in self.slots.iter().zip(bindings).skip(1) {
            entry::append(&mut self.entry, |value| {
                binding.write(slot, row, grouped, value)
            })?;
        }
        Ok(time)
    }

    fn keep(&mut self, time: Span) -> Result<()> {
        self.file.requests += 1;
        self.summary.count(time);
        let has_value = [true]
            .into_iter()
            .chain(entry::values(&self.entry).map(|value| !value.is_empty()));
        for (index, _) in has_value.enumerate().filter(|(_, has_value)| *has_value) {
            let seen = &mut self.summary.slots[index];
            if seen.filled == 0 {
                seen.source =
                    self.file.bindings[index].describe(&self.slots[index], &self.file.row);
            }
            seen.filled += 1;
        }
        Ok(self.sorter.push(time, &self.entry)?)
    }

    fn skip(&mut self, reason: Unreadable) {
        let File {
            name,
            line,
            row_start,
            first_fault,
            ..
        } = &mut self.file;
        self.summary.skipped += *line - *row_start + 1;
        first_fault.get_or_insert_with(|| format!("line {row_start}: {reason}"));
        if self.summary.unreadable.len() < UNREADABLE_SHOWN {
            let reason = reason.into_owned();
            self.summary.unreadable.push(UnreadableLine {
                file: name.clone(),
                line: *row_start,
                reason,
            });
        }
    }

    fn check_patience(&self) -> Result<()> {
        if self.file.requests == 0 && self.file.line >= PATIENCE {
            Err(self.hopeless())
        } else {
            Ok(())
        }
    }

    fn hopeless(&self) -> Error {
        let File {
            name,
            row,
            first_text,
            first_fault,
            ..
        } = &self.file;
        let why = match (self.file.bindings.first(), first_fault) {
            (None, _) => format!(
                "it starts with {}. Known formats are Envoy's and Istio's text, combined, JSON with one object \
                 a line, and CSV whose heading names the time (pass --time FIELD if that has another name)",
                first_text.as_deref().unwrap_or_default()
            ),
            (Some(time), _) if !time.is_bound() => {
                format!("{}{}", self.slots[0].lack(), list(row.names()))
            }
            (_, Some(fault)) => fault.clone(),
            (_, None) => "it has only a heading".to_owned(),
        };
        Error(format!("no request can be read from {name}: {why}"))
    }
}

fn list(fields: &[String]) -> String {
    let quoted: Vec<_> = fields
        .iter()
        .take(40)
        .map(|name| quote(name.as_bytes()))
        .collect();
    format!(". Its fields are {}", quoted.join(", "))
}
