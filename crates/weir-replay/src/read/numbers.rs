//! Numbers as servers and spreadsheets write them: `1715`, `1,715`, `1.250,5`, `1 250,5`.

use super::fault::{Fault, Question};
use crate::Decimal;
use crate::error::quote;

/// Spaces and apostrophes part thousands under either decimal mark.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
const CURRENCIES: [char; 5] = ['$', '€', '£', ' ', '\u{a0}'];

#[inline]
pub fn whole(text: &[u8]) -> Option<u64> {
    let add = |sum: u64, byte: &u8| {
        byte.is_ascii_digit()
            .then(|| sum * 10 + u64::from(byte - b'0'))
    };
    (1..=19)
        .contains(&text.len())
        .then(|| text.iter().try_fold(0, add))?
}

/// A number from 0 up. One that fits only one decimal mark sets `decimal`.
#[inline]
pub fn read(text: &[u8], decimal: &mut Option<Decimal>) -> Result<f64, Fault> {
    if let Some(number) = whole(text) {
        return Ok(number as f64);
    }
    let (number, shown) = match (readings(text), *decimal) {
        ([Some(point), Some(comma)], _) if point == comma => return Ok(point),
        ([Some(point), _], Some(Decimal::Point)) | ([Some(point), None], None) => {
            (point, Decimal::Point)
        }
        ([_, Some(comma)], Some(Decimal::Comma)) | ([None, Some(comma)], None) => {
            (comma, Decimal::Comma)
        }
        ([Some(point), Some(comma)], None) => {
            return Err(Fault::Ambiguous(Question {
                text: format!(
                    "{} is {point} with `--decimal point` and {comma} with `--decimal comma`; pass one",
                    quote(text)
                ),
                separator: text.iter().copied().find(|byte| b".,".contains(byte)),
            }));
        }
        ([None, None], _) => {
            return Err(format!("{} is not a number from 0 up", quote(text)).into());
        }
        _ => {
            return Err(format!(
                "{} has another decimal mark than the file's; see --decimal",
                quote(text)
            )
            .into());
        }
    };
    *decimal = Some(shown);
    Ok(number)
}

/// Whether this can only be a number with a decimal comma.
pub fn has_decimal_comma(text: &[u8]) -> bool {
    text.contains(&b',') && matches!(readings(text), [None, Some(_)])
}

/// With a decimal point, and with a decimal comma.
fn readings(text: &[u8]) -> [Option<f64>; 2] {
    let text = str::from_utf8(text)
        .unwrap_or_default()
        .trim_matches(CURRENCIES);
    [('.', ','), (',', '.')].map(|(decimal, separator)| {
        let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
        let parts_groups = |it: char| it == separator || SPACERS.contains(&it);
        let number = if whole.contains(parts_groups) {
            let groups: Vec<_> = whole.split(parts_groups).collect();
            // In India, only the last group has three digits.
            let is_grouped = matches!(groups[..], [first, ref middle @ .., last]
                if (1..=3).contains(&first.len()) && !first.starts_with('0') && last.len() == 3
                    && middle.iter().all(|group| (2..=3).contains(&group.len())));
            is_grouped.then(|| format!("{}.{fraction}", groups.concat()).parse().ok())?
        } else if decimal == ',' && whole.len() < text.len() {
            format!("{whole}.{fraction}").parse().ok()
        } else {
            text.parse().ok()
        };
        number.filter(|number: &f64| (0.0..2e19).contains(number))
    })
}
