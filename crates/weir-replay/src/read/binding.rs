//! Ties a slot to a file's columns.

use super::values::{Hop, split_unit};
use crate::error::quote;
use crate::format::{Row, same_name};
use crate::producers::{Meaning, Producer, UNKNOWN, Unit};
use crate::slots::{Role, Slot};

#[derive(Clone, Copy, Default)]
pub struct Column {
    pub index: usize,
    /// Of a duration.
    pub unit: Option<Unit>,
    /// Whether a time is the request's end.
    pub is_end: bool,
    /// The column with the rest of the value: a time's date, a date's time, or a path's query.
    pub partner: Option<usize>,
}

#[derive(Default)]
pub struct Binding {
    /// Alternatives, best first; or, for a mapped cost, the terms of a sum.
    pub columns: Vec<Column>,
    /// For a duration that no column states, those of the start and the end.
    pub between: Option<[usize; 2]>,
    pub hop: Hop,
}

/// Splits `FIELD:OPTION`, if `read` knows the option.
fn option<T>(flag: &str, read: impl FnOnce(&str) -> Option<T>) -> (&str, Option<T>) {
    let split = flag
        .rsplit_once(':')
        .and_then(|(field, word)| Some((field, Some(read(word)?))));
    split.unwrap_or((flag, None))
}

/// The unit that a `--duration` flag states.
pub fn stated_unit(flag: &str) -> Option<Unit> {
    option(flag, Unit::named).1
}

fn column(index: usize) -> Column {
    Column {
        index,
        ..Column::default()
    }
}

impl Binding {
    pub fn new(slot: &Slot, producer: &Producer, row: &Row) -> Self {
        let flag = slot.mapped.as_deref();
        let mut binding = match (&slot.role, flag) {
            (Role::Time, _) => Self::of_time(flag, producer, row),
            (Role::Duration, _) => Self::of_duration(slot, producer, row),
            (Role::Cost(_), Some(sum)) if !row.names().iter().any(|name| name == sum) => {
                let terms: Option<Vec<_>> =
                    sum.split('+').map(|term| row.column(term.trim())).collect();
                Self::of(terms.into_iter().flatten().map(column))
            }
            (Role::Ip, Some(flag)) => {
                let hops = [("first", Hop::First), ("last", Hop::Last)];
                let (field, hop) =
                    option(flag, |word| Some(hops.iter().find(|it| it.0 == word)?.1));
                Self {
                    hop: hop.unwrap_or_default(),
                    ..Self::of(row.column(field).map(column))
                }
            }
            (_, Some(field)) => Self::of(row.column(field).map(column)),
            (_, None) => Self::of(
                slot.field_names(producer)
                    .filter_map(|name| row.column(&name))
                    .map(column),
            ),
        };
        if matches!(slot.role, Role::Path | Role::Parameter { .. }) {
            let query = producer
                .fields(Meaning::Query)
                .find_map(|name| row.column(name));
            binding
                .columns
                .iter_mut()
                .for_each(|column| column.partner = query);
        }
        binding
    }

    fn of(columns: impl IntoIterator<Item = Column>) -> Self {
        let mut binding = Self::default();
        for column in columns {
            if binding.columns.iter().all(|it| it.index != column.index) {
                binding.columns.push(column);
            }
        }
        binding
    }

    fn of_time(flag: Option<&str>, producer: &Producer, row: &Row) -> Self {
        let names = row.names();
        let find = |name: &str| {
            row.column(name)
                .or_else(|| row.column(&format!("{name} utc")))
        };
        let timed = |index: usize, is_end: Option<bool>| {
            let name = names[index].to_lowercase();
            let is_among =
                |it: &Producer, meaning| it.fields(meaning).any(|it| same_name(it, &name));
            let other = match name.contains("time") {
                true => [name.replace("time", "date"), "date".into(), "day".into()],
                false => [
                    name.replace("date", "time"),
                    "time".into(),
                    "time of day".into(),
                ],
            };
            Column {
                index,
                is_end: is_end.unwrap_or(
                    is_among(producer, Meaning::End) || is_among(&UNKNOWN, Meaning::End),
                ),
                partner: other
                    .iter()
                    .filter_map(|name| find(name))
                    .find(|it| *it != index),
                unit: None,
            }
        };
        let Some(flag) = flag else {
            let lists = [producer, &UNKNOWN].into_iter();
            let names =
                lists.flat_map(|it| it.fields(Meaning::Start).chain(it.fields(Meaning::End)));
            return Self::of(names.filter_map(find).map(|index| timed(index, None)));
        };
        let (field, is_end) = option(flag, |word| {
            ["start", "end"].contains(&word).then_some(word == "end")
        });
        Self::of(
            match field
                .split_once('+')
                .filter(|_| find(field).is_none() || !names.iter().any(|it| it == field))
            {
                Some((date, time)) => find(date).zip(find(time)).map(|(date, time)| Column {
                    partner: Some(date),
                    ..timed(time, is_end)
                }),
                None => find(field).map(|index| timed(index, is_end)),
            },
        )
    }

