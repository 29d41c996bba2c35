//! Estimates tokens without a vocabulary. A tokeniser spends one on most words and on most runs of
//! punctuation, and more on long words and on other scripts than Latin.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Run {
    #[default]
    None,
    Letters,
    Digits,
    Spaces,
    Marks,
}

/// Takes the text of JSON strings, escaped and cut anywhere.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TokenCounter {
    hundredths: u64,
    /// Their number when the current string began, if it has any text.
    at_start: Option<u64>,
    run: Run,
    length: u32,
    /// Of the current string, but for spaces.
    runs: u32,
    escape: Escape,
}

#[derive(Clone, Copy, Debug, Default)]
enum Escape {
    #[default]
    None,
    Begun,
    /// In `\uXXXX`, with this many digits to come.
    Code {
        left: u8,
        code: u32,
    },
}

impl TokenCounter {
    pub fn feed(&mut self, text: &[u8]) {
        if !text.is_empty() {
            self.at_start.get_or_insert(self.hundredths);
        }
        for &byte in text {
            match (std::mem::take(&mut self.escape), byte) {
                (Escape::None, b'\\') => self.escape = Escape::Begun,
                (Escape::None, ..0x80) => self.add(byte.into()),
                (Escape::None, ..0xc0) => {}
                // The first byte of a character says enough of its script.
                (Escape::None, ..0xe0) => self.add(u32::from(byte & 0x1f) << 6),
                (Escape::None, ..0xf0) => self.add((u32::from(byte & 0x0f) << 12).max(0x800)),
                (Escape::None, _) => self.add(0xd800),
                (Escape::Begun, b'u') => self.escape = Escape::Code { left: 4, code: 0 },
                (Escape::Begun, _) => self.add(b'\n'.into()),
                (Escape::Code { left, code }, _) => {
                    let code = code << 4 | char::from(byte).to_digit(16).unwrap_or_default();
                    match left - 1 {
                        0 => self.add(code),
                        left => self.escape = Escape::Code { left, code },
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn add(&mut self, character: u32) {
        let run = match character {
            0x41..=0x5a | 0x61..=0x7a | 0x80..0x2000 => Run::Letters,
            0x30..=0x39 => Run::Digits,
            0x20 => Run::Spaces,
            ..0x80 => Run::Marks,
            _ => Run::None,
        };
        self.length = if run == self.run {
            self.length.wrapping_add(1)
        } else {
            0
        };
        self.run = run;
        self.runs = (self.runs).saturating_add((self.length == 0 && run != Run::Spaces).into());
        self.hundredths += match (run, self.length, character) {
            (Run::Letters, 0, _) => 100,
            (Run::Letters, ..6, ..0x80) => 0,
            (Run::Letters, _, ..0x80) => 25,
            // Accented Latin; then Greek, Cyrillic, Hebrew and Arabic; then the scripts of India.
            (Run::Letters, _, ..0x340) => 90,
            (Run::Letters, _, ..0x800) => 19,
            (Run::Letters, ..) => 35,
            (Run::Digits, length, _) => 100 * u64::from(length.is_multiple_of(3)),
            (Run::Spaces, length, _) => 70 * u64::from(length == 1),
            (Run::Marks, 0, _) => 72,
            (Run::Marks, ..) => 15,
            // The halves of an emoji; then Chinese, Japanese and Korean.
            (Run::None, _, 0xd800..0xdc00) => 150,
            (Run::None, _, 0xdc00..0xe000) => 0,
            (Run::None, ..) => 82,
        };
    }

    /// Each piece of a stream is at least one token. A lone word is often just one, since many servers
    /// send each token apart.
    pub fn end_string(&mut self) {
        let least = self.at_start.map_or(0, |at_start| at_start + 100);
        if self.runs == 1 && self.length < LONGEST_WORD {
            self.hundredths = self.hundredths.midpoint(least);
        }
        *self = Self {
            hundredths: self.hundredths.max(least),
            ..Self::default()
        };
    }

    pub fn tokens(&self) -> u64 {
        self.hundredths.div_ceil(100)
    }
}

const LONGEST_WORD: u32 = 20;
const SAMPLES: usize = 32;
const SAMPLE_LENGTH: usize = 256;

/// Reads evenly spaced samples of a long text, so that its length costs nothing.
pub(super) fn estimate_tokens(texts: &[&[u8]]) -> u64 {
    let length: usize = texts.iter().map(|text| text.len()).sum();
    let stride = (length / SAMPLES).max(SAMPLE_LENGTH);
    let (mut counter, mut read, mut passed) = (TokenCounter::default(), 0, 0);
    for mut text in texts.iter().copied() {
        while !text.is_empty() {
            let is_sampled = passed % stride < SAMPLE_LENGTH;
            let until = if is_sampled { SAMPLE_LENGTH } else { stride };
            let piece;
            (piece, text) = text.split_at(text.len().min(until - passed % stride));
            passed += piece.len();
            if is_sampled {
                counter.feed(piece);
                read += piece.len();
            }
        }
    }
    (counter.hundredths * length as u64).div_ceil(100 * read.max(1) as u64)
}
