//! Tells which producer wrote a file, from its first lines. They are put to a vote, since a file
//! may start with lines that are not requests, or that another program wrote.

use super::binding::Binding;
use crate::Format;
use crate::format::{Csv, Parsed, Parser, Row, same_name, w3c_heading};
use crate::producers::{Meaning, PRODUCERS, Producer, UNKNOWN};
use crate::slots::Slot;

/// This many requests of a known producer decide.
const ENOUGH_VOTES: u32 = 50;
/// A table's heading is among its first lines.
const HEADING_LINES: usize = 50;
pub const MESSAGES: [&str; 2] = ["msg", "message"];

pub struct Recognised {
    pub producer: &'static Producer,
    pub format: Format,
    pub parser: Parser,
    pub row: Row,
}

pub struct Sniffer {
    forced: Option<Format>,
    /// One for each of the producers whose lines have a fixed layout.
    layouts: Vec<(usize, Recognised)>,
    json: Row,
    /// Those of `json`'s columns that only a request would fill, among its first `marked`.
    marks: (Vec<usize>, usize),
    /// For each producer, and last for JSON of no known producer.
    votes: [u32; PRODUCERS.len() + 1],
}

/// The producer of a log that names its fields.
fn signer(row: &Row) -> Option<usize> {
    let has = |name: &str| row.names().iter().any(|it| it.eq_ignore_ascii_case(name));
    PRODUCERS
        .iter()
        .position(|it| it.format.is_none() && it.is_signed(has))
}

fn with_heading(format: Format, parser: Parser, row: Row) -> Recognised {
    let producer = signer(&row).map_or(&UNKNOWN, |index| &PRODUCERS[index]);
    Recognised {
        producer,
        format,
        parser,
        row,
    }
}

pub fn w3c(line: &[u8]) -> Option<Recognised> {
    Some(with_heading(Format::W3c, Parser::W3c, w3c_heading(line)?))
}

/// Whether only a request would have a field of this name, in a log of no known producer.
pub fn marks_request(name: &str, slots: &[Slot]) -> bool {
    let meanings = [Meaning::Ip, Meaning::Method, Meaning::Path, Meaning::Status];
    let mut usual = meanings.into_iter().flat_map(|it| UNKNOWN.fields(it));
    usual.any(|it| same_name(it, name))
        || slots[1..]
            .iter()
            .any(|slot| Binding::may_read(slot, &UNKNOWN, name))
}

impl Sniffer {
    pub fn new(forced: Option<Format>) -> Self {
        let layouts = PRODUCERS
            .iter()
            .enumerate()
            .filter_map(|(index, producer)| {
                let format = producer
                    .format
                    .filter(|it| forced.is_none_or(|forced| forced == *it))?;
                let (parser, row) = Parser::new(format, producer.template);
                Some((
                    index,
                    Recognised {
                        producer,
                        format,
                        parser,
                        row,
                    },
                ))
            });
        Self {
            forced,
            layouts: layouts.collect(),
            json: Row::default(),
            marks: Default::default(),
            votes: Default::default(),
        }
    }

    pub fn allows(&self, format: Format) -> bool {
        self.forced.is_none_or(|forced| forced == format)
    }

    /// The index of the producer whose request this line is.
    fn identify(&mut self, line: &[u8], slots: &[Slot]) -> Option<usize> {
        let parsed = Parser::Json.parse(line, &mut self.json);
        if matches!(parsed, Parsed::Fields) && self.allows(Format::Json) {
            let (row, (marks, marked)) = (&self.json, &mut self.marks);
            let names = row.names();
            marks.extend((*marked..names.len()).filter(|it| marks_request(&names[*it], slots)));
            *marked = names.len();
            let is_request = |index: &usize| {
                let mut marks = PRODUCERS[*index]
                    .request_marks
                    .split(' ')
                    .filter_map(|it| row.column(it))
                    .peekable();
                marks.peek().is_none() || marks.any(|column| row.get(column).is_some())
            };
            let is_message = MESSAGES.iter().any(|it| row.has(it))
                && marks.iter().all(|it| row.get(*it).is_none());
            return match signer(row) {
                Some(index) => Some(index).filter(is_request),
                None => (!is_message).then_some(PRODUCERS.len()),
            };
        }
        self.layouts.iter_mut().find_map(
            |(
                index,
                Recognised {
                    producer,
                    parser,
                    row,
                    ..
                },
            )| {
                let fits = matches!(parser.parse(line, row), Parsed::Fields)
                    && producer.is_signed(|name| row.has(name));
                fits.then_some(*index)
            },
        )
    }