    fn of_duration(slot: &Slot, producer: &Producer, row: &Row) -> Self {
        let names = row.names();
        let timed = |index: usize| {
            let mut own = producer
                .fields(Meaning::Duration)
                .chain(producer.fields(Meaning::Timer));
            let known = producer
                .unit
                .filter(|_| own.any(|it| same_name(it, &names[index])));
            Column {
                unit: known.or(split_unit(&names[index]).1),
                ..column(index)
            }
        };
        if let Some(flag) = &slot.mapped {
            let (field, unit) = option(flag, Unit::named);
            return Self::of(row.column(field).map(timed).map(|it| Column {
                unit: unit.or(it.unit),
                ..it
            }));
        }
        let own = producer
            .fields(Meaning::Duration)
            .filter_map(|name| row.column(name));
        let usual = UNKNOWN.fields(Meaning::Duration).flat_map(|stem| {
            (0..names.len()).filter(move |index| same_name(split_unit(&names[*index]).0, stem))
        });
        let (stated, unstated): (Vec<_>, Vec<_>) = own
            .chain(usual)
            .map(timed)
            .partition(|it| it.unit.is_some());
        let first = |meaning| producer.fields(meaning).find_map(|name| row.column(name));
        match (first(Meaning::Start), first(Meaning::End)) {
            _ if !stated.is_empty() => Self::of(stated),
            (Some(start), Some(end)) => Self {
                between: Some([start, end]),
                ..Self::default()
            },
            _ if slot.is_optional => Self::default(),
            _ => Self::of(unstated),
        }
    }

    /// Whether a column of this name could change the slot's binding.
    pub fn may_read(slot: &Slot, producer: &Producer, name: &str) -> bool {
        let alone = Row::with([name]);
        let is_in_flag = |flag: &str| flag.split(['+', ':']).any(|part| same_name(part, name));
        let mut partners = [Meaning::Query, Meaning::End]
            .into_iter()
            .flat_map(|it| producer.fields(it));
        Self::new(slot, producer, &alone).is_bound()
            || slot.mapped.as_deref().is_some_and(is_in_flag)
            || partners.any(|it| same_name(it, name))
    }

    pub fn is_bound(&self) -> bool {
        !self.columns.is_empty() || self.between.is_some()
    }

    /// Every column that it may read.
    pub fn indices(&self) -> impl Iterator<Item = usize> {
        let columns = self
            .columns
            .iter()
            .flat_map(|it| [Some(it.index), it.partner]);
        columns.flatten().chain(self.between.into_iter().flatten())
    }

    /// A name that this reads and that two columns have.
    pub fn ambiguous<'a>(&self, names: &'a [String]) -> Option<&'a String> {
        let mut read = self.columns.iter().map(|column| &names[column.index]);
        read.find(|read| names.iter().filter(|name| name == read).count() > 1)
    }

    /// Such as ``duration from `request_time` in s``, for a `row` that has a value.
    pub fn describe(&self, slot: &Slot, row: &Row) -> String {
        let name = |index: usize| quote(row.names()[index].as_bytes());
        let source = match (self.between, self.first(row)) {
            (Some([start, end]), _) => format!("{} to {}", name(start), name(end)),
            _ if slot.is_sum() => {
                Vec::from_iter(self.columns.iter().map(|it| name(it.index))).join(" + ")
            }
            (
                _,
                Some((
                    Column {
                        index,
                        unit: Some(unit),
                        ..
                    },
                    _,
                )),
            ) => format!("{} in {}", name(*index), unit.names()[0]),
            (
                _,
                Some((
                    Column {
                        index,
                        is_end: true,
                        ..
                    },
                    _,
                )),
            ) => format!("{} as the request's end", name(*index)),
            (_, first) => name(first.map_or(0, |(column, _)| column.index)),
        };
        format!("{} from {source}", slot.name())
    }

    /// The first alternative that has a value, and that value.
    #[inline]
    pub fn first<'a>(&self, row: &'a Row) -> Option<(&Column, &'a [u8])> {
        self.columns
            .iter()
            .find_map(|column| Some((column, row.get(column.index)?)))
    }
}
