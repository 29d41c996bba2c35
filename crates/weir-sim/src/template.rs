//! Text in which `$caller`, `$request` and `$cost` stand for numbers.

use std::fmt::Write;

use weir_policy::Amount;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Caller,
    Request,
    Cost,
}

/// What the placeholders stand for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placeholders {
    pub caller: u32,
    pub request: u64,
    pub cost: Amount,
}

impl Template {
    /// Any other `$` is itself, as in `?$top=5`.
    pub fn new(mut text: &str) -> Self {
        let words = [
            ("$caller", Part::Caller),
            ("$request", Part::Request),
            ("$cost", Part::Cost),
        ];
        let mut parts = Vec::new();
        while let Some((at, (word, part))) = text.match_indices('$').find_map(|(at, _)| {
            Some((
                at,
                words
                    .iter()
                    .find(|(word, _)| text[at..].starts_with(word))?,
            ))
        }) {
            parts.extend([Part::Text(text[..at].to_owned()), part.clone()]);
            text = &text[at + word.len()..];
        }
        parts.push(Part::Text(text.to_owned()));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Self(parts)
    }

    pub fn is_constant(&self) -> bool {
        self.0.iter().all(|part| matches!(part, Part::Text(_)))
    }

    /// Replaces `text`, keeping its allocation.
    pub fn fill(&self, placeholders: Placeholders, text: &mut String) {
        text.clear();
        let mut digits = itoa::Buffer::new();
        for part in &self.0 {
            match part {
                Part::Text(literal) => text.push_str(literal),
                Part::Caller => text.push_str(digits.format(placeholders.caller)),
                Part::Request => text.push_str(digits.format(placeholders.request)),
                Part::Cost if placeholders.cost.0.is_multiple_of(Amount::ONE.0) => {
                    text.push_str(digits.format(placeholders.cost.whole_units()));
                }
                Part::Cost => _ = write!(text, "{}", placeholders.cost.as_f64()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_its_three_words_and_leaves_other_dollars() {
        let mut text = String::from("old");
        let placeholders = Placeholders {
            caller: 7,
            request: 12,
            cost: Amount(2_500_000),
        };
        Template::new("/u$caller/$request?$top=$cost$").fill(placeholders, &mut text);
        assert_eq!(text, "/u7/12?$top=2.5$");
    }
}
