//! A JSON number of any length, read a byte at a time.

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Number {
    part: Part,
    /// The leading digits; the rest are beyond an `f64`'s precision.
    digits: u64,
    /// The power of ten that the decimal point and the dropped digits give to `digits`.
    scale: i64,
    exponent: i64,
    negative_exponent: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Part {
    #[default]
    Whole,
    Point,
    Fraction,
    E,
    ExponentSign,
    Exponent,
    Malformed,
}

impl Number {
    /// Takes a byte of a value that began with a digit.
    pub(super) fn push(&mut self, byte: u8) {
        let has_room = self.digits < u64::MAX / 10;
        let digit = byte.wrapping_sub(b'0');
        self.part = match (self.part, byte) {
            (Part::Whole, b'0'..=b'9') => {
                if has_room {
                    self.digits = self.digits * 10 + u64::from(digit);
                } else {
                    self.scale = self.scale.saturating_add(1);
                }
                Part::Whole
            }
            (Part::Whole, b'.') => Part::Point,
            (Part::Point | Part::Fraction, b'0'..=b'9') => {
                if has_room {
                    self.digits = self.digits * 10 + u64::from(digit);
                    self.scale = self.scale.saturating_sub(1);
                }
                Part::Fraction
            }
            (Part::Whole | Part::Fraction, b'e' | b'E') => Part::E,
            (Part::E, b'+' | b'-') => {
                self.negative_exponent = byte == b'-';
                Part::ExponentSign
            }
            (Part::E | Part::ExponentSign | Part::Exponent, b'0'..=b'9') => {
                self.exponent = self
                    .exponent
                    .saturating_mul(10)
                    .saturating_add(digit.into());
                Part::Exponent
            }
            _ => Part::Malformed,
        };
    }

    pub(super) fn is_complete(&self) -> bool {
        matches!(self.part, Part::Whole | Part::Fraction | Part::Exponent)
    }

    /// Always finite. The standard parser rounds alike on every host, which `powi` does not.
    pub(super) fn value(&self) -> f64 {
        let power = if self.negative_exponent {
            self.scale.saturating_sub(self.exponent)
        } else {
            self.scale.saturating_add(self.exponent)
        };
        // A stream may hold a count in every event, so the usual case formats nothing.
        if power == 0 {
            return self.digits as f64;
        }
        format!("{}e{power}", self.digits)
            .parse()
            .map_or(f64::MAX, |value: f64| value.min(f64::MAX))
    }
}