    /// The known producer whose request this line is.
    pub fn producer_of(&mut self, line: &[u8], slots: &[Slot]) -> Option<&'static Producer> {
        PRODUCERS.get(self.identify(line, slots)?)
    }

    /// Gives whether the line is a request.
    pub fn vote(&mut self, line: &[u8], slots: &[Slot]) -> bool {
        let index = self.identify(line, slots);
        index.inspect(|index| self.votes[*index] += 1).is_some()
    }

    pub fn is_sure(&self) -> bool {
        self.votes[..PRODUCERS.len()].iter().sum::<u32>() >= ENOUGH_VOTES
    }

    pub fn winner(&self) -> Option<Recognised> {
        let known = (0..PRODUCERS.len())
            .rev()
            .max_by_key(|index| self.votes[*index]);
        let index = known
            .into_iter()
            .chain([PRODUCERS.len()])
            .find(|index| self.votes[*index] > 0)?;
        let producer = PRODUCERS.get(index).unwrap_or(&UNKNOWN);
        let format = producer.format.unwrap_or(Format::Json);
        let row = self
            .layouts
            .iter()
            .find(|it| it.0 == index)
            .map_or(&self.json, |it| &it.1.row);
        let (parser, _) = Parser::new(format, producer.template);
        Some(Recognised {
            producer,
            format,
            parser,
            row: row.clone(),
        })
    }

    /// A table's heading, and its place among the lines. Titles above it have fewer cells, or a date.
    pub fn table<'a>(
        &self,
        lines: impl Iterator<Item = &'a [u8]>,
        time: &Slot,
    ) -> Option<(usize, Recognised)> {
        let producers = PRODUCERS
            .iter()
            .filter(|it| it.format.is_none())
            .chain([&UNKNOWN]);
        let usual =
            producers.flat_map(|it| it.fields(Meaning::Start).chain(it.fields(Meaning::End)));
        let times = match &time.mapped {
            Some(flag) => {
                Vec::from_iter(flag.split(['+', ':']).chain([&**flag]).map(str::to_owned))
            }
            None => Vec::from_iter(usual.flat_map(|name| [name.to_owned(), format!("{name} utc")])),
        };
        let is_time = |name: &str| times.iter().any(|time| same_name(time, name));
        let is_value = |name: &String| {
            name.starts_with(|it: char| it.is_ascii_digit())
                && name.matches(char::is_numeric).count() > 3
        };
        let headings = lines
            .take(HEADING_LINES)
            .enumerate()
            .filter_map(|(index, line)| {
                // A member of JSON that spans lines can look like a heading.
                let is_json = line.windows(2).any(|pair| pair == b"\":");
                let (delimiter, row) = (self.allows(Format::Csv) && !is_json)
                    .then(|| Csv::heading(line, &is_time))??;
                (!row.names().iter().any(is_value)).then_some((index, delimiter, row))
            });
        let named = |row: &Row| row.names().iter().filter(|name| !name.is_empty()).count();
        let (index, delimiter, row) =
            headings.min_by_key(|(_, _, row)| std::cmp::Reverse(named(row)))?;
        let parser = Parser::Csv(Box::new(Csv::with_delimiter(delimiter)));
        Some((index, with_heading(Format::Csv, parser, row)))
    }
}
