//! A budget's figures as a row, and rows as JSON or CSV.

use std::borrow::Cow;
use std::collections::BTreeSet;

use weir_core::read_label;
use weir_core::wire::CatalogLimit;
use weir_ledger_core::{Figures, Period};
use weir_policy::{Amount, Kind};

use super::api::{Row, number, time};

pub fn row(limit: &CatalogLimit, caller: String, own_budget: u64, figures: &Figures) -> Row {
    let budget = limit.own_budgets.iter().find(|own| own.1 == own_budget);
    let is_unlimited = matches!(
        figures.kind,
        Some(Kind::FixedWindow {
            limit: Amount::MAX,
            ..
        })
    );
    let is_known = figures.kind.is_some() || !limit.terms_vary;
    Row {
        limit: limit.name.clone(),
        used: number(figures.used),
        held: number(figures.held),
        remaining: (is_known && !is_unlimited).then(|| number(figures.remaining())),
        resets: figures.resets.and_then(time),
        granted: number(figures.credit),
        blocked: false,
        budget: budget.map(|own| own.0.clone()),
        keys: read_label(&caller)
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        caller,
    }
}

/// `None` for a caller who has nothing to show.
pub fn exported(
    limit: &CatalogLimit,
    key: u64,
    figures: &Figures,
    period: Option<Period>,
) -> Option<Row> {
    let label = figures.label.as_ref();
    let caller = limit.caller(key, label);
    let own_budget = label.map_or(key, |label| label.own_budget);
    let Some(period) = period else {
        let has_figures = figures.used + figures.held + figures.credit > Amount::ZERO;
        return has_figures.then(|| row(limit, caller, own_budget, figures));
    };
    let usage = figures.usage_in(period)?;
    let mut row = row(limit, caller, own_budget, figures);
    (row.used, row.resets) = (number(usage.used), time(usage.end));
    if !usage.is_open {
        (row.held, row.granted, row.remaining) = (0.into(), 0.into(), None);
    }
    Some(row)
}

/// Writes a list a few rows at a time, one row on each line.
pub enum Format {
    Json {
        has_rows: bool,
    },
    /// With a column for each of these keys.
    Csv(BTreeSet<String>),
}

impl Format {
    pub fn new<'a>(is_csv: bool, limits: impl Iterator<Item = &'a CatalogLimit>) -> Self {
        match is_csv {
            true => Self::Csv(
                limits
                    .flat_map(|it| &it.per)
                    .map(|key| key.name.clone())
                    .collect(),
            ),
            false => Self::Json { has_rows: false },
        }
    }

    pub fn media_type(&self) -> &'static str {
        match self {
            Self::Json { .. } => "application/json",
            Self::Csv(_) => "text/csv; charset=utf-8",
        }
    }

    pub fn start(&self) -> Vec<u8> {
        let Self::Csv(keys) = self else {
            return b"[".into();
        };
        let keys: String = keys.iter().map(|key| format!(",key.{key}")).collect();
        format!("limit,caller,used,held,remaining,resets,granted,blocked,budget{keys}\n").into()
    }

    pub fn write(&mut self, rows: &[Row], out: &mut Vec<u8>) -> std::io::Result<()> {
        match self {
            Self::Json { has_rows } => rows.iter().try_for_each(|row| {
                out.extend(if std::mem::replace(has_rows, true) {
                    &b",\n"[..]
                } else {
                    b"\n"
                });
                Ok(serde_json::to_writer(&mut *out, row)?)
            }),
            Self::Csv(keys) => {
                let mut csv = csv::WriterBuilder::new()
                    .has_headers(false)
                    .from_writer(out);
                for row in rows {
                    let values = keys
                        .iter()
                        .map(|key| text(row.keys.get(key).map_or("", |it| it)));
                    csv.serialize((
                        (text(&row.limit), text(&row.caller)),
                        (
                            &row.used,
                            &row.held,
                            &row.remaining,
                            &row.resets,
                            &row.granted,
                            row.blocked,
                        ),
                        text(row.budget.as_deref().unwrap_or_default()),
                        values.collect::<Vec<_>>(),
                    ))?;
                }
                csv.flush()
            }
        }
    }

    pub fn end(&self) -> &'static [u8] {
        match self {
            Self::Json { .. } => b"\n]\n",
            Self::Csv(_) => b"",
        }
    }
}

/// A spreadsheet takes a cell for a formula by its first character, and one that splits at `;` or a
/// tab would find a first character after those too.
fn text(cell: &str) -> Cow<'_, str> {
    let starts_formula = |it: &str| {
        it.trim_start_matches([' ', '"'])
            .starts_with(['=', '+', '-', '@'])
    };
    let is_separator = |it: char| it == ';' || it.is_control();
    if !cell.split(is_separator).any(starts_formula) && !cell.contains(char::is_control) {
        return cell.into();
    }
    let guard = |part: &str| {
        let mark = if starts_formula(part) { "'" } else { "" };
        format!("{mark}{}", part.replace(char::is_control, " "))
    };
    cell.split_inclusive(is_separator)
        .map(guard)
        .collect::<String>()
        .into()
}

#[cfg(test)]
mod tests {
    use super::text;

    #[test]
    fn no_cell_can_start_a_formula() {
        for (cell, expected) in [
            ("k-123", "k-123"),
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("a;-1", "a;'-1"),
            ("\t=1\n+2", " '=1 '+2"),
        ] {
            assert_eq!(text(cell), expected);
        }
    }
}
