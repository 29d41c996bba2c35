//! A number in a policy or a scenario that can be changed without disturbing the text around it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Slider {
    pub label: String,
    /// The text that follows the number, such as `/s`. With another unit there, it is not found.
    pub unit: String,
    pub file: File,
    pub min: f64,
    pub max: f64,
    pub step: f64,
    /// Pieces of text, found in turn outside comments. The number follows the last.
    pub after: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum File {
    Scenario,
    Policy,
}

impl Slider {
    pub fn read(&self, text: &str) -> Option<f64> {
        text[self.find(text)?].parse().ok()
    }

    pub fn write(&self, text: &str, value: f64) -> Option<String> {
        let Range { start, end } = self.find(text)?;
        Some(format!("{}{value}{}", &text[..start], &text[end..]))
    }

    fn find(&self, text: &str) -> Option<Range<usize>> {
        let mut from = 0;
        for piece in &self.after {
            from = end_of(piece, text, from)?;
        }
        let number = text[from..].trim_start_matches(' ');
        let rest = number.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let unit = rest.split([',', '}', ']', ' ', '\r', '\n']).next()?;
        let range = text.len() - number.len()..text.len() - rest.len();
        (unit == self.unit && !range.is_empty()).then_some(range)
    }
}

/// Where the first `piece` after `from` ends, leaving out comments.
fn end_of(piece: &str, text: &str, mut from: usize) -> Option<usize> {
    for line in text[from..].split_inclusive('\n') {
        if let Some(at) = line.split('#').next()?.find(piece) {
            return Some(from + at + piece.len());
        }
        from += line.len();
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_only_its_own_number_in_its_own_unit() {
        let slider = Slider {
            label: "Rate".into(),
            unit: "/s".into(),
            file: File::Policy,
            min: 0.0,
            max: 9.0,
            step: 1.0,
            after: vec!["name: b".into(), "rate:".into()],
        };
        let text = "- { name: a, rate: 1/s }\r\n- name: b # rate: 2/s\r\n  rate:  3.5/s\r\n";
        assert_eq!(slider.read(text), Some(3.5));
        assert_eq!(slider.write(text, 40.0), Some(text.replace("3.5", "40")));
        assert_eq!(slider.read(&text.replace("3.5/s", "3.5/m")), None);
        assert_eq!(slider.write("limits: []", 1.0), None);
    }
}
